"""The life cycle of every kind of run: it starts or resumes, and then waits, stops or finishes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from council_bot.domain.run import Run, RunState
from council_bot.errors import (
    Cancelled,
    CouncilError,
    HeadMoved,
    Interrupted,
    LeaseLost,
    OverBudget,
    Unavailable,
)
from council_bot.retry import pause_in_queue
from council_bot.work.context import RunContext
from council_bot.work.guard import Guard
from council_bot.work.services import Services

_T = TypeVar("_T")
_STOPPED_AS: dict[type[Interrupted], RunState] = {HeadMoved: "superseded", Cancelled: "cancelled"}


class ModelOutage(Unavailable):
    """A run has to wait, because the model does not answer."""


@dataclass(frozen=True)
class Standalone:
    """The owner of a run that no request comes back to, such as a review of a work tree."""

    services: Services
    guard: Guard = field(default_factory=Guard)
    queued: bool = False
    retry_on_outage: bool = False
    faults: Callable[[], int] = int


Owner = RunContext | Standalone


@contextmanager
def running(owner: Owner, run: Run) -> Iterator[None]:
    """Start or resume the run, and save how the block ended. Each exception is raised again.

    To fail without an exception, the block sets `run.error`. A run whose worker was killed or
    shut down stays `running`, for the next worker to resume.
    """
    try:
        start(owner, run)
        yield
    except LeaseLost:
        raise
    except Interrupted as interruption:
        services, run.verdict = owner.services, None
        run.waiting_cause, run.next_try_at = services.masker.mask(str(interruption)), None
        if owner.retry_on_outage and isinstance(interruption, Unavailable):
            run.next_try_at = services.clock() + pause_in_queue(owner.faults(), interruption)
        stop(owner, run, _STOPPED_AS.get(type(interruption), "waiting"))
        raise
    except asyncio.CancelledError:
        if not owner.queued:
            stop(owner, run, "cancelled")
        raise
    except CouncilError as error:
        finish(owner, run, str(error))
        raise
    finish(owner, run, run.error)


def start(owner: Owner, run: Run) -> None:
    """Save the run as running. It may be new, unfinished, or due for another try."""
    run.begin_try()
    owner.services.add_lost_calls(run)
    owner.services.save(run, owner.guard)


def stop(owner: Owner, run: Run, state: RunState) -> None:
    """Save an unfinished run as one that nothing works on any more."""
    run.state = state
    owner.services.save(run, owner.guard)


def finish(owner: Owner, run: Run, error: str | None = None) -> None:
    """Save the run as done, or as failed with this error."""
    services = owner.services
    run.end("failed" if error else "done", services.clock(), error and services.masker.mask(error))
    services.save(run, owner.guard)


async def watched(owner: Owner, work: Awaitable[_T]) -> _T:
    """Await the work, unless the run is cancelled or its pull request changes first."""
    return await owner.guard.watching(work, owner.services.config.service.poll_seconds)


def postpone_if_blocked(owner: Owner, run: Run) -> None:
    """Raise so that a job waits for the end of an outage or for the next day's budget."""
    failures = {e.failure.cause: e.failure for e in run.exchanges.values() if e.failure}
    if (owner.queued or owner.retry_on_outage) and "day_budget" in failures:
        raise OverBudget(failures["day_budget"].why, daily=True, usd=failures["day_budget"].usd)
    if owner.retry_on_outage and "outage" in failures:
        raise ModelOutage(failures["outage"].why, failures["outage"].retry_after)
