"""A request from the queue to its flow, and every way in which that can end."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from council_bot.council.plan import Flags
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
from council_bot.flows.assignment import Assignment
from council_bot.flows.guard import Guard
from council_bot.flows.jobs.desk import receive
from council_bot.flows.jobs.iterate import iterate_ticket
from council_bot.flows.jobs.job import Job, cancel_key
from council_bot.flows.jobs.review import end_pending, note_push, review_ticket
from council_bot.flows.jobs.ship import ship_ticket
from council_bot.flows.request import Action, Later, Request
from council_bot.flows.review.publish_ticket import unlabel
from council_bot.flows.services import Connected
from council_bot.ports import Lease, Ledger

BUSY_SECONDS = 2
BUDGET_SECONDS = 300  # other runs' reservations may free enough before the day is over
BACKOFF = 1.4  # gentle, as a run that meets several brief faults in a row should not stall
FAULTS_UNTIL_TOLD = 6
QUICK_FAULTS = 16  # retried within half a minute; a model's outage then ends as `incomplete`
MOST_FAULTS = 300  # about a day
MOST_CRASHES = 20

_FLOWS: dict[Action, Callable[[Job], Awaitable[Later | None]]] = {
    "council": review_ticket,
    "review": review_ticket,
    "push": review_ticket,
    "iterate": iterate_ticket,
    "ship": ship_ticket,
}


async def dispatch(
    services: Connected, ledger: Ledger, request: Request, claim: Lease, bug: str | None = None
) -> Later | None:
    """None when the request is finished. With `bug`, it only tells the ticket of that."""
    project = services.config.projects.get(request.project)
    if project is None or request.crashes > MOST_CRASHES:
        return None

    def check_cancelled() -> None:
        if who := ledger.recall(cancel_key(request.id)):
            raise Cancelled(f"{who} stopped this run.")

    try:
        ticket = services.tracker.ticket(request.ticket_id)
    except NotFound:
        ledger.unwatch(request.ticket_id)
        return None
    except CouncilError as error:
        # While Jira is away nobody can be told, so the request waits however long that lasts.
        lasting = not isinstance(error, Unavailable | LoginFailed) and request.faults >= MOST_FAULTS
        return None if lasting else _after_fault(services, request, error)
    guard = Guard(writes=not project.shadow, leases=(claim,), alarms=(check_cancelled,))
    patient = request.faults < QUICK_FAULTS
    work = Assignment(services, guard, request.id, Flags(), ticket, patient, queued=True)
    job = Job(work, ledger, request)
    if request.action == "push" and (state := job.state()):
        job.continue_comment(state)
    try:
        return await _run(job, guard, bug)
    except (Unavailable, LoginFailed) as error:
        tell = request.faults == FAULTS_UNTIL_TOLD and request.action != "push"
        return await _try_again(job, error, tell=tell)


async def _try_again(job: Job, error: CouncilError, *, tell: bool) -> Later | None:
    spent = job.request.faults >= MOST_FAULTS
    with suppress(Refused, Unavailable):
        if spent:
            again = "council" if job.request.action == "push" else job.request.action
            end_pending(job, "Could not review. The ticket says why.")
            await job.tell("Given up after a day.", f"{error} Then comment /jira:{again}.")
        elif tell:
            await job.tell("Delayed.", f"{error} The bot keeps trying.")
    return None if spent else _after_fault(job.work.services, job.request, error)


async def _run(job: Job, guard: Guard, bug: str | None) -> Later | None:
    request = job.request
    try:
        try:
            if bug or request.crashes >= MOST_CRASHES:
                raise CouncilError(bug or "Its worker died each time. The operator's log says why.")
            tells_of_a_cancel_itself = (request.action, request.lane) == ("ship", "fixes")
            if not tells_of_a_cancel_itself:
                guard.check()
            if request.lane != "commands":
                later = await _FLOWS[request.action](job)
            else:
                later = await (note_push if request.action == "push" else receive)(job)
        finally:
            job.work = job.work.under(guard)  # the flow's own leases are over
    except Busy:
        return job.later(BUSY_SECONDS, "another run to end")
    except (Unavailable, LeaseLost):
        raise
    except CouncilError as error:
        return await _tell_outcome(job, error)
    return later and Later(later.request.model_copy(update={"faults": 0}), later.until)


async def _tell_outcome(job: Job, error: CouncilError) -> Later | None:
    work, request = job.work, job.request
    if isinstance(error, Cancelled):
        end_pending(job, "The review was cancelled.")
        await job.tell("Cancelled.", str(error))
    elif isinstance(error, OverBudget) and error.daily:
        why = (
            "The day's budget (limits.usd_per_day) is spent. This goes on by itself when it allows."
        )
        await job.tell("Put off.", why)
        return job.later(BUDGET_SECONDS, "the daily budget")
    elif isinstance(error, HeadMoved):
        await unlabel(work.under(work.guard.for_last_words()))
        await job.tell("A new review follows.", f"{error} What was found will be checked again.")
        return job.later(work.services.config.service.quiet_seconds, "the branch to rest")
    elif isinstance(error, LoginFailed) and _VERBS.get(request.action) == "review":
        return await _try_again(job, error, tell=True)
    else:
        work.services.progress(f"Failed: {error}")
        end_pending(job, "Could not review. The ticket says why.")
        await job.tell(f"Could not {_VERBS.get(request.action, 'do that')}.", str(error))
    return None


_VERBS: dict[Action, str] = {
    "council": "review",
    "review": "review",
    "push": "review",
    "iterate": "fix",
    "ship": "ship",
    "dismiss": "dismiss",
}


def _after_fault(services: Connected, request: Request, error: CouncilError) -> Later:
    services.progress(f"Trying again later: {error}")
    pause = min(BACKOFF**request.faults, 30) if request.faults < QUICK_FAULTS else 300
    asked = error.retry_after if isinstance(error, Unavailable) else None
    update = {"faults": request.faults + 1, "waiting_for": "an outside service to recover"}
    until = services.clock() + timedelta(seconds=max(pause, min(asked or 0, 3600)))
    return Later(request.model_copy(update=update), until)
