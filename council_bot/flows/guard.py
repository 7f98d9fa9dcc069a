"""The one door that every write goes through, and the watch kept while a model works."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import ParamSpec, TypeVar

from council_bot.errors import Unavailable
from council_bot.ports import Lease

ATTEMPTS = 4
LONGEST_PAUSE = 10  # a longer wait should not hold a worker
WATCH_SECONDS = 1

_P = ParamSpec("_P")
_T = TypeVar("_T")
Check = Callable[[], None]


@dataclass(frozen=True)
class Guard:
    writes: bool = False  # off in shadow mode, and without --post
    leases: tuple[Lease, ...] = ()
    alarms: tuple[Check, ...] = ()  # cheap, such as "was it cancelled?"
    heads: tuple[Check, ...] = ()  # each asks a forge

    def holding(self, lease: Lease) -> "Guard":
        return replace(self, leases=(*self.leases, lease))

    def at_heads(self, *heads: Check) -> "Guard":
        return replace(self, heads=heads)

    def for_last_words(self) -> "Guard":
        """For saying that a run was cancelled or superseded."""
        return replace(self, alarms=(), heads=())

    def check_leases(self) -> None:
        for lease in self.leases:
            lease.check()

    def check(self, *, heads: bool = True) -> None:
        for check in (*self.alarms, *(self.heads if heads else ())):
            check()
        self.check_leases()

    def write(self, action: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        if not self.writes:
            return None
        self.check()
        return action(*args, **kwargs)

    async def watching(self, work: Awaitable[_T], head_seconds: float) -> _T:
        """Stop the work as soon as a check fails."""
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


async def persistently(step: Callable[[], _T]) -> _T:
    """Repeat a step through brief faults. It must look for what it wrote before it writes."""
    for attempt in range(ATTEMPTS - 1):
        try:
            return step()
        except Unavailable as error:
            pause = error.retry_after or 0.25 * 2**attempt
            if pause > LONGEST_PAUSE:
                raise
        await asyncio.sleep(pause)
    return step()


async def together(*works: Awaitable[_T]) -> list[_T]:
    """Like `gather`, but a failure stops the rest before it is raised."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        if running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running)
