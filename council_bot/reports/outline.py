"""A report before it has a format. All its text is plain: each format escapes what it is given."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from council_bot.domain.verdict import Decision
from council_bot.reports.words import counted

Style = Literal["plain", "strong", "good", "bad", "caution", "quiet", "code", "command", "block"]
EMPHASES: tuple[Style, ...] = ("strong", "good", "bad", "caution")


@dataclass(frozen=True)
class Span:
    """A piece of a line, with one style and perhaps a link. A block of code fills its line."""

    text: str
    style: Style = "plain"
    url: str | None = None


Line = Sequence[str | Span]


@dataclass(frozen=True)
class Item:
    """One line of a part, with the lines and the code that stand under it."""

    line: Line
    details: Sequence[Line] = ()
    code: str | None = None
    kind: str = ""  # what it is counted as when it is left out
    code_title: str = ""  # the code is folded under it where a format can fold


@dataclass(frozen=True)
class Part:
    """A list or a paragraph. One with no items is not written."""

    title: str
    items: Sequence[Item]
    left_out: Sequence[Item] = ()
    bullets: bool = True
    folded: bool = False
    rank: int = 2  # if the text is too long, parts of the highest rank are shortened first
    headline: Decision | None = None  # it stands above the first part of a verdict

    def first(self, count: int | None) -> "Part":
        """With no more items than that. The others are only counted."""
        if count is None:
            return self
        left_out = [*self.items[count:], *self.left_out]
        return replace(self, items=self.items[:count], left_out=left_out)

    def shown(self) -> list[Item]:
        """Its items, and then a count of those that were left out."""
        if not self.left_out:
            return list(self.items)
        kinds = Counter(item.kind or "item" for item in self.left_out)
        counts = ", ".join(counted(count, kind) for kind, count in kinds.items())
        return [*self.items, Item([Span(f"Not shown here: {counts}.", "quiet")])]


Outline = Sequence[Part]


def filled(outline: Outline) -> list[Part]:
    """The parts that have something to show."""
    return [part for part in outline if part.items or part.left_out]


def spans(line: Line) -> list[Span]:
    return [Span(span) if isinstance(span, str) else span for span in line]


def fit(outline: Outline, write: Callable[[Outline], str], limit: int) -> str:
    """Write as many whole items as the limit allows, by rank, and count the others."""
    by_rank = sorted(range(len(outline)), key=lambda index: outline[index].rank)
    queue = [index for index in by_rank for _ in outline[index].items]

    def keeping(count: int) -> str:
        kept = Counter(queue[:count])
        return write([part.first(kept[index]) for index, part in enumerate(outline)])

    whole = write(outline)
    if length(whole) <= limit:
        return whole
    return keeping(bisect_right(range(1, len(queue)), limit, key=lambda n: length(keeping(n))))


def length(text: str) -> int:
    """In UTF-16 units, as Jira and Bitbucket count: an emoji is two."""
    return len(text.encode("utf-16-le")) // 2
