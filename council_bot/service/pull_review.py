"""A pull request that no ticket has asked for: its review, or a status that says why not."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from council_bot.domain.pull_request import PullRef, PullRequest
from council_bot.domain.request import PullChanged, PullTarget, Reschedule
from council_bot.errors import Refused, Unavailable
from council_bot.reports import words
from council_bot.reports.message import Message
from council_bot.reports.text import marker_of
from council_bot.review.publishing import publish
from council_bot.review.statuses import (
    holds_for,
    note_ended,
    retargeted,
    set_commit_status,
    withdraw_approval,
)
from council_bot.review.workflow import review_pull_requests
from council_bot.service.job import Job
from council_bot.service.polling.changes import version_of
from council_bot.service.review import PUSHES_TO_STOP, review_follows
from council_bot.work.context import RunContext
from council_bot.work.guard import with_retries
from council_bot.work.place import SUMMARY, PullPlace, When
from council_bot.work.subject import LinkedPulls, Subject, own_tickets
from council_bot.work.ticket import in_review

FROM_A_FORK = "Forks are not reviewed automatically. A maintainer can comment /jira:council."
NO_WORKER = "The review is waiting for a free worker."
NO_TICKET = "Pull requests without a ticket are not reviewed automatically. Comment /jira:council."


class PullJob(Job):
    """A job whose target is a pull request. Its notices go into the summary comment there."""

    @property
    def ref(self) -> PullRef:
        assert isinstance(self.request.target, PullTarget)
        return self.request.target.ref

    @property
    def version(self) -> str:
        assert isinstance(self.request.trigger, PullChanged)
        return self.request.trigger.version

    def read_pull(self) -> PullRequest:
        return self.context.services.forges.of(self.ref).pull(self.ref)

    def is_current(self, pull: PullRequest) -> bool:
        """Whether the pull request is still as it was when this request was made."""
        [settings] = self.context.repositories
        return version_of(pull, self.context.services.config, settings) == self.version

    def known_pulls(self) -> list[PullRef]:
        return [self.ref]

    def end_pending(self, why: str) -> bool:
        with suppress(Refused, Unavailable):
            if pull := self._pull_to_notify():
                set_commit_status(self.context.for_final_notice(), pull, "error", why)
                return True
        return False

    async def answer(
        self, message: Message, when: When = "always", *, unfinished: bool = False
    ) -> None:
        """It needs no `unfinished` stamp, because a lost review starts again by itself."""
        with suppress(Refused):
            if pull := await with_retries(self._pull_to_notify):
                await PullPlace(self.context, pull).upsert(SUMMARY, message)

    def _pull_to_notify(self) -> PullRequest | None:
        """None if a notice would overwrite the work of another request."""
        pull, run = self.read_pull(), self.context.latest_review(self.ref)
        decided = run and holds_for(run, pull) and run.comment_key != self.context.comment_key
        return pull if self.is_current(pull) and not decided else None


async def review_without_ticket(job: PullJob) -> Reschedule | None:
    """It runs twice: at once to set the status, and then in a reviewer to review."""
    with job.context.with_leases(job.ref.key) as context:
        pull, last = job.read_pull(), context.latest_review(job.ref)
        outdated = not holds_for(last, pull)
        if not job.is_current(pull):
            if outdated and job.request.lane == "reviews" and (pull.draft or pull.state != "open"):
                why = "The pull request was closed or became a draft before its review."
                set_commit_status(context, pull, "error", why)
            if job.record.noticed.get(job.ref.key) == job.version:  # it may come back
                job.records.update(job.ref.key, noticed={})
            return None
        tickets = [replace(context, ticket=ticket) for ticket in own_tickets(context, pull)]
        if any(in_review(theirs) or theirs.shadow for theirs in tickets):
            return None  # the ticket's own request reviews it
        [settings] = context.repositories
        if settings.review != "all" and _is_reviewed_elsewhere(job, pull, tickets):
            return None
        why_not = _why_not_reviewed(context, pull, tickets)
        if outdated and (why_not or job.request.lane == "commands"):
            waiting = review_follows(context) if last else NO_WORKER
            set_commit_status(context, pull, "pending", why_not or waiting)
            if why_not or retargeted(context, [pull]):
                withdraw_approval(context, pull)
        if why_not:
            note_ended(context, pull)  # its status stays `pending` until someone asks
            context.services.progress(why_not)
            return None
        if job.request.lane == "commands":
            if any(context.runs_of(job.ref)) and outdated:
                quiet = context.services.config.service.quiet_seconds
                return job.later(quiet, PUSHES_TO_STOP, "reviews")
            return job.forward()
        result = await review_pull_requests(Subject(context, LinkedPulls({job.ref.key: pull})))
        await publish(context, result)
        for refusal in result.refusals:
            context.services.progress(refusal)
    return None


def _is_reviewed_elsewhere(job: PullJob, pull: PullRequest, tickets: Sequence[RunContext]) -> bool:
    """For a ticket, or by a job in CI. The status that such a review sets must stay."""
    records = (job.records.get(theirs.the_ticket.id) for theirs in tickets)
    if any(record.watched and pull.ref in record.pulls for record in records):
        return True
    if run := next(job.context.runs_of(pull.ref), None):
        return bool(run.ticket) and holds_for(run, pull)
    comments = job.context.services.forges.of(pull.ref).comments(pull)
    return any(marker_of(c.body) == SUMMARY and words.short(pull.head) in c.body for c in comments)


def _why_not_reviewed(
    context: RunContext, pull: PullRequest, tickets: Sequence[RunContext]
) -> str | None:
    """Once someone has asked for a review, each later push gets one too."""
    [settings] = context.repositories
    was_asked = any(run.request_id and not run.ticket for run in context.runs_of(pull.ref))
    if settings.review == "all" or was_asked:
        return FROM_A_FORK if pull.fork and not settings.forks else None
    if not tickets:
        return NO_TICKET
    key, status = tickets[0].the_ticket.key, tickets[0].project.review_status
    return f'The review starts when {key} moves to "{status}", or when you comment /jira:council.'
