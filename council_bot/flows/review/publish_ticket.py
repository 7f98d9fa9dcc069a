"""Writing on the ticket: one comment for each request, the label, and the transition."""

from collections.abc import Sequence
from contextlib import suppress

from council_bot.config.council import Labels
from council_bot.errors import ConfigError, Refused
from council_bot.flows.assignment import Assignment
from council_bot.flows.guard import persistently
from council_bot.flows.review.ticket import Reviewed
from council_bot.reports.marker import marker_of, stamp_wiki
from council_bot.reports.ticket import verdict_comment
from council_bot.tickets.statuses import resolve_status


async def say(
    work: Assignment, wiki: str, *, only_if_new: bool = False, only_if_there: bool = False
) -> None:
    """Write the assignment's comment, or rewrite it where it stands."""
    ticket, tracker, write = work.the_ticket, work.services.tracker, work.guard.write
    body = stamp_wiki(wiki, work.marker)

    def put() -> None:
        ours = [c for c in tracker.comments(ticket) if c.mine and marker_of(c.body)]
        first = {marker_of(comment.body): comment for comment in reversed(ours)}
        there = first.get(work.marker)
        if not there and not only_if_there:
            write(tracker.add_comment, ticket, body)
        elif there and there.body != body and not only_if_new:
            write(tracker.edit_comment, ticket, there.id, body)
        # Only a worker that was frozen in the middle of a write can have left a second.
        for double in (c for c in ours if c is not first[marker_of(c.body)]):
            write(tracker.delete_comment, ticket, double.id)

    if work.guard.writes:
        await persistently(put)


async def relabel(work: Assignment, labels: Labels, label: str | None) -> None:
    tracker, memory = work.services.tracker, work.services.memory
    key = f"label:{work.the_ticket.id}"  # a repository's own name for it is not always at hand

    def put() -> None:
        ticket = tracker.ticket(work.the_ticket.id)
        ours = {*labels.model_dump().values(), *work.council.jira.labels.model_dump().values()}
        ours.add(memory.recall(key))
        remove = ours.intersection(ticket.labels) - {label}
        add = [label] if label and label not in ticket.labels else []
        if add or remove:
            work.guard.write(tracker.relabel, ticket, add, remove)
        memory.remember(key, label)

    if work.guard.writes:
        await persistently(put)


async def unlabel(work: Assignment) -> None:
    """The verdict no longer holds."""
    if work.council.jira.sync_enabled:
        with suppress(Refused):  # the verdict that follows tells of it
            await relabel(work, work.council.jira.labels, None)


async def move(work: Assignment, status_name: str) -> None:
    tracker, ticket = work.services.tracker, work.the_ticket

    def put() -> None:
        status = resolve_status(status_name, tracker.statuses(ticket.project), ticket.project)
        work.guard.write(tracker.transition, ticket, status)

    if work.guard.writes:
        await persistently(put)


def in_review(work: Assignment, *, afresh: bool = False) -> bool:
    tracker, ticket = work.services.tracker, work.the_ticket
    status = (tracker.ticket(ticket.id) if afresh else ticket).status
    names = (status.name, status.untranslated_name or "", status.id)
    return work.project.review_status.strip().casefold() in map(str.casefold, names)


async def publish_ticket(
    work: Assignment, reviewed: Reviewed, preface: Sequence[str] = (), next_step: str | None = None
) -> None:
    """A label or a transition that Jira refuses is told of, and leaves the verdict standing."""
    work = work.at_heads(reviewed.pulls)
    outcome, public_url = reviewed.outcome, work.services.config.web.public_url
    await say(work, verdict_comment(outcome, public_url, preface, next_step))
    if refusals := await _sync(work, reviewed):
        reviewed.refusals += refusals
        outcome.notes += refusals
        await say(work, verdict_comment(outcome, public_url, preface, next_step))
    if work.guard.writes:
        work.guard.check()  # a push during the last write must not leave it standing as current


async def _sync(work: Assignment, reviewed: Reviewed) -> list[str]:
    council = next((subject.council for subject in reviewed.subjects.values()), work.council)
    decision, settings = reviewed.outcome.decision, council.jira
    if not (settings.sync_enabled and work.guard.writes):
        return []
    refusals = []
    try:
        await relabel(work, settings.labels, settings.labels.model_dump().get(decision))
    except Refused as error:
        refusals.append(f"The label could not be set. {error}")
    target = work.project.transitions.model_dump().get(decision)
    try:
        if target and in_review(work, afresh=True):
            await move(work, target)
    except (ConfigError, Refused) as error:
        refusals.append(f"The ticket could not be moved to {target}. {error}")
    return refusals
