"""Running a command within its limits, and waiting without blocking the event loop."""

import asyncio
import errno
import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from council_bot.work.copies import Ended
from integrations.disk import SAYS_NO_ROOM
from integrations.storage.folders import try_lock

# The end, and more of it than anyone is shown, so that a secret is still whole when it is masked.
MAX_OUTPUT_BYTES = 64_000
START_BYTES = 16_000  # of those; the rest are from the end
GRACE_SECONDS = 2  # between TERM and KILL, for a wrapper to stop its container

# Standard input is a pipe that closes when the caller dies, even by SIGKILL. A watcher in the
# command's process group waits for that, and then ends the group.
WATCHED = f"""
exec 3<&0 </dev/null
(trap '' TERM; read -r _ <&3; kill -TERM 0; sleep {GRACE_SECONDS}; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"""
POLL_SECONDS = 0.05
REST = 20  # after a measurement, pause this many times as long as it took
MB = 1 << 20

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Limits:
    """For all the processes of one command together."""

    seconds: float
    processes: int
    memory_mb: int
    disk_mb: int  # that it writes
    document_bytes: int = 0  # above 0, this much of the standard output is kept apart


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, document_bytes: int) -> None:
        self.document = bytearray()
        self._room = document_bytes
        self._open = {1, 2} if document_bytes else {1}
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self._start = self._end = b""
        self.left_out = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1 and self._room:
            self.document += data[: self._room - len(self.document)]
            return
        room = START_BYTES - len(self._start)
        self._start, rest = self._start + data[:room], self._end + data[room:]
        self._end = rest[START_BYTES - MAX_OUTPUT_BYTES :]
        self.left_out += len(rest) - len(self._end)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open.discard(fd)
        if not self._open:
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()

    def text(self) -> str:
        cut = f"\n[{self.left_out:,} bytes left out]\n" if self.left_out else ""
        return (self._start + cut.encode() + self._end).decode("utf-8", "replace")


class _Meter:
    """Measures a command from outside, as only root may make a control group.

    Each check gives the limit that is exceeded, or None. Without /proc, only the disk is measured.
    """

    def __init__(self, limits: Limits, folder: Path) -> None:
        self._limits, self._folder = limits, folder
        self._before = _size(folder)
        self._too_much = f"the limit of {limits.disk_mb} MB written"

    def check_disk(self) -> str | None:
        over = _size(self._folder) - self._before > self._limits.disk_mb * MB
        return self._too_much if over else None

    def check_processes(self, leader: int) -> str | None:
        limits, family = self._limits, _family(leader)
        if len(family) > limits.processes:
            return f"the limit of {limits.processes} processes"
        # This also counts the files that were deleted or hidden, which `_size` does not find.
        if sum(_total(pid, "io", "write_bytes") or 0 for pid in family) > limits.disk_mb * MB:
            return self._too_much
        if sum(family.values()) <= limits.memory_mb * MB:
            return None
        # The exact figure is slow to get. It counts a page that several share only once.
        shares = {p: _total(p, "smaps_rollup", "Pss_Anon|Pss_Shmem|SwapPss") for p in family}
        used = sum(family[pid] if kb is None else kb * 1024 for pid, kb in shares.items())
        over = used > limits.memory_mb * MB
        return f"the memory limit of {limits.memory_mb} MB" if over else None


def _size(root: Path) -> int:
    """Not by `du`, which would change the access times that show what a setup has read."""
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_NOATIME", 0)
    folders, size = [str(root)], 0
    while folders:
        folder = folders.pop()
        with suppress(OSError), ExitStack() as stack:  # it changes meanwhile
            stack.callback(os.close, descriptor := os.open(folder, flags))
            for entry in stack.enter_context(os.scandir(descriptor)):
                size += max(entry.stat(follow_symlinks=False).st_blocks, 1) * 512
                folders += [f"{folder}/{entry.name}"] if entry.is_dir(follow_symlinks=False) else []
    return size


def _family(leader: int) -> dict[int, int]:
    """The processes of its session and all their descendants, each with its bytes in memory."""
    children, sizes, found = defaultdict[int, list[int]](list), {}, list[int]()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has just ended
            pid = int(folder.name)
            fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            sizes[pid] = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
            (found if int(fields[3]) == leader else children[int(fields[1])]).append(pid)
    for pid in found:
        found += children.pop(pid, [])
    return {pid: sizes[pid] for pid in found}


def _total(pid: int, file: str, names: str) -> int | None:
    """The sum of those rows in one of the process's files, or None if it may not be read."""
    try:
        text = Path(f"/proc/{pid}/{file}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    except OSError:
        return None
    return sum(map(int, re.findall(rf"(?m)^(?:{names}): +(\d+)", text)))


async def _exceeded(check: Callable[[], str | None], pause: float, longest: float) -> str:
    wait = pause
    while True:
        await asyncio.sleep(wait)
        began = time.monotonic()
        if limit := await asyncio.to_thread(check):
            return limit
        wait = min(max(pause, REST * (time.monotonic() - began)), longest)


async def run_within(
    command: Sequence[str],
    folder: Path,
    environ: Mapping[str, str],
    limits: Limits,
    writes_in: Path,
    pass_fds: Collection[int] = (),
) -> Ended:
    """Run the command within its limits, and leave none of its processes behind."""
    meter = await asyncio.to_thread(_Meter, limits, writes_in)
    async with _started(command, folder, environ, limits.document_bytes, pass_fds) as started:
        transport, output = started
        check_processes = partial(meter.check_processes, transport.get_pid())
        checks = _exceeded(check_processes, 0.1, 0.5), _exceeded(meter.check_disk, 1, 10)
        watchers = [asyncio.create_task(check) for check in checks]
        tasks = [asyncio.create_task(output.exited.wait()), *watchers]
        try:
            await asyncio.wait(tasks, timeout=limits.seconds, return_when=asyncio.FIRST_COMPLETED)
            late = (
                None if output.exited.is_set() else f"the time limit of {limits.seconds:g} seconds"
            )
            limit = next((watcher.result() for watcher in watchers if watcher.done()), late)
        finally:
            for task in tasks:
                task.cancel()
    if limit := limit or await asyncio.to_thread(meter.check_disk):
        return Ended(None, f"{output.text()}\n[stopped at {limit}]", left_out=output.left_out)
    code = transport.get_returncode()
    return Ended(code, output.text(), bytes(output.document), left_out=output.left_out)


async def run_own(script: str, folder: Path, environ: Mapping[str, str], *words: str) -> None:
    """Run a script of the bot's own, which can be interrupted. Raises `OSError` if it fails."""
    command = ("/bin/sh", "-ec", script, "sh", *words)
    async with _started(command, folder, environ, 0, ()) as (transport, output):
        await output.exited.wait()
    if transport.get_returncode():
        said = output.text().strip()[-300:]
        raise OSError(errno.ENOSPC if SAYS_NO_ROOM.search(said) else errno.EIO, said)


@asynccontextmanager
async def _started(
    command: Sequence[str],
    folder: Path,
    environ: Mapping[str, str],
    document_bytes: int,
    pass_fds: Collection[int],
) -> AsyncIterator[tuple[asyncio.SubprocessTransport, _Output]]:
    transport, output = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Output(document_bytes),
        *("/bin/sh", "-c", WATCHED, "sh", *command),
        cwd=folder,
        env=environ,
        stderr=subprocess.PIPE if document_bytes else subprocess.STDOUT,
        start_new_session=True,
        pass_fds=pass_fds,
    )
    try:
        yield transport, output
    finally:
        with closing(transport):  # if this is cancelled too, the watcher ends what is left
            for number in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(transport.get_pid(), number)
                await _within_grace(output.exited)
            await _within_grace(output.drained)


async def _within_grace(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(GRACE_SECONDS):
            await event.wait()


@asynccontextmanager
async def one_of(locks: Sequence[Path], patience: float) -> AsyncIterator[bool]:
    """Hold any one of the lock files, or give False after that long. A lock dies with its owner."""
    loop = asyncio.get_running_loop()
    give_up = loop.time() + patience
    with ExitStack() as stack:
        files = [stack.enter_context(lock.open("wb")).fileno() for lock in locks]
        while not (held := any(map(try_lock, files))) and loop.time() < give_up:
            await asyncio.sleep(POLL_SECONDS)
        yield held


async def to_the_end(work: Callable[[], _Result]) -> _Result:
    """On a thread. A cancelled caller waits for it, and so never removes a folder that it fills."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise
