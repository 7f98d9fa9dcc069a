"""A change as a model reads it: as numbered lines, and cut into parts that each fit a prompt."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from posixpath import dirname

from council_bot.change.diff import ChangedFile, Hunk, Line
from council_bot.change.kinds import Rank, is_test, rank
from council_bot.change.text import cut
from council_bot.patterns import matches

SENSITIVE = (
    "*auth*",
    "!*author",
    "!*authors*",
    "!author.*",
    "!author_*",
    "*login*",
    "*password*",
    "*permission*",
    "*credential*",
    "*crypto*",
    "*secret*",
    "*payment*",
    "*billing*",
    ".env*",
)

Part = tuple[ChangedFile, ...]


def shown_path(path: str) -> str:
    return path if path.isprintable() else json.dumps(path)


def shortened(text: str, width: int) -> str:
    """A long line as a model sees it."""
    return cut(text, width, " [{} more characters]", at="")


def heading(file: ChangedFile) -> str:
    facts = [f"renamed from {shown_path(file.old_path)}" if file.old_path else file.status]
    if file.kind != "text":
        facts.append(file.kind)
    if file.mode_change:
        facts.append("mode {} to {}".format(*file.mode_change))
    return f"{shown_path(file.path)} ({', '.join(facts)}, +{file.added} -{file.deleted})"


def shown_line(line: Line, *, old_numbers: bool = False) -> str:
    return f"{line.new or (old_numbers and line.old) or ''} {line.sign} {line.text}"


def listing(files: Iterable[ChangedFile], *, old_numbers: bool = False) -> str:
    """With `old_numbers`, a removed line has the number that it had before the change."""

    def shown(hunk: Hunk) -> str:
        lines = [shown_line(line, old_numbers=old_numbers) for line in hunk.lines]
        return "\n".join([hunk.title, *lines] if hunk.title else lines)

    return "\n\n".join(
        "\n".join([f"### {heading(file)}", "\n...\n".join(map(shown, file.hunks)), *file.uses])
        for file in files
    )


def size(file: ChangedFile) -> int:
    """Bytes in its listing, at most."""
    return len(listing([file], old_numbers=True).encode()) + 2


def risk(file: ChangedFile) -> int:
    """0 for tests and docs, 2 for a sensitive path, and 1 for the rest."""
    if is_test(file.path) or rank(file.path) == Rank.DOCS:
        return 0
    return 2 if matches(file.path, SENSITIVE) else 1


def split(files: Sequence[ChangedFile], room: int) -> list[Part]:
    """Parts of at most `room` bytes, riskiest first. A larger file is spread over several."""
    by_folder = sorted(files, key=lambda file: (dirname(file.path), file.path))
    folders = [list(same) for _, same in groupby(by_folder, lambda file: dirname(file.path))]
    folders.sort(key=lambda folder: -max(map(risk, folder)))
    parts: list[list[ChangedFile]] = []
    free = 0
    for folder in folders:
        pieces = [
            (piece, size(piece))
            for file in sorted(folder, key=risk, reverse=True)
            for piece in _pieces(file, room)
        ]
        if free < sum(length for _, length in pieces) <= room:
            free = 0
        for piece, length in pieces:
            if length > free:
                parts.append([])
                free = room
            parts[-1].append(piece)
            free -= length
    return [tuple(part) for part in parts]


def _pieces(file: ChangedFile, room: int) -> Iterator[ChangedFile]:
    if size(file) <= room:
        yield file
        return
    capacity = room - size(replace(file, hunks=()))
    piece: list[Hunk] = []
    used = 0
    for hunk in file.hunks:
        opening = len(f"\n...\n{hunk.title}".encode()) + bool(hunk.title)
        start, used = 0, used + opening
        for index, line in enumerate(hunk.lines):
            length = len(shown_line(line, old_numbers=True).encode()) + 1
            if used + length > capacity and (piece or index):
                piece += [Hunk(hunk.lines[start:index], hunk.title)] if index else []
                yield replace(file, hunks=tuple(piece))
                piece, start, used = [], index, opening
            used += length
        piece += [Hunk(hunk.lines[start:], hunk.title)] if hunk.lines else []
    yield replace(file, hunks=tuple(piece))
