"""A repository's text as models and reports may see it: decoded, and with secrets masked."""

from collections.abc import Collection
from dataclasses import replace

from council_bot.change.diff import ChangedFile, Hunk, Line
from council_bot.errors import Refused, TooLarge
from council_bot.ports import Masker, Match, Repository

MASK = "[masked secret]"


class Source:
    def __init__(self, files: Repository, masker: Masker) -> None:
        self._files = files
        self._masker = masker
        self._lines: dict[str, list[str] | None] = {}

    def paths(self) -> Collection[str]:
        return self._files.paths()

    def lines(self, path: str) -> list[str] | None:
        """The lines without their endings, or None if there is no such file to read."""
        if path not in self._lines:
            self._lines[path] = self._read(path)
        return self._lines[path]

    def search(self, text: str, under: str, limit: int) -> list[tuple[Match, str]]:
        found = []
        for match in self._files.search(text, under, limit):
            line = "".join((self.lines(match.path) or [])[match.line - 1 : match.line])
            # A hit inside a masked secret would let a model guess it letter by letter.
            if text in line:
                found.append((match, line))
        return found

    def _read(self, path: str) -> list[str] | None:
        try:
            content = self._files.read(path)
        except (Refused, TooLarge):
            return None
        if content is None:
            return None
        text = self._masker.mask(content.decode("utf-8-sig", "replace"))
        return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]


def masked(file: ChangedFile, new: Source, old: Source | None) -> ChangedFile:
    """Take each line from its whole masked file, as a hunk may show only the middle of a key."""
    if file.kind != "text" or not file.hunks:
        return file
    new_lines = new.lines(file.path) or []
    old_lines = (old.lines(file.old_path or file.path) if old and file.deleted else None) or []

    def mask(line: Line) -> Line:
        lines, number = (new_lines, line.new) if line.new else (old_lines, line.old or 1)
        return line._replace(text=lines[number - 1] if number <= len(lines) else MASK)

    return replace(file, hunks=tuple(Hunk(tuple(map(mask, hunk.lines))) for hunk in file.hunks))
