"""One cached clone, which any number of processes use at once.

No two of them ever write the same ref through git, so none meets another's lock file, live or
stale. Git writes to a name of the caller's own; that file is then renamed after its commit, and
its age says when the commit was last wanted.

Each ref slows every fetch, so those files are the refs of a second git folder on the same objects,
which only `git gc` uses. A fetch sees the few commits that were fetched last.

A clone that is damaged, as after a power cut, is removed and fetched again.
"""

import logging
import os
import re
import secrets
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from council_bot.domain.pull_request import Remote
from council_bot.errors import ConfigError, Unavailable
from integrations.disk import SAYS_NO_ROOM, disk_full, is_full, raise_if_full
from integrations.git.command import GitCommand, GitFailed
from integrations.git.folder import remove
from integrations.git.network import NamedRemote, connected, fault, submodule_remote
from integrations.git.store import Store, lay_out, tags_in
from integrations.storage.folders import try_lock

FIRST_FETCH_PATIENCE = 15  # seconds; then a second download beats waiting on a frozen process
LITTER_SECONDS = 24 * 3600  # no live process holds a temporary file this long
RECENT_REFS = 32
KEEPER = "keeper"

_REF_FOLDERS = (f"{KEEPER}/refs/kept", "refs/recent", "refs/incoming")
_LITTER = (
    *("refs/incoming/*", "*.lock", f"{KEEPER}/*.lock", "fast_import_crash_*"),
    *("objects/*/tmp_*", "objects/pack/*.keep"),
)
_HOUSEKEEPING = {"gc.packRefs": "false", "gc.autoDetach": "false", "gc.writeCommitGraph": "false"}
TAG_SECONDS = 60
log = logging.getLogger(__name__)

_P = ParamSpec("_P")
_T = TypeVar("_T")

_SUSPECT = re.compile(
    r"is empty|corrupt|inflate|too small|not a git repository|necessary objects|unresolved delta"
    r"|bad (object|tree|config|file)|(unable to|could not) (read|parse|unpack) (?!Username|Pass)"
    r"|not a (valid|tree)|invalid object|missing \w+ object|packfile|non-monotonic|broken ref",
    re.IGNORECASE,
)


class Clone(Store):
    def __init__(
        self,
        folder: Path,
        environ: Mapping[str, str],
        remote: Remote | None = None,
        named: NamedRemote = lambda url: None,
    ) -> None:
        super().__init__(folder, environ)
        self._environ, self._remote, self._named = environ, remote, named
        self._kept = folder / KEEPER / "refs/kept"
        self._recent = folder / "refs/recent"

    def open(self, name: str) -> None:
        """`name` is what a message calls it."""
        try:
            if not self.folder.exists():
                self._create()
            (self.folder / "HEAD").touch()
        except OSError as error:
            raise_if_full(error, self.folder.parent)
            raise ConfigError(
                f"Clones cannot be kept in {self.folder.parent}: {error.strerror}. "
                "Set COUNCIL_STATE_DIR to a folder that you can write to."
            ) from None
        repair = Repair(self.folder, name, [self.git, self._keeper().git])
        self.git = replace(self.git, on_complaint=repair)
        files = [self.folder / each for each in ("HEAD", "config", "info/attributes")]
        folders = [self.folder / each for each in _REF_FOLDERS]
        with suppress(OSError):
            if all(file.stat().st_size for file in files) and all(map(Path.is_dir, folders)):
                return
        raise repair.discard()

    def _keeper(self) -> Store:
        return Store(self.folder / KEEPER, self._environ)

    def _create(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(suffix=".tmp", dir=self.folder.parent))
        lay_out(draft)
        lay_out(draft / KEEPER)
        remove(draft / KEEPER / "objects")
        (draft / KEEPER / "objects").symlink_to("../objects")
        for name in _REF_FOLDERS:
            (draft / name).mkdir()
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
        with self._if_removed(), self._first_fetch():
            try:
                git.run("fetch", *options, "--", remote.url, *specs)
            except GitFailed as failure:
                raise fault(failure, remote, "fetch from") from None
            commits = [self.keep(ref) for ref in refs]
            for source, commit in zip(sources, commits, strict=True):
                draft = self.folder / f"{self.new_ref()}.lock"  # git does not read such a name
                draft.write_text(commit + "\n")
                draft.replace(self._recent / str(zlib.crc32(source.encode()) % RECENT_REFS))
            return commits

    def has(self, commit: str) -> bool:
        """Only a ref shows that a commit is whole: a killed fetch can leave one without files."""
        try:
            os.utime(self._kept / commit)
        except FileNotFoundError:
            return False
        return True

    def need(self, remote: Remote, commit: str) -> None:
        if not self.has(commit):
            self.fetch(remote, commit)

    def tags(self) -> dict[str, str]:
        if not self._remote:
            return {}
        git = replace(connected(self.git, self._remote, self._environ), seconds=TAG_SECONDS)
        return tags_in(git.text("ls-remote", "--tags", "--", self._remote.url))

    def submodule(self, name: str, path: str, url: str, commit: str) -> Store | None:
        if not (remote := self._remote and submodule_remote(self._remote, url, self._named)):
            return None
        self.need(remote, commit)
        # The change chose this commit, so what its own .gitmodules names gets no token.
        return Clone(self.folder, self._environ, Remote(remote.url))

    def new_ref(self) -> str:
        return f"refs/incoming/{secrets.token_hex(12)}"

    def keep(self, ref: str) -> str:
        with self._if_removed():
            commit = (self.folder / ref).read_text().strip()
            (self.folder / ref).replace(self._kept / commit)
        return commit

    @contextmanager
    def _if_removed(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:  # another process has found the clone damaged
            self.git.on_complaint(str(error))
            raise

    @contextmanager
    def _first_fetch(self) -> Iterator[None]:
        """Let one process download the history, where all would. The lock dies with it."""
        give_up = time.monotonic() + FIRST_FETCH_PATIENCE
        with (self.folder / "config").open("r+b") as lock:
            while self._is_empty() and time.monotonic() < give_up and not try_lock(lock.fileno()):
                time.sleep(0.02)
            yield

    def _is_empty(self) -> bool:
        with os.scandir(self._kept) as refs:
            return next(refs, None) is None

    def prune(self, now: float, unused_before: float) -> None:
        if older(self.folder / "HEAD", unused_before):
            throw_away(self.folder)
            return
        refs = [*self._recent.glob("*"), *self._kept.glob("*")]
        stale = [ref for ref in refs if older(ref, unused_before)]
        litter = [file for pattern in _LITTER for file in self.folder.glob(pattern)]
        for file in stale + [file for file in litter if older(file, now - LITTER_SECONDS)]:
            file.unlink(missing_ok=True)
        with suppress(GitFailed):  # another process is at it; the next round tries again
            when = () if stale else ("--auto",)
            self._keeper().git.with_config(_HOUSEKEEPING).run("gc", "--quiet", *when)


def older(path: Path, moment: float) -> bool:
    try:
        return path.lstat().st_mtime < moment
    except FileNotFoundError:
        return False


class CloneLost(Unavailable):
    """The cached clone is gone, so the next try fetches it again."""


class Repair:
    """Git's complaint only raises a suspicion. `git fsck` decides, as a download can be large."""

    def __init__(self, folder: Path, name: str, views: Sequence[GitCommand]) -> None:
        self._folder, self._name, self._views = folder, name, views
        self._opened = self._identity()

    def __call__(self, complaint: str) -> None:
        ours = re.sub(r"(?m)^remote:.*", "", complaint)
        # On a full disk there may be no room for the complaint either.
        if SAYS_NO_ROOM.search(ours) or (not complaint and is_full(self._folder.parent)):
            raise disk_full(self._folder.parent)
        # Another process may have replaced it, and the new one must not be removed in turn.
        if self._identity() != self._opened or (_SUSPECT.search(ours) and not self._is_sound()):
            raise self.discard()

    def discard(self) -> CloneLost:
        said = f"The cached clone of {self._name} was damaged"
        if self._identity() == self._opened:
            log.warning("%s, so it is fetched again.", said)
            throw_away(self._folder)
        return CloneLost(f"{said}, and has been removed. The next try fetches it again.")

    def _is_sound(self) -> bool:
        try:
            for git in self._views:
                git.run("fsck", "--no-dangling", "--no-progress")
        except Unavailable:
            return False
        return True

    def _identity(self) -> tuple[int, int] | None:
        with suppress(OSError):
            made = (self._folder / "config").stat()
            return made.st_ino, made.st_mtime_ns
        return None


def throw_away(folder: Path) -> None:
    """It is renamed first, so that nobody opens half a clone."""
    with suppress(FileNotFoundError):
        remove(folder.rename(folder.with_name(f"{secrets.token_hex(12)}.tmp")))


def again_if_lost(step: Callable[_P, _T]) -> Callable[_P, _T]:
    @wraps(step)
    def twice(*args: _P.args, **options: _P.kwargs) -> _T:
        with suppress(CloneLost):
            return step(*args, **options)
        return step(*args, **options)

    return twice
