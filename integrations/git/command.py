"""Runs the git program, within a time limit."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from council_bot.errors import ConfigError, Unavailable

SECONDS = 300  # work on the local disk takes seconds even in the largest repositories
MAX_COMPLAINT_BYTES = 64_000  # a server can say as much as it likes

ALWAYS = {
    "LC_ALL": "C",  # errors are told apart by their English wording
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}

Argument = str | bytes


class GitFailed(Unavailable):
    """git's own words, for a caller that can tell more from them."""

    def __init__(self, command: str, complaint: str) -> None:
        self.complaint = complaint
        self.summary = " ".join(complaint.split())[-600:] or "it was stopped"
        super().__init__(f"git {command} failed: {self.summary}")


@dataclass(frozen=True)
class GitCommand:
    folder: Path
    environ: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    seconds: float = SECONDS
    on_complaint: Callable[[str], None] = lambda complaint: None  # may raise a better error

    def with_environ(self, **variables: str) -> Self:
        return replace(self, environ={**self.environ, **variables})

    def with_config(self, settings: Mapping[str, str]) -> Self:
        """Through the environment, as other users can read a command line."""
        start = int(self.environ.get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(start + len(settings))}
        for number, (key, value) in enumerate(settings.items(), start):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return self.with_environ(**variables)

    def run(self, *args: Argument, stdin: bytes = b"", ok: Collection[int] = (0,)) -> bytes:
        with self.stream(*args, stdin=stdin, ok=ok) as stream:
            return stream.read()

    def text(self, *args: Argument, stdin: bytes = b"", ok: Collection[int] = (0,)) -> str:
        return self.run(*args, stdin=stdin, ok=ok).decode("utf-8", "replace").strip()

    def merge_base(self, one: str, other: str) -> str:
        """Empty if the two commits share no history."""
        return self.text("merge-base", one, other, ok=(0, 1))

    @contextmanager
    def stream(
        self, *args: Argument, stdin: bytes = b"", ok: Collection[int] = (0,)
    ) -> Iterator[IO[bytes]]:
        """Leaving the block before the output's end stops git."""
        name = os.fsdecode(args[0])
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as complaints:
            given.write(stdin)
            given.seek(0)
            process = self.start(*args, stdin=given, stderr=complaints)
            assert process.stdout
            with self._timed(process, name):
                try:
                    yield process.stdout
                except Unavailable:
                    # Where git gave up midway, its own reason is the better one.
                    if process.stdout.read(1) or process.wait() in ok:
                        raise
                if process.stdout.read(1):
                    return
                code = process.wait()
            complaints.seek(0)
            complaint = self.redact(complaints.read(MAX_COMPLAINT_BYTES))
            if complaint or code not in ok:  # a search that cannot read a file still succeeds
                self.on_complaint(complaint)
            if code not in ok:
                raise GitFailed(name, complaint)

    def start(
        self, *args: Argument, stdin: IO[bytes] | int, stderr: IO[bytes] | int
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *args],
                cwd=self.folder,
                env={**self.environ, **ALWAYS},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,  # so that its transport programs can be ended with it
            )
        except OSError as error:
            if error.filename == "git":
                raise ConfigError(
                    "git was not found. Install git 2.38 or newer, and put it on PATH."
                ) from None
            raise Unavailable(f"git could not start in {self.folder}: {error.strerror}.") from None

    def redact(self, raw: bytes) -> str:
        text = raw.decode("utf-8", "replace")
        for secret in self.secrets:
            text = text.replace(secret, "[hidden]")
        return text

    @contextmanager
    def _timed(self, process: subprocess.Popen[bytes], name: str) -> Iterator[None]:
        late = threading.Event()

        def expire() -> None:
            late.set()
            _kill(process)

        timer = threading.Timer(self.seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            stop(process)
        if late.is_set():
            raise Unavailable(f"git {name} took over {self.seconds:g} seconds. Try again later.")


def stop(process: subprocess.Popen[bytes]) -> None:
    _kill(process)
    with suppress(BrokenPipeError), process:  # closes its pipes and waits for it
        pass


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
