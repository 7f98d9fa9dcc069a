"""Records a person's work tree as a git tree, in a temporary store. Theirs is only read."""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from council_bot.change import diff as limits
from council_bot.change.diff import Change
from council_bot.change.parse import SUBMODULE, change_too_large
from council_bot.change.text import is_under, path_bytes, path_text
from council_bot.domain.run import Uncommitted
from council_bot.errors import ConfigError
from integrations.git.base import commits_of
from integrations.git.command import GitCommand, GitFailed
from integrations.git.store import CommitFiles, Store

_HARMLESS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "core.splitIndex": "false",  # it would write beside the real index
    "core.safecrlf": "false",
    "core.looseCompression": "0",
}
_SWITCHED_OFF = {
    "filter": {"clean": "", "smudge": "", "process": "", "required": "false"},
    "hook": {"enabled": "false"},
}
_INDEX_ENTRY = re.compile(rb"([^\0]+)\0(?:  .*\n)*?  size: (\d+)\t.*\n")


class Snapshot(NamedTuple):
    """A file with a filter is in the tree as git last stored it, and never as it is on disk."""

    tree: str
    git: GitCommand  # one that runs none of the repository's programs
    dirty: frozenset[str] = frozenset()  # the paths with uncommitted edits
    resized: frozenset[str] = frozenset()  # files with a filter that are new or surely edited
    touched: frozenset[str] = frozenset()  # those with new times but the same size, as after a copy
    untracked: frozenset[str] = frozenset()  # those in the tree that git does not track
    left_out: frozenset[str] = frozenset()  # tracked paths with edits that are not in the tree


def snapshot(git: GitCommand, index: Path, store: Store, *under: str) -> Snapshot:
    git = _on_a_copy(git, index, store)
    states = _states(git)
    unstaged = {path: state for path, state in states.items() if state[1] != " "}
    if _past_limit(git.folder, unstaged):
        inside = (path for path in unstaged if any(is_under(path, place) for place in under))
        unstaged = {path: unstaged[path] for path in inside}
        if limit := _past_limit(git.folder, unstaged):
            raise change_too_large(f"{limit} that git neither ignores nor has staged")
    gone = {path for path, state in unstaged.items() if state[1] == "D" and state != "UD"}
    withheld = filtered(git, unstaged.keys() - gone)
    sizes = _sizes_on_disk(git) if withheld else {}
    touched = frozenset(path for path in withheld if sizes.get(path) == _size(git.folder, path))
    # The index cannot be written as a tree while it holds a conflict.
    gone |= {path for path in withheld if _in_conflict(states[path])}
    _stage(git, gone, "--force-remove")
    _stage(git, unstaged.keys() - gone - withheld, "--add", "--remove", "--replace")
    tree = git.text("write-tree", "--missing-ok")
    dirty = frozenset(path for path in states if path not in touched or states[path] != " M")
    untracked = frozenset(path for path, state in unstaged.items() if state == "??")
    return Snapshot(tree, git, dirty, withheld - touched, touched, untracked)


def staged(git: GitCommand, index: Path, store: Store) -> Snapshot:
    git = _on_a_copy(git, index, store)
    states = _states(git, untracked="no")
    if conflicts := sorted(path for path, state in states.items() if _in_conflict(state)):
        raise ConfigError(
            f"{conflicts[0]} has a merge conflict, so it has no staged version. "
            "Resolve the conflict, and run `git add`."
        )
    left_out = frozenset(path for path, state in states.items() if state[1] != " ")
    return Snapshot(git.text("write-tree", "--missing-ok"), git, left_out=left_out)


def committed(git: GitCommand, index: Path, store: Store, commit: str) -> Snapshot:
    git = _on_a_copy(git, index, store)
    checked_out = git.text("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1)) == commit
    left_out = frozenset(_states(git, untracked="no") if checked_out else ())
    return Snapshot(git.text("rev-parse", f"{commit}^{{tree}}"), git, left_out=left_out)


def _on_a_copy(git: GitCommand, index: Path, store: Store) -> GitCommand:
    with suppress(FileNotFoundError):
        shutil.copy2(index, store.folder / "index")  # git needs its time to spot recent edits
    return _disarmed(git).with_environ(
        GIT_INDEX_FILE=str(store.folder / "index"),
        GIT_OBJECT_DIRECTORY=str(store.folder / "objects"),
    )


def _in_conflict(state: str) -> bool:
    return "U" in state or state in ("AA", "DD")


def _disarmed(git: GitCommand) -> GitCommand:
    """Keep the settings that shape content, such as core.autocrlf; drop those that run code."""
    settings = dict(_HARMLESS)
    for key in os.fsdecode(git.run("config", "--list", "--name-only", "-z")).split("\0"):
        driver = key.rpartition(".")[0]
        section, named, _ = driver.partition(".")
        if named and section in _SWITCHED_OFF:
            settings |= {f"{driver}.{name}": off for name, off in _SWITCHED_OFF[section].items()}
    return git.with_config(settings)


def _states(git: GitCommand, untracked: str = "all") -> dict[str, str]:
    # To find edits inside a submodule, git would run there, under that repository's config.
    options = (f"--untracked-files={untracked}", "--no-renames", "--ignore-submodules=dirty")
    records = git.run("status", "--porcelain", "-z", *options).split(b"\0")[:-1]
    # A name that ends in a slash is another repository, which this one does not track.
    return {path_text(each[3:]): each[:2].decode() for each in records if each[-1:] != b"/"}


def _past_limit(root: Path, paths: Collection[str]) -> str | None:
    if len(paths) > limits.MAX_FILES:
        return f"{limits.MAX_FILES:,} files"
    if sum(_size(root, path) for path in paths) > limits.MAX_STREAM_BYTES:
        return f"{limits.MAX_STREAM_BYTES // limits.MB:,} MB"
    return None


def _size(root: Path, path: str) -> int:
    with suppress(OSError):
        return (root / os.fsdecode(path_bytes(path))).lstat().st_size
    return 0


def _stage(git: GitCommand, paths: Collection[str], *options: str) -> None:
    if paths:
        names = b"".join(path_bytes(path) + b"\0" for path in sorted(paths))
        git.run("update-index", *options, "-z", "--stdin", stdin=names)


def filtered(git: GitCommand, paths: Collection[str]) -> frozenset[str]:
    """Those stored through a filter, such as git-crypt's. On disk they may be decrypted."""
    if not paths:
        return frozenset()
    asked = b"".join(path_bytes(path) + b"\0" for path in paths)
    fields = git.run("check-attr", "-z", "--stdin", "filter", stdin=asked).split(b"\0")[:-1]
    return frozenset(
        path_text(name)
        for name, value in zip(fields[::3], fields[2::3], strict=True)
        if value not in (b"unspecified", b"unset")
    )


def _sizes_on_disk(git: GitCommand) -> dict[str, int]:
    """The size that each file had when git last wrote or staged it."""
    entries = _INDEX_ENTRY.findall(git.run("ls-files", "--debug", "-z"))
    return {path_text(name): int(size) for name, size in entries}


@dataclass(frozen=True)
class LocalTrees:
    """The trees of local reviews. Git stores none for uncommitted work, so they are rebuilt."""

    store: Store
    current: CommitFiles
    head: str  # the empty tree before the first commit
    empty: str

    def uncommitted(self) -> dict[str, Uncommitted | None]:
        old, new = self.files(self.head).entries, self.current.entries
        return {
            path: Uncommitted(mode=new[path].mode, blob=new[path].blob) if path in new else None
            for path in sorted(old.keys() | new.keys())
            if old.get(path) != new.get(path)
        }

    def has(self, commit: str) -> bool:
        return not commit.strip("0") or bool(commits_of(self.store.git, commit)[0])

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.store.git.merge_base(commit, ancestor) == ancestor

    def rebuilt(self, commit: str, uncommitted: Mapping[str, Uncommitted | None]) -> str | None:
        git = self.store.git.with_environ(GIT_INDEX_FILE=str(self.store.folder / "rebuilt"))
        asked = "".join(f"{file.blob}\n" for file in uncommitted.values() if file).encode()
        known = set(git.text("cat-file", "--batch-check=%(objectname)", stdin=asked).splitlines())
        records = []
        for path, file in uncommitted.items():
            mode, blob = (file.mode, file.blob) if file else ("0", self.empty)
            if file and blob not in known and mode != SUBMODULE:
                if file.text is None:
                    return None
                blob = git.text("hash-object", "-w", "--stdin", stdin=file.text.encode())
            records.append(f"{mode} {blob}\t".encode() + path_bytes(path) + b"\0")
        try:
            git.run("read-tree", commit if commit.strip("0") else self.empty)
            git.run("update-index", "-z", "--index-info", stdin=b"".join(records))
            return git.text("write-tree", "--missing-ok")
        except GitFailed:
            return None

    def diff(self, old: str, new: str, paths: Collection[str]) -> Change | None:
        try:
            return Change(old, new, self.store.diff(old, new, paths))
        except GitFailed:
            return None

    def files(self, tree: str) -> CommitFiles:
        return CommitFiles(self.store, tree)
