"""Reads what git prints for `DIFF_OPTIONS`: a list of files, then their patches in that order.

Names come from the list alone, as a patch's header is ambiguous. Only LF ends a line.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import IO, Literal, NamedTuple

from council_bot.change import diff
from council_bot.change.diff import ChangedFile, Hunk, Line, Status
from council_bot.change.text import path_text
from council_bot.errors import TooLarge, Unavailable

DIFF_OPTIONS = (
    *("--raw", "-z", "--no-abbrev", "--patch", "--unified=3", "--find-renames"),
    *("--no-ext-diff", "--no-textconv", "--no-color"),
    *("--ignore-submodules=none", "--submodule=short"),
)
ABSENT, SYMLINK, SUBMODULE = "000000", "120000", "160000"
EXECUTABLE = "100755"

BlobSizes = Callable[[Collection[str]], Mapping[str, int]]

_RECORD = re.compile(r":(\d{6}) (\d{6}) ([0-9a-f]+) ([0-9a-f]+) ([ADMRT])\d*")
_HUNK = re.compile(rb"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")
_SECTION = b"diff --git "
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}
_SIGNS: dict[bytes, Literal["+", "-", " "]] = {b"+": "+", b"-": "-", b" ": " "}
_KINDS: dict[str, Literal["symlink", "submodule"]] = {SYMLINK: "symlink", SUBMODULE: "submodule"}


class _Record(NamedTuple):
    old_mode: str
    new_mode: str
    blobs: tuple[str | None, str | None]
    letter: str
    old_path: str | None
    path: str


@dataclass
class _Patch:
    hunks: list[Hunk] = field(default_factory=list)
    added: int = 0
    deleted: int = 0
    kept_lines: int = 0
    kept_bytes: int = 0
    binary: bool = False
    too_large: str | None = None
    unterminated: list[bytes] = field(default_factory=list)  # last lines that have no LF

    def keep(self, length: int) -> bool:
        """Book one more line of the file, unless that passes a limit."""
        if self.too_large:
            return False
        self.kept_lines += 1
        self.kept_bytes += length
        if length > diff.MAX_LINE_BYTES:
            self.too_large = diff.LINE_TOO_LONG
        elif self.kept_lines > diff.MAX_FILE_LINES:
            self.too_large = diff.TOO_MANY_LINES
        return not self.too_large


def parse_diff(stream: IO[bytes], blob_sizes: BlobSizes) -> tuple[ChangedFile, ...]:
    """`blob_sizes` is asked once, since a patch does not show how large its file is."""
    records = _records(stream)
    if not records:
        return ()
    sizes = blob_sizes({blob for record in records for blob in record.blobs if blob})
    reader = _PatchReader(stream)
    files = []
    kept_lines = kept_bytes = 0
    for record in records:
        old_size, new_size = (sizes[blob] if blob else 0 for blob in record.blobs)
        patch = reader.patch(record, max(old_size, new_size))
        file = _file(record, patch, new_size)
        files.append(file)
        if file.hunks:
            kept_lines += patch.kept_lines
            kept_bytes += patch.kept_bytes
        _check_totals(kept_lines, kept_bytes)
    if reader.line:
        raise _garbled()
    return tuple(files)


def within_limits(files: Iterable[ChangedFile]) -> tuple[ChangedFile, ...]:
    """For files that may have gained lines since they were parsed."""
    kept = []
    lines = size = 0
    for file in files:
        kept.append(file)
        lengths = [len(line.text) for line in file.lines()]
        lines, size = lines + len(lengths), size + sum(lengths)
        _check_totals(lines, size)
    return tuple(kept)


def _check_totals(lines: int, size: int) -> None:
    if lines > diff.MAX_DIFF_LINES:
        raise change_too_large(f"{diff.MAX_DIFF_LINES:,} lines")
    if size > diff.MAX_DIFF_BYTES:
        raise change_too_large(f"{diff.MAX_DIFF_BYTES // diff.MB} MB of text")


def change_too_large(limit: str) -> TooLarge:
    return TooLarge(
        f"The change has more than {limit}, which is the limit. "
        "Split it, or review one folder at a time."
    )


def _garbled() -> Unavailable:
    return Unavailable("git's diff was cut short or garbled. Try again.")


def _records(stream: IO[bytes]) -> list[_Record]:
    records: list[_Record] = []
    while header := _field(stream):
        if len(records) == diff.MAX_FILES:
            raise change_too_large(f"{diff.MAX_FILES:,} files")
        if not (match := _RECORD.fullmatch(header)):
            raise _garbled()
        old_mode, new_mode, old_blob, new_blob, letter = match.groups()
        blobs = (_blob(old_mode, old_blob), _blob(new_mode, new_blob))
        old_path = _field(stream) if letter == "R" else None
        records.append(_Record(old_mode, new_mode, blobs, letter, old_path, _field(stream)))
    return records


def _blob(mode: str, name: str) -> str | None:
    return None if mode in (ABSENT, SUBMODULE) else name


def _field(stream: IO[bytes]) -> str:
    raw = bytearray()
    while (byte := stream.read(1)) not in (b"\0", b""):
        raw += byte
        if len(raw) > diff.MAX_LINE_BYTES:
            raise change_too_large(f"{diff.MAX_LINE_BYTES:,} bytes in one file name")
    return path_text(bytes(raw))


def _file(record: _Record, patch: _Patch, size: int) -> ChangedFile:
    modes = (record.old_mode, record.new_mode)
    mode = record.old_mode if record.new_mode == ABSENT else record.new_mode
    # A type change is printed as all lines out, all lines in; --numstat spares a shared one.
    ends = patch.unterminated
    shared = int(record.letter == "T" and len(ends) == 2 and ends[0] == ends[1])
    return ChangedFile(
        path=record.path,
        status=_STATUSES.get(record.letter, "modified"),
        added=0 if patch.binary else patch.added - shared,
        deleted=0 if patch.binary else patch.deleted - shared,
        hunks=() if patch.binary or patch.too_large else tuple(patch.hunks),
        old_path=record.old_path,
        kind=_KINDS.get(mode, "binary" if patch.binary else "text"),
        mode_change=modes if ABSENT not in modes and modes[0] != modes[1] else None,
        too_large=None if patch.binary else patch.too_large,
        blobs=record.blobs,
        size=size,
        executable=record.new_mode == EXECUTABLE,
    )


class _PatchReader:
    """Holds one line at a time, and only the start of one that is too long."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._bytes_read = 0
        self.line = b""
        self._advance()

    def patch(self, record: _Record, size: int) -> _Patch:
        patch = _Patch()
        # An unchanged blob has no lines to leave out, so a pure rename stays just that.
        unchanged = record.blobs[0] == record.blobs[1]
        if size > diff.MAX_FILE_BYTES and not unchanged:
            patch.too_large = diff.FILE_TOO_LARGE
        for _ in range(2 if record.letter == "T" else 1):
            self._section(patch)
        return patch

    def _section(self, patch: _Patch) -> None:
        if not self.line.startswith(_SECTION):
            raise _garbled()
        self._advance()
        while self.line and not self.line.startswith(_SECTION):
            if header := _HUNK.match(self.line):
                self._advance()
                self._hunk(patch, *map(int, header.groups(b"1")))
            else:
                patch.binary |= self.line.startswith(b"Binary files ")
                self._advance()

    def _hunk(self, patch: _Patch, old: int, old_count: int, new: int, new_count: int) -> None:
        old_end, new_end = old + old_count, new + new_count
        lines = []
        while old < old_end or new < new_end:
            sign, content = _SIGNS.get(self.line[:1]), self.line[1:].removesuffix(b"\n")
            in_old, in_new = sign != "+", sign != "-"
            if sign is None or old + in_old > old_end or new + in_new > new_end:
                raise _garbled()
            if patch.keep(len(content)):
                text = content.decode("utf-8", "replace")
                lines.append(Line(sign, text, old if in_old else None, new if in_new else None))
            patch.added += not in_old
            patch.deleted += not in_new
            old, new = old + in_old, new + in_new
            self._advance()
            if self.line.startswith(b"\\"):
                patch.unterminated.append(content)
                self._advance()
        if lines:
            patch.hunks.append(Hunk(tuple(lines)))

    def _advance(self) -> None:
        self.line = piece = self._stream.readline(diff.MAX_LINE_BYTES + 2)  # with sign and LF
        while piece:
            self._bytes_read += len(piece)
            if self._bytes_read > diff.MAX_STREAM_BYTES:
                raise change_too_large(f"{diff.MAX_STREAM_BYTES // diff.MB:,} MB of diff")
            if piece.endswith(b"\n"):
                return
            piece = self._stream.readline(diff.MB)
        if self.line:
            raise _garbled()
