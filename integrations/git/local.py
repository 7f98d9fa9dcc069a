"""A change taken from a person's own work tree."""

import hashlib
import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from pathlib import Path

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.examination import some_of
from council_bot.change.repository import Grep, Repository
from council_bot.change.text import is_under, path_text
from council_bot.domain.run import Reading, Reads
from council_bot.errors import ConfigError
from council_bot.ports import Checkout
from council_bot.reports.words import short
from integrations.git.base import Ends, Push, ends_of_head, ends_of_push, merge_base, with_merged
from integrations.git.command import GitCommand, GitFailed
from integrations.git.folder import Folder
from integrations.git.snapshot import LocalTrees, Snapshot, committed, filtered, snapshot, staged
from integrations.git.store import CommitFiles, Store, earlier_versions, temporary_store

# A git hook that starts us sets some of these, and they would outrank the path we were given.
_MISLEADING = {
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"),
    *("GIT_CONFIG", "GIT_CONFIG_PARAMETERS", "GIT_GLOB_PATHSPECS", "GIT_ICASE_PATHSPECS"),
}


@dataclass(frozen=True)
class Scope:
    """What a local review reads, and the words that tell a person so."""

    reads: Reads
    under: tuple[str, ...]  # paths in the repository; "" is all of it
    changed_only: bool
    diff_base: str | None
    ends: Ends
    base: str | None

    def covers(self, path: str) -> bool:
        return any(is_under(path, place) for place in self.under)

    def reading(self, root: str, taken: Snapshot) -> Reading:
        # In CI, unrelated commits are checked out in one folder, and on no branch.
        line_of_work = self.ends.branch or self.ends.head
        identity = (root, line_of_work, self.under, self.changed_only, self.diff_base)
        against = "as whole files"
        if self.base:
            against = f"against {self.ends.base_name} (merge base {short(self.base)})"
        return Reading(
            key=f"local {hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}",
            root=root,
            reads=self.reads,
            tree=taken.tree,
            description=f"read {self._subject(taken)}, {against}",
        )

    def notes(self, taken: Snapshot, changed: Iterable[str]) -> Iterator[str]:
        if touched := some_of(sorted(filter(self.covers, taken.touched))):
            yield (
                "Git stores these files through a filter, and they have new times but the same "
                f"size, so they count as unchanged: {touched}. "
                "If you edited one, stage it with `git add`."
            )
        if outside := some_of(sorted(path for path in changed if not self.covers(path))):
            yield (
                f"There are changes outside {', '.join(self.under)}, which were not read: "
                f"{outside}. To include them, review from the top folder of the repository."
            )
        if left_out := some_of(sorted(filter(self.covers, taken.left_out))):
            yield f"Edits that are not {self.reads} were not read: {left_out}."

    def _subject(self, taken: Snapshot) -> str:
        head, branch = self.ends.head, f" of {self.ends.branch}" if self.ends.branch else ""
        if self.reads == "staged":
            return f"the staged files{branch}"
        if not head or any(map(self.covers, taken.dirty)):
            return f"the work tree{branch} with its uncommitted edits"
        commit = f"commit {short(head)}{branch}"
        return commit if self.reads == "committed" else f"the work tree at {commit}"


@dataclass(frozen=True)
class LocalCheckout:
    """`checkout.head` holds the files as they were when read; `tree` is the live work tree."""

    checkout: Checkout
    root: Path
    tree: Folder
    untracked: frozenset[str]
    under: tuple[str, ...]
    reading: Reading
    trees: LocalTrees


@dataclass(frozen=True)
class _Location:
    git: GitCommand
    under: str
    index: Path
    objects: Path
    object_format: str
    shallow: bool


def local_checkout(
    path: Path,
    *more: Path,
    changed_only: bool,
    diff_base: str | None,
    reads: Reads = "work tree",
    push: Push | None = None,
) -> LocalCheckout:
    try:
        here, *others = map(_locate, (path, *more))
        for other, given in zip(others, more, strict=True):
            if other.git.folder != here.git.folder:
                raise ConfigError(
                    f"{_shown(given)} and {_shown(path)} are in different repositories. "
                    "Review them one after the other."
                )
        places = {each.under for each in (here, *others)}
        under = ("",) if "" in places else tuple(sorted(places))
        if push:
            ends = ends_of_push(here.git, here.shallow, diff_base, push)
        else:
            ends = ends_of_head(here.git, here.shallow, diff_base)
        # A first commit or a first push has no base, and all of it is new.
        first = not ends.tip if push else reads == "staged" and not ends.head
        base = merge_base(here.git, here.shallow, ends) if changed_only and not first else None
        return _checkout(here, Scope(reads, under, changed_only, diff_base, ends, base))
    except GitFailed as failure:
        raise ConfigError(_explain(failure, _shown(path))) from None
    except OSError as error:
        name = _shown(error.filename or path)
        raise ConfigError(f"{name} cannot be used: {error.strerror}. Check the path.") from None


def local_files(path: Path) -> tuple[Repository, Repository]:
    """The files of HEAD and of the main branch. Outside a repository there are none."""
    with suppress(GitFailed, ConfigError):
        here = _locate(path)
        _, head, _, tip = ends_of_head(here.git, here.shallow, None)
        if head:
            store = temporary_store(here.objects, here.object_format, os.environ)
            return CommitFiles(store, head), CommitFiles(store, tip or head)
    return _NoFiles(), _NoFiles()


class _NoFiles:
    def paths(self) -> list[str]:
        return []

    def read(self, path: str) -> None:
        return None

    def holds(self, text: str) -> bool:
        return False

    def grep(self, wanted: Grep) -> Iterator[tuple[str, str]]:
        return iter(())

    def log(self) -> None:
        return None


def _checkout(here: _Location, scope: Scope) -> LocalCheckout:
    store = temporary_store(here.objects, here.object_format, os.environ)
    scope = _during_merge(here, store, scope)
    head, tip, base = scope.ends.head, scope.ends.tip, scope.base
    if scope.reads == "work tree":
        taken = snapshot(here.git, here.index, store, *scope.under)
    elif scope.reads == "staged":
        taken = staged(here.git, _index_to_commit(here), store)
    else:
        taken = committed(here.git, here.index, store, str(head))
    empty = hashlib.new(here.object_format, b"tree 0\0").hexdigest()
    before, places = CommitFiles(store, base or empty), list(filter(None, scope.under))
    files = {file.path: file for file in store.diff(before.name, taken.tree, places)}
    for path in sorted(filter(scope.covers, taken.resized)):  # git has not stored their edits
        bare = ChangedFile(path, "modified" if path in before.paths() else "added", 0, 0)
        files[path] = replace(files.get(path, bare), filtered=True)
    for place in () if scope.changed_only else places:
        if not any(is_under(path, place) for path in files):
            raise ConfigError(
                f"{place} is empty or ignored by git, so there is nothing to review. "
                "Name another path, or track it with `git add --force`."
            )
    current = CommitFiles(store, taken.tree, head or empty)
    commits = b""
    if head and scope.changed_only:
        # At a shallow clone's edge, a commit's parents are missing.
        edge = ["--min-parents=1"] if here.shallow else []
        span = f"{tip}..{head}" if base else head
        commits = taken.git.run("rev-list", "--parents", *edge, span, "--")
    changed = b""
    if base and places:
        changed = store.git.run("diff-tree", "-r", "-z", "--name-only", base, taken.tree)
    checkout = Checkout(
        change=Change(base, head or "0" * len(empty), tuple(files.values())),
        head=current,
        merge_base=before if base else None,
        trusted=CommitFiles(store, tip or head or empty),
        earlier_versions=lambda: (
            v for v in earlier_versions(commits, current) if scope.covers(v.path)
        ),
        notes=tuple(scope.notes(taken, map(path_text, changed.split(b"\0")[:-1]))),
    )
    root = here.git.folder
    with_filter = cache(lambda: filtered(taken.git, current.paths()))
    tree = Folder(root, current.paths, scratch=False, filtered=with_filter, log=current.log())
    return LocalCheckout(
        checkout,
        root,
        tree,
        taken.untracked,
        scope.under,
        scope.reading(_shown(root), taken),
        LocalTrees(store, current, head or empty, empty),
    )


def _during_merge(here: _Location, store: Store, scope: Scope) -> Scope:
    """What an unfinished merge brings is part of the base, as it is another branch's work."""
    heads = here.index.with_name("MERGE_HEAD")
    if not (scope.base and scope.reads != "committed" and heads.is_file()):
        return scope
    base = reduce(partial(with_merged, store.git), heads.read_text().split(), scope.base)
    name = f"{scope.ends.base_name} and the branch that is being merged"
    return replace(scope, base=base, ends=scope.ends._replace(base_name=name))


def _index_to_commit(here: _Location) -> Path:
    """For `git commit -a` or `git commit FILE`, git names a temporary index to its hooks."""
    named = here.git.folder / os.environ.get("GIT_INDEX_FILE", "")
    folder = named.parent.resolve()
    of_another_repository = (folder / "HEAD").exists() and folder != here.index.parent.resolve()
    return named if named.is_file() and not of_another_repository else here.index


def git_at(path: Path) -> GitCommand:
    if not path.exists():
        raise ConfigError(f"{_shown(path)} does not exist. Name a file or folder in a repository.")
    place = path.resolve()
    environ = {name: value for name, value in os.environ.items() if name not in _MISLEADING}
    environ["GIT_ALLOW_PROTOCOL"] = "none"  # a partial clone would fetch, by its own config
    return GitCommand(place if place.is_dir() else place.parent, environ)


def git_folder(path: Path, *which: str) -> tuple[Path, str]:
    """The folder that `git rev-parse` gives for these options, and the format of its hashes."""
    try:
        answer = git_at(path).run(
            "rev-parse", "--path-format=absolute", *which, "--show-object-format"
        )
    except GitFailed as failure:
        raise ConfigError(_explain(failure, str(path))) from None
    folder, object_format, _ = os.fsdecode(answer).rsplit("\n", 2)
    return Path(folder), object_format


def _locate(path: Path) -> _Location:
    start, place = git_at(path), path.resolve()
    answer = start.run(
        *("rev-parse", "--path-format=absolute", "--show-toplevel", "--show-prefix"),
        *("--git-path", "index", "--git-path", "objects"),
        *("--show-object-format", "--is-shallow-repository", "--is-inside-work-tree"),
    )
    fields = os.fsdecode(answer).split("\n")[:-1]
    if len(fields) != 7 or fields[6] != "true":
        raise ConfigError(
            f"git cannot tell where {_shown(path)} lies in its work tree. Use git 2.38 or "
            "newer, and a folder with no line break in its name."
        )
    root, prefix, index, objects, object_format, shallow, _ = fields
    under = _shown(prefix.rstrip("/") if place.is_dir() else prefix + place.name)
    git = GitCommand(Path(root), start.environ)
    return _Location(git, under, Path(index), Path(objects), object_format, shallow == "true")


def _explain(failure: GitFailed, path: str) -> str:
    said = failure.complaint
    if "dubious ownership" in said or "unsafe repository" in said:
        root = said.partition("'")[2].partition("\n")[0].rpartition("'")[0]
        return (
            f"git distrusts {root}, which another user owns (dubious ownership). If you trust "
            f"it, run `git config --global --add safe.directory {shlex.quote(root)}`."
        )
    if "not a git repository" in said or "must be run in a work tree" in said:
        return f"{path} is not in a git repository's work tree. Name one, or run `git init` there."
    if "unable to read" in said:
        return f"{failure}. In a partial clone, run `git diff` against the base once to fetch it."
    return f"{failure}. Check that `git status` works in {path}."


def _shown(path: Path | str) -> str:
    return path_text(os.fsencode(path))
