"""Keeps a set of processes running until it is told to stop."""

import gc
import logging
import os
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from workers.processes import STOP_SIGNALS, fork, handling, kill, reap

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 10
STEADY_SECONDS = 5  # a child that lived this long did not fail at its start
GC_THRESHOLD = 700  # Python's own, which the command raised while it loaded
STOP_SECONDS = 25  # platforms kill what has not stopped after 30


@dataclass
class _Child:
    name: str
    main: Callable[[], None]
    pid: int | None = None
    start_at: float = 0
    pause: float = 0

    def keep_running(self) -> None:
        now = time.monotonic()
        if self.pid and (code := reap(self.pid, block=False)) is not None:
            steady = now - self.start_at >= STEADY_SECONDS
            self.pause = 0 if steady else min(2 * self.pause + TICK_SECONDS, LONGEST_PAUSE_SECONDS)
            self.pid, self.start_at = None, now + self.pause
            log.warning("%s ended with code %d; restarting in %.1f s", self.name, code, self.pause)
        if not self.pid and now >= self.start_at:
            self.pid, self.start_at = fork(self.main), now


def supervise(
    children: Mapping[str, Callable[[], None]], until: Callable[[], bool] | None = None
) -> None:
    """Fork each child and replace any that ends, up to SIGTERM, SIGINT or `until()`.

    Call it from the main thread. A child is asked to stop with SIGTERM.
    """
    signals: list[int] = []
    family = [_Child(name, main) for name, main in children.items()]
    gc.freeze()  # or each child's collector would touch, and so copy, all that was preloaded
    gc.set_threshold(GC_THRESHOLD)
    with handling(dict.fromkeys(STOP_SIGNALS, lambda number, _: signals.append(number))):
        try:
            while not signals:
                for child in family:
                    child.keep_running()
                if until and until():
                    break
                time.sleep(TICK_SECONDS)
        finally:
            _stop({child.pid: child.name for child in family if child.pid})
            gc.unfreeze()


def _stop(names: dict[int, str]) -> None:
    for pid in names:
        os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + STOP_SECONDS
    while names and time.monotonic() < deadline:
        time.sleep(TICK_SECONDS / 5)
        names = {pid: name for pid, name in names.items() if reap(pid, block=False) is None}
    for pid, name in names.items():
        log.warning("%s did not stop within %d s, and is killed", name, STOP_SECONDS)
        kill(pid)
