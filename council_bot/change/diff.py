"""A change as git sees it, and the limits on its size. Each lies well above what people review."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

MB = 1_000_000

# Past these four, the whole change is refused.
MAX_FILES = 20_000  # a rename across a large monorepo touches a few thousand
MAX_DIFF_LINES = 1_000_000  # a kept line takes about 200 bytes of memory, besides its text
MAX_DIFF_BYTES = 100 * MB  # kept text; far more than any money cap lets a model read
MAX_STREAM_BYTES = 1000 * MB  # with the files that are only counted, which cost time alone

# Past these three, the file keeps its counts and loses its hunks.
MAX_FILE_BYTES = 5 * MB  # larger files are data or generated, and outgrow a model's context
MAX_FILE_LINES = 200_000  # in its diff; keeps one data file from using up MAX_DIFF_LINES
MAX_LINE_BYTES = 50_000  # room for an inline image or a paragraph; longer is minified
FILE_TOO_LARGE = f"larger than {MAX_FILE_BYTES // MB} MB"
TOO_MANY_LINES = f"has more than {MAX_FILE_LINES:,} lines of diff"
LINE_TOO_LONG = f"has a line longer than {MAX_LINE_BYTES:,} bytes"

# Past this, the rest of a branch's history is not scanned for secrets, and a finding says so.
MAX_HISTORY_BYTES = 500 * MB  # a hundred versions of the largest lock file

Status = Literal["added", "modified", "deleted", "renamed"]


class Line(NamedTuple):
    """One line of a hunk. `text` has no final LF, and keeps a CR that stood before it."""

    sign: Literal["+", "-", " "]
    text: str
    old: int | None
    new: int | None


@dataclass(frozen=True)
class Hunk:
    lines: tuple[Line, ...]
    title: str = ""  # for a model: the functions that it changes

    @cached_property
    def new_numbers(self) -> frozenset[int]:
        return frozenset(line.new for line in self.lines if line.new is not None)


@dataclass(frozen=True)
class ChangedFile:
    """`added` and `deleted` agree with `git diff --numstat`, even where hunks were left out.

    A forge shows no lines for what git calls binary. Where such a file is text all the same, as in
    UTF-16, its lines are in `decoded_hunks`, and are counted from there.
    """

    path: str
    status: Status
    added: int
    deleted: int
    hunks: tuple[Hunk, ...] = ()
    old_path: str | None = None
    kind: Literal["text", "binary", "symlink", "submodule"] = "text"
    mode_change: tuple[str, str] | None = None
    too_large: str | None = None  # which limit it passed; such a file has no hunks
    decoded_hunks: tuple[Hunk, ...] = ()
    blobs: tuple[str | None, str | None] = (None, None)  # git's hashes, before and after
    size: int = 0  # this and the next two are of the file after the change
    start: bytes = b""
    executable: bool = False
    filtered: bool = False  # it has edits on disk that git's filter has not stored yet
    summary: bool = False  # for a model: its lines tell what changed, and are not the file's own
    uses: tuple[str, ...] = ()  # for a model: lines on where its changed definitions are used

    def lines(self) -> Iterator[Line]:
        for hunk in self.hunks or self.decoded_hunks:
            yield from hunk.lines

    @cached_property
    def shown_numbers(self) -> frozenset[int]:
        """The lines of the head that its hunks show."""
        return frozenset(number for hunk in self.hunks for number in hunk.new_numbers)

    @cached_property
    def added_numbers(self) -> frozenset[int]:
        return frozenset(line.new for line in self.lines() if line.sign == "+" and line.new)


@dataclass(frozen=True)
class Change:
    """From the merge base to the head. A review of whole files has no `base`."""

    base: str | None
    head: str
    files: tuple[ChangedFile, ...]

    @cached_property
    def by_path(self) -> dict[str, ChangedFile]:
        return {file.path: file for file in self.files}
