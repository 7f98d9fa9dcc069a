"""Holding what a model says about code against the code itself."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from council_bot.change.diff import ChangedFile, Line
from council_bot.change.source import MASK, Source, path_spellings, resolve_path
from council_bot.change.text import PICTURE, cut
from council_bot.council.siblings import WITHHELD
from council_bot.domain.finding import Dropped, Finding

EXCERPT_MARGIN = 2
EXCERPT_LINES = 200
EXCERPT_WIDTH = 2_000
EXCERPT_CHARS = 12_000  # it must fit in a comment on every forge

# The number and sign that prompts put before a line, which a model may copy along with it.
_GUTTER = re.compile(r"^ {0,8}(?:\d{1,7} ?[+|:]|\+|\d{1,7} )", re.MULTILINE)
_MINUS = re.compile(r"^ {0,8}(?:\d{1,7} )?-", re.MULTILINE)
_BACKTICKS = re.compile(r"\A\s*(?:```[\w+#-]*\n|`+)|`+\s*\Z")

Span = tuple[int, int]


class Place(NamedTuple):
    path: str
    lines: set[int]


class Code(NamedTuple):
    """What a finding may quote: the head, and the lines that `files` or `delta` remove."""

    source: Source
    files: Sequence[ChangedFile]  # the change against its merge base
    delta: Sequence[ChangedFile]  # the change since the last review


def _quote_spellings(quote: str) -> Iterator[str]:
    for text in (quote, _BACKTICKS.sub("", quote)):
        yield from (text, _GUTTER.sub("", text), _MINUS.sub("", _GUTTER.sub("", text)))
    yield json.dumps(quote, ensure_ascii=False)[1:-1]  # as a notebook stores a line of a cell


def _occurrences(lines: Sequence[str], quote: str) -> tuple[str, list[Span]]:
    """The spelling of the quote that stands in the lines, and where. White space does not count."""
    squeezed = ["".join(line.split()) for line in lines]
    text, ends = "".join(squeezed), list(accumulate(map(len, squeezed)))
    for spelling in dict.fromkeys(_quote_spellings(quote)):
        wanted = "".join(spelling.split())
        spans = [
            (bisect_right(ends, match.start()) + 1, bisect_right(ends, match.end() - 1) + 1)
            for match in (re.finditer(re.escape(wanted), text) if wanted else ())
        ]
        if spans:
            return spelling, spans
    return quote, []


def locate(lines: list[str], quote: str, near: int | None = None) -> Span | None:
    """The first and last line of the occurrence nearest to `near`."""
    _, spans = _occurrences(lines, quote)
    return min(spans, key=lambda span: abs(span[0] - (near or 0)), default=None)


def find_quote(source: Source, path: str | None, quote: str) -> tuple[str, int] | None:
    """Where a quote first stands, if it does."""
    name = resolve_path(source, path) if path else None
    span = locate(source.lines(name) or [], quote) if name else None
    return (name, span[0]) if name and span else None


def find_evidence(source: Source, path: str, quote: str) -> Place | None:
    """The one place where a quote stands. A brace, or a line that repeats, points nowhere."""
    name = resolve_path(source, path) if path else None
    spelling, spans = _occurrences((source.lines(name) if name else None) or [], quote)
    says_something = len(re.findall(r"\w", spelling)) >= 3
    if not (name and len(spans) == 1 and says_something):
        return None
    [(first, last)] = spans
    return Place(name, set(range(first, last + 1)))


def cites_code(source: Source, text: str, near: str | None) -> bool:
    """Whether a text names a line that exists, or quotes code that stands in a file it is about."""
    paths = [near] if near else []
    for name, number in re.findall(r"([\w./-]+\.\w+)(?::(\d{1,7}))?", text)[:20]:
        if path := resolve_path(source, name):
            if 0 < int(number or 0) <= len(source.lines(path) or []):
                return True
            paths.append(path)
    quotes = re.findall(r"`([^`]{8,})`", text)[:20]
    return any(find_quote(source, path, quote) for path in set(paths) for quote in quotes)


def ground(finding: Finding, code: Code) -> Finding | Dropped:
    """The finding where its quote stands."""
    if finding.file is None and not finding.quote.strip():
        return _unquoted(placed(finding, [], None, None))
    paths = _paths_meant(finding.file, code.source, [*code.files, *code.delta])
    if not finding.quote.strip() and paths:
        named = finding.model_copy(update={"file": paths[0], "side": "head"})
        lines = code.source.lines(paths[0]) or []
        return _unquoted(placed(named, lines, finding.line_start, finding.line_end))
    exact = set(path_spellings(finding.file or ""))
    found = [f for path in paths if (f := _in_file(finding, path, code))]
    if len(found) == 1 or (found and found[0].file in exact):
        return found[0]
    if finding.file is None:
        return _unquoted(placed(finding, [], None, None))
    why = "It names a file that the repository lacks."
    if paths:
        why = "Its path fits several files." if found else "It quotes code that the file lacks."
    return finding.dropped("ungrounded", why)


def _paths_meant(path: str | None, source: Source, changed: Sequence[ChangedFile]) -> list[str]:
    """The exact path first, then each one that ends with it."""
    if path is None:
        return list(dict.fromkeys(file.path for file in changed))
    spellings = path_spellings(path)
    exact = [file.path for file in changed if {file.path, file.old_path} & set(spellings)]
    exact += filter(None, [resolve_path(source, path)])
    known = [*(file.path for file in changed), *(() if exact else sorted(source.paths()))]
    longer = [name for name in known if name.lower().endswith(f"/{spellings[-1].lower()}")]
    return list(dict.fromkeys([*exact, *longer]))


def _in_file(finding: Finding, path: str, code: Code) -> Finding | None:
    source, files, delta = code
    finding = finding.model_copy(update={"file": path})
    removed = in_removed_lines(finding, files)
    if not removed and (removed := in_removed_lines(finding, delta)):
        # These line numbers are those of an earlier head, which no forge shows.
        removed = removed.model_copy(update={"line_start": None, "line_end": None})
    lines = source.lines(path) or []
    quote, spans = _occurrences(lines, finding.quote)
    shown = {n for file in files if file.path == path for n in file.shown_numbers}
    # A removed check often stands in another function too, which the member did not mean.
    meant = [span for span in spans if span[0] in shown or span[0] == finding.line_start]
    if removed and (finding.side == "base" or not meant):
        return removed
    span = locate(lines, quote, finding.line_start)
    here = finding.model_copy(update={"side": "head", "quote": quote})
    return _moved(here, lines, *span) if span else None


def in_removed_lines(finding: Finding, files: Sequence[ChangedFile]) -> Finding | None:
    """The finding on the old side, if its quote takes in a line that the change removes."""
    found: list[tuple[str, list[Line], int, int]] = []
    for hunk in (hunk for file in files if file.path == finding.file for hunk in file.hunks):
        old = [line for line in hunk.lines if line.old]
        quote, spans = _occurrences([line.text for line in old], finding.quote)
        found += [
            (quote, old, first - 1, last)
            for first, last in spans
            if any(line.sign == "-" for line in old[first - 1 : last])
        ]
    if not found:
        return None
    near = finding.line_start or 0
    quote, old, start, end = min(found, key=lambda f: abs((f[1][f[2]].old or 0) - near))
    around = old[max(0, start - EXCERPT_MARGIN) : end + EXCERPT_MARGIN]
    return finding.model_copy(
        update={
            "side": "base",
            "quote": quote,
            "line_start": old[start].old,
            "line_end": old[end - 1].old,
            "replacement": None,
            "excerpt": _excerpt((line.old or 0, line.text) for line in around),
        }
    )


def _moved(finding: Finding, lines: list[str], first: int, last: int) -> Finding:
    start, end = finding.line_start or 0, finding.line_end or 0
    if not (0 < start <= first and last <= end <= len(lines)):
        # A replacement was written for the lines as given, and fits only as many.
        if end - start != last - first:
            finding = finding.model_copy(update={"replacement": None})
        start, end = first, last
    replacement = finding.replacement
    if replacement is not None:
        replacement = replacement.replace("\r\n", "\n").removesuffix("\n")
        # Applied, one with a gap in it would write our placeholder into the code.
        gapped = any(gap in replacement for gap in (MASK, WITHHELD, PICTURE))
        if gapped or replacement == "\n".join(lines[start - 1 : end]):
            replacement = None
    return placed(finding.model_copy(update={"replacement": replacement}), lines, start, end)


def placed(finding: Finding, lines: list[str], start: int | None, end: int | None) -> Finding:
    """The finding at those lines, with the code around them; at no line if the file is shorter."""
    if start is None or not 0 < start <= len(lines):
        return finding.model_copy(update={"line_start": None, "line_end": None, "excerpt": []})
    end = min(max(end or start, start), len(lines))
    shown = range(max(1, start - EXCERPT_MARGIN), min(len(lines), end + EXCERPT_MARGIN) + 1)
    excerpt = _excerpt((number, lines[number - 1]) for number in shown)
    return finding.model_copy(update={"line_start": start, "line_end": end, "excerpt": excerpt})


def _excerpt(lines: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
    """A line that is cut says so. The numbers show which lines are left out."""
    kept, room = [], EXCERPT_CHARS
    for number, text in islice(lines, EXCERPT_LINES):
        shown = cut(text, EXCERPT_WIDTH, "… [cut: {} more]", at="")
        if (room := room - len(shown) - 1) < 0:
            break
        kept.append((number, shown))
    return kept


def _unquoted(finding: Finding) -> Finding:
    """Only a concern that quotes real code may block, so one that quotes none is a question."""
    update: dict[str, object] = {"replacement": None, "quote": ""}
    if finding.serious:
        asked = {"type": "question", "unquoted": True}
        claims = [claim.model_copy(update=asked) for claim in finding.claims]
        update |= {"type": "question", "claims": claims}
    return finding.model_copy(update=update)
