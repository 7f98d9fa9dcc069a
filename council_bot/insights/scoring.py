"""Each fix of a Bug ticket is traced once. If it leads to a review, that review is judged."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial
from typing import Protocol

from council_bot.backtest.cases import Cases, trace_fix
from council_bot.backtest.fixes import Bug, Fixes
from council_bot.backtest.history import Changes, History, Merged
from council_bot.backtest.judge import Ruling, judge, trials_of
from council_bot.backtest.tracing import Case, LeftOut
from council_bot.config.load import layered, project_council
from council_bot.config.operator import Project
from council_bot.domain.pull_request import PullRef, PullRequest, Remote
from council_bot.domain.run import Consultation, Run, Summary
from council_bot.domain.score import EscapedBug, bug_key
from council_bot.domain.ticket import Ticket
from council_bot.domain.verdict import Failure
from council_bot.errors import CouncilError, LeaseLost, NotFound
from council_bot.ports import Checkout
from council_bot.reports.words import short, verdict_of
from council_bot.work.guard import Guard
from council_bot.work.running import Standalone, running
from council_bot.work.services import Services
from council_bot.work.ticket import digest

# A change that names no pull request is compared with those reviewed this long before its merge.
MERGED_WITHIN = timedelta(days=30)
CLOCK_GAP = timedelta(days=1)

RECENT = timedelta(days=30)  # older Bug tickets and fixes are no longer looked at
PASSING_FAILURES = ("outage", "refused", "day_budget")  # after these, the judge is asked again


class PastClones(Protocol):
    def history(self, remote: Remote, branch: str) -> History:
        """Fetch the branch."""

    def past(self, remote: Remote, base: str | None, head: str) -> Checkout:
        """A change of a history that was fetched."""


class _NotCounted(Exception):
    """The fix says nothing sure about any review."""


@dataclass(frozen=True)
class Scorer:
    services: Services
    clones: PastClones
    guard: Guard
    warn: Callable[[str], None]

    async def run(self) -> None:
        """Score the new fixes. What fails is tried again next time, and holds up no other."""
        services, now = self.services, self.services.clock()
        tickets = services.tracker.bugs(list(services.config.projects), now - RECENT, now)
        bugs = {ticket.key: ticket for ticket in tickets}
        latest: dict[str, dict[PullRef, Summary]] = defaultdict(dict)  # by repository
        for row in services.archive.summaries() if bugs else ():
            is_review = row.kind == "review" and row.decision and not row.past
            if is_review and (ref := services.forges.locate(row.target)):
                latest[ref.repository_url].setdefault(ref, row)
        for url, reviews in latest.items():
            with self.or_later(f"The bugs of {url} will be traced later."):
                await _Repository(self, url, reviews).score_fixes(bugs)

    @contextmanager
    def or_later(self, warning: str) -> Iterator[None]:
        try:
            yield
        except LeaseLost:
            raise
        except CouncilError as error:
            self.warn(f"{warning} {error}")


class _Repository:
    """One repository's history. `latest` holds the row of each pull request's last review."""

    def __init__(self, scorer: Scorer, url: str, latest: dict[PullRef, Summary]) -> None:
        self._scorer, self._services, self._url, self._latest = scorer, scorer.services, url, latest
        self._forge, name = scorer.services.forges.repository(url)
        self._remote, branch = self._forge.remote(name), self._forge.repository(name).default_branch
        self._history = scorer.clones.history(self._remote, branch)
        self._run = cache(scorer.services.sound_run)
        self._patch_ids = cache(self._read_patch_ids)

    async def score_fixes(self, bugs: Mapping[str, Ticket]) -> None:
        services, changes = self._services, Changes(self._history.commits())
        fixes, since = Fixes(changes, [Bug(key=key) for key in bugs]), services.clock() - RECENT
        for change in changes.all:
            done = f"scored:{self._url}:{change.commit}"
            if change.at < since or services.state.recall(done):
                continue
            fix = fixes.read(change)
            if not (key := (fix and fix.ticket) or self._ticket_of(change, bugs)):
                continue
            about, outcome = f"The fix {short(change.commit)} of {key}", ""
            with self._scorer.or_later(f"{about} will be scored later."):
                try:
                    outcome = await self._score(change, bugs[key])
                except _NotCounted as why:
                    outcome = f"is not counted. {why}"
            if outcome:
                services.progress(f"{about} {outcome}")
                services.state.remember(done, "done")

    async def _score(self, fix: Merged, ticket: Ticket) -> str:
        case = trace_fix(self._history, fix.commit, ticket.key)
        if isinstance(case, LeftOut):
            raise _NotCounted(case.why)
        review, pull = self._source_of(case)
        if ticket.key in review.tickets:
            raise _NotCounted("It corrects the work of the same ticket.")
        if self._services.archive.scores.has_bug(bug_key(ticket.key, pull.ref)):
            raise _NotCounted(f"This ticket is counted for {pull.ref.label} already.")
        ruling = await self._ruling(fix, case, ticket, review, pull.ref)
        if not ruling.caught:
            self._require_a_whole_review(case, review, pull)
        bug = EscapedBug(
            at=self._services.clock(),
            ticket=ticket.key,
            ticket_url=ticket.url,
            fix=fix.commit,
            pull=pull.ref,
            pull_url=pull.url,
            run=review.id,
            project=review.project,
            shadow=review.shadow,
            finding=ruling.finding,
            explanation=ruling.explanation,
        )
        self._services.archive.scores.add_bug(bug)
        return f"traces to {pull.ref.label}: {bug.outcome}."

    def _require_a_whole_review(self, case: Case, review: Run, pull: PullRequest) -> None:
        """The council cannot miss a fault in code that it never read."""
        verdict = verdict_of(review)
        read = {file.path for file in verdict.files if file.state == "reviewed"}
        had_members = review.plan and review.plan.model and verdict.decision != "incomplete"
        if not (had_members and read & set(case.paths)):
            raise _NotCounted(f"The council did not finish reading it in {pull.ref.label}.")
        if review.head and review.head != pull.head:
            later = self._services.git.diff(self._remote, review.head, pull.head, case.paths)
            if later is None or later.files:
                raise _NotCounted(f"The faulty file changed after the review of {pull.ref.label}.")

    async def _ruling(
        self, fix: Merged, case: Case, ticket: Ticket, review: Run, ref: PullRef
    ) -> Ruling:
        """The judge has a run of its own, which shows its cost and keeps its answer."""
        services, guard = self._services, self._scorer.guard
        verdict = verdict_of(review)
        dismissed = [f for f in verdict.dropped if f.cause == "dismissed"]  # they were flagged too
        if not (findings := [f for f in (*verdict.findings, *dismissed) if f.type != "approval"]):
            return Ruling(caught=False, explanation="The review had no finding.")
        if not services.model:
            raise CouncilError("The judge needs a model, and the workers run with --no-model.")
        check_out = partial(self._scorer.clones.past, self._remote)
        config, forges = services.config, services.forges
        council = layered(
            project_council(config, config.projects.get(ticket.project, Project())),
            forges.settings(config, forges.repository_of(ref)).council,
        )
        trials, left_out = trials_of(Cases(cases=(case,)), [], services, council, check_out)
        if left_out:
            raise _NotCounted(left_out[0].why)
        name = digest(ticket.id, fix.commit)[:10]
        question = f"Did the review {review.id} describe the fault of {ticket.key}?"
        run = services.sound_run(name) or Run(
            id=name,
            kind="consult",
            created_at=services.clock(),
            target=ticket.key,
            project=review.project,
            shadow=review.shadow,
            consultation=Consultation(question=question),
        )
        talk, model = services.conversations(run, guard), services.config.council.model
        with running(Standalone(services, guard), run):
            ruling = await judge(talk, model, trials[0], findings)
            if isinstance(ruling, Failure):
                run.error = f"The judge gave no answer. {ruling.why}"
            else:
                said = "yes" if ruling.caught else "no"
                run.notes = [f"The judge says {said}. {ruling.explanation}"]
        if isinstance(ruling, Failure):
            raise (CouncilError if ruling.cause in PASSING_FAILURES else _NotCounted)(run.error)
        return ruling

    def _source_of(self, case: Case) -> tuple[Run, PullRequest]:
        """The last review of the faulty change, and its pull request, however it was merged."""
        for ref, run in self._reviews_near(case.change, self._latest):
            has_the_files = any(file.path in case.paths for file in verdict_of(run).files)
            if has_the_files and self._holds(ref, run, case.change):
                pull = self._forge.pull(ref)
                if pull.state == "merged":
                    return run, pull
        raise _NotCounted("It leads to no pull request that the council reviewed.")

    def _ticket_of(self, change: Merged, tickets: Mapping[str, Ticket]) -> str | None:
        """The one of these tickets for which the change was reviewed."""
        refs = [ref for ref, row in self._latest.items() if row.ticket in tickets]
        runs = self._reviews_near(change, refs)
        return next((run.ticket for ref, run in runs if self._holds(ref, run, change)), None)

    def _reviews_near(
        self, change: Merged, refs: Iterable[PullRef]
    ) -> Iterator[tuple[PullRef, Run]]:
        for ref in sorted(refs, key=lambda ref: ref.number != change.pull):
            waited = change.at - self._latest[ref].created_at
            is_near = ref.number == change.pull or -CLOCK_GAP <= waited <= MERGED_WITHIN
            if is_near and (run := self._run(self._latest[ref].id)) and run.pull and run.verdict:
                yield run.pull.ref, run

    def _holds(self, ref: PullRef, run: Run, change: Merged) -> bool:
        """A rebase gives a commit another hash and no number, but it keeps the patch."""
        if ref.number == change.pull or run.head in (change.commit, change.head):
            return True
        if not (run.base and run.head and change.base):
            return False
        reviewed = self._patch_ids(run.base, run.head, fetch=True)
        return bool(reviewed & self._patch_ids(change.base, change.commit))

    def _read_patch_ids(self, base: str, head: str, *, fetch: bool = False) -> frozenset[str]:
        try:
            if fetch:
                self._services.git.files(self._remote, head)
            return self._history.patch_ids(base, head)
        except NotFound:  # the forge has let go of a deleted branch's commits
            return frozenset()
