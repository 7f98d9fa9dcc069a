"""Holding what a model says about code against the code itself."""

import re
from bisect import bisect_right
from itertools import accumulate

from council_bot.change.source import MASK, Source
from council_bot.council.finding import Dropped, Finding
from council_bot.council.siblings import WITHHELD

EXCERPT_MARGIN = 2
EXCERPT_LINES = 16
EXCERPT_WIDTH = 300

# The number and sign that prompts put before a line, which a model may copy along with it.
_GUTTER = re.compile(r"^ {0,8}(?:\d{1,7} ?[+|:]|\+|\d{1,7} )", re.MULTILINE)


def resolve_path(source: Source, path: str) -> str | None:
    spellings = (path, re.sub(r"^(\./|[ab]/|/)", "", path))
    return next((name for name in spellings if source.lines(name) is not None), None)


def locate(lines: list[str], quote: str, near: int | None = None) -> tuple[int, int] | None:
    """The first and last line of the occurrence nearest to `near`. White space does not count."""
    squeezed = ["".join(line.split()) for line in lines]
    text, ends = "".join(squeezed), list(accumulate(map(len, squeezed)))
    for spelling in (quote, _GUTTER.sub("", quote)):
        wanted = "".join(spelling.split())
        spans = [
            (bisect_right(ends, match.start()) + 1, bisect_right(ends, match.end() - 1) + 1)
            for match in (re.finditer(re.escape(wanted), text) if wanted else ())
        ]
        if spans:
            return min(spans, key=lambda span: abs(span[0] - (near or 0)))
    return None


def find_quote(source: Source, path: str | None, quote: str) -> tuple[str, int] | None:
    """Where a piece of evidence really stands, if it does."""
    name = resolve_path(source, path) if path else None
    span = locate(source.lines(name) or [], quote) if name else None
    return (name, span[0]) if name and span else None


def ground(finding: Finding, source: Source) -> Finding | Dropped:
    if finding.file is None:
        return _unproven(finding.model_copy(update={"line_start": None, "line_end": None}))
    path = resolve_path(source, finding.file)
    if path is None:
        return finding.dropped("ungrounded", "It names a file that the repository lacks.")
    lines = source.lines(path) or []
    finding = finding.model_copy(update={"file": path})
    if not finding.quote.strip():
        return _unproven(placed(finding, lines, finding.line_start, finding.line_end))
    span = locate(lines, finding.quote, finding.line_start)
    if span is None:
        return finding.dropped("ungrounded", "It quotes code that the file lacks.")
    return _moved(finding, lines, *span)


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
        gapped = MASK in replacement or WITHHELD in replacement
        if gapped or replacement == "\n".join(lines[start - 1 : end]):
            replacement = None
    return placed(finding.model_copy(update={"replacement": replacement}), lines, start, end)


def placed(finding: Finding, lines: list[str], start: int | None, end: int | None) -> Finding:
    """The finding at those lines, with the code around them; at no line if the file is shorter."""
    if start is None or not 0 < start <= len(lines):
        return finding.model_copy(update={"line_start": None, "line_end": None, "excerpt": []})
    end = min(max(end or start, start), len(lines))
    shown = range(max(1, start - EXCERPT_MARGIN), min(len(lines), end + EXCERPT_MARGIN) + 1)
    excerpt = [(number, lines[number - 1][:EXCERPT_WIDTH]) for number in shown[:EXCERPT_LINES]]
    return finding.model_copy(update={"line_start": start, "line_end": end, "excerpt": excerpt})


def _unproven(finding: Finding) -> Finding:
    """Only a concern that quotes real code may block, so one that quotes none is a question."""
    update: dict[str, object] = {"replacement": None, "quote": ""}
    if finding.serious:
        claims = [claim.model_copy(update={"type": "question"}) for claim in finding.claims]
        update |= {"type": "question", "claims": claims}
    return finding.model_copy(update=update)
