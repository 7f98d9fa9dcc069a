"""Ends what a request leaves behind: its runs, its `pending` statuses and its promises.

A request can end without coming back to them. For example, its worker is killed, and the ticket
leaves review before the next worker takes it.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from council_bot.domain.pull_request import PullComment, PullRef
from council_bot.domain.request import CommandGiven, PullCommented, PullTarget, Request
from council_bot.domain.run import UNDER_WAY, Run
from council_bot.domain.ticket import Activity, Person
from council_bot.errors import Refused, Unavailable
from council_bot.reports.text import is_unfinished, marker_of
from council_bot.review.statuses import forget_pending, note_ended, still_pending
from council_bot.service.job import Job, cancel_key, target_of
from council_bot.service.polling.context import PollContext
from council_bot.work.context import RunContext
from council_bot.work.place import ANSWER, own_marker

STOPPED = "The review was stopped before it had a verdict for this commit."
LOOK_BACK = timedelta(days=3)
FOUND_EMPTY = (
    "Redis was found empty, although the bot has run before. Every ticket that is in review is "
    "reviewed again, and commands that were in progress must be given again. Check that the "
    "server has `appendonly yes`, and that it keeps its data folder."
)


def _unfinished_runs(context: RunContext, request: Request) -> list[Run]:
    """The context has the ticket that the job found, which the request may not know."""
    archive, target, ticket = context.services.archive, request.target, context.ticket
    on_pull = isinstance(target, PullTarget)
    rows = archive.summaries_of_pulls([request.ticket_id]) if on_pull else []
    for key in {ticket.key if ticket else None, None if on_pull else request.ticket_key}:
        rows += archive.summaries_of_ticket(key) if key else []
    ids = {row.id for row in rows if row.state in UNDER_WAY}
    return [run for run in map(archive.load, ids) if run and run.request_id == request.id]


def has_begun(context: RunContext, request: Request) -> bool:
    """Whether an earlier try of the request has left a run or a status open."""
    return bool(still_pending(context.services) or _unfinished_runs(context, request))


def end_unfinished(context: RunContext, request: Request) -> None:
    """Raises `Busy` while another run holds the pull request, as that may take the work over."""
    services, runs = context.services, _unfinished_runs(context, request)
    pulls = [*still_pending(services), *(run.pull for run in runs if run.pull)]
    if runs or pulls:
        with context.for_final_notice().with_leases(*{pull.ref.key for pull in pulls}) as leased:
            cancelled = services.state.recall(cancel_key(request.id))
            for run in _unfinished_runs(context, request):
                run.state = "cancelled" if cancelled else "interrupted"
                services.add_lost_calls(run)
                services.save(run, leased.guard)
            _end_statuses(leased)
    forget_pending(services)


def _end_statuses(context: RunContext) -> None:
    for pull in still_pending(context.services):
        forge = context.services.forges.of(pull.ref)
        with suppress(Refused, *(() if context.retry_on_outage else (Unavailable,))):
            context.guard.write(forge.set_status, pull, "error", STOPPED, None)
        note_ended(context, pull)


def has_written(activities: Iterable[Activity]) -> bool:
    return any(c.mine and marker_of(c.body) for each in activities for c in each.comments)


def find_lost_on_tickets(context: PollContext, activities: Iterable[Activity]) -> None:
    """Each request has the id of its command, so the ledger refuses it if it knows that one."""
    for activity in activities:
        for comment in activity.comments:
            marker = (comment.mine and marker_of(comment.body)) or ""
            if marker.startswith("comment-") and is_unfinished(comment.body):
                trigger = CommandGiven(author=comment.author)
                context.request(marker, target_of(activity.ticket), trigger, "lost")


def find_lost_on_pull(context: PollContext, ref: PullRef, comments: Iterable[PullComment]) -> None:
    """Likewise, from the bot's answers on a pull request."""
    for comment in comments:
        marker = own_marker(comment) or ""
        if marker.startswith(ANSWER) and is_unfinished(comment.body):
            author = Person(id=comment.author, name=comment.author)
            trigger = PullCommented(author=author, comment_id=comment.id)
            context.request(marker.removeprefix(ANSWER), PullTarget(ref=ref), trigger, "lost")


async def report_loss(job: Job) -> None:
    await job.post_notice(
        "Interrupted.",
        "The bot lost its record of this command before it had finished. Give the command again.",
        "if there",
    )
