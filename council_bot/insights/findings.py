"""What became of findings: how often they were fixed, and how often a lead marked them as right."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Literal, NamedTuple

from council_bot.domain.finding import Dropped, Finding
from council_bot.domain.run import Run
from council_bot.domain.score import Mark, mark_key, markable

# "left" was still open at a later commit. "open" has had no later commit reviewed.
Outcome = Literal["fixed", "dismissed", "left", "open", "refuted"]
Marked = Literal["right", "wrong"]  # by a lead

EDGES = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
ENOUGH = 10  # with fewer, one finding moves a share by more than ten points


class Occurrence(NamedTuple):
    """A finding as one review had it."""

    ids: tuple[str, ...]  # its own and its claims', as a merge may change which one leads
    members: tuple[str, ...]
    state: str  # "open", or why it was dropped
    claimed: tuple[tuple[str, float], ...]  # what each member said itself; no analyzers
    carried: bool


class Trace(NamedTuple):
    """The few fields of a run that are needed here, so that thousands fit in memory."""

    pull: str
    head: str | None
    occurrences: tuple[Occurrence, ...]
    run: str
    shadow: bool
    markable: tuple[tuple[str, str], ...]  # the key of each finding's mark, and the finding's id


@dataclass
class TrackedFinding:
    """One finding, through all the reviews of its pull request."""

    members: set[str]
    head: str | None  # where it was first seen
    fate: Outcome | None = None
    claimed: dict[str, float] = field(default_factory=dict)  # each member's first claim
    raised_in: str | None = None  # the run; None if that is no longer stored

    def update(self, state: str, head: str | None) -> None:
        """Any other state means that a member raised it again, and the repeat was dropped."""
        match state:
            case "open":
                self.fate = "open" if head == self.head else "left"
            case "fixed" | "dismissed":
                self.fate = state
            case "refuted" if self.fate not in ("fixed", "dismissed"):
                self.fate = state


def trace_of(run: Run) -> Trace | None:
    """None for all but a pull request's review: nothing else is ever reviewed again."""
    if not (run.kind == "review" and run.pull and run.verdict) or run.past:
        return None
    findings = [*run.verdict.dropped, *run.verdict.findings]
    concerns = (f for f in findings if f.type == "concern" and not f.stands_for_a_hold)
    keys = tuple((mark_key(run, finding), finding.id) for finding in markable(run))
    occurrences = tuple(map(_occurrence, concerns))
    return Trace(run.pull.ref.key, run.head, occurrences, run.id, run.shadow, keys)


def follow(oldest_first: Iterable[Trace]) -> list[TrackedFinding]:
    """Each finding that the team was shown or that the verifier refuted, once.

    Nobody sees a review in shadow mode, so its findings count only once a live review has them.
    """
    known: dict[tuple[str, str], TrackedFinding] = {}
    found, unseen = [], set[tuple[str, str]]()
    for pull, head, occurrences, run, shadow, _ in oldest_first:
        for ids, members, state, claimed, carried in occurrences:
            tracked = next((known[pull, i] for i in ids if (pull, i) in known), None)
            if tracked is None:
                if shadow:
                    unseen.update((pull, name) for name in ids)
                if shadow or state not in ("open", "fixed", "dismissed", "refuted"):
                    continue
                found.append(tracked := TrackedFinding(set(), head))
                is_new = not carried or any((pull, name) in unseen for name in ids)
                tracked.raised_in = run if is_new and state != "fixed" else None
            tracked.members.update(members)
            tracked.claimed = dict(claimed) | tracked.claimed
            tracked.update(state, head)
            for name in ids:
                known[pull, name] = tracked
    return found


def _occurrence(finding: Finding) -> Occurrence:
    claimed = [(claim.member, claim.confidence) for claim in finding.claims if not claim.analyzer]
    if not (finding.claims or finding.analyzer):
        claimed = [(member, finding.confidence) for member in finding.members]
    return Occurrence(
        ids=tuple(dict.fromkeys([finding.id, *(claim.id for claim in finding.claims)])),
        members=tuple(claim.member for claim in finding.claims) or tuple(finding.members),
        state=finding.cause if isinstance(finding, Dropped) else "open",
        claimed=tuple(claimed),
        carried=finding.carried,
    )


@dataclass(frozen=True)
class Tally:
    """How many findings had each outcome."""

    outcomes: Counter[Outcome | Marked | None]

    @property
    def total(self) -> int:
        return self.outcomes.total()

    @property
    def enough(self) -> bool:
        """Whether there are enough findings to show a share."""
        return self.total >= ENOUGH

    def share(self, fate: Outcome | Marked) -> float:
        return self.outcomes[fate] / self.total


@dataclass(frozen=True)
class Band(Tally):
    """The findings whose claimed confidence lay between `low` and `high`."""

    low: float
    high: float
    claimed: float  # the mean


def by_member(findings: Iterable[TrackedFinding]) -> dict[str, Tally]:
    """What became of each member's findings."""
    return _tallies((finding.members, finding.fate) for finding in findings)


def precision_by_member(marks: Iterable[Mark]) -> dict[str, Tally]:
    """How leads marked each member's findings."""
    return _tallies((mark.members, "right" if mark.right else "wrong") for mark in marks)


def precision(marks: Iterable[Mark]) -> Tally:
    """How leads marked all findings. One that several members raised counts once."""
    return Tally(Counter("right" if mark.right else "wrong" for mark in marks))


def unmarked(oldest_first: Sequence[Trace], marks: Iterable[Mark]) -> dict[str, list[str]]:
    """The ids of the findings without a mark, by the last run that shows each. Newest first."""
    done = {mark.key for mark in marks}
    by_run: dict[str, list[str]] = {}
    for trace in reversed(oldest_first):
        for key, name in trace.markable:
            if key not in done:
                done.add(key)
                by_run.setdefault(trace.run, []).append(name)
    return by_run


def _tallies(findings: Iterable[tuple[Iterable[str], Outcome | Marked | None]]) -> dict[str, Tally]:
    """The member with most findings first. A finding that two members raised counts for both."""
    tallies: dict[str, Tally] = defaultdict(lambda: Tally(Counter()))
    for members, outcome in findings:
        for member in members:
            tallies[member].outcomes[outcome] += 1
    return dict(sorted(tallies.items(), key=lambda row: (-row[1].total, row[0])))


def calibration(findings: Sequence[TrackedFinding], member: str | None = None) -> list[Band]:
    """Outcomes by the confidence that one member claimed, or that each of them did.

    A finding that nobody has had a chance to fix yet is left out.
    """
    bands: list[list[tuple[float, Outcome | None]]] = [[] for _ in pairwise(EDGES)]
    for finding in findings:
        for name, claimed in finding.claimed.items():
            if member in (None, name) and finding.fate != "open":
                bands[bisect_right(EDGES[1:-1], claimed)].append((claimed, finding.fate))
    return [
        Band(Counter(fate for _, fate in band), low, high, fmean(claimed for claimed, _ in band))
        for (low, high), band in zip(pairwise(EDGES), bands, strict=True)
        if band
    ]
