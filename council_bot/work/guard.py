"""The checks that run before every write, and regularly while a model works."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, ParamSpec, TypeVar

from council_bot.errors import Unavailable
from council_bot.ports import Lease
from council_bot.retry import Retry

# A step that is repeated must look for what it wrote before it writes again.
with_retries = Retry(pauses=(0.25, 0.5, 1), longest=lambda: 10).run
WATCH_SECONDS = 1

_P = ParamSpec("_P")
_T = TypeVar("_T")
Check = Callable[[], None]


@dataclass(frozen=True)
class Guard:
    writes: bool = False  # off in shadow mode, and without --post
    leases: tuple[Lease, ...] = ()
    cancel_checks: tuple[Check, ...] = ()  # cheap, such as "was it cancelled?"
    heads: tuple[Check, ...] = ()  # each asks a forge whether a pull request has changed

    def for_final_notice(self) -> "Guard":
        """A guard that still allows the notice that a run was cancelled or superseded."""
        return replace(self, cancel_checks=(), heads=())

    def check_leases(self) -> None:
        for lease in self.leases:
            lease.check()

    def check(self, *, heads: bool = True) -> None:
        for check in (*self.cancel_checks, *(self.heads if heads else ())):
            check()
        self.check_leases()

    def write(self, action: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        if not self.writes:
            return None
        self.check()
        return action(*args, **kwargs)

    async def watching(self, work: Awaitable[_T], head_seconds: float) -> _T:
        """Await the work, and cancel it as soon as a check fails."""
        task = asyncio.ensure_future(work)
        ticks_per_head = max(1, round(head_seconds / WATCH_SECONDS))
        try:
            for tick in count(1):
                await asyncio.wait([task], timeout=WATCH_SECONDS)
                if task.done():
                    break
                with suppress(Unavailable):
                    await asyncio.to_thread(self.check, heads=tick % ticks_per_head == 0)
            return task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])


async def together(*works: Coroutine[Any, Any, _T]) -> list[_T]:
    """Like `gather`, but the first failure stops the rest before it is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work) for work in works]
    except BaseExceptionGroup as failed:
        first = failed.exceptions[0]
        raise first from first.__cause__
    return [task.result() for task in tasks]
