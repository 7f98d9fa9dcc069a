"""The functions, types and constants that a file defines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

MAX_DEPTH = 12

Kind = Literal["function", "type", "value"]

_NAME = re.compile(r"[\w$#~]{1,100}[?!=]?")
_DECLARATION = re.compile(
    r"\s*+(?:[a-z@]++ ){0,4}?(?:(?P<function>def|defp|fn|fun|func|function|proc|procedure|sub)"
    r"|class|defmodule|enum|interface|module|object|protocol|struct|trait|contract) +"
    r"(?:\w++[.:])*+(?P<name>\w++[?!]?) *+(?:[({\[<:=,;]|$|do\b|extends\b|is\b)"
    r"|\s*+(?P<shell>\w++) *\(\) *\{"
)
_CLOSING = re.compile(r"\s*(?:\}|end\b)")
_GOES_ON = re.compile(r"\s*(?:$|[){])")


class Span(NamedTuple):
    """A definition as a parser finds it. A callback has no name."""

    name: str
    kind: Kind
    first: int
    last: int
    line: int  # the one with its name, below any decorators
    depth: int  # how many others it lies in


class Outliner(Protocol):
    def spans(self, path: str, text: str) -> Sequence[Span] | None:
        """In the order of the text, outer ones first. None if it has no parser for the file."""


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    kind: Kind
    first: int
    last: int
    line: int
    parents: tuple["Definition", ...]  # outermost first

    @property
    def full_name(self) -> str:
        return ".".join(each.name for each in (*self.parents, self) if each.name)


class Outline:
    """A file's definitions. Without a parser they are told by keywords and indentation."""

    def __init__(self, path: str, lines: Sequence[str], outliner: Outliner | None) -> None:
        spans = outliner.spans(path, "\n".join(lines)) if outliner else None
        self.is_parsed = spans is not None
        self.definitions = list(_nested(_by_keywords(lines) if spans is None else spans))
        self._owners: dict[int, Definition] = {}
        for each in self.definitions:
            self._owners.update(dict.fromkeys(range(each.first, each.last + 1), each))

    def around(self, line: int) -> Definition | None:
        """The innermost one."""
        return self._owners.get(line)


def _nested(spans: Iterable[Span]) -> Iterator[Definition]:
    """Without the local variables and the callbacks of a function that has a name."""
    around: dict[int, Definition] = {}  # by depth
    for span in spans:
        around = {depth: outer for depth, outer in around.items() if depth < span.depth}
        name = span.name if _NAME.fullmatch(span.name) else ""
        functions = [outer for outer in around.values() if outer.kind == "function"]
        is_local = span.kind == "value" and functions
        is_minor = not name and (span.first == span.last or any(f.name for f in functions))
        if not (is_local or is_minor) and len(around) < MAX_DEPTH:
            parents = tuple(around.values())
            found = Definition(name, span.kind, span.first, span.last, span.line, parents)
            around[span.depth] = found
            yield found


def _by_keywords(lines: Sequence[str]) -> list[Span]:
    spans: list[Span] = []
    unclosed: list[tuple[int, int]] = []  # the indentation, and the place in `spans`
    previous = 0

    def close(last: int) -> None:
        _, place = unclosed.pop()
        spans[place] = spans[place]._replace(last=last)

    for number, line in enumerate(lines, 1):
        if _GOES_ON.match(line):
            continue
        indent = len(line) - len(line.lstrip())
        while unclosed and indent <= unclosed[-1][0]:
            close(number if indent == unclosed[-1][0] and _CLOSING.match(line) else previous)
        if found := _DECLARATION.match(line):
            kind: Kind = "function" if found["function"] or found["shell"] else "type"
            name = found["name"] or found["shell"]
            spans.append(Span(name, kind, number, number, number, len(unclosed)))
            unclosed.append((indent, len(spans) - 1))
        previous = number
    while unclosed:
        close(previous)
    return spans
