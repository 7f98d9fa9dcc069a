"""Traces a fix to the change that brought the fault. Where that is in doubt, it names none."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum
from functools import cache, cached_property
from itertools import groupby
from typing import Literal, Self

from pydantic import BaseModel

from council_bot.backtest.fixes import Fix, Sign
from council_bot.backtest.history import (
    MAX_CHANGE_LINES,
    Changes,
    Diff,
    History,
    Merged,
    Origin,
    size,
)
from council_bot.change.diff import ChangedFile, Line
from council_bot.change.kinds import Rank, code_only, is_test, rank
from council_bot.change.triage import GENERATED, LOCK_FILES
from council_bot.errors import NotFound
from council_bot.fix.protection import CHECK_CONFIG, CI, INSTALLED
from council_bot.patterns import matches

_DOCS = (
    *("benchmarks/", "benches/", "*.mdx", "*.txt", "*.1"),
    *("README*", "LICENSE*", "CHANGE[LS]*", "AUTHORS*"),
)
_PACKAGING = (
    *("package.json", "pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in", "Cargo.toml"),
    *("go.mod", "Pipfile", "Makefile", "/.*", "/ci/", "vendor/", "third_party/", "*.d.ts", "*.pyi"),
    "appveyor.yml",
)
_NOT_CODE = (*_DOCS, *_PACKAGING, *CI, *CHECK_CONFIG, *INSTALLED, *GENERATED, *LOCK_FILES)
_IMPORT = re.compile(r"\s*(?:import\b|from \S+ import |(?:pub )?use \S+::|#include\b)")
_FILLER = re.compile(r"\W*(?:else|end|try|pass)?\W*")
_WORD = re.compile(r"\w+|\W")

Phrases = frozenset[tuple[str, ...]]

MAX_FIX_LINES = 60  # of code; a larger fix mostly does other things too
MAX_FIX_FILES = 4
MAX_STEPS = 5  # back through changes that only moved a line or edited its comment
SOON = timedelta(days=30)  # a fix so soon after an edit is most likely about that edit
LONG_AGO = timedelta(days=365)  # code that served so long was often right when it was written
TOO_LONG_AGO = timedelta(days=1000)
AROUND = 3  # lines on each side of those that a fix altered
DISTINCT_CHARS = 20  # a shorter line can be written twice by chance

_TIDYING = re.compile(
    r"^(?:style|merged?)\b|\b(?:re)?format(?:ting|ted)?\b.*\b(?:code|with|files)\b"
    r"|\b(?:\w*lint\w*|black|prettier|gofmt|rustfmt|pep ?8|flake8|pyupgrade|ruff|clippy)\b",
    re.IGNORECASE,
)


def code_files(diff: Iterable[ChangedFile]) -> list[ChangedFile]:
    """The files that can hold a fault: not tests, docs, packaging or generated files."""
    return [
        file
        for file in diff
        if file.added + file.deleted
        and not (is_test(file.path) or rank(file.path) == Rank.DOCS)
        and not matches(file.path, _NOT_CODE)
    ]


def _plain(path: str, lines: Sequence[str]) -> list[str]:
    """Each line without what a formatter changes. One that says nothing by itself is empty."""
    return [
        "" if _IMPORT.match(line) else code.replace("'", '"').rstrip(",;")
        for line, code in zip(lines, code_only(path, lines), strict=False)
    ]


def plain_line(path: str, text: str) -> str:
    """One line without comments and without what a formatter changes. Empty for an import."""
    return _plain(path, [text])[0]


def says_something(code: str) -> bool:
    """Whether plain code is more than brackets or a lone word such as "else"."""
    return len(code) > 40 or not _FILLER.fullmatch(code)


def _blocks(file: ChangedFile) -> Iterator[list[Line]]:
    """Each run of deleted and added lines."""
    for hunk in file.hunks:
        for is_context, lines in groupby(hunk.lines, lambda line: line.sign == " "):
            if not is_context:
                yield list(lines)


def _phrases(*code: str) -> Phrases:
    """Each three words or signs in a row, so that parts of lines can be compared."""
    lines = (["", *_WORD.findall(line), ""] for line in code if line)
    return frozenset(tuple(words[at : at + 3]) for words in lines for at in range(len(words) - 2))


def _is_renaming(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether one variable got a new name, both where it is set and where it is used."""
    before, after = _WORD.findall("\n".join(old)), _WORD.findall("\n".join(new))
    swaps = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
    if len(before) != len(after) or len(swaps) < 2 or len(set(swaps)) > 1:
        return False
    name = swaps[0][0]
    return name not in after and any(line.startswith((f"{name}=", f"{name}:=")) for line in old)


@dataclass(frozen=True, eq=False)
class _Edit:
    """One block of a change, as plain code."""

    path: str
    old_path: str
    old: dict[str, int]  # with the number of each line
    new: list[str]

    @classmethod
    def of(cls, file: ChangedFile, block: list[Line]) -> Self:
        old = {plain_line(file.path, line.text): line.old for line in block if line.old}
        new = [plain_line(file.path, line.text) for line in block if line.new]
        return cls(file.path, file.old_path or file.path, old, new)

    @cached_property
    def old_phrases(self) -> Phrases:
        return _phrases(*self.old, "".join(self.old))  # the lines may have been joined since

    def is_undone_by(self, put_in: Phrases) -> bool:
        """Whether these phrases are, for the most part, what the edit took out."""
        taken_out = _phrases(*self.old) - _phrases(*self.new)
        back = len(put_in & taken_out)
        return back > 0 and back * 2 >= min(len(put_in), len(taken_out))


class Case(BaseModel, frozen=True):
    """A change to review. A fault has a fix, and a control has none."""

    kind: Literal["fault", "control"]
    change: Merged
    evidence: str  # whole sentences, for a person; they quote the fix, so no reviewer may see them
    lines: int  # added and deleted by the change, in all its files
    fix: Merged | None = None
    sign: Sign | None = None
    ticket: str | None = None
    paths: tuple[str, ...] = ()  # the faulty files, as the change named them


class LeftOut(BaseModel, frozen=True):
    """A fix that gives no case. `why` has no detail, so that equal reasons can be counted."""

    commit: str
    why: str


class Why(Enum):
    """Why a fix gives no case."""

    UNKNOWN = "The fix is not in this history."
    COSMETIC = "Its title says that it is about typos, lint, types, tests, docs or tidying."
    NO_CODE = "It changes no code, but only tests, docs, packaging, comments, names or layout."
    LARGE_FIX = "The fix is too large to tell which of its lines held the fault."
    ONLY_ADDS = "The fix only adds or moves lines, so there is no line to trace."
    SEVERAL = "The fix leads to more than one change."
    OLDER = "The fault may be older than the change that last edited it."
    UNPROVEN = "The code had served for long, and too little shows that it was faulty at first."
    SURROUNDED = "The code around the fix was edited later, which may have brought the fault."
    UNEXPLAINED = "It reverts a change over a month later, and gives no reason."
    TIDYING = "The fix leads to a change that only tidied or merged code."
    ROOT = "The fix leads to a root commit, which has nothing to be compared with."
    SHALLOW = "The fix leads past the oldest commit of this shallow clone."
    HUGE = f"The fix leads to an import or other change of over {MAX_CHANGE_LINES:,} lines."
    MISSING = "This clone lacks a file's content that is needed to trace the fix."
    RESTORED = "It reverts a revert."
    REPEATED = "The fix leads to a change that is a case already."


class _Doubt(Exception):
    def __init__(self, why: Why) -> None:
        self.why = why


@dataclass(frozen=True)
class _Suspect:
    """A line that the fix altered, and its place in `commit`."""

    commit: str
    path: str
    line: int
    taken_out: Phrases  # of this line, by the fix
    put_in: Phrases  # anywhere, by the fix
    fixed_at: datetime


class Tracer:
    """Traces the fixes of one history. It keeps the diffs that it read, and counts its blames."""

    def __init__(self, history: History, changes: Changes) -> None:
        self.blames = 0
        self._history = history
        self._changes = changes
        self._diffs: dict[str, Diff | None] = {}
        self._edits = cache(self._read_edits)

    def load(self, changes: Sequence[Merged]) -> None:
        """Read many diffs at once, which is far quicker than one at a time."""
        bases = {c.commit: c.base for c in changes if c.base and c.commit not in self._diffs}
        self._diffs |= dict.fromkeys(bases) | dict(self._history.diffs(bases))

    def diff(self, change: Merged) -> Diff | None:
        """None for a root commit, or if the clone lacks a part of it."""
        if change.commit not in self._diffs:
            self.load([change])
        return self._diffs.get(change.commit)

    def changes_code(self, change: Merged) -> bool:
        """Whether it can be read, and changes more than comments, names or layout."""
        try:
            self._altered(change, code_files(self._readable(change, Why.HUGE)))
        except (_Doubt, NotFound):
            return False
        return True

    def trace(self, fix: Fix) -> Case | LeftOut:
        """The case of the fault that it mends, or the reason why there is none."""
        try:
            return self._case(fix)
        except _Doubt as doubt:
            return LeftOut(commit=fix.change.commit, why=doubt.why.value)
        except NotFound:
            return LeftOut(commit=fix.change.commit, why=Why.MISSING.value)

    def _case(self, fix: Fix) -> Case:
        if fix.is_cosmetic and fix.sign != "ticket":
            raise _Doubt(Why.COSMETIC)
        diff = self._readable(fix.change, Why.LARGE_FIX)
        files = code_files(diff)
        suspects = self._altered(fix.change, files)
        if len(fix.named) > 1:
            raise _Doubt(Why.SEVERAL)
        if fix.named:
            (change,) = fix.named
            paths = [file.path for file in code_files(self._readable(change, Why.HUGE))]
            if not paths:
                raise _Doubt(Why.NO_CODE)
            if fix.sign == "revert" and self._changes.title(change).startswith("Revert"):
                raise _Doubt(Why.RESTORED)
            if fix.sign == "revert" and not fix.gives_a_reason and fix.change.at - change.at > SOON:
                raise _Doubt(Why.UNEXPLAINED)
            paths = [file.path for file in files if file.path in paths] or paths
            how = "It names this change."
        else:
            if len(files) > MAX_FIX_FILES or size(files) > MAX_FIX_LINES:
                raise _Doubt(Why.LARGE_FIX)
            change, paths = self._writer(suspects)
            self._check_age(fix, change, suspects, any(is_test(file.path) for file in diff))
            how = f"This change wrote all the code that the fix altered: {_places(suspects)}."
        return Case(
            kind="fault",
            change=change,
            fix=fix.change,
            sign=fix.sign,
            ticket=fix.ticket,
            paths=tuple(paths),
            lines=size(self._readable(change, Why.HUGE)),
            evidence=f"{_says(fix)} {how}",
        )

    def _check_age(self, fix: Fix, change: Merged, suspects: list[_Suspect], tested: bool) -> None:
        """The longer the code served, the more must show that the change brought the fault."""
        age = fix.change.at - change.at
        is_shown = tested and not fix.only_closes_an_issue and age <= TOO_LONG_AGO
        if age > LONG_AGO and not (is_shown or fix.ticket):
            raise _Doubt(Why.UNPROVEN)
        if age <= SOON:
            return
        files = {suspect.path: suspect.commit for suspect in suspects}
        lines = {path: self._code(commit, path) for path, commit in files.items()}
        around = [
            replace(suspect, line=number)
            for suspect in suspects
            for number in range(suspect.line - AROUND, suspect.line + AROUND + 1)
            if number != suspect.line and says_something(lines[suspect.path].get(number, ""))
        ]
        position = self._changes.position
        for _, origin in self._blamed(around):
            if position.get(origin.commit, 0) > position[change.commit]:
                raise _Doubt(Why.SURROUNDED)

    def _readable(self, change: Merged, if_large: Why) -> Diff:
        if not change.base:
            raise _Doubt(Why.SHALLOW if self._history.is_shallow else Why.ROOT)
        if (diff := self.diff(change)) is None:
            raise _Doubt(Why.MISSING)
        if size(diff) > MAX_CHANGE_LINES:
            raise _Doubt(if_large)
        return diff

    def _altered(self, fix: Merged, files: list[ChangedFile]) -> list[_Suspect]:
        assert fix.base
        deleted: list[tuple[str, int, str]] = []
        added: list[str] = []
        for file in files:
            path = file.old_path or file.path
            before = self._code(fix.base, path) if file.deleted else {}
            after = self._code(fix.commit, file.path) if file.added else {}
            for block in _blocks(file):
                old = [(path, n, before.get(n, "")) for line in block if (n := line.old)]
                new = [after.get(line.new, "") for line in block if line.new]
                if _unwrapped(code for *_, code in old) != _unwrapped(new):
                    deleted += old
                    added += new
        was = [code for *_, code in deleted]
        if not (was or added) or _is_renaming(was, added):
            raise _Doubt(Why.NO_CODE)
        kept, moved = _phrases(*added), set(added)
        put_in = kept - _phrases(*was)
        return [
            _Suspect(fix.base, path, line, _phrases(code) - kept or _phrases(code), put_in, fix.at)
            for path, line, code in deleted
            if says_something(code) and code not in moved
        ]

    def _code(self, commit: str, path: str) -> dict[int, str]:
        text = self._history.text(commit, path) or ""
        return dict(enumerate(_plain(path, text.split("\n")), 1))

    def _writer(self, suspects: list[_Suspect]) -> tuple[Merged, list[str]]:
        """The one change that wrote all these lines, and the files that it wrote them in."""
        if not suspects:
            raise _Doubt(Why.ONLY_ADDS)
        writers: dict[Merged, set[str]] = defaultdict(set)
        for _ in range(MAX_STEPS):
            earlier = []
            for suspect, origin in self._blamed(suspects):
                if not (change := self._changes.of(origin.commit)):
                    raise _Doubt(Why.SEVERAL)  # written while two branches were merged
                if before := self._before(suspect, origin, change):
                    earlier.append(before)
                else:
                    writers[change].add(origin.path)
                if len(writers) > 1:
                    raise _Doubt(Why.SEVERAL)
            if not (suspects := earlier):
                ((change, paths),) = writers.items()
                if change.commit in self.ignored or _TIDYING.search(self._changes.title(change)):
                    raise _Doubt(Why.TIDYING)
                return change, sorted(paths)
        raise _Doubt(Why.OLDER)

    def _blamed(self, suspects: list[_Suspect]) -> Iterator[tuple[_Suspect, Origin]]:
        by_file = defaultdict(list)
        for suspect in suspects:
            by_file[suspect.commit, suspect.path].append(suspect)
        for (commit, path), group in by_file.items():
            self.blames += 1
            origins = self._history.blame(commit, path, {s.line for s in group}, self.ignored)
            yield from ((suspect, origins[suspect.line]) for suspect in group)

    def _before(self, suspect: _Suspect, origin: Origin, change: Merged) -> _Suspect | None:
        """Where the line stood before the change. None if the change really wrote it."""
        lines = (self._history.text(origin.commit, origin.path) or "").split("\n")
        code = plain_line(origin.path, "".join(lines[origin.line - 1 : origin.line]))
        edits = self._edits(change)
        assert change.base
        here = [edit for edit in edits if edit.path == origin.path and code in edit.new]
        for edit in (*here, *edits):
            if number := edit.old.get(code):
                if edit not in here and len(code) < DISTINCT_CHARS:
                    raise _Doubt(Why.OLDER)
                return replace(suspect, commit=change.base, path=edit.old_path, line=number)
        if any(edit.is_undone_by(suspect.put_in) for edit in here):
            return None
        age, parts = suspect.fixed_at - change.at, _phrases(code)
        if age > LONG_AGO and any(any(edit.old) for edit in here):
            raise _Doubt(Why.OLDER)
        for edit in edits if len(code) >= DISTINCT_CHARS else here:
            share = len(parts & edit.old_phrases) / max(len(parts), 1)
            is_rewritten = share >= (1 / 3 if edit in here else 1 / 2)
            faulty = suspect.taken_out & parts
            if is_rewritten and (age > SOON or len(faulty & edit.old_phrases) * 2 >= len(faulty)):
                raise _Doubt(Why.OLDER)
        return None

    def _read_edits(self, change: Merged) -> list[_Edit]:
        files = code_files(self._readable(change, Why.HUGE))
        return [_Edit.of(file, block) for file in files for block in _blocks(file)]

    @cached_property
    def ignored(self) -> frozenset[str]:
        """The commits in .git-blame-ignore-revs, with all that such a merge commit brought."""
        try:
            text = self._history.text(self._history.commits()[0].id, ".git-blame-ignore-revs")
        except NotFound:
            text = None
        listed = re.findall(r"^[ \t]*([0-9a-f]{40,64})\b", (text or "").lower(), re.MULTILINE)
        known = [commit for commit in listed if commit in self._changes.position]
        inside = (each.id for commit in known for each in self._changes.inside.get(commit, ()))
        return frozenset((*known, *inside))


def _unwrapped(code: Iterable[str]) -> str:
    return "".join(code).replace(",", "")


def _says(fix: Fix) -> str:
    what = {
        "revert": "is a revert",
        "trailer": "has a Fixes: trailer",
        "ticket": f"belongs to the Bug ticket {fix.ticket}",
        "message": "says that it is a fix",
    }[fix.sign]
    title = textwrap.shorten(fix.title, 200)  # between words, as half a secret is not masked
    return f'Commit {fix.change.commit[:10]}, "{title}", {what}.'


def _places(suspects: list[_Suspect]) -> str:
    by_path = defaultdict(list)
    for suspect in suspects:
        by_path[suspect.path].append(str(suspect.line))
    return "; ".join(
        f"{path}, line{'s' * (len(lines) > 1)} {', '.join(lines)}"
        for path, lines in by_path.items()
    )
