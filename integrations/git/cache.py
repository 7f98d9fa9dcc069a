"""One cached clone, which any number of processes use at once.

No two of them ever write the same ref through git, so none meets another's lock file, live or
stale. Git writes to a name of the caller's own; that file is then renamed after its commit, and
its age says when the commit was last wanted.
"""

import fcntl
import os
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from council_bot.errors import ConfigError
from council_bot.pulls import Remote
from integrations.git.command import GitFailed
from integrations.git.folder import remove
from integrations.git.network import connected, fault
from integrations.git.store import Store, lay_out

FIRST_FETCH_PATIENCE = 15  # seconds; then a second download beats waiting on a frozen process
LITTER_SECONDS = 24 * 3600  # no live process holds a temporary file this long

_LITTER = (
    *("refs/incoming/*", "*.lock", "fast_import_crash_*"),
    *("objects/*/tmp_*", "objects/pack/*.keep"),
)
_HOUSEKEEPING = {"gc.packRefs": "false", "gc.autoDetach": "false", "gc.writeCommitGraph": "false"}


class Clone(Store):
    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        super().__init__(folder, environ)
        self._environ = environ
        self._kept = folder / "refs/kept"

    def open(self) -> None:
        try:
            if not self.folder.exists():
                self._create()
            (self.folder / "HEAD").touch()
        except OSError as error:
            raise ConfigError(
                f"Clones cannot be kept in {self.folder.parent}: {error.strerror}. "
                "Set COUNCIL_STATE_DIR to a folder that you can write to."
            ) from None

    def _create(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(suffix=".tmp", dir=self.folder.parent))
        lay_out(draft)
        for name in ("kept", "incoming"):
            (draft / "refs" / name).mkdir()
        try:
            draft.rename(self.folder)
        except OSError:  # another process was first
            remove(draft)

    def fetch(self, remote: Remote, *sources: str) -> list[str]:
        """The commit of each ref or hash."""
        refs = [self.new_ref() for _ in sources]
        specs = [f"{source}:{ref}" for source, ref in zip(sources, refs, strict=True)]
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
        git = connected(self.git, remote, self._environ)
        with self._first_fetch():
            try:
                git.run("fetch", *options, "--", remote.url, *specs)
            except GitFailed as failure:
                raise fault(failure, remote, "fetch from") from None
            return [self.keep(ref) for ref in refs]

    def need(self, remote: Remote, commit: str) -> None:
        """Only a ref shows that a commit is whole: a killed fetch can leave one without files."""
        try:
            os.utime(self._kept / commit)
        except FileNotFoundError:
            self.fetch(remote, commit)

    def new_ref(self) -> str:
        return f"refs/incoming/{secrets.token_hex(12)}"

    def keep(self, ref: str) -> str:
        commit = (self.folder / ref).read_text().strip()
        (self.folder / ref).replace(self._kept / commit)
        return commit

    @contextmanager
    def _first_fetch(self) -> Iterator[None]:
        """Let one process download the history, where all would. The lock dies with it."""
        give_up = time.monotonic() + FIRST_FETCH_PATIENCE
        with (self.folder / "config").open("r+b") as lock:
            while self._is_empty() and time.monotonic() < give_up:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.02)
            yield

    def _is_empty(self) -> bool:
        with os.scandir(self._kept) as refs:
            return next(refs, None) is None

    def prune(self, now: float, unused_before: float) -> None:
        if older(self.folder / "HEAD", unused_before):
            # Renamed first, so that nobody opens half a clone.
            with suppress(FileNotFoundError):
                remove(self.folder.rename(self.folder.with_name(f"{secrets.token_hex(12)}.tmp")))
            return
        stale = [ref for ref in self._kept.glob("*") if older(ref, unused_before)]
        litter = [file for pattern in _LITTER for file in self.folder.glob(pattern)]
        for file in stale + [file for file in litter if older(file, now - LITTER_SECONDS)]:
            file.unlink(missing_ok=True)
        with suppress(GitFailed):  # another process is at it; the next round tries again
            when = () if stale else ("--auto",)
            self.git.with_config(_HOUSEKEEPING).run("gc", "--quiet", *when)


def older(path: Path, moment: float) -> bool:
    try:
        return path.lstat().st_mtime < moment
    except FileNotFoundError:
        return False
