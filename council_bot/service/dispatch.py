"""Runs a request with its handler, and turns each error into a retry or a notice."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from council_bot.council.plan import Flags
from council_bot.domain.pull_request import PullRequest
from council_bot.domain.record import Wait
from council_bot.domain.request import (
    DAILY_BUDGET,
    RECOVERY,
    PullCommented,
    PullTarget,
    Pushed,
    Request,
    Reschedule,
)
from council_bot.errors import (
    Busy,
    Cancelled,
    CouncilError,
    HeadMoved,
    LeaseLost,
    LoginFailed,
    NotFound,
    OverBudget,
    Refused,
    Unavailable,
)
from council_bot.insights.health import MonitoredModel
from council_bot.ports import Lease, Ledger
from council_bot.retry import BRIEF_FAULTS, faults_after, pause_in_queue
from council_bot.review.statuses import explain_wait
from council_bot.service.commands import COMMANDS, receive
from council_bot.service.job import DAY, HOUR, Job, cancel_key
from council_bot.service.pull_review import PullJob, review_without_ticket
from council_bot.service.recovery import end_unfinished
from council_bot.service.review import PUSHES_TO_STOP, with_its_comment
from council_bot.tickets.relevance import needs_no_answer
from council_bot.work.context import RunContext
from council_bot.work.guard import Guard
from council_bot.work.permissions import Denied
from council_bot.work.running import ModelOutage
from council_bot.work.services import Services
from council_bot.work.subject import own_tickets
from council_bot.work.ticket import digest, in_review

OUTSIDERS_TOLD_PER_HOUR = 5  # in one repository
BUSY_SECONDS = 1
BUDGET_SECONDS = 300  # other runs' reservations may free enough before the day is over
FAULTS_UNTIL_TOLD = 12  # about half a minute
MOST_FAULTS = 300  # about a day; a model's outage then ends as `incomplete`
MOST_CRASHES = 20
FAILED = "The review failed. The bot's comment says why."
FAILED_ALWAYS = "The work failed on every try. The operator's log says why."
WAITS = "The review waits for {}. If it is urgent, a lead can comment /jira:override REASON."


async def admitted(job: Job, pull: PullRequest) -> Job | None:
    """The job with the pull request's ticket, if any. None if the command goes no further."""
    request, asked = job.request, job.asked
    by_mention = isinstance(asked, PullCommented) and asked.mention and request.action == "ask"
    if request.action == "lost":  # nobody gave it, so it needs no right
        return _with_ticket(job, pull)
    if by_mention and needs_no_answer(" ".join(asked.arguments)):
        return None
    denial = None
    try:
        if request.lane == "commands":
            job.require("spend", "give commands here")
    except Denied as error:
        if not _may_tell_outsider(job, pull):
            return None
        denial = error
    if not (heard := _with_ticket(job, pull)):
        return None
    if denial:
        await heard.post_notice("Not allowed.", str(denial))
    elif pull.state == "open":
        return heard
    elif not by_mention:
        why = f"This pull request is {pull.state}, and the bot takes commands only on open ones."
        await heard.post_daily(f"closed:{pull.ref.key}", "Not done.", why)
    return None


def _may_tell_outsider(job: Job, pull: PullRequest) -> bool:
    """Counted by place and not by person, because accounts and pull requests cost nothing."""
    count, event, ref = job.ledger.count, job.request.id, pull.ref
    repository = f"outsiders:{ref.forge}/{ref.repository}".lower()
    return (
        count(f"outsiders:{ref.key}", event, DAY) == 1
        and count(repository, event, HOUR) <= OUTSIDERS_TOLD_PER_HOUR
    )


def _with_ticket(job: Job, pull: PullRequest) -> Job | None:
    """None in shadow mode, where nobody would see an answer."""
    context, services = job.context, job.context.services
    [settings] = context.repositories
    tickets = [replace(context, ticket=ticket) for ticket in own_tickets(context, pull)]
    projects = [theirs.project for theirs in tickets]
    if not tickets and settings.review != "all":
        known = services.config.projects.values()
        projects = [project for project in known if services.forges.allows(project, pull.ref)]
    if settings.shadow or any(project.shadow for project in projects):
        return None
    chosen = [theirs for theirs in tickets if in_review(theirs)]
    chosen += [theirs for theirs in tickets if job.records.get(theirs.the_ticket.id).marker]
    # With `review: all`, a ticket hears nothing of reviews until it has asked for one.
    if settings.review != "all" or job.request.action == "ship":
        chosen += tickets
    job = replace(job, context=next(iter(chosen), context), muted=False)
    # Nobody asked on the ticket, so its verdict is rewritten. Ship reports in a comment of its own.
    return job if job.request.action == "ship" else job.with_context(rewrites=job.record.marker)


async def dispatch(
    services: Services, ledger: Ledger, request: Request, claim: Lease, bug: str | None = None
) -> Reschedule | None:
    """Returns None when the request is finished. With `bug`, it only reports that error."""
    if _lacks_budget(services, ledger, request):
        return Reschedule(request, services.clock() + timedelta(seconds=BUDGET_SECONDS))
    later = await _try(services, ledger, request.model_copy(), claim, bug)
    what = later and later.request.waiting_for
    if what != DAILY_BUDGET:  # that wait is noted with its amount
        _note_wait(services, request, Wait(what=what) if what else None)
    return later


def _lacks_budget(services: Services, ledger: Ledger, request: Request) -> bool:
    """Whether another try would be put off again. This asks neither Jira nor a forge."""
    if request.waiting_for != DAILY_BUDGET or ledger.recall(cancel_key(request.id)):
        return False
    wait = services.records.get(request.ticket_id).waits.get(request.id)
    left = services.config.limits.usd_per_day - services.spending.spent(services.clock().date())
    return (
        wait is not None and left < wait.usd and wait.conditions == _conditions(services, request)
    )


def _conditions(services: Services, request: Request) -> str:
    """On another day, with another config, or after the ticket has moved, it is worth a try."""
    left_review = services.records.get(request.ticket_id).left_review
    return digest(services.clock().date(), services.config.model_dump_json(), left_review)


def _note_wait(services: Services, request: Request, wait: Wait | None) -> None:
    services.records.change(request.ticket_id, lambda record: record.note_wait(request.id, wait))


async def _try(
    services: Services, ledger: Ledger, request: Request, claim: Lease, bug: str | None
) -> Reschedule | None:
    if request.crashes > MOST_CRASHES:
        services.progress("Given up, because even the notice of its failure could not be posted.")
        return None

    def forget_faults() -> None:
        """The work has moved on, so the next fault is a new one and gets a short pause."""
        request.faults = 0

    model = services.model and MonitoredModel(
        services.model, ledger, services.clock, services.masker.mask, forget_faults
    )
    services, job = replace(services, request_id=request.id, model=model), None
    context = RunContext(services, Guard(writes=True, leases=(claim,)), request.id, Flags())
    try:
        job = _open_job(context, ledger, request)
    except NotFound:
        services.records.update(request.ticket_id, watched=None)
    except CouncilError as error:
        # During a Jira outage no notice can be posted, so the request waits until it is over.
        if isinstance(error, Unavailable | LoginFailed) or request.faults < MOST_FAULTS:
            return _after_fault(services, request, error)
    if job:
        job, later = await _run(job, bug)
        if later:
            return later
    ticket, retries = job.context.ticket if job else None, request.faults < MOST_FAULTS
    try:
        end_unfinished(replace(context, ticket=ticket, retry_on_outage=retries), request)
    except Busy:
        waiting = request.model_copy(update={"waiting_for": "another run to end"})
        return Reschedule(waiting, services.clock() + timedelta(seconds=BUSY_SECONDS))
    except Unavailable as error:
        return _after_fault(services, request, error)
    return None


def _open_job(context: RunContext, ledger: Ledger, request: Request) -> Job | None:
    """None if the ticket's project is no longer in the config."""

    def check_cancelled() -> None:
        if who := ledger.recall(cancel_key(request.id)):
            raise Cancelled(f"{who} stopped this run.")

    services, guard = context.services, replace(context.guard, cancel_checks=(check_cancelled,))
    context = replace(context, guard=guard, queued=True, faults=lambda: request.faults)
    context = replace(context, retry_on_outage=request.faults < MOST_FAULTS)
    target, command = request.target, COMMANDS[request.action]
    if isinstance(target, PullTarget):
        repo = services.forges.repository_of(target.ref)
        context = context.in_repositories([repo])
        if request.author:
            pull, unchecked = repo.forge.pull(target.ref), request.lane == "commands"
            return Job(context, ledger, request, command, pull, muted=unchecked)
        return PullJob(context, ledger, request, command)
    if not (project := services.config.projects.get(target.project)):
        return None
    guard = replace(guard, writes=not project.shadow)
    context = replace(context, guard=guard, ticket=services.tracker.ticket(target.id))
    job = Job(context, ledger, request, command)
    return job.continuing() if isinstance(request.trigger, Pushed) else job


async def _try_again(job: Job, error: CouncilError, *, post_notice: bool) -> Reschedule | None:
    request = job.request
    if request.faults >= MOST_FAULTS:
        command = request.action if request.author else "council"
        remedy = "push a commit" if isinstance(job, PullJob) else f"comment /jira:{command}"
        with suppress(Refused, Unavailable):
            await job.withdraw_outdated()
            job.end_pending(FAILED)
            await job.post_notice("Given up after a day.", f"{error} To try again, {remedy}.")
        return None
    if post_notice:
        with suppress(Refused, Unavailable):
            await job.withdraw_outdated()
            await job.post_notice("Delayed.", f"{error} The bot keeps trying.", unfinished=True)
    later = _after_fault(job.context.services, request, error)
    if post_notice or later.request.faults > BRIEF_FAULTS:
        explain_wait(job.context, WAITS.format(_awaited(error)))
    return later


def _awaited(error: CouncilError) -> str:
    """Without the error's own text, because a status may be public."""
    if isinstance(error, LoginFailed):
        return "the operator to repair a login of the bot"
    return "the end of the model's outage" if isinstance(error, ModelOutage) else RECOVERY


async def _run(job: Job, bug: str | None) -> tuple[Job, Reschedule | None]:
    """Also returns the job as far as it was resolved, with its ticket and its settings."""
    request = job.request
    try:
        try:
            if not (heard := await admitted(job, job.pull) if job.pull else job):
                return job, None
            job = heard  # so that an error in the next step can be told
            job = job.with_repository_settings()
            if bug or request.crashes >= MOST_CRASHES:
                raise CouncilError(bug or FAILED_ALWAYS)
            if (request.action, request.lane) != ("ship", "fixes"):  # ship reports a cancel itself
                job.context.guard.check()
            job = with_its_comment(job)
            return job, await _handle(job)
        except Busy:
            return job, job.later(BUSY_SECONDS, "another run to end")
        except (Unavailable, LeaseLost):
            raise
        except CouncilError as error:
            return job, await _report_error(job, error)
    except (Unavailable, LoginFailed) as error:
        return job, await _try_again(job, error, post_notice=request.faults == FAULTS_UNTIL_TOLD)


async def _handle(job: Job) -> Reschedule | None:
    request, work = job.request, job.command.work
    if isinstance(job, PullJob):
        later = await review_without_ticket(job)
    else:
        later = await (work if work and request.lane != "commands" else receive)(job)
    return later and Reschedule(later.request.model_copy(update={"faults": 0}), later.until)


async def _report_error(job: Job, error: CouncilError) -> Reschedule | None:
    context = job.context
    await job.withdraw_outdated(pushes=not isinstance(error, HeadMoved))
    if isinstance(error, Cancelled):
        job.end_pending("The review was cancelled.")
        await job.post_notice("Cancelled.", str(error))
    elif isinstance(error, OverBudget) and error.daily:
        why = (
            "The daily budget (limits.usd_per_day) is spent. "
            "The work will continue automatically when there is budget again."
        )
        explain_wait(context, WAITS.format("the daily budget, which is spent"))
        await job.post_notice("Put off.", why, unfinished=True)
        conditions = _conditions(context.services, job.request)
        wait = Wait(what=DAILY_BUDGET, usd=error.usd, conditions=conditions)
        _note_wait(context.services, job.request, wait)
        return job.later(BUDGET_SECONDS, DAILY_BUDGET)
    elif isinstance(error, HeadMoved) and job.pull and job.pull.fork:
        # Whoever may push to the fork could otherwise have the bot pay again and again.
        await job.post_notice("Stopped.", f"{error} Give the command again for the new commit.")
    elif isinstance(error, HeadMoved):
        if job.request.author:
            why = f"{error} The findings so far will be checked again."
            await job.post_notice("A new review follows.", why, unfinished=True)
        return job.later(context.services.config.service.quiet_seconds, PUSHES_TO_STOP)
    elif isinstance(error, LoginFailed) and job.command.verb == "review":
        return await _try_again(job, error, post_notice=True)
    else:
        context.services.progress(f"Failed: {error}")
        job.end_pending(FAILED)
        await job.post_notice(f"Could not {job.command.verb}.", str(error))
    return None


def _after_fault(services: Services, request: Request, error: CouncilError) -> Reschedule:
    services.progress(f"Trying again later: {error}")
    fault = services.masker.mask(str(error))[:1_000]
    faults = faults_after(request.faults, error)
    update = {"faults": faults, "waiting_for": RECOVERY, "last_fault": fault}
    until = services.clock() + pause_in_queue(request.faults, error)
    return Reschedule(request.model_copy(update=update), until)
