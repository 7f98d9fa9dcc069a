"""A bare repository of our own making, where no outside config or attribute has a say."""

import os
import re
import shutil
import tempfile
import threading
import weakref
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, NamedTuple

from council_bot.change.diff import MAX_FILE_BYTES, MB, ChangedFile
from council_bot.change.parse import (
    ABSENT,
    DIFF_OPTIONS,
    SUBMODULE,
    SYMLINK,
    parse_diff,
    within_limits,
)
from council_bot.change.repository import SEARCH_SECONDS, Commit, Grep
from council_bot.change.text import (
    BINARY_PROBE_BYTES,
    UTF16_MARKS,
    decoded,
    is_inside,
    is_notebook,
    is_text,
    is_under,
    is_utf16,
    path_bytes,
    path_text,
    readable,
    require_inside,
)
from council_bot.errors import CouncilError, Refused, TooLarge, Unavailable
from council_bot.ports import Version
from integrations.git.command import Argument, GitCommand, GitFailed, stop

PROGRAM_VARIABLES = ("PATH", "TMPDIR", "GIT_EXEC_PATH", "LD_LIBRARY_PATH", "DEVELOPER_DIR")
UNREAD = "unable to read a file's content"
BARE_PATCH = ("--patch", "--unified=0", "--full-index", "--no-renames")  # for `git patch-id`
START_BYTES = 64  # enough for every signature


class Entry(NamedTuple):
    mode: str
    blob: str


def lay_out(folder: Path, object_format: str = "sha1") -> None:
    """What `git init --bare` makes, with no template, no subprocess and refs as plain files."""
    for name in ("objects/info", "objects/pack", "refs", "info"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_text("ref: refs/heads/unused\n")
    (folder / "config").write_text(
        "[core]\nrepositoryformatversion = 1\nbare = true\n"
        f"[extensions]\nobjectformat = {object_format}\n"
    )
    # This outranks every .gitattributes, so content alone makes a file binary.
    (folder / "info/attributes").write_text("* !diff !merge !filter !text\n")


def file_too_large(path: str) -> TooLarge:
    return TooLarge(f"{path} is larger than {MAX_FILE_BYTES // MB} MB, so it is not read.")


class Store:
    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        self.folder = folder
        self.git = GitCommand(
            folder, {name: environ[name] for name in PROGRAM_VARIABLES if name in environ}
        ).with_environ(
            GIT_DIR=str(folder),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
            GIT_ATTR_NOSYSTEM="1",
            GIT_REF_PARANOIA="0",  # a ref that another process renames meanwhile is no damage
        )
        self.object_format = "sha1"
        self.lender: Path | None = None  # the .git folder whose objects it reads too
        self._lock = threading.Lock()
        self._reader: Popen[bytes] | None = None

    def diff(self, old: str, new: str, paths: Collection[str] = ()) -> tuple[ChangedFile, ...]:
        only = map(path_bytes, paths)
        with self.git.stream("diff-tree", "-r", *DIFF_OPTIONS, old, new, "--", *only) as stream:
            files = parse_diff(stream, self._sizes)
        return within_limits(_with_contents(file, self) for file in files)

    def tags(self) -> dict[str, str]:
        """What each tag names. The commit of an annotated one is under its name with `^{}`."""
        if not self.lender:
            return {}
        git = self.git.with_environ(GIT_DIR=str(self.lender))
        return tags_in(git.text("show-ref", "--tags", "--dereference", ok=(0, 1)))

    def submodule(self, name: str, path: str, url: str, commit: str) -> "Store | None":
        """A store with that commit. A person's clone is only read, and nothing is fetched."""
        if not (self.lender and is_inside(name)):
            return None
        for folder in (self.lender / "modules" / name, self.lender.parent / path / ".git"):
            if (folder / "objects").is_dir():
                store = temporary_store(folder / "objects", self.object_format, self.git.environ)
                store.git.run("cat-file", "-e", commit)
                return store
        return None

    def read(self, blob: str) -> bytes | None:
        """None past the limit on file size."""
        pieces: list[bytes] = []
        return b"".join(pieces) if self.copy(blob, pieces.append, MAX_FILE_BYTES) else None

    def _sizes(self, blobs: Collection[str]) -> dict[str, int]:
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        answer = self.git.text("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=asked)
        if "missing" in answer:
            self.git.on_complaint(UNREAD)
            raise GitFailed("cat-file", UNREAD)
        return dict(zip(blobs, map(int, answer.split()), strict=True))

    def copy(self, name: str, write: Callable[[bytes], object], limit: int | None = None) -> bool:
        """Hand an object's bytes to `write`. False, with nothing written, past the limit."""
        with self._lock:
            reader, self._reader = self._reader, None
            if reader is None:
                reader = self.git.start("cat-file", "--batch", stdin=PIPE, stderr=DEVNULL)
                self._stop_reader = weakref.finalize(self, stop, reader)
            try:
                if _copy_object(reader, name, write, limit):
                    self._reader = reader
            except Unavailable:
                self.git.on_complaint(UNREAD)
                raise
            finally:
                # With part of an answer left in its pipe, it could not be asked again.
                if self._reader is None:
                    self._stop_reader()
            return self._reader is not None


def tags_in(listing: str) -> dict[str, str]:
    """From the lines of `git show-ref` or `git ls-remote`."""
    return {name: target for target, name in re.findall(r"(?m)^(\w+)\srefs/tags/(.+)", listing)}


def temporary_store(objects: Path, object_format: str, environ: Mapping[str, str]) -> Store:
    """It reads `objects` too, and is deleted with the last reference to it."""
    folder = Path(tempfile.mkdtemp(prefix="council-"))
    store = Store(folder, environ)
    store.lender, store.object_format = objects.parent, object_format
    weakref.finalize(store, shutil.rmtree, folder, ignore_errors=True)
    lay_out(folder, object_format)
    (folder / "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
    with suppress(FileNotFoundError):  # it tells git where a shallow clone's history ends
        shutil.copyfile(objects.parent / "shallow", folder / "shallow")
    return store


def _copy_object(
    reader: Popen[bytes], name: str, write: Callable[[bytes], object], limit: int | None
) -> bool:
    assert reader.stdin and reader.stdout
    lost = Unavailable(
        f"git could not read object {name[:12]}. Try again; "
        "if this is a partial clone, use a full one."
    )
    try:
        reader.stdin.write(f"{name}\n".encode())
        reader.stdin.flush()
    except BrokenPipeError:
        raise lost from None
    header = reader.stdout.readline().split()
    if len(header) != 3:
        raise lost
    left = int(header[2])
    if limit is not None and left > limit:
        return False
    while left:
        if not (piece := reader.stdout.read(min(left, MB))):
            raise lost
        write(piece)
        left -= len(piece)
    reader.stdout.read(1)
    return True


class CommitFiles:
    """The files of a commit or tree. A symlink reads as the text of its target's name."""

    def __init__(self, store: Store, tree: str, edited_from: str | None = None) -> None:
        self.store = store
        self.name = tree
        self._edited_from = edited_from  # the commit under a work tree
        self.replaced: dict[str, Entry] = {}  # the files that differ from the tree's

    @cached_property
    def entries(self) -> dict[str, Entry]:
        entries = {}
        for record in self.store.git.run("ls-tree", "-r", "-z", self.name).split(b"\0")[:-1]:
            about, _, name = record.partition(b"\t")
            mode, _, blob = about.decode().split()
            entries[path_text(name)] = Entry(mode, blob)
        return entries | self.replaced

    def with_contents(self, contents: Mapping[str, bytes]) -> "CommitFiles":
        """For a copy on disk in which those files have other contents."""
        other = CommitFiles(self.store, self.name, self._edited_from)
        for path, content in contents.items():
            blob = self.store.git.text("hash-object", "-w", "--stdin", stdin=content)
            other.replaced[path] = Entry(self.entries[path].mode, blob)
        return other

    @cached_property
    def committed(self) -> "CommitFiles":
        """The commit under a work tree, or else itself."""
        return CommitFiles(self.store, self._edited_from) if self._edited_from else self

    def submodule(self, path: str, commit: str) -> "CommitFiles | None":
        """Its files at that commit, from where this .gitmodules says, if they can be had."""
        with suppress(CouncilError, KeyError):
            command = ("config", "--no-includes", "--list", "-z", f"--blob={self.name}:.gitmodules")
            rows = (row.partition("\n") for row in self.store.git.text(*command).split("\0"))
            settings = {key.removeprefix("submodule."): value for key, _, value in rows}
            keys = {value: key for key, value in settings.items() if key.endswith(".path")}
            name = keys[path].removesuffix(".path")
            store = self.store.submodule(name, path, settings[f"{name}.url"], commit)
            return CommitFiles(store, commit) if store else None
        return None

    def check_edits(self, edits: Mapping[str, bytes | None]) -> None:
        """Raises `Refused` unless each path can be a plain file here. None deletes one."""
        entries = self.entries

        def stays(path: str) -> bool:
            return edits[path] is not None if path in edits else path in entries

        for path, content in edits.items():
            require_inside(path)
            if path in entries and entries[path].mode in (SYMLINK, SUBMODULE):
                raise Refused(f"{path} is a symlink or a submodule. Change it by hand.")
            if content is not None and (
                any(stays(str(folder)) for folder in PurePosixPath(path).parents)
                or (path in self._folders and any(stays(p) for p in entries if is_under(p, path)))
            ):
                raise Refused(f"{path} would replace a folder, or lie inside a file. Rename it.")

    @cached_property
    def _folders(self) -> set[str]:
        inner = {PurePosixPath(folder) for folder in {p.rpartition("/")[0] for p in self.entries}}
        return {str(each) for folder in inner for each in (folder, *folder.parents)}

    @cached_property
    def _blobs(self) -> dict[str, str]:
        return {path: blob for path, (mode, blob) in self.entries.items() if mode != SUBMODULE}

    def paths(self) -> Collection[str]:
        return self._blobs.keys()

    def read(self, path: str) -> bytes | None:
        if path not in self._blobs:
            return None
        if (content := self.store.read(self._blobs[path])) is None:
            raise file_too_large(path)
        return content

    def holds(self, text: str) -> bool:
        if not text or "\n" in text or "\0" in text:
            return False
        # On standard input, as other users can read a command line.
        command = ("grep", "-F", "-I", "-l", "-f", "-", self.name, "--")
        if self.store.git.run(*command, stdin=text.encode(errors="replace"), ok=(0, 1)):
            return True
        return any(text in decoded(self._utf16_content(p, "") or b"") for p in self._maybe_utf16)

    def grep(self, wanted: Grep) -> Iterator[tuple[str, str]]:
        switches = {"-w": wanted.words, "-i": wanted.ignore_case, "-m1": wanted.first_only}
        texts = [part for text in wanted.texts for part in (b"-e", text.encode())]
        only = [path_bytes(wanted.under)] if wanted.under else []
        command = ("grep", "-F", "-I", "-z", *(switch for switch, on in switches.items() if on))
        with _within(self.store.git, wanted.seconds) as git:
            with git.stream(*command, *texts, self.name, "--", *only, ok=(0, 1)) as stream:
                yield from self._lines(stream)
            for path in self._maybe_utf16 if wanted.utf16 else ():
                yield from wanted.lines_in(path, self._utf16_content(path, wanted.under))

    def log(self) -> "GitLog":
        return GitLog(self.store.git, self.committed.name, self.committed.read)

    def _lines(self, stream: IO[bytes]) -> Iterator[tuple[str, str]]:
        begun, last, path = b"", b"", ""
        for record in stream:
            name, ended, line = (begun + record).partition(b"\0")
            begun = b"" if ended else name  # the line break was part of a name
            if ended:
                if name != last:
                    last, path = name, path_text(name[len(self.name) + 1 :])
                    line = line.removeprefix(BOM_UTF8)
                yield path, line.decode("utf-8", "replace").removesuffix("\n").removesuffix("\r")

    def _utf16_content(self, path: str, under: str) -> bytes | None:
        content = self.store.read(self._blobs[path]) if is_under(path, under) else None
        return content if content and is_utf16(content) else None

    @cached_property
    def _maybe_utf16(self) -> list[str]:
        """Git's own search takes these for binary files."""
        marks = b"\n".join(b"^" + mark for mark in UTF16_MARKS)
        command = ("grep", "-a", "-l", "-z", "-f", "-", self.name, "--")
        names = self.store.git.run(*command, stdin=marks, ok=(0, 1)).split(b"\0")[:-1]
        return [path_text(name[len(self.name) + 1 :]) for name in names]


def _with_contents(file: ChangedFile, store: Store) -> ChangedFile:
    """Adds what a diff leaves out: how the file starts, and lines that git cannot show."""
    if file.kind not in ("text", "binary"):
        return file
    old_blob, new_blob = file.blobs
    if new_blob and file.size > MAX_FILE_BYTES:
        with store.git.stream("cat-file", "blob", new_blob) as stream:
            start = stream.read(BINARY_PROBE_BYTES)
        kind = file.kind if is_text(start) else "binary"
        return replace(file, start=start[:START_BYTES], kind=kind)
    new = (store.read(new_blob) if new_blob else None) or b""
    file = replace(file, start=new[:START_BYTES])
    if not is_text(new):
        return replace(file, kind="binary")  # git does not say so of one that was only moved
    if file.kind == "text" and not (file.too_large and is_notebook(file.path)):
        return file
    old = store.read(old_blob) if old_blob else None
    if old is None or not is_text(old):
        if not new_blob:
            return file
        old = b""
    before, after = readable(file.old_path or file.path, old), readable(file.path, new)
    lines = _compared(store.git, before, after)
    if file.kind == "text":
        return replace(file, hunks=lines.hunks, too_large=lines.too_large)
    file = replace(file, kind=lines.kind, added=lines.added, deleted=lines.deleted)
    return replace(file, decoded_hunks=lines.hunks, too_large=lines.too_large)


def _compared(git: GitCommand, old: str, new: str) -> ChangedFile:
    if old == new:
        return ChangedFile("", "modified", 0, 0)
    with tempfile.TemporaryDirectory(prefix="council-") as folder:
        sides = {Path(folder, "old"): old, Path(folder, "new"): new}
        for path, text in sides.items():
            path.write_bytes(text.encode())
        command = ("diff", "--no-index", *DIFF_OPTIONS, "--", *map(str, sides))
        with git.stream(*command, ok=(0, 1)) as stream:
            return parse_diff(stream, lambda blobs: dict.fromkeys(blobs, 0))[0]


@contextmanager
def _within(git: GitCommand, seconds: float) -> Iterator[GitCommand]:
    """For a look that a review can do without. Git's own words are left out, as unmasked."""
    try:
        yield replace(git, seconds=seconds)
    except GitFailed:
        raise Refused("Git could not read that. This clone may lack a part of it.") from None
    except Unavailable:
        raise Refused(f"Git gave no answer within {seconds:g} seconds. Ask for less.") from None


@dataclass(frozen=True)
class GitLog:
    """The commits that lead up to one commit. Git is given no other, so it shows no later one."""

    git: GitCommand
    commit: str
    read: Callable[[str], bytes | None]

    @property
    def is_shallow(self) -> bool:
        return (self.git.folder / "shallow").exists()

    def since(self, base: str, limit: int) -> list[Commit]:
        return self._log(limit, "--no-merges", f"^{base}", "--")

    def all_since(self, base: str) -> list[Commit]:
        return self._log(-1, f"^{base}", "--")

    def undoes(self, base: str, commits: Collection[str]) -> bool:
        each = ("--no-walk", "--diff-merges=first-parent", "--format=commit %H", *commits, "--")
        with _within(self.git, SEARCH_SECONDS) as git:
            patches = git.run("diff-tree", "-r", *BARE_PATCH, self.commit, base)
            rows = git.text("patch-id", "--stable", stdin=patches).split()
            earlier = git.text("patch-id", "--stable", stdin=git.run("log", *BARE_PATCH, *each))
        return bool(rows) and rows[0] in earlier.split()

    def of_path(self, path: str, limit: int) -> list[Commit]:
        return self._log(limit, *(("--follow", "--", path_bytes(path)) if path else ("--",)))

    def of_lines(self, path: str, first: int, last: int, limit: int) -> list[Commit]:
        return self._log(limit, b"-L%d,%d:%s" % (first, last, path_bytes(path)))

    def blame(self, path: str, first: int, last: int) -> dict[int, str]:
        command = ("blame", "--porcelain", f"-L{first},{last}", self.commit, "--", path_bytes(path))
        with _within(self.git, SEARCH_SECONDS) as git:
            rows = [row.split(b" ") for row in git.run(*command).split(b"\n")]
        headers = (row for row in rows if len(row[0]) == len(self.commit) and row[0].isalnum())
        return {int(row[2]): row[0].decode() for row in headers}

    def _log(self, limit: int, *which: Argument) -> list[Commit]:
        """A negative limit asks for all commits, and then none is cut off in silence."""
        options = ("--no-patch", "--format=%x00%H %cs %B", f"--max-count={limit}", self.commit)
        with _within(self.git, SEARCH_SECONDS) as git, git.stream("log", *options, *which) as out:
            records = out.read(MAX_FILE_BYTES).decode("utf-8", "replace").split("\0")[1:]
            if limit < 0 and out.read(1):
                raise Refused(f"Together they are over the limit of {MAX_FILE_BYTES >> 20} MB.")
        fields = (record.split(" ", 2) for record in records)
        return [Commit(each[0], each[1], each[2].strip()) for each in fields if len(each) == 3]


def earlier_versions(commits: bytes, head: CommitFiles) -> Iterator[Version]:
    """The versions of files that the commits wrote, and that `head` no longer has.

    `commits` is what `git rev-list --parents` printed.
    """
    store = head.store
    # For a merge, -c lists only the files that differ from every parent.
    options = ("--stdin", "-r", "-c", "--root", "--raw", "-z", "--no-abbrev", "--no-renames")
    fields = iter(store.git.run("diff-tree", *options, stdin=commits).split(b"\0")[:-1])
    written: dict[tuple[str, str], str] = {}
    commit = ""
    for field in fields:
        if not field.startswith(b":"):
            commit = field.decode()
            continue
        path, words, parents = path_text(next(fields)), field.decode().split(), field.count(b":")
        mode, blob = words[parents], words[-2]
        kept = path in head.entries and head.entries[path].blob == blob
        if mode not in (ABSENT, SUBMODULE) and not kept:
            written[path, blob] = commit  # the oldest is listed last
    asked = "".join(f"{blob}\n" for _, blob in written).encode()
    kinds = store.git.text("cat-file", "--batch-check=%(objecttype)", "--buffer", stdin=asked)
    for ((path, blob), commit), kind in zip(written.items(), kinds.splitlines(), strict=True):
        # A partial clone may lack it.
        yield Version(commit, path, store.read(blob) if kind == "blob" else None)
