"""The cases of a backtest: past faults, and controls of their size and age that no fix touched."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain, cycle, islice
from math import log

from pydantic import BaseModel

from council_bot.backtest.fixes import Bug, Fix, Fixes
from council_bot.backtest.history import MAX_CHANGE_LINES, Changes, Diff, History, Merged, size
from council_bot.backtest.tracing import (
    DISTINCT_CHARS,
    Case,
    LeftOut,
    Tracer,
    Why,
    code_files,
    plain_line,
    says_something,
)

# One blame can walk the whole history, so their number must not grow with it.
BLAMES_PER_FAULT = 50
FIXES_PER_READ = 200

SHALLOW = (
    "This clone is shallow, so older fixes and faults cannot be found. "
    "Run `git fetch --unshallow`, or set `fetch-depth: 0` in CI."
)
PARTIAL = (
    "This clone lacks the content of some files, as a partial clone does. "
    "Clone the repository again without --filter."
)
NOTHING_OLDER = (
    "There are no older fixes, so an earlier --since finds nothing more. To try the council on a "
    "change that you know was faulty, run `council-bot review COMMIT` in the clone."
)

NEIGHBOURS = 50  # changes on each side of a fault, among which its control is sought
MAX_APART = timedelta(days=365)
MAX_SIZE_RATIO = 3
SIZE_SLACK = 10  # lines, added to both sizes: changes of 2 and of 9 lines are alike

_Line = tuple[str, str]  # its path and its code


class Cases(BaseModel, frozen=True):
    cases: tuple[Case, ...] = ()  # the faults, newest fix first, and then the controls
    left_out: tuple[LeftOut, ...] = ()
    searched: int = 0  # changes that were looked at
    notes: tuple[str, ...] = ()  # to show: a shallow clone, no fixes, too few controls


def find_cases(
    history: History,
    *,
    since: datetime,
    limit: int,
    controls: int | None = None,
    bugs: Collection[Bug] = (),
) -> Cases:
    """Up to `limit` faults that were fixed since then. By default, as many controls as faults."""
    changes = Changes(history.commits())
    tracer = Tracer(history, changes)
    fixes = list(filter(None, map(Fixes(changes, bugs).read, reversed(changes.all))))
    recent = [fix for fix in fixes if fix.change.at >= since]
    recent.sort(key=lambda fix: fix.change.at, reverse=True)
    faults, left_out = _trace(recent, tracer, limit)
    wanted = len(faults) if controls is None else controls
    chosen = _controls(faults, fixes, changes, tracer, wanted) if faults else []

    notes = [SHALLOW] if history.is_shallow else []
    if any(each.why == Why.MISSING.value for each in left_out):
        notes.append(PARTIAL)
    untried = len(recent) - len(faults) - len(left_out)
    if not recent:
        notes.append(
            f"No fix was found since {since.date()}. A fix is a revert, a commit with a Fixes: "
            'trailer or with "fix" in its title, or the work of a Bug ticket.'
        )
    elif untried:
        notes.append(f"Older fixes that were not traced: {untried:,}. Raise --limit to trace more.")
    elif not faults:
        notes.append(f"No fix since {since.date()} leads to one change for sure.")
    if faults and len(chosen) < wanted:
        notes.append(
            f"Controls found: {len(chosen)} of {wanted}. The other changes near the faults "
            "differ too much in size, change no code, or were touched by a fix."
        )
    older = [fix.change.at for fix in fixes if fix.change.at < since]
    if older and len(faults) < limit and not untried:
        notes.append(
            f"Fixes before {since.date()}, which were not used: {len(older):,}. To use the whole "
            f"history, start a new backtest with `--since {min(older).astimezone(UTC).date()}`."
        )
    elif not (faults or untried or history.is_shallow):
        notes.append(NOTHING_OLDER)
    return Cases(
        cases=(*faults, *chosen),
        left_out=tuple(left_out),
        searched=sum(change.at >= since for change in changes.all),
        notes=tuple(notes),
    )


def trace_fix(history: History, commit: str, ticket: str) -> Case | LeftOut:
    """The change that brought the fault which `commit` fixes for a Bug ticket.

    `commit` is the fix as it was merged, or any commit of its merged branch.
    """
    changes = Changes(history.commits())
    change = changes.of(commit)
    if fix := change and Fixes(changes).read(change, ticket):
        return Tracer(history, changes).trace(fix)
    return LeftOut(commit=commit, why=Why.UNKNOWN.value)


def _trace(fixes: list[Fix], tracer: Tracer, limit: int) -> tuple[list[Case], list[LeftOut]]:
    faults: dict[str, Case] = {}
    left_out = []
    for number, fix in enumerate(fixes):
        if len(faults) >= limit or tracer.blames >= limit * BLAMES_PER_FAULT:
            break
        if number % FIXES_PER_READ == 0:
            tracer.load([each.change for each in fixes[number : number + FIXES_PER_READ]])
        found = tracer.trace(fix)
        if isinstance(found, LeftOut):
            left_out.append(found)
        elif faults.setdefault(found.change.commit, found) is not found:
            left_out.append(LeftOut(commit=fix.change.commit, why=Why.REPEATED.value))
    return list(faults.values()), left_out


def _controls(
    faults: Sequence[Case], fixes: Sequence[Fix], changes: Changes, tracer: Tracer, count: int
) -> list[Case]:
    """`fixes` are all of the history, also the old ones and those that gave no case."""
    used = {case.change.commit for case in faults} | tracer.ignored
    used |= {change.commit for fix in fixes for change in (fix.change, *fix.named)}
    free = sorted((c for c in changes.all if c.base and c.commit not in used), key=lambda c: c.at)
    near = {fault: _near(fault.change, free) for fault in faults[:count]}
    pool = [change for group in near.values() for change in group]
    if not pool:
        return []
    first = min(changes.position[change.commit] for change in pool)
    later = [fix for fix in fixes if changes.position[fix.change.commit] > first]
    tracer.load([*pool, *(fix.change for fix in later)])
    mended = _last_fixes(later, changes, tracer)

    controls = []
    for fault in islice(cycle(near), min(count, len(pool))):
        for change, diff in _alike(fault, near[fault], tracer):
            last = (mended.get(line, 0) for line in chain([None], _lines(diff, "+")))
            if change.commit not in used and max(last) <= changes.position[change.commit]:
                used.add(change.commit)
                controls.append(_control(change, size(diff), fault))
                break
    return controls


def _last_fixes(fixes: Sequence[Fix], changes: Changes, tracer: Tracer) -> dict[_Line | None, int]:
    """For each line that fixes altered or added lines beside, the position of the last of them.

    Comparing text needs no blame. None stands for any line, as a fix cannot always be read.
    """
    last: dict[_Line | None, int] = defaultdict(int)
    for fix in fixes:
        diff = tracer.diff(fix.change)
        for line in [None] if diff is None else _lines(diff, "- "):
            last[line] = max(last[line], changes.position[fix.change.commit])
    return last


def _lines(diff: Diff, signs: str) -> Iterator[_Line]:
    """A long line is known by its text alone, so it is found again after a move or rename."""
    for file in code_files(diff):
        for line in file.lines():
            if line.sign in signs and says_something(code := plain_line(file.path, line.text)):
                yield file.old_path or file.path, code
                if len(code) >= DISTINCT_CHARS:
                    yield "", code


def _near(fault: Merged, by_age: list[Merged]) -> list[Merged]:
    at = bisect_left(by_age, fault.at, key=lambda change: change.at)
    around = by_age[max(0, at - NEIGHBOURS) : at + NEIGHBOURS]
    return [change for change in around if abs(change.at - fault.at) <= MAX_APART]


def _alike(fault: Case, near: list[Merged], tracer: Tracer) -> Iterator[tuple[Merged, Diff]]:
    """The changes to code that are near enough in size, the most alike first."""
    found = []
    for change in near:
        diff = tracer.diff(change) or ()
        unlike = abs(log((size(diff) + SIZE_SLACK) / (fault.lines + SIZE_SLACK)))
        if unlike <= log(MAX_SIZE_RATIO) and size(diff) <= MAX_CHANGE_LINES:
            found.append((unlike + abs(change.at - fault.change.at) / MAX_APART, change, diff))
    found.sort(key=lambda each: each[0])
    return ((change, diff) for _, change, diff in found if tracer.changes_code(change))


def _control(change: Merged, lines: int, fault: Case) -> Case:
    evidence = (
        f"No later fix touched its lines. It is like the faulty change {fault.change.commit[:10]} "
        f"in size (lines: {lines:,} and {fault.lines:,}) and in age "
        f"({change.at:%Y-%m-%d} and {fault.change.at:%Y-%m-%d})."
    )
    return Case(kind="control", change=change, lines=lines, evidence=evidence)
