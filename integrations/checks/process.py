"""Runs one command with bounded time and output, and leaves none of its processes behind."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

MAX_OUTPUT_BYTES = 16_000  # the end, where test runners put their summary
GRACE_SECONDS = 2  # between TERM and KILL, for a wrapper to stop its container

# Standard input is a pipe that closes when the caller dies, even by SIGKILL. A watcher in the
# command's process group waits for that, and then ends the group.
WATCHED = f"""
exec 3<&0 </dev/null
(trap '' TERM; read -r _ <&3; kill -TERM 0; sleep {GRACE_SECONDS}; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"""


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self._tail = b""
        self._size = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._size += len(data)
        self._tail = (self._tail + data)[-MAX_OUTPUT_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()

    def text(self) -> str:
        cut = "[earlier output left out]\n" if self._size > MAX_OUTPUT_BYTES else ""
        return cut + self._tail.decode("utf-8", "replace")


async def run_bounded(
    command: Sequence[str], folder: str, environ: Mapping[str, str], timeout: float
) -> tuple[bool, str]:
    """Whether it passed, and the end of its output."""
    transport, output = await asyncio.get_running_loop().subprocess_exec(
        _Output,
        *("/bin/sh", "-c", WATCHED, "sh", *command),
        cwd=folder,
        env=environ,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        in_time = await _within(output.exited, timeout)
    finally:
        await _end(transport, output)
    if not in_time:
        return False, f"{output.text()}\n[stopped at the time limit of {timeout:g} seconds]"
    return transport.get_returncode() == 0, output.text()


async def _end(transport: asyncio.SubprocessTransport, output: _Output) -> None:
    try:
        _signal(transport.get_pid(), signal.SIGTERM)
        await _within(output.exited, GRACE_SECONDS)
        _signal(transport.get_pid(), signal.SIGKILL)
        await _within(output.exited, GRACE_SECONDS)
        await _within(output.drained, GRACE_SECONDS)
    finally:
        transport.close()  # if this is cancelled too, the watcher ends what is left


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


async def _within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
