"""A ticket's review as the service runs it: on entering review, on a command, after a push."""

from collections.abc import Sequence
from functools import partial
from math import ceil

from council_bot.council.criteria import combined
from council_bot.council.plan import Flags
from council_bot.domain.request import (
    CriteriaEdited,
    Pushed,
    Request,
    Reschedule,
    SecretWritten,
    SharedPullReviewed,
    StatusChanged,
)
from council_bot.domain.run import Run
from council_bot.errors import ConfigError
from council_bot.reports import words
from council_bot.reports.layout import REASON_CHARS
from council_bot.reports.message import notice, paragraph
from council_bot.reports.outline import Outline, Part
from council_bot.reports.text import clip
from council_bot.review.criteria import criteria_of
from council_bot.review.publishing import note_posted, publish, publish_pull
from council_bot.review.siblings import update_sibling_lists
from council_bot.review.statuses import holds_for, set_commit_status, withdraw_approval
from council_bot.review.workflow import prepare, review_pull_requests
from council_bot.service.job import Job, target_of, track_pulls, update_other_tickets
from council_bot.service.recovery import has_begun
from council_bot.work.context import RunContext
from council_bot.work.subject import LinkedPulls, Subject
from council_bot.work.ticket import in_review, unlabel, was_edited

SINGLE = "single"
FRESH = "fresh"
PUSHES_TO_STOP = "the pushes to stop"


def review_follows(context: RunContext) -> str:
    """The status of a new commit during the quiet time."""
    minutes = words.counted(ceil(context.services.config.service.quiet_seconds / 60), "minute")
    return f"The review starts after {minutes} without a push, or when you comment /jira:council."


def flags_of(request: Request) -> Flags:
    given = [word.strip("`") for word in request.arguments]
    presets = [word for word in given if word.lower() != FRESH]
    if len(presets) > 1 and request.action == "council":
        raise ConfigError("Give at most one preset, as in: /jira:council security fresh")
    preset = SINGLE if request.action == "review" else next(iter(presets), None)
    return Flags(preset=preset, fresh=presets != given)


async def receive_review(job: Job) -> Reschedule:
    flags_of(job.request)  # so that a mistake is told at once
    return await start_work(job)


async def start_work(job: Job) -> Reschedule:
    """Acknowledge a command that works on the code, and hand it to a worker."""
    refuse_draft(job)
    await job.acknowledge()
    return job.forward()


def refuse_draft(job: Job) -> None:
    if job.pull and job.pull.draft:
        raise ConfigError("This pull request is a draft. Mark it as ready, and ask again.")


def with_its_comment(job: Job) -> Job:
    """What nobody commanded rewrites the verdict, unless the ticket has entered review again."""
    request, marked_at = job.request, job.record.marked_at
    entered = isinstance(request.trigger, StatusChanged)
    anew = request.author or (entered and marked_at and request.created_at > marked_at)
    return job if anew else job.continuing()


async def review_ticket(job: Job) -> Reschedule | None:
    request = job.request
    job = job.with_context(flags=flags_of(request))
    settings = job.context.services.config.service
    waited = (job.now - request.created_at).total_seconds()
    automatic = request.author is None
    if isinstance(request.trigger, CriteriaEdited) and waited < settings.quiet_seconds:
        return job.later(settings.quiet_seconds - waited, "the editing of the ticket to end")
    with job.leased() as job:
        if automatic and not _is_still_wanted(job):
            await _stop_watching(job)
            return None
        if _is_move_by_ship(job):
            ticket = target_of(job.context.the_ticket)  # a poll may have ended its watch meanwhile
            job.records.update(ticket.id, own_move=request.id, watched=ticket)
            return None
        job = with_its_comment(job)  # another job may have made one before the lease was ours
        linked = job.find_pulls()
        if _newer_push_follows(job, linked):
            return None
        if _is_outdated(job, linked):
            await unlabel(job.context)
        if not linked.ready:
            track_pulls(job, linked)
            if automatic and not linked.found and waited < settings.link_wait_seconds:
                return job.later(settings.poll_seconds, "a pull request")
            await job.post_notice("Nothing to review.", why_none(job, linked))
            return None
        with Subject.leased(job.context, linked) as subject:
            result = await review_pull_requests(subject, partial(track_pulls, job))
            update_other_tickets(job, result.outcome.runs)
            await publish(subject.context, result)
            await answer_with_verdict(job, result.outcome.runs)
    return None


def why_none(job: Job, linked: LinkedPulls) -> str:
    if job.pull:
        return "This pull request is not open and ready for review."
    return linked.why_none(job.request.ticket_key)


async def answer_with_verdict(job: Job, runs: Sequence[Run], first: Outline = ()) -> None:
    """On a ticket, the verdict's comment is the answer. On a pull request, a short one is due."""
    if pull := job.pull:
        own = [run for run in runs if run.pull and run.pull.ref.key == pull.ref.key]
        verdict = _in_short(own[0]) if own else notice("Not done.", why_none(job, LinkedPulls()))
        await job.answer([*first, *verdict])


def _in_short(run: Run) -> list[Part]:
    """On a pull request, whose summary comment has the whole verdict."""
    decided = words.verdict_of(run)
    reason = clip(words.reason(decided), REASON_CHARS)
    parts = notice(f"{words.DECISIONS[decided.decision]}.", reason)
    lines = [words.overridden(run.passed_by)] if run.passed_by else []
    lines += [words.DOT.join(filter(None, [words.tally(decided.findings), *words.figures(run)]))]
    return [*parts, paragraph(*([line] for line in lines))]


async def note_push(job: Job) -> Reschedule | None:
    """Set the status to pending now, and review after the quiet time.

    A push changes nothing else before its review. A new target withdraws the whole verdict.
    """
    push, services = job.request.trigger, job.context.services
    assert isinstance(push, Pushed)
    with job.leased() as job:
        record, ref = job.record, services.forges.locate(push.url)
        if not (ref and _is_followed(job)):
            return None
        job = job.continuing()
        pull = services.forges.of(ref).pull(ref)
        if pull.state == "merged" and holds_for(job.context.latest_review(ref), pull):
            return None  # ship has reviewed and merged it while this request waited
        known = record.heads.get(ref.key) == push.head and not record.was_retargeted(pull)
        if not known and (ship := _waiting_ship_request(job)):
            job.ledger.wake(ship)  # it handles the push itself, in its own comment
            return None
        if known or pull.head != push.head:
            # An earlier try that froze may have withdrawn the verdict which followed this push.
            return job.forward() if job.request.crashes else None
        if ref.key not in record.heads:
            if ref.key not in job.find_pulls().found:
                return None
            await unlabel(job.context)
            return job.forward()
        set_commit_status(job.context, pull, "pending", review_follows(job.context))
        if record.was_retargeted(pull):
            await unlabel(job.context)
            withdraw_approval(job.context, pull)
            await update_sibling_lists(job.context, job.find_pulls())
            await job.post_notice(
                "A new review follows.",
                f"The target of {ref.label} changed from {record.bases[ref.key]} to "
                f"{pull.base_branch}, so the last verdict is no longer valid. "
                "Its findings will be checked again.",
            )
    return job.later(services.config.service.quiet_seconds, PUSHES_TO_STOP, "reviews")


def _is_followed(job: Job) -> bool:
    """In review, and afterwards too if a verdict stands that a push must replace."""
    return in_review(job.context) or bool(job.latest_reviews())


def _is_still_wanted(job: Job) -> bool:
    """Outside the review status, only what happens to a reviewed pull request starts a review."""
    on_pull = isinstance(job.request.trigger, Pushed | SharedPullReviewed | SecretWritten)
    if any(run.request_id == job.request.id for run in job.latest_reviews()):
        return True  # an earlier try reached a verdict, and may not have published it
    return _is_followed(job) if on_pull else in_review(job.context)


async def _stop_watching(job: Job) -> None:
    """The ticket has left the review status. If a review was announced, say that none comes."""
    if not job.latest_reviews():
        job.records.update(job.ticket_id, watched=None)
    why = f"The ticket left {job.context.project.review_status} before its review."
    begun = has_begun(job.context, job.request)
    its_own = isinstance(job.request.trigger, Pushed) or job.context.comment_key == job.request.id
    if ((begun or (job.request.waiting_for and its_own)) and job.end_pending(why)) or begun:
        await job.post_notice("Not reviewed.", f"{why} Move it back, or comment /jira:council.")


def _is_outdated(job: Job, linked: LinkedPulls) -> bool:
    """Whether the label stands for other pull requests or targets, or for another requirement."""
    record = job.record
    if not (record.marked_at and linked.any_open):
        return False
    unknown = (p.ref.key not in record.heads or record.was_retargeted(p) for p in linked.ready)
    return not linked.ready or any(unknown) or was_edited(job.context.the_ticket, record)


def _is_move_by_ship(job: Job) -> bool:
    """Ship stores an empty note before it moves a ticket, as a person may share its account."""
    request, trigger = job.request, job.request.trigger
    if not (isinstance(trigger, StatusChanged) and trigger.by_bot_account):
        return False
    return job.record.own_move in ("", request.id)


def _waiting_ship_request(job: Job) -> str | None:
    """The id of the ticket's ship request, if one is waiting."""
    run = job.context.last_shipment()
    requests = [entry.request.id for entry in job.open_requests()]
    waiting = run and run.state == "waiting" and run.comment_key in requests
    return run.comment_key if run and waiting else None


def _newer_push_follows(job: Job, linked: LinkedPulls) -> bool:
    """A newer push has a request of its own, unless it only restored the reviewed commit."""
    push, record = job.request.trigger, job.record
    return isinstance(push, Pushed) and any(
        pull.url == push.url and pull.head not in (push.head, record.heads.get(pull.ref.key))
        for pull in linked.ready
    )


async def publish_changed(
    job: Job, subject: Subject, changed: Sequence[Run], preface: Outline
) -> bool:
    """Publish runs that a person has changed. False if the ticket has no whole verdict to show."""
    runs, flags = subject.current_reviews(), Flags(preset=job.record.preset)
    job = job.with_context(guard=subject.context.guard, flags=flags)
    if len(runs) < len(subject.pulls):
        note_posted(job.context, changed)
        for run in changed:
            if run.pull and run.id in (each.id for each in runs):
                await publish_pull(job.context.pinned_to([run.pull]), run, None)
        return False
    track_pulls(job, subject.linked, judging=False)
    views = (view for run in runs for view in criteria_of(job.context.ticket, run))
    criteria = list(combined(views).values())
    result = prepare(job.context, subject.linked)
    outcome = result.outcome
    outcome.runs, outcome.criteria, outcome.reused = runs, criteria, {run.id for run in runs}
    update_other_tickets(job, runs)
    await publish(job.context, result, preface)
    return True
