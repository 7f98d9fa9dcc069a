"""What a diff does not show: the function around each hunk, and who uses what was changed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice, takewhile
from pathlib import PurePosixPath
from posixpath import dirname, splitext
from typing import NamedTuple

from council_bot.change.definitions import Definition, Outline, Outliner
from council_bot.change.diff import ChangedFile, Hunk, Line
from council_bot.change.examination import some_of
from council_bot.change.kinds import Rank, code_only, is_prose, rank
from council_bot.change.listing import shortened, shown_line, shown_path
from council_bot.change.repository import Grep
from council_bot.change.search import hits_in
from council_bot.change.source import Source
from council_bot.errors import Refused
from council_bot.patterns import matches

MAX_NAMES = 12
USES_PER_NAME = 4
USES_PER_FILE = 2
FILES_PER_NAME = 12
FEW_FILES = 2
WIDTH = 120
SECONDS = 3  # the review waits for this
NOT_LISTED = "Some uses of this file's definitions are not listed. Use `find_symbol`."

_TELLING_NAME = re.compile(r"(?!__\w+__$|(?:main|get|set)$)[\w$]{3,}[?!]?")
# A message or a file name in quotes, unless it has code in braces.
_PHRASE = re.compile(r"""(["'])(?=[^"'{}]*[ /]|\.)[^"'{}]*\1""")
_IMPORT = re.compile(r"\s*(?:import|from|use|using|#include)\b")
WHOLE_LINES = 150  # a longer function is only named
NAMES_PER_HUNK = 3
CONSTRUCTORS = ("__init__", "__construct", "constructor", "initialize")
PARSED_BYTES = 250_000  # past this, definitions are told by keywords, which is much quicker

_Files = Mapping[str, ChangedFile]  # by path


class Changed(NamedTuple):
    path: str
    name: str
    owner: str  # its class or module, which a file that uses it is likely to name too
    line: int | None  # None if the line with its name was edited or removed


class _Users(NamedTuple):
    """The files that may hold each word."""

    of_name: defaultdict[str, set[str]]
    of_owner: defaultdict[str, set[str]]


def _uses_of(
    changed: Sequence[Changed], source: Source, shown: _Files, room: int, excluded: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    """Lines of text for each changed file. A changed signature comes before a changed body."""
    by_name: dict[str, Changed] = {}
    for each in sorted(changed, key=lambda each: each.line is not None):
        if _TELLING_NAME.fullmatch(each.name):
            by_name.setdefault(each.name, each)
    asked = dict(islice(by_name.items(), MAX_NAMES))
    users = _users(source, [*asked.values()]) if asked else None
    told = defaultdict[str, tuple[str, ...]](tuple)
    incomplete: set[str] = set()
    for name, each in by_name.items():
        lines = _listed(each, users, source, shown, excluded) if users and name in asked else None
        size = sum(len(line.encode()) + 1 for line in lines or ())
        if lines is None or size > room:
            incomplete.add(each.path)
        else:
            room -= size
            told[each.path] += tuple(lines)
    return told | {path: (*told[path], NOT_LISTED) for path in incomplete}


def _users(source: Source, changed: Sequence[Changed]) -> _Users | None:
    """None if git could not tell in time."""
    words = {word for each in changed for word in (each.name, each.owner)}
    grep = Grep(tuple(sorted(words)), words=True, utf16=False, seconds=SECONDS)
    users = _Users(defaultdict(set), defaultdict(set))
    try:
        for path, line in source.unmasked_grep(grep):
            for word in grep.pattern.findall(line):
                users.of_owner[word].add(path)
                if path not in users.of_name[word] and _may_use(line, word):
                    users.of_name[word].add(path)
    except Refused:
        return None
    return users


def _may_use(line: str, name: str) -> bool:
    """A plain word such as `size` is everywhere, so it counts only as a call or as a member."""
    line = _PHRASE.sub("", line)
    if not re.search(rf"(?<![\w$]){re.escape(name)}(?![\w$])", line):
        return False
    if not (name.isalpha() and name.islower()):
        return True
    return bool(re.search(rf"\b{name}[(<!]|(?:\.|->|::){name}\b", line))


def _listed(
    changed: Changed, users: _Users, source: Source, shown: _Files, excluded: tuple[str, ...]
) -> list[str]:
    home = changed.path

    def is_other_language(path: str) -> bool:
        return splitext(path)[1] != splitext(home)[1]

    def distance(path: str) -> tuple[object, ...]:
        is_far = dirname(path) != dirname(home)
        return is_other_language(path), path in strangers, rank(path), path == home, is_far, path

    code = {path for path in users.of_name[changed.name] if rank(path) <= Rank.TEST}
    strangers = code - users.of_owner[changed.owner] - {home}
    # Many classes have a `new` or a `log`, so only the lines that name this class count.
    is_plain = changed.name.isalpha() and changed.name.islower()
    is_common = is_plain and len(strangers) > FEW_FILES
    code -= {p for p in strangers if is_common or (is_plain and is_other_language(p))}
    paths = (path for path in sorted(code, key=distance) if not matches(path, excluded))
    found: list[str] = []
    has_more = False
    for hits in hits_in(source, islice(paths, FILES_PER_NAME), Grep((changed.name,), words=True)):
        seen = shown[hits.path].shown_numbers if hits.path in shown else frozenset()
        seen |= {changed.line} if hits.path == home and changed.line else set()
        unseen = [number for number in hits.numbers if number not in seen]
        unseen = [n for n in unseen if _may_use(hits.lines[n - 1], changed.name)]
        if is_common:
            unseen = [n for n in unseen if changed.owner.lower() in hits.lines[n - 1].lower()]
        bare = code_only(hits.path, hits.lines) if unseen else []
        in_code = (n for n in unseen if changed.name in bare[n - 1])
        numbers = [n for n in in_code if not _IMPORT.match(hits.lines[n - 1])] or unseen[:1]
        taken = numbers[: min(USES_PER_FILE, USES_PER_NAME - len(found))]
        found += [
            f"> {shown_path(hits.path)}:{n} | {shortened(hits.lines[n - 1].strip(), WIDTH)}"
            for n in taken
        ]
        has_more |= len(taken) < len(numbers)
        if has_more and len(found) == USES_PER_NAME:
            break
    has_more = has_more or is_common or bool(next(paths, None))
    if found:
        more = ["There are more. Use `find_symbol`."] if has_more else []
        return [f"`{changed.name}` is also named here:", *found, *more]
    if changed.line:
        return []
    if has_more:
        return [f"For the uses of `{changed.name}`, call `find_symbol`."]
    return [f"No use of `{changed.name}` was found outside the change."]


def with_surroundings(
    files: Sequence[ChangedFile],
    source: Source,
    outliner: Outliner,
    room: int,
    excluded: tuple[str, ...] = (),
) -> list[ChangedFile]:
    """`files` are masked. Whole functions add at most `room` bytes, and uses half as much."""
    shown = {file.path: file for file in files}
    changed: list[Changed] = []
    sides: dict[str, _Sides] = {}
    unparsed = PARSED_BYTES
    for file in sorted(filter(_is_edited_code, files), key=lambda file: rank(file.path)):
        lines = [] if file.status == "deleted" else source.lines(file.path) or []
        length = sum(map(len, lines or [line.text for line in file.lines()]))
        sides[file.path] = _Sides(file, lines, outliner if length <= unparsed else None)
        unparsed -= length if length <= unparsed else 0
        changed += sides[file.path].changed() if rank(file.path) == Rank.SOURCE else ()
    wanted = [(path, missing) for path in sides for missing in sides[path].missing_lines()]
    left, more = room, defaultdict[str, set[int]](set)
    for path, missing in sorted(wanted, key=lambda each: (rank(each[0]), len(each[1]))):
        size = sum(len(shown_line(sides[path].line(n)).encode()) + 1 for n in missing - more[path])
        if size <= left:
            left -= size
            more[path] |= missing
    shown |= {p: replace(shown[p], hunks=each.hunks_with(more[p])) for p, each in sides.items()}
    uses = _uses_of(changed, source, shown, room // 2, excluded)
    return [replace(file, uses=uses.get(path, ())) for path, file in shown.items()]


def _is_edited_code(file: ChangedFile) -> bool:
    """An added file is shown whole, and all that uses it is in the change."""
    is_edited = bool(file.hunks) and file.status != "added" and file.kind == "text"
    is_edited = is_edited and not file.summary
    return is_edited and not is_prose(file.path) and rank(file.path) != Rank.DATA


class _Sides:
    """The definitions of one file, before and after its hunks."""

    def __init__(self, file: ChangedFile, lines: list[str], outliner: Outliner | None) -> None:
        self._file, self._lines = file, lines
        self._removed = {ln.old: ln.text for ln in file.lines() if ln.sign == "-" and ln.old}
        before = self._lines_before() if self._removed else []
        self._new = Outline(file.path, lines, outliner)
        self._old = Outline(file.path, before, outliner)
        self._owners = [self._owners_of(hunk) for hunk in file.hunks]

    def line(self, number: int) -> Line:
        return Line(" ", self._lines[number - 1], None, number)

    def missing_lines(self) -> Iterator[set[int]]:
        """For each function with a change in it, the lines that no hunk shows."""
        for each in dict.fromkeys(each for owners in self._owners for each in owners):
            if each.kind == "function" and each.last - each.first < WHOLE_LINES:
                yield set(range(each.first, each.last + 1)) - self._file.shown_numbers

    def hunks_with(self, more: set[int]) -> tuple[Hunk, ...]:
        """Each takes in the lines of `more` that touch it, and hunks that then meet become one."""
        unplaced, end = set(more), -1
        runs: list[tuple[list[Line], list[Definition]]] = []
        for hunk, owners in zip(self._file.hunks, self._owners, strict=True):
            first, last = min(hunk.new_numbers, default=0), max(hunk.new_numbers, default=-1)
            above = [*takewhile(unplaced.__contains__, count(first - 1, -1))][::-1]
            below = [*takewhile(unplaced.__contains__, count(last + 1))]
            unplaced.difference_update(above, below)
            if not runs or first != end + 1:
                runs.append(([], []))
            runs[-1][0].extend([*map(self.line, above), *hunk.lines, *map(self.line, below)])
            runs[-1][1].extend(owners)
            end = last + len(below)
        return tuple(Hunk(tuple(lines), _title(owners)) for lines, owners in runs)

    def changed(self) -> Iterator[Changed]:
        """The definitions that were there before, as only those have users outside the change."""
        path, added = self._file.path, self._file.added_numbers
        for each in self._old.definitions:
            if each.line in self._removed:
                yield _changed(path, each, None)
        for each in (each for owners in self._owners for each in owners):
            if each.line not in added:
                yield _changed(path, each, each.line)

    def _lines_before(self) -> list[str]:
        """Taken from the hunks, which in a re-review start from an earlier head."""
        added = self._file.added_numbers
        kept = (text for number, text in enumerate(self._lines, 1) if number not in added)
        total = len(self._lines) - len(added) + len(self._removed)
        return [
            self._removed[number] if number in self._removed else next(kept, "")
            for number in range(1, total + 1)
        ]

    def _owners_of(self, hunk: Hunk) -> list[Definition]:
        """The definitions of the head in which the hunk changes a line."""
        owners: list[Definition | None] = []
        above = min(hunk.new_numbers, default=1) - 1
        for line in hunk.lines:
            above = line.new or above
            if line.sign == "+" and line.text.strip():
                owners.append(self._new.around(above))
            elif line.sign == "-" and line.text.strip():
                owners.append(self._successor(self._old.around(line.old or 0), above))
        fields = [each for each in owners if each and each.kind == "value" and each.parents]
        return list(dict.fromkeys(filter(None, [*owners, *(each.parents[-1] for each in fields)])))

    def _successor(self, old: Definition | None, above: int) -> Definition | None:
        near = filter(None, map(self._new.around, (above, above + 1)))
        around = (each for inner in near for each in (inner, *reversed(inner.parents)))
        return old and next((each for each in around if each.full_name == old.full_name), None)


def _changed(path: str, definition: Definition, line: int | None) -> Changed:
    parents = definition.parents
    if parents and definition.name in CONSTRUCTORS:  # it is called by the name of its class
        return _changed(path, parents[-1], line and parents[-1].line)
    is_local = bool(parents) and parents[-1].kind == "function" and bool(parents[-1].name)
    owner = (parents[-1].name if parents else "") or PurePosixPath(path).stem
    return Changed(path, "" if is_local else definition.name, owner, line)


def _title(owners: Sequence[Definition]) -> str:
    names = [
        f"{each.full_name if each.name else 'a function with no name'} ({each.first}-{each.last})"
        for each in dict.fromkeys(owners)
        if each.first < each.last and (each.name or each.kind == "function")
    ]
    return f"In {some_of(names, NAMES_PER_HUNK)}:" if names else ""
