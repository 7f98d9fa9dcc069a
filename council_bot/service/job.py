"""A job: one request that a worker is running, what it is about, and where it is answered."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

from council_bot.archive import Records
from council_bot.council.plan import Flags
from council_bot.domain.pull_request import PullRef, PullRequest
from council_bot.domain.record import SubjectRecord
from council_bot.domain.request import (
    CommandGiven,
    Lane,
    OpenRequest,
    PullCommented,
    Pushed,
    Request,
    Reschedule,
    SharedPullReviewed,
    TicketTarget,
)
from council_bot.domain.run import Run
from council_bot.domain.ticket import Ticket
from council_bot.errors import Busy, Refused, Unavailable
from council_bot.ports import Ledger
from council_bot.reports import words
from council_bot.reports.message import Message, notice
from council_bot.review.statuses import holds_for, retargeted, set_commit_status, withdraw_approval
from council_bot.work.context import RunContext
from council_bot.work.permissions import Right, require_uninvolved
from council_bot.work.place import ANSWER, PullPlace, Thread, TicketPlace, When, threads_in
from council_bot.work.subject import LinkedPulls, Subject, find_pulls, repositories_of
from council_bot.work.ticket import criteria_digest, digest, in_review, text_digest, unlabel

HOUR = 3600
DAY = 24 * HOUR


def cancel_key(request_id: str) -> str:
    return f"cancel:{request_id}"


Handler = Callable[["Job"], Awaitable[Reschedule | None]]


@dataclass(frozen=True)
class Command:
    """One thing that the bot can be asked for, on a ticket and on a pull request alike.

    `receive` runs at once, also while every reviewer is busy, so it must not call a model. If
    there is `work`, a worker of that lane runs it after `receive` has returned `job.forward()`.
    """

    receive: Handler
    arguments: str = ""  # for the list that /jira:help shows
    help: str = ""  # empty for what only the bot asks of itself
    right: Right | None = None  # beyond that of giving commands at all
    what: str = ""  # completes "Mara may not ...", if "give /jira:NAME" will not do
    work: Handler | None = None
    lane: Lane = "reviews"
    doing: str = ""  # completes "... is in progress."
    verb: str = "do that"  # completes "Could not ..."
    reviews: bool = False  # its work sets commit statuses, which must be ended if it fails


@dataclass(frozen=True)
class Job:
    """For a command on a pull request, `pull` is set, and the context may have no ticket."""

    context: RunContext
    ledger: Ledger
    request: Request
    command: Command
    pull: PullRequest | None = None
    muted: bool = False  # until it is known that its author may be heard, and no shadow applies
    settings_applied: bool = False

    @property
    def now(self) -> datetime:
        return self.context.services.clock()

    @property
    def asked(self) -> CommandGiven | PullCommented:
        """The comment that holds the command."""
        assert isinstance(self.request.trigger, CommandGiven | PullCommented)
        return self.request.trigger

    @property
    def restricted(self) -> bool:
        """Whether the command is in a comment that only some people may see."""
        return isinstance(self.asked, CommandGiven) and self.asked.restricted

    @property
    def place(self) -> TicketPlace | PullPlace:
        """Where the command was given."""
        if self.pull and isinstance(self.request.trigger, PullCommented):
            return PullPlace(self.context, self.pull, self.request.trigger.comment)
        return TicketPlace(self.context)

    @property
    def ticket_id(self) -> str:
        """Jira's number for the ticket, not its key. Without a ticket, the pull request's key."""
        return self.context.subject_id(self.pull) if self.pull else self.request.ticket_id

    @property
    def records(self) -> Records:
        return self.context.services.records

    @property
    def record(self) -> SubjectRecord:
        """The ticket's, or without one the pull request's, as it is stored at this moment."""
        return self.records.get(self.ticket_id)

    def with_context(self, **changes: Any) -> Self:
        return replace(self, context=replace(self.context, **changes))

    @contextmanager
    def leased(self) -> Iterator[Self]:
        """This job with its ticket's lease. Raises `Busy` while another job holds that."""
        with self.context.with_leases(f"ticket {self.ticket_id}") as context:
            yield replace(self, context=context)

    @contextmanager
    def subject(self) -> Iterator[Subject]:
        """The ticket and its pull requests, which no other job works on until the block ends."""
        with self.leased() as job, Subject.leased(job.context, job.find_pulls()) as subject:
            yield subject

    def forward(self) -> Reschedule:
        """Hand the request to a worker, which runs the command's `work`."""
        return self.later(0, "a worker", self.command.lane)

    def later(self, seconds: float, waiting_for: str, lane: Lane | None = None) -> Reschedule:
        update = {"waiting_for": waiting_for, "lane": lane or self.request.lane}
        until = self.now + timedelta(seconds=seconds) if seconds > 0 else None
        return Reschedule(self.request.model_copy(update=update), until)

    def require(self, right: Right, what: str) -> None:
        """Raise `Denied` unless the command's author may do `what`, such as "dismiss a veto"."""
        self.place.require(self.asked.author, right, what)

    def require_lead_of(self, pull: PullRequest, what: str) -> None:
        """The one rule for whatever overrules the council, wherever the command is given."""
        self.require("lead", what)
        require_uninvolved(self.context, pull, self.asked.author, what, on_pull=bool(self.pull))

    def thread(self) -> Thread | None:
        """The thread that the command is in. Its `finding_id` says which finding it is about."""
        asked = self.request.trigger
        if not (self.pull and isinstance(asked, PullCommented) and asked.comment_kind == "inline"):
            return None
        threads = threads_in(self.context.services.forges.of(self.pull.ref).comments(self.pull))
        return next((t for t in threads if any(c.id == asked.comment_id for c in t.comments)), None)

    async def answer(
        self, message: Message, when: When = "always", *, unfinished: bool = False
    ) -> None:
        """Answer where the command was given. A request has one answer, which a second call edits.

        The caller masks secrets in the message. An `unfinished` one promises a later result.
        """
        if not self.muted:
            marker = ANSWER + self.request.id if self.pull else self.context.ticket_comment
            await self.place.upsert(marker, message, when, unfinished=unfinished)

    async def acknowledge(self) -> None:
        text = f"{self.command.doing} is in progress. This comment will show the result."
        await self.answer(notice("Received.", text), "if new", unfinished=True)

    async def post_notice(
        self, title: str, text: str = "", when: When = "always", *, unfinished: bool = False
    ) -> None:
        """Answer with plain text, whose secrets are masked. A cancelled job may still do that."""
        final = replace(self, context=self.context.for_final_notice())
        shown = self.context.services.masker.mask(text)[:5_000]
        await final.answer(notice(title, shown), when, unfinished=unfinished)

    async def post_daily(self, key: str, title: str, text: str) -> None:
        """A notice that only the first request of a day with this key gets."""
        told_before = self.ledger.count(key, self.request.id, DAY) > 1
        await self.post_notice(title, text, "if there" if told_before else "always")

    def end_pending(self, why: str) -> bool:
        """Set `error` on each commit that waits for a verdict. True if there was one."""
        record, context = self.record, self.context.for_final_notice()
        ended = False
        refs = record.pulls if record.marker == context.comment_key else []
        if self.pull and self.request.lane != "commands" and self.command.reviews:
            refs = record.pulls or [self.pull.ref]
        for ref in refs:
            with suppress(Refused, Unavailable):
                pull, run = context.services.forges.of(ref).pull(ref), context.latest_review(ref)
                ended_run = context.current_review(pull)
                decided = holds_for(run, pull) or (ended_run and ended_run.passed_by)
                if pull.state == "open" and not pull.draft and not decided:
                    set_commit_status(context, pull, "error", why)
                    ended = True
        return ended

    async def withdraw_outdated(self, *, pushes: bool = True) -> None:
        """A label and an approval outlast a push only while the review of it is near.

        Without `pushes`, they are withdrawn only where the target branch has changed.
        """
        with suppress(Busy, Refused, Unavailable), self.leased() as job:
            context = job.context.for_final_notice()
            for ref in self.known_pulls() if self.command.verb == "review" else ():
                pull = context.services.forges.of(ref).pull(ref)
                last = context.latest_review(ref)
                outdated = last and not holds_for(last, pull)
                if pull.state == "open" and outdated and (pushes or retargeted(context, [pull])):
                    await unlabel(context)
                    withdraw_approval(context, pull)

    def with_repository_settings(self) -> Self:
        """Finding the repositories costs requests, so it is done only if a setting needs it."""
        entries = self.context.services.config.repositories
        needed = any(entry.shadow or entry.council.model_fields_set for entry in entries)
        if not (needed and self.context.ticket):
            return self
        linked, ships = self.find_pulls(), self.request.action == "ship"
        named = " ".join(self.request.arguments) if ships else None
        scoped = self.context.in_repositories(repositories_of(self.context, linked, named))
        # One shadow repository must not silence a ticket whose repository is not known yet.
        known = linked.any_open or ships or all(each.shadow for each in scoped.repositories)
        return replace(self, context=scoped if known else self.context, settings_applied=True)

    def known_pulls(self) -> list[PullRef]:
        """The pull request that the command is on, or the ticket's, without asking the forge."""
        return [self.pull.ref] if self.pull else self.record.pulls

    def latest_reviews(self) -> list[Run]:
        return list(filter(None, map(self.context.latest_review, self.known_pulls())))

    def open_requests(self) -> list[OpenRequest]:
        """The ticket's and its pull requests', wherever they were asked for."""
        refs = [*self.known_pulls(), *self.record.pulls]
        places = dict.fromkeys([self.ticket_id, *(ref.key for ref in refs)])
        return [entry for place in places for entry in self.ledger.open_requests(place)]

    def last_flags(self) -> Flags:
        """The last review's preset, unless a push would then escape what a stricter one holds."""
        record = self.record
        if not record.preset:
            return Flags()
        runs = filter(None, map(self.context.latest_review, record.pulls))
        held = any(run.verdict and run.verdict.stricter for run in runs)
        return Flags(preset=None if held else record.preset)

    def continuing(self) -> Self:
        """This job, rewriting the ticket's verdict if it has one, with that verdict's preset."""
        marker = self.record.marker
        return self.with_context(comment_key=marker, flags=self.last_flags()) if marker else self

    def find_pulls(self) -> LinkedPulls:
        forges = self.context.services.forges
        if self.pull and not self.context.ticket:
            alone = LinkedPulls()
            alone.add(forges.of(self.pull.ref).pull(self.pull.ref))
            return alone
        trigger = self.request.trigger
        seen = [trigger.url] if isinstance(trigger, Pushed) else []
        seen += [self.pull.url] if self.pull else []
        hints = [*self.record.pulls, *filter(None, map(forges.locate, seen))]
        linked = find_pulls(self.context, hints)
        known = {settings.match for settings in self.context.repositories}
        found = {forges.repository_of(pull.ref).url.lower() for pull in linked.ready}
        if self.settings_applied and found - known:
            raise Busy("A pull request was just linked, so the job starts again with its settings.")
        return linked


def target_of(ticket: Ticket) -> TicketTarget:
    return TicketTarget(id=ticket.id, key=ticket.key, project=ticket.project)


def track_pulls(
    job: Job, linked: LinkedPulls, *, judging: bool = True, comment: bool = True
) -> None:
    """Watch the pull requests, and make this job's comment the one that holds the verdict.

    With `comment=False` another comment holds it, so that a push does not overwrite this one.
    """
    context, before = job.context, job.record
    if not (ticket := context.ticket):
        return
    marker = context.ticket_comment if comment else before.marker or f"{context.comment_key}-review"
    refs = [pull.ref for pull in linked.found.values()]
    named = {repo.url for repo in context.services.forges.named(context.project)}
    watched = bool(refs) or in_review(context, afresh=True)
    judging = judging or not before.marked_at
    context.guard.check_leases()
    job.records.update(
        ticket.id,
        marker=marker,
        marked_at=before.marked_at if before.marker == marker else job.now,
        preset=context.flags.preset,
        pulls=refs,
        heads={pull.ref.key: pull.head for pull in linked.ready},
        bases={pull.ref.key: pull.base_branch for pull in linked.ready},
        criteria=criteria_digest(ticket) if judging else before.criteria,
        requirement=text_digest(ticket) if judging else before.requirement,
        revision=before.revision + 1,
        watched=target_of(ticket) if watched else None,
        repositories=sorted(named | {ref.repository_url for ref in refs}),
    )


def update_other_tickets(job: Job, runs: Sequence[Run]) -> None:
    """A shared pull request has one verdict, so its other tickets must show that too."""
    for run in () if isinstance(job.request.trigger, SharedPullReviewed) else runs:
        own = job.context.ticket
        keys = {run.ticket, *run.other_tickets} - {None, own and own.key}
        for each in job.records.watched() if keys else ():
            if run.verdict and each.watched and each.watched.key in keys:
                name = digest(run.id, words.outcome_of(run), each.id)
                request = Request(
                    id=f"shared-{name}",
                    action="council",
                    lane="reviews",
                    created_at=job.now,
                    target=each.watched,
                    trigger=SharedPullReviewed(),
                )
                job.ledger.record(request)
