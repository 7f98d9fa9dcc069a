"""The tools that find code: `search` and `find_symbol`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from pydantic import Field

from council_bot.change.definitions import Definition, Outline
from council_bot.change.kinds import ranked
from council_bot.change.listing import shortened, shown_path
from council_bot.change.repository import Grep
from council_bot.change.search import Hits, glob, hits_in, regex, search
from council_bot.errors import Refused
from council_bot.llm.tool import LINE_WIDTH, SourceTool, Workspace, place_in

NAMED_FILES = 10
FAIR_SHARE = 8  # lines of one file, while other files wait
SEARCH_MATCHES = 40
MAX_CONTEXT = 20
CONTEXT_LINES = 220  # in all, so that more context means fewer matches
PARSED_FILES = 30
SHOWN_DEFINITIONS = 10
SHOWN_USES = 30
WIDTH = 200

_NAME = re.compile(r"[\w$-]{1,200}[?!]?")
_BEFORE_A_USE = re.compile(r"\b(?:return|await|new|import|in|if|not|and|or|assert|yield|raise) $")


class Excerpts:
    def __init__(self, found: Iterator[Hits], limit: int) -> None:
        files: list[Hits] = []
        counts: Counter[str] = Counter()
        room = limit
        while room and (hits := next(found, None)):
            files.append(hits)
            counts[hits.path] = min(len(hits.numbers), FAIR_SHARE, room)
            room -= counts[hits.path]
        for hits in files:
            more = min(len(hits.numbers) - counts[hits.path], room)
            counts[hits.path] += more
            room -= more
        self.shown = [hits._replace(numbers=hits.numbers[: counts[hits.path]]) for hits in files]
        rest = [
            f"{left:,} in {shown_path(hits.path)}"
            for hits in (*files, *islice(found, NAMED_FILES + 1))
            if (left := len(hits.numbers) - counts[hits.path])
        ]
        others = ", and those in more files" if len(rest) > NAMED_FILES else ""
        told = f"Lines left out: {', '.join(rest[:NAMED_FILES])}{others}. Narrow the search."
        self.left_out = [told] if rest else []


class Search(SourceTool):
    """Find lines by literal text or regex, with up to 20 `context` lines around."""

    name = "search"
    query: str
    regex: bool = False
    glob: str = ""
    context: int = 0

    def run(self, workspace: Workspace) -> str:
        query = self.query if self.regex else self.query.strip()
        if not query.strip() or "\n" in query or len(query) > LINE_WIDTH:
            raise Refused("`query` must be a piece of one line.")
        source = workspace.source(self.side)
        under, named = place_in(source, self.path), glob(self.glob) if self.glob else None
        if self.regex:
            matches, texts, ignore_case = regex(query)
            found = search(source, Grep(texts, under, ignore_case=ignore_case), matches, named)
        else:
            found = search(source, Grep((query,), under, first_only=True), named=named)
        reach = min(max(self.context, 0), MAX_CONTEXT)
        most = min(SEARCH_MATCHES // 2, CONTEXT_LINES // (2 * reach + 1)) if reach else None
        excerpts = Excerpts(found, most or SEARCH_MATCHES)
        shown = [line for hits in excerpts.shown for line in self._lines(hits, reach)]
        if shown and self.context > reach:
            shown.append(f"The context is limited to {reach} lines. Use `read_file` for more.")
        nothing = "No line matches." if self.regex else "No line holds that text."
        return "\n".join([*shown, *excerpts.left_out]) or nothing

    def _lines(self, hits: Hits, reach: int) -> Iterator[str]:
        near = {n for hit in hits.numbers for n in range(max(1, hit - reach), hit + reach + 1)}
        for n in sorted(n for n in near if n <= len(hits.lines)):
            place = f"{shown_path(hits.path)}{':' if n in hits.numbers else '-'}{n}"
            yield f"{place} | {shortened(hits.lines[n - 1], LINE_WIDTH)}"


class FindSymbol(SourceTool):
    """Find where a name is defined and used."""

    name = "find_symbol"
    symbol: str = Field(alias="name")
    _is_defined: bool = False

    async def run_async(self, workspace: Workspace) -> str:
        found = await super().run_async(workspace)
        if self._is_defined or self.path:
            return found
        with suppress(Refused):  # what the repository has is still an answer
            return "\n".join(filter(None, [found, await self.in_dependencies(workspace)]))
        return found

    def run(self, workspace: Workspace) -> str:
        *owners, name = re.split(r"\.|::|#|->|\\", self.symbol.strip("` ").removesuffix("()"))
        if not _NAME.fullmatch(name):
            raise Refused("`name` must be one name, such as `total`. For other text, use `search`.")
        source = workspace.source(self.side)
        grep = Grep((name,), place_in(source, self.path), words=True)
        likely: dict[str, bool] = {}
        for path, line in source.unmasked_grep(grep):
            likely[path] = likely.get(path) or _may_define(line, name)
        paths = ranked(likely)
        outline = cache(lambda path: Outline(path, source.lines(path) or [], workspace.outliner))
        candidates = hits_in(source, sorted(paths, key=lambda path: not likely[path]), grep)
        defined = [
            (hits, each)
            for hits in islice(candidates, PARSED_FILES)
            for each in outline(hits.path).definitions
            if each.name == name
        ]
        defined.sort(key=lambda found: found[1].full_name.split(".")[-2:-1] != owners[-1:])
        self._is_defined = bool(defined)
        places = {(hits.path, each.line) for hits, each in defined}
        uses = Excerpts(_without(hits_in(source, paths, grep), places), SHOWN_USES)
        if not defined and not uses.shown:
            return "No line holds that name."
        shown = _definitions(defined)
        if next(candidates, None):
            shown.append(f"Only the {PARSED_FILES} likeliest files were read for definitions.")
        shown.append("Used (matched by name alone):" if uses.shown else "No use was found.")
        shown += [
            _line(hits, n, outline(hits.path).around(n))
            for hits in uses.shown
            for n in hits.numbers
        ]
        return "\n".join([*shown, *uses.left_out])


def _may_define(line: str, name: str) -> bool:
    """Whether the name starts the line or follows a keyword or a type, or is given a value."""
    before, _, after = line.partition(name)
    if after.startswith((" =", ": function")):
        return True
    if not before.strip():
        return not before or after.rstrip().endswith("{")
    declares = before.rstrip(" *&")[-1:].isalnum() or before.endswith(("> ", "] ", ") ", "::"))
    return declares and not _BEFORE_A_USE.search(before[-10:])


def _without(found: Iterator[Hits], places: set[tuple[str, int]]) -> Iterator[Hits]:
    for hits in found:
        if numbers := [n for n in hits.numbers if (hits.path, n) not in places]:
            yield hits._replace(numbers=numbers)


def _definitions(defined: Sequence[tuple[Hits, Definition]]) -> list[str]:
    shown = ["Defined:" if defined else "No definition was found."]
    for hits, each in defined[:SHOWN_DEFINITIONS]:
        place = f"{shown_path(hits.path)}:{each.first}-{each.last} {each.full_name}"
        shown.append(f"{place} | {shortened(hits.lines[each.line - 1].strip(), WIDTH)}")
    if len(defined) > SHOWN_DEFINITIONS:
        shown.append(f"{len(defined) - SHOWN_DEFINITIONS:,} definitions left out. Give a path.")
    return shown


def _line(hits: Hits, number: int, around: Definition | None) -> str:
    inside = f" in {around.full_name}" if around and around.full_name else ""
    text = shortened(hits.lines[number - 1].strip(), WIDTH)
    return f"{shown_path(hits.path)}:{number}{inside} | {text}"
