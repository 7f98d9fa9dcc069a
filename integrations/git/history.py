"""A repository's past, read through a store of our own, so that its config runs nothing."""

import codecs
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

from council_bot.backtest.history import MAX_CHANGE_LINES, Commit, Diff, History, Origin
from council_bot.change.diff import MAX_LINE_BYTES, Change, ChangedFile, Hunk, Line
from council_bot.change.text import decoded, path_bytes, path_text
from council_bot.errors import ConfigError, NotFound, Unavailable
from council_bot.ports import Checkout
from integrations.git.base import commit_named, commits_of
from integrations.git.command import GitCommand, GitFailed
from integrations.git.local import git_at, git_folder
from integrations.git.store import BARE_PATCH, CommitFiles, Store, earlier_versions, temporary_store

MAX_UNREADABLE = 20  # each costs a new process, and in a partial clone all commits are so
LAST_SECOND = 253_402_300_799  # of the year 9999; a commit can claim any time

_BLAMED = re.compile(
    rb"^([0-9a-f]{40,64}) (\d+) (\d+).*\n(?:.*\n)*?filename (.*)\n\t", re.MULTILINE
)
_PATCH_OPTIONS = ("-r", "--always", "--patch", "--unified=1", "--find-renames", "--no-prefix")

_COMMIT = re.compile(rb"[0-9a-f]{40,64}\n")
_SIGNS: dict[bytes, Literal["+", "-", " "]] = {b"+": "+", b"-": "-", b" ": " "}
_HUNK = re.compile(rb"@@ -(\d+)\S* \+(\d+)")
_DEEPEN = "If it is shallow, run `git fetch --unshallow`."


def open_history(path: Path, tip: str = "HEAD") -> History:
    """`path` lies in a work tree, or is a bare clone. Raises `ConfigError`."""
    git = git_at(path)
    objects, object_format = git_folder(path, "--git-path", "objects")
    if not (commit := commits_of(git, tip)[0]):
        raise ConfigError(
            f"{path} has no commit at {tip}, so there is no history to search. "
            "Check out a branch that has commits."
        )
    origin = git.text("config", "--get", "remote.origin.url", ok=(0, 1))
    address = "/".join(re.split("[/:@]", origin.rstrip("/").removesuffix(".git"))[-2:])
    return GitHistory(temporary_store(objects, object_format, os.environ), commit, address)


class GitHistory:
    def __init__(self, store: Store, tip: str, address: str = "") -> None:
        self.address = address
        self._store = store
        self._git = store.git
        self._tip = tip

    @property
    def is_shallow(self) -> bool:
        return (self._store.folder / "shallow").exists()

    def commits(self) -> Sequence[Commit]:
        return self._commits

    @cached_property
    def _commits(self) -> list[Commit]:
        try:
            log = self._git.run("log", "-z", "--topo-order", "--format=%H %P%n%ct%n%B", self._tip)
        except GitFailed as failure:
            raise ConfigError(f"{failure}. This clone is damaged, so clone it again.") from None
        commits = []
        for record in log.decode("utf-8", "replace").split("\0")[:-1]:
            hashes, seconds, message = record.split("\n", 2)
            commit, *parents = hashes.split()
            at = datetime.fromtimestamp(min(int(seconds or 0), LAST_SECOND), UTC)
            commits.append(Commit(commit, tuple(parents), at, message.replace("\r", "").strip()))
        return commits

    def diffs(self, bases: Mapping[str, str]) -> Iterator[tuple[str, Diff]]:
        waiting = list(bases)
        for _ in range(MAX_UNREADABLE):
            if not waiting:
                return
            # Git prints nothing of a commit that it cannot read, or only a part. An empty diff
            # after each commit shows that the commit's own is whole.
            asked = "".join(f"{c} {bases[c]}\n{c} {c}\n" for c in waiting).encode()
            done = 0
            try:
                with self._git.stream("diff-tree", "--stdin", *_PATCH_OPTIONS, stdin=asked) as rows:
                    patches = _read_patches(rows)
                    for whole, _end in zip(patches, patches, strict=False):
                        done += 1
                        yield whole
                return
            except GitFailed:
                waiting = waiting[done + 1 :]

    def patch_ids(self, base: str, head: str) -> frozenset[str]:
        try:
            each = self._git.run("log", *BARE_PATCH, "--format=commit %H", f"{base}..{head}", "--")
            whole = self._git.run("diff-tree", "-r", *BARE_PATCH, base, head)
            patches = b"%s\ncommit %s\n%s" % (each, head.encode(), whole)
            rows = self._git.text("patch-id", "--stable", stdin=patches).splitlines()
        except GitFailed as failure:
            raise NotFound(str(failure)) from None
        return frozenset(row.split()[0] for row in rows)

    def text(self, commit: str, path: str) -> str | None:
        if "\n" in path:  # it would end the question to git
            return None
        try:
            content = self._store.read(f"{commit}:{path}")
        except (Unavailable, UnicodeError):
            raise NotFound(f"This clone lacks {path} of commit {commit[:10]}.") from None
        return None if content is None else decoded(content)

    def blame(
        self, commit: str, path: str, lines: Collection[int], ignored: Collection[str]
    ) -> Mapping[int, Origin]:
        listed = self._store.folder / "ignored"
        listed.write_text("".join(f"{each}\n" for each in sorted(ignored)))
        options = ("--line-porcelain", "-w", "-M", "-C", f"--ignore-revs-file={listed}")
        ranges = (f"-L{line},{line}" for line in lines)
        try:
            answer = self._git.run("blame", *options, *ranges, commit, "--", path_bytes(path))
        except GitFailed as failure:
            raise NotFound(str(failure)) from None
        return {
            int(line): Origin(origin.decode(), _unquoted(name), int(old_line))
            for origin, old_line, line, name in _BLAMED.findall(answer)
        }


@dataclass
class _File:
    names: list[str | None] = field(default_factory=list)  # before and after
    hunks: list[list[Line]] = field(default_factory=list)
    added: int = 0
    deleted: int = 0

    def changed(self) -> ChangedFile:
        old, new = self.names
        hunks = tuple(Hunk(tuple(lines)) for lines in self.hunks)
        if old and new and old != new:
            return ChangedFile(new, "renamed", self.added, self.deleted, hunks, old)
        path, counts = new or old or "", (self.added, self.deleted)
        if old and new:
            return ChangedFile(path, "modified", *counts, hunks)
        return ChangedFile(path, "added" if new else "deleted", *counts, hunks)


def _read_patches(rows: Iterable[bytes]) -> Iterator[tuple[str, Diff]]:
    """Each commit that `git diff-tree --stdin` printed, with its files that have changed lines."""
    commit, file, old, new, total = "", _File(), 0, 0, 0
    files: list[_File] = []
    for row in rows:
        if file.hunks and (sign := _SIGNS.get(row[:1])):
            file.added += sign == "+"
            file.deleted += sign == "-"
            total += sign != " "
            if total <= MAX_CHANGE_LINES:
                text = row[1:MAX_LINE_BYTES].decode("utf-8", "replace").removesuffix("\n")
                numbers = (None if sign == "+" else old, None if sign == "-" else new)
                file.hunks[-1].append(Line(sign, text, *numbers))
            old += sign != "+"
            new += sign != "-"
        elif row.startswith((b"--- ", b"+++ ")):
            name = row[4:-1]
            file.names.append(None if name == b"/dev/null" else _unquoted(name.removesuffix(b"\t")))
        elif start := _HUNK.match(row):
            old, new = int(start[1]), int(start[2])
            file.hunks.append([])
        elif row.startswith(b"diff --git "):
            files.append(file := _File())
        elif _COMMIT.fullmatch(row):
            if commit:
                yield commit, tuple(each.changed() for each in files if each.hunks)
            commit, file, files, total = row[:-1].decode(), _File(), [], 0
    if commit:
        yield commit, tuple(each.changed() for each in files if each.hunks)


def _unquoted(name: bytes) -> str:
    """Git writes an unusual name as a string of the C language."""
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return path_text(name)


def checkout_of(store: Store, base: str | None, head: str, tip: str | None = None) -> Checkout:
    """The change from `base`, which a root commit lacks, to `head`.

    Config and rules come from `tip`, the head of its target. Without one, the change is from the
    past: they come from `base`, and the checkout names no later commit, so no tool can reach one.
    """
    start = base or store.git.text("hash-object", "-t", "tree", "--stdin")
    files, before = CommitFiles(store, head), CommitFiles(store, start)
    listing = ("rev-list", "--parents", head, *([f"^{tip or base}"] if base else []), "--")
    return Checkout(
        change=Change(base, head, store.diff(start, head)),
        head=files,
        merge_base=before if base else None,
        trusted=CommitFiles(store, tip) if tip and tip != base else before,
        earlier_versions=lambda: earlier_versions(store.git.run(*listing), files),
        past=not tip,
        tip=tip,
    )


class PastCommits:
    """The commits of a person's clone, read without its work tree or its config."""

    def __init__(self, path: Path) -> None:
        self._git = git_at(path)
        self._folder, self._format = git_folder(path, "--git-common-dir")
        self.root = self._folder.parent if self._folder.name == ".git" else self._folder

    def checkout(self, base: str | None, head: str) -> Checkout:
        store = temporary_store(self._folder / "objects", self._format, os.environ)
        try:
            return checkout_of(store, base, head)
        except GitFailed as failure:
            raise Unavailable(f"{failure}. If this is a partial clone, use a full one.") from None

    def ends(self, target: str) -> tuple[str | None, str] | None:
        """The base and the head of a commit or a range. None if it is neither."""
        first, dots, last = target.replace("...", "..").partition("..")
        names = [first or "HEAD", last or "HEAD"] if dots else [target]
        found = [commit_named(self._git, name) for name in names]
        if not (found[0] and (head := found[-1])):
            return None
        if not dots:
            return self._first_parent(head), head
        base = self._git.merge_base(found[0], head)
        if not base:
            raise ConfigError(f"The two ends of {target} share no history in this clone. {_DEEPEN}")
        if base == head:
            raise ConfigError(f"The range {target} holds no commit. Put the older end first.")
        return base, head

    def _first_parent(self, commit: str) -> str | None:
        """From the commit's own text, as git shows no parent at a shallow clone's edge."""
        second_line = self._git.text("cat-file", "commit", commit).split("\n")[1]
        if not second_line.startswith("parent "):
            return None
        if not (parent := commits_of(self._git, second_line.removeprefix("parent "))[0]):
            raise ConfigError(f"This clone lacks the parent of {commit[:7]}. {_DEEPEN}")
        return parent


def base_before_merge(git: GitCommand, tip: str, head: str, known: str | None) -> str | None:
    """Where a closed pull request left its target. `known` is the base that the forge recalls."""
    base = git.merge_base(tip, head)
    if base != head:  # it was closed, squashed or rebased
        return base or None
    later = set(git.text("rev-list", "--ancestry-path", f"{head}..{tip}", "--").split())
    rows = git.text("rev-list", "--first-parent", "--parents", f"{head}..{tip}", "--").splitlines()
    merge = next((row.split() for row in reversed(rows) if row.split()[0] in later), None)
    before = merge[1] if merge and merge[1] != head else known  # a fast-forward leaves no trace
    base = git.text("merge-base", before, head, ok=(0, 1, 128)) if before else ""
    return base if base not in ("", head) else None
