"""A description's lines, each told apart as heading, label, list item or prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from council_bot.tickets.markup import clean, plain, stretches, uncolored

_HEADING = re.compile(r"h([1-6])\.(.*)", re.IGNORECASE)
_PANEL = re.compile(r"\{panel(:[^{}]*)?\}")
_PANEL_TITLE = re.compile(r"title=([^|]*)")
_BOLD = re.compile(r"[_+]?(?:\*\*?|\{\*\})[^\s*][^*]*\*[*}]?[_+]?:?|\+[^+]+\+:?")
_BULLET = re.compile(
    r"\\?([*#]+|[-+\u2013]+|\(?\d{1,3}(?:\.\d{1,3})*[.)]|\(?[a-z][.)])\s+|([•◦▪·])\s*"
)
_TICK = re.compile(r"(?:\\?\[[ xX]?\\?\](?!\()|\([/x]\)|[☐☑☒✅✓✔❌]\ufe0f?)\s*")
_STRUCK = re.compile(r"-(?=[^\s-])(.*\S)-")
_CELL = re.compile(r"(?<!\\)\|")


@dataclass(frozen=True)
class Line:
    kind: Literal["heading", "label", "item", "row", "text", "blank", "rule"]
    text: str = ""
    depth: int = 0  # a heading's level, or how far an item is nested
    hashes: int = 0  # leading #: a numbered item in wiki markup, and a heading in Markdown


def outline(text: str) -> Iterator[Line]:
    for block, stretch in stretches(clean(text)):
        for line in _PANEL.sub(_panel_edge, stretch).split("\n"):
            if block in (None, "quote"):
                yield _classified(uncolored(line).expandtabs(4))
            elif line.strip() and not line.lstrip().startswith(("#", "@")):  # Gherkin's asides
                yield _listed(line.strip(), 0) or Line("text", " ".join(line.split()))


def _panel_edge(panel: re.Match[str]) -> str:
    title = _PANEL_TITLE.search(panel[1] or "")
    return f"\nh3. {title[1]}\n" if title else "\n" if panel[1] else "\n----\n"


def _classified(raw: str) -> Line:
    line = raw.strip()
    if not line or line.startswith("||"):
        return Line("blank")
    if len(line) >= 3 and not line.strip("-"):
        return Line("rule")
    if heading := _HEADING.match(line):
        return Line("heading", plain(heading[2]), int(heading[1]))
    if line.startswith("|"):
        cells = (cell.strip() for cell in _CELL.split(plain(line)))
        return Line("row", " | ".join(cell for cell in cells if cell.strip("-:")))
    if item := _listed(line, len(raw) - len(raw.lstrip())):
        return item
    return Line("label" if _BOLD.fullmatch(line) else "text", plain(line.removeprefix("bq. ")))


def _listed(line: str, indent: int) -> Line | None:
    bullet = _BULLET.match(line)
    rest = line[bullet.end() :] if bullet else line
    tick = _TICK.match(rest)
    if not (bullet or tick):
        return None
    rest = rest[tick.end() :] if tick else rest
    # Jira Cloud hands over a ticked task as struck-out text.
    struck = _STRUCK.fullmatch(rest)
    sign = (bullet[1] or bullet[2]) if bullet else "*"
    # Jira puts one space before a bullet; two or more are a person's nesting.
    depth = indent // 2 + (len(sign) if sign[0] in "*#-" else 1)
    hashes = len(sign) if not sign.strip("#") else 0
    return Line("item", plain(struck[1] if struck else rest), depth, hashes)
