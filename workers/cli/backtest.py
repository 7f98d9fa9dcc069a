"""`council-bot backtest`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from math import isfinite
from pathlib import Path
from uuid import uuid4

from council_bot.backtest import report
from council_bot.backtest.cases import find_cases
from council_bot.backtest.fixes import Bug, find_bugs
from council_bot.backtest.history import History
from council_bot.backtest.judge import trials_of
from council_bot.backtest.results import Backtest, overrule, scores
from council_bot.backtest.tracing import Case
from council_bot.backtest.workflow import Backtester
from council_bot.config.council import Council
from council_bot.config.load import layered
from council_bot.council.plan import Flags, check_flags
from council_bot.errors import ConfigError, NoModelKey, Refused
from council_bot.stored import decode
from council_bot.work.forges import Repo
from council_bot.work.review_input import ReviewInput
from council_bot.work.services import Services
from integrations.git.history import PastCommits, open_history
from workers.cli import BacktestFormat
from workers.cli.output import progress, show, show_json, show_plain
from workers.cli.session import Session, blind_input, config_file_in, with_todays_exclusions
from workers.wiring import Wiring, now

DEFAULT_LIMIT = 20
DEFAULT_AGE = timedelta(days=365)


@dataclass(frozen=True)
class BacktestCommand:
    wiring: Wiring
    path: Path | None
    since: str | None
    limit: int | None
    controls: int | None
    presets: Sequence[str]
    max_usd: float | None
    dry_run: bool
    resume: str | None
    rulings: Sequence[str]

    def run(self, form: BacktestFormat) -> None:
        if self.max_usd is not None and not isfinite(self.max_usd):
            raise ConfigError(f"--max-usd {self.max_usd} is no amount. Give one such as 20.")
        if self.rulings and not self.resume:
            raise ConfigError("--overrule needs the backtest that it is about. Add --resume ID.")
        name = self.resume.strip().lower() if self.resume else uuid4().hex[:10]
        store, spends = self.wiring.backtests(), not (self.dry_run or self.rulings)
        with store.lease(f"backtest {name}"):
            backtest = self._resumed(name, store.recall(name)) if self.resume else self._begun(name)

            def save() -> None:
                store.remember(backtest.id, backtest.model_dump_json())

            if self.dry_run and backtest.pending and not self.resume:
                backtest.first_round_usd = self._backtester(backtest, save).first_round_usd()
            save()
            if spends and backtest.pending:
                self._review(self._backtester(backtest, save), backtest)
        _show(backtest, form)
        failed = [result.problem for result in backtest.results if result.failed]
        if spends and failed and not any(result.finished for result in backtest.results):
            raise Refused(f"No review could be finished. {failed[0]}")

    @property
    def _session(self) -> Session:
        return Session(self.wiring).with_options(dry_run=self.dry_run)

    def _begun(self, name: str) -> Backtest:
        path, since = (self.path or Path()).absolute(), _since(self.since)
        self.wiring.start_loading()
        history, commits, limits = open_history(path), PastCommits(path), self.wiring.config.limits
        council = self._council(history, commits.root)
        presets = list(dict.fromkeys(map(str.lower, self.presets or [council.default_preset])))
        for preset in presets:
            check_flags(council, Flags(preset=preset))
        services = self._services()  # a missing key shows before the search, and not after it
        progress(f"Searching the history since {since.date()} for fixes.")
        limit = self.limit or DEFAULT_LIMIT
        bugs, notes = self._bugs(history, since)
        if self.path and commits.root in path.resolve().parents and not (path / ".git").exists():
            notes.append("The whole repository was searched, and not only the path that you named.")
        found = find_cases(history, since=since, limit=limit, controls=self.controls, bugs=bugs)
        trials, left_out = trials_of(found, presets, services, council, commits.checkout)
        return Backtest(
            id=name,
            created_at=now(),
            path=str(path),
            name=services.masker.mask(commits.root.name.encode(errors="replace").decode()),
            since=since,
            limit=limit,
            controls=self.controls,
            presets=presets,
            max_usd=limits.usd_per_day if self.max_usd is None else self.max_usd,
            usd_per_run=limits.usd_per_run,
            usd_per_day=limits.usd_per_day,
            trials=trials,
            left_out=left_out,
            searched=found.searched,
            notes=[services.masker.mask(note) for note in (*notes, *found.notes)],
        )

    def _bugs(self, history: History, since: datetime) -> tuple[list[Bug], list[str]]:
        projects = self.wiring.config.projects
        has_login = {"JIRA_URL", "JIRA_API_TOKEN"} <= self.wiring.environ.keys()
        if projects and has_login:
            return find_bugs(self.wiring.tracker(), projects, history, since, now())
        remedy = "set JIRA_URL and JIRA_API_TOKEN" if projects else "list `projects` in the config"
        note = f"Jira's Bug tickets were not read. To use them, {remedy}."
        return [], [note] if projects or has_login else []

    def _resumed(self, name: str, stored: str | None) -> Backtest:
        if stored is None:
            raise ConfigError(f"No backtest has the id {name}. Each report names its id.")
        backtest = decode(Backtest, stored, "The stored backtest")
        fixed = {
            "PATH": self.path and self.path.resolve() != Path(backtest.path).resolve(),
            "--since": self.since and _since(self.since) != backtest.since,
            "--limit": self.limit not in (None, backtest.limit),
            "--controls": self.controls not in (None, backtest.controls),
            "--preset": self.presets and set(map(str.lower, self.presets)) != set(backtest.presets),
        }
        if flag := next((flag for flag, differs in fixed.items() if differs), None):
            remedy = "Leave it out, or start without --resume."
            raise ConfigError(f"Backtest {name} began with another {flag}. {remedy}")
        limits = self.wiring.config.limits
        backtest.usd_per_run, backtest.usd_per_day = limits.usd_per_run, limits.usd_per_day
        if self.max_usd is not None:
            if self.max_usd > backtest.max_usd and backtest.stopped_at == "cap":
                backtest.stopped_at = None
            backtest.max_usd = self.max_usd
        for ruling in self.rulings:
            overrule(backtest, ruling)
        return backtest

    def _review(self, tester: Backtester, backtest: Backtest) -> None:
        progress(f"Backtest {backtest.id}. {report.extent(backtest)}")
        progress("\n".join(report.forecast(backtest)))
        self._session.run(tester.run(), f"To continue: council-bot backtest --resume {backtest.id}")
        if tester.stopped:
            progress(f"Stopped early. {tester.stopped}")

    def _backtester(self, backtest: Backtest, save: Callable[[], None]) -> Backtester:
        commits = PastCommits(path := Path(backtest.path))
        council = self._council(open_history(path), commits.root)

        def prepare(services: Services, case: Case, preset: str) -> ReviewInput:
            checkout = commits.checkout(case.change.base, case.change.commit)
            flags = Flags(preset=preset, plan_only=self.dry_run)
            services, _ = self._session.in_clone(services, commits.root)
            return blind_input(services, checkout, council, flags, commits.root)

        config = self.wiring.config.model_copy(update={"council": council})
        services = replace(self._services(), config=config, archive=self.wiring.backtest_runs)
        return Backtester(backtest, services, prepare, save)

    def _services(self) -> Services:
        try:
            return self._session.services()
        except NoModelKey:
            raise NoModelKey(
                "ANTHROPIC_API_KEY is not set. Set it (to any text, for a local model), "
                "or pass --dry-run to list the cases without a model."
            ) from None

    def _council(self, history: History, root: Path) -> Council:
        """With the operator's settings for the repository that it was cloned from."""
        config, council = self.wiring.config, self.wiring.config.council
        if config.has_repository_settings and history.address:
            forges = self.wiring.forges()
            own = (Repo(forge, history.address) for forge in forges.all)
            council = layered(council, *(forges.settings(config, repo).council for repo in own))
        return with_todays_exclusions(council, config_file_in(root))


def _since(text: str | None) -> datetime:
    if text is None:
        return now() - DEFAULT_AGE
    try:
        given = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ConfigError(f"--since {text} is no date. Write it like 2025-01-31.") from None
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def _show(backtest: Backtest, form: BacktestFormat) -> None:
    if form == "json":
        show_json(report.document(backtest))
    elif form == "html":
        from workers.web.render import standalone

        values = {"backtest": backtest, "report": report, "scores": scores(backtest)}
        show_plain(standalone("backtest.html", **values))
    else:
        show(report.for_the_terminal(backtest))
