"""What the one-off commands share: their options, services, target and event loop."""

import asyncio
import os
import re
import signal
import threading
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import urlsplit
from uuid import uuid4

from pydantic import BaseModel

from council_bot.config.council import Council
from council_bot.config.load import REPOSITORY_CONFIG, layered, read_repository_config
from council_bot.config.operator import ForgeSettings, RepositorySettings
from council_bot.config.reader import MAX_BYTES
from council_bot.council.plan import Flags
from council_bot.domain.pull_request import PullRef, PullRequest
from council_bot.domain.run import Reads, Run
from council_bot.errors import Cancelled, ConfigError
from council_bot.ports import Analyzer, Checkout
from council_bot.work.context import RunContext
from council_bot.work.guard import Guard
from council_bot.work.review_input import ReviewInput
from council_bot.work.services import Services
from council_bot.work.subject import LinkedPulls, find_pulls, repositories_of
from integrations.checks.programs import why_not_blind
from integrations.git.command import GitCommand
from workers.cli import Format
from workers.cli.address import read_address
from workers.cli.output import progress
from workers.wiring import Wiring, read_file

TICKET_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_]*-[0-9]+")
NUMBERED = re.compile(r"(?P<repository>[\w~][^\s]*/[^\s:#]+)[:#](?P<number>[0-9]{1,10})")
FIXED_FOR_A_RUN = (
    *("preset", "protocol", "depth", "members", "lead", "threshold", "scoring"),
    *("changed_only", "diff_base", "sarif", "no_model"),
)
TO_CONTINUE = "`council-bot history` lists the run, and --resume continues it."
_T = TypeVar("_T")


class CommandOptions(BaseModel, frozen=True):
    """A run stores them, so that `--resume` needs nothing else."""

    target: str | None = None
    more_paths: list[str] = []
    repository: str | None = None  # the folder in which the target names commits
    reads: Reads = "work tree"
    push: tuple[str, str, str, str] | None = None  # one line of a pre-push hook's input
    flags: Flags = Flags()
    changed_only: bool = False
    diff_base: str | None = None
    sarif: list[Path] = []
    no_model: bool = False
    dry_run: bool = False
    post: bool = False
    auto_fix: bool = False
    fix_dry_run: bool = False
    words: str = ""  # what follows iterate's target, with secrets masked

    @property
    def calls_a_model(self) -> bool:
        return not (self.no_model or self.dry_run)

    @property
    def kind(self) -> Literal["path", "pull", "ticket"]:
        target = self.target
        if not target:
            raise ConfigError("Name a target: a path, a URL, repo:number or an issue key.")
        if "://" not in target and Path(target).exists():
            return "path"
        if TICKET_KEY.fullmatch(target):
            return "ticket"
        return "pull" if "://" in target or NUMBERED.fullmatch(target) else "path"

    @property
    def may_name_commits(self) -> bool:
        """A path that exists outranks a commit of the same name."""
        alone = self.kind == "path" and not self.more_paths and self.reads == "work tree"
        return bool(self.repository) or (alone and not Path(str(self.target)).exists())

    def resuming(self, run: Run) -> "CommandOptions":
        """The run's stored options, with this command's timeout and its flags for writing."""
        stored = CommandOptions.model_validate(run.options)
        if run.kind == "ship" and self.target and self.target.upper() != run.ticket:
            raise ConfigError(f"Run {run.id} is about {run.ticket}. Leave the key out.")
        self._check_against(stored, run.id)
        changes = {name: getattr(self.flags, name) for name in ("timeout", "fail_on")}
        given = {name: value for name, value in changes.items() if value}
        given |= {"fresh": False, "plan_only": self.dry_run and not stored.no_model}
        flags = stored.flags.model_copy(update=given)
        now = ("dry_run", "post", "auto_fix", "fix_dry_run")
        update = {name: getattr(self, name) for name in now}
        target = stored.target or run.ticket or run.target
        return stored.model_copy(update={**update, "flags": flags, "target": target})

    def _check_against(self, stored: "CommandOptions", run_id: str) -> None:
        """Refuse a flag that a resumed run cannot change, so that none is silently ignored."""
        path = self.target if self.target and self.kind == "path" else None
        if path and stored.target and Path(path).resolve() != Path(stored.target).resolve():
            raise ConfigError(f"Run {run_id} is about {stored.target}. Leave the path out.")
        more = [str(Path(each).absolute()) for each in self.more_paths]
        if (more and more != stored.more_paths) or self.reads not in ("work tree", stored.reads):
            raise ConfigError(f"Run {run_id} read other files. Give only --resume {run_id}.")
        if self.words and self.words != stored.words:
            raise ConfigError(
                f"Run {run_id} began with other words after the target. Leave them out."
            )
        asked, was = (dict(each) | dict(each.flags) for each in (self, stored))
        given = self.model_dump(exclude_defaults=True)
        for name in FIXED_FOR_A_RUN:
            if name in (*given, *given.get("flags", ())) and asked[name] != was[name]:
                raise ConfigError(
                    f"Run {run_id} began with another --{name.replace('_', '-')}. "
                    "Leave that flag out, or review again without --resume."
                )


@dataclass(frozen=True)
class Session:
    """One command at work: what it was asked for, and how it shows its result."""

    wiring: Wiring
    options: CommandOptions = field(default_factory=CommandOptions)
    form: Format = "text"
    resumed: Run | None = None

    def with_options(self, **changes: object) -> Self:
        return replace(self, options=self.options.model_copy(update=changes))

    def resuming(self, kind: str, run_id: str | None) -> Self:
        if not run_id:
            return self
        run = self.wiring.archive.load(run_id.strip())
        if run is None or run.kind != kind:
            raise ConfigError(
                f"No {kind} run has the id {run_id}. `council-bot history` lists them."
            )
        return replace(self, options=self.options.resuming(run), resumed=run)

    def services(self, sarif: Sequence[Analyzer] = ()) -> Services:
        self.wiring.tidy()  # at the start, so that a command that fails or is stopped has done it
        return self.wiring.services(
            progress, with_model=self.options.calls_a_model, analyzers=sarif
        )

    def sarif_files(self, root: Path | None) -> list[Analyzer]:
        if not self.options.sarif:
            return []
        from integrations.analyzers.sarif import MAX_BYTES, SarifFile

        return [
            SarifFile(read_file(path, MAX_BYTES, "The SARIF file"), str(path), root)
            for path in self.options.sarif
        ]

    def open_target(
        self, services: Services, build_in: str | None = None, *, closed_too: bool = False
    ) -> tuple[RunContext, LinkedPulls]:
        """The work on a ticket or on one pull request, and the pull requests that it covers."""
        options, target = self.options, str(self.options.target)
        guard = Guard(writes=options.post and not options.dry_run)
        key, stored = f"cli-{uuid4().hex[:10]}", options.model_dump(mode="json")
        context = RunContext(services, guard, key, options.flags, options=stored)
        if options.kind == "ticket":
            context = replace(context, ticket=services.tracker.ticket(target.upper()))
            if guard.writes and context.project.shadow:
                raise _in_shadow(f"project {context.the_ticket.project}")
            linked = find_pulls(context)
        else:
            ref, linked = _pull_ref(services, target), LinkedPulls()
            pull = services.forges.of(ref).pull(ref)
            if pull.state != "open" and closed_too:
                linked.add(pull)
                return context, linked
            if pull.state != "open":
                raise ConfigError(f"{ref.label} is {pull.state}. Name a pull request that is open.")
            linked.add(pull.model_copy(update={"draft": False}))  # named outright, it is wanted
        context = context.in_repositories(repositories_of(context, linked, build_in))
        if guard.writes and not context.guard.writes:
            url = next(settings.match for settings in context.repositories if settings.shadow)
            raise _in_shadow(f"repository {url}")
        return context, linked

    def run(self, work: Coroutine[Any, Any, _T], to_continue: str = TO_CONTINUE) -> _T:
        """Runs the work so that Ctrl-C and SIGTERM cancel it, and closes the model's sockets."""

        async def main() -> _T:
            task = asyncio.current_task()
            if task and threading.current_thread() is threading.main_thread():
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
            try:
                return await work
            finally:
                if self.options.calls_a_model:
                    await self.wiring.model.close()

        try:
            return asyncio.run(main())
        except (KeyboardInterrupt, asyncio.CancelledError) as stop:
            by = "Ctrl-C" if isinstance(stop, KeyboardInterrupt) else "SIGTERM"
            raise Cancelled(
                f"Stopped by {by}. The answers so far are kept. {to_continue}"
            ) from None

    def in_clone(self, services: Services, root: Path) -> tuple[Services, Council]:
        """With the settings for the repository that `origin` names. No forge is asked."""
        settings, council = self.settings_in(root)
        return services.with_settings(settings) if settings else services, council

    def settings_in(self, root: Path) -> tuple[RepositorySettings | None, Council]:
        """Those of `in_clone`, for a command that has no services yet."""
        config = self.wiring.config
        if not (config.has_repository_settings and (url := _origin_of(root, config.forges))):
            return None, config.council
        forges = self.wiring.forges(logged_in=False)
        settings = forges.settings(config, forges.repository(url))
        return settings, layered(config.council, settings.council)


def _in_shadow(what: str) -> ConfigError:
    return ConfigError(
        f"The {what} is in shadow mode, which writes nothing. "
        "Set `shadow: false` for it, or leave the writing out."
    )


def _pull_ref(services: Services, target: str) -> PullRef:
    if ref := services.forges.locate(target):
        return ref
    if numbered := NUMBERED.fullmatch(target):
        repo = services.forges.repository(numbered["repository"])
        return PullRef(forge=repo.forge.url, repository=repo.name, number=int(numbered["number"]))
    hosts = ", ".join(forge.url for forge in services.forges.all)
    raise ConfigError(
        f"{target} is not a pull request on a configured forge ({hosts}). "
        "Check the address, or add its host under `forges:` in the operator's config."
    )


def _origin_of(root: Path, forges: Sequence[ForgeSettings]) -> str | None:
    """The repository's URL on one of these forges."""
    origin = GitCommand(root, os.environ).text("config", "--get", "remote.origin.url", ok=(0, 1))
    try:
        address = read_address(origin)
    except ConfigError:
        return None
    on_host = [forge for forge in forges if urlsplit(forge.url).hostname == address.host]
    # SSH often goes through an alias or a host of its own.
    for forge in on_host or (forges[:1] if address.over_ssh else ()):
        with suppress(ConfigError):
            return f"{forge.url}/{address.repository(forge.kind, forge.url)}"
    return None


def with_todays_exclusions(council: Council, config_file: bytes | None) -> Council:
    """For a review of the past, whose own config may be older than the list in this file."""
    today, _ = read_repository_config(config_file or b"", REPOSITORY_CONFIG)
    return council.with_exclusions_of([council, today])


def config_file_in(root: Path) -> bytes | None:
    path = root / REPOSITORY_CONFIG
    return read_file(path, MAX_BYTES, "The config file") if path.is_file() else None


def blind_input(
    services: Services,
    checkout: Checkout,
    council: Council,
    flags: Flags,
    repository: Path | None = None,
    pull: PullRequest | None = None,
) -> ReviewInput:
    """Reviewers run code only where it cannot read a later version."""
    services = services.for_pull(pull)
    cause = why_not_blind(services.config, os.environ, repository, checkout.change.by_path)
    return ReviewInput(replace(services, why_not_run=cause), checkout, council, flags, pull)
