"""Child processes that never outlive their parent."""

import ctypes
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

from council_bot.errors import CouncilError

log = logging.getLogger(__name__)

Handler = Callable[[int, FrameType | None], None]

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
HANDLED = (*STOP_SIGNALS, signal.SIGALRM, signal.SIGUSR1)
PR_SET_PDEATHSIG = 1


def fork(main: Callable[[], None], handlers: Mapping[int, Handler] | None = None) -> int:
    """Run `main` in a process group of its own, which Ctrl-C at a terminal does not reach."""
    parent = os.getpid()
    _flush()
    # Blocked until the child has its own handlers, so that it never runs the parent's.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)
    try:
        if pid := os.fork():
            return pid
        _be_child(parent, main, handlers or {})
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def reap(pid: int, *, block: bool = True) -> int | None:
    """The child's exit code, or minus its signal; None while it runs. Ends what it left behind."""
    ended, status = os.waitpid(pid, 0 if block else os.WNOHANG)
    if not ended:
        return None
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(status)


def kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    reap(pid)


@contextmanager
def handling(handlers: Mapping[int, Handler]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _be_child(parent: int, main: Callable[[], None], handlers: Mapping[int, Handler]) -> NoReturn:
    code = 1
    try:
        os.setpgid(0, 0)
        _die_with(parent)
        for number in HANDLED:
            signal.signal(number, handlers.get(number, signal.SIG_DFL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED)
        main()
        code = 0
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except CouncilError as error:
        log.error("%s", error)
    except Exception:
        log.exception("A process failed")
    finally:
        _flush()
        os._exit(code)  # the parent's `with` blocks and exit hooks are not ours to run


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_watch, args=[parent], daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def wait_for_stop() -> None:
    stopped = threading.Event()
    with handling(dict.fromkeys(STOP_SIGNALS, lambda number, frame: stopped.set())):
        while not stopped.wait(0.2):  # a signal that another thread took wakes nobody
            pass
