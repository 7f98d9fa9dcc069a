"""Which findings are about the same problem, judged by place and wording together."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from council_bot.council import wording
from council_bot.domain.finding import Finding
from council_bot.members.deductions import listed_scope

ALIKE = 0.28  # the likeness at which findings merge; see benchmarks/replay_validation.py
NEAR_LINES = 10  # further apart, the same words are a second instance of the problem
HINT = 0.1  # what one piece of circumstantial evidence adds to a likeness, or takes from it
RARITY_PRIOR = 3  # keeps word weights nearly even when there are too few findings to tell

_TEST_CATEGORY = re.compile(r"(?<![a-z])((un)?test|coverage)", re.IGNORECASE)

Vector = dict[str, float]
Links = dict[int, dict[int, float]]


@dataclass(frozen=True)
class _Reading:
    finding: Finding
    words: Vector
    complaint: Vector  # the words that say what is wrong, without those that name the code
    names: frozenset[str]
    kinds: frozenset[str]
    english: bool
    about_tests: bool | None  # None where it could be either


def group(findings: Sequence[Finding], alike: float = ALIKE) -> list[list[Finding]]:
    """The findings about each problem, best representative first, whatever the input order."""
    readings = _read(sorted(findings, key=lambda each: (each.id, each.model_dump_json())))
    links: Links = {index: {} for index in range(len(readings))}
    for a, b in _candidates(readings):
        if listed_apart(readings[a].finding, readings[b].finding):
            continue
        if (likeness := _likeness(readings[a], readings[b])) is not None:
            links[a][b] = links[b][a] = likeness
    posted = Counter(member for finding in findings for member in finding.members[:1])
    return [
        _best_first([readings[index] for index in cluster], posted)
        for cluster in _cluster(links, alike)
    ]


def same_problem(old: Finding, new: Finding) -> bool:
    """Whether `new` repeats `old`, whose lines the caller has moved to where its quote now is.

    The bar is higher than for a merge: a wrong match lets a dismissal hide another problem.
    """
    likeness = _likeness(*_read([old, new]))
    return likeness is not None and likeness >= ALIKE + HINT


def restates(old: Finding, new: Finding) -> bool:
    """Whether `new` says what `old` said, although `old` may have had the wrong place."""
    nowhere = {"file": None, "line_start": None}
    return same_problem(old.model_copy(update=nowhere), new.model_copy(update=nowhere))


def listed_apart(a: Finding, b: Finding) -> bool:
    """A member that reports two places means two fixes, however alike its words for them."""
    authors = {claim.member for claim in a.claims}
    return bool(_gap(a, b)) and any(claim.member in authors for claim in b.claims)


def _read(findings: Sequence[Finding]) -> list[_Reading]:
    counts = [wording.terms(finding.content) for finding in findings]
    spread = Counter(term for count in counts for term in count)
    rarity = {
        term: 1 + math.log((len(findings) + RARITY_PRIOR) / (seen + RARITY_PRIOR))
        for term, seen in spread.items()
    }
    readings = []
    for finding, count in zip(findings, counts, strict=True):
        words = {term: (1 + math.log(times)) * rarity[term] for term, times in count.items()}
        said = wording.complaint(finding.content, finding.quote)
        complaint = {term: weight for term, weight in words.items() if term in said}
        names = wording.names(finding.content)
        kinds = wording.kinds(f"{finding.category}\n{finding.content}")
        english, about_tests = wording.is_english(finding.content), _about_tests(finding, kinds)
        readings.append(
            _Reading(finding, _unit(words), _unit(complaint), names, kinds, english, about_tests)
        )
    return readings


def _about_tests(finding: Finding, kinds: frozenset[str]) -> bool | None:
    """Whether it asks for a better test, and not for a change to the code under test."""
    category = finding.category
    if _TEST_CATEGORY.search(category):
        return True
    testers = bool(finding.claims) and all(claim.scope == "testing" for claim in finding.claims)
    names_a_defect = category.lower() == "bug" or listed_scope(category) not in (None, "testing")
    if testers:
        return "untested" in kinds or not names_a_defect
    return None if "untested" in kinds and not names_a_defect else False


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector.values())
    return {term: weight / length for term, weight in vector.items()}


def _cosine(a: Vector, b: Vector) -> float:
    # fsum, as the order of a set changes from run to run and a plain sum would change with it.
    return math.fsum(a[term] * b[term] for term in a.keys() & b.keys())


def _candidates(readings: Sequence[_Reading]) -> Iterator[tuple[int, int]]:
    """Pairs within one file, and each finding that has no file with every other."""
    by_file: defaultdict[str, list[int]] = defaultdict(list)
    for index, reading in enumerate(readings):
        by_file[reading.finding.file or ""].append(index)
    for file, indexes in by_file.items():
        yield from combinations(indexes, 2)
        if file:
            yield from product(indexes, by_file.get("", []))


def _gap(a: Finding, b: Finding) -> int | None:
    """Lines between two findings: 0 where they overlap, None where either has no line."""
    if not (a.file and b.file and a.line_start and b.line_start) or a.side != b.side:
        return None
    first_end = min(max(a.line_start, a.line_end or 0), max(b.line_start, b.line_end or 0))
    return max(0, max(a.line_start, b.line_start) - first_end)


def _kept_apart(a: Finding, b: Finding, gap: int | None) -> bool:
    if a.counts_others or b.counts_others:
        return True
    if (a.file and b.file and a.file != b.file) or (gap or 0) > NEAR_LINES:
        return True
    if a.analyzer and b.analyzer and a.members[:1] == b.members[:1]:
        return bool(gap) or a.content != b.content  # a tool reports each fault once
    return (a.type == "approval") != (b.type == "approval")


def _likeness(a: _Reading, b: _Reading) -> float | None:
    """How alike two findings are, or None where no wording could make them one problem."""
    one, other = a.finding, b.finding
    gap = _gap(one, other)
    if _kept_apart(one, other, gap):
        return None
    if one.content == other.content:
        return 1.0 - HINT * bool(gap)
    # A test gap names the same lines and the same input as the bug that the test would catch.
    if {a.about_tests, b.about_tests} == {True, False}:
        return None
    if gap is None:
        return _cosine(a.words, b.words)
    # Neighbours name the same code whatever their complaint, so only the complaint can join them.
    other_names = _disjoint(a.names, b.names)
    if other_names and a.kinds & b.kinds & wording.KINDS_PER_NAME:
        return 0.0
    same_quote = one.quote.strip() and one.quote.split() == other.quote.split()
    hints = (
        (1.5 if gap == 0 or same_quote else -2)
        + 0.5 * (one.category == other.category)
        + 3 * bool(a.kinds & b.kinds)
        - 4 * _disjoint(a.kinds, b.kinds)
        - 0.5 * (bool(a.kinds) != bool(b.kinds))
        - other_names
        # One line can break two things, and a merge would keep only one proof.
        - 3 * (one.category != other.category and bool(one.proof and other.proof))
        # In other languages, fewer of the words that any complaint may use are known and left out.
        - 0.5 * (not a.english and not b.english)
    )
    return _cosine(a.complaint, b.complaint) + HINT * hints


def _disjoint(a: frozenset[str], b: frozenset[str]) -> bool:
    """Whether both have something to say, and none of it is shared."""
    return bool(a and b and not a & b)


def _cluster(links: Links, alike: float) -> list[list[int]]:
    """Average linkage, which uses up `links`. Findings with no link never share a cluster."""
    clusters = {index: [index] for index in links}
    queue = [(-v, a, b) for a in links for b, v in links[a].items() if a < b and v >= alike]
    heapq.heapify(queue)
    joined = len(clusters)
    while queue:
        _, a, b = heapq.heappop(queue)
        if a not in clusters or b not in clusters:
            continue
        share = len(clusters[a]) / (len(clusters[a]) + len(clusters[b]))
        clusters[joined] = clusters.pop(a) + clusters.pop(b)
        of_a, of_b = links.pop(a), links.pop(b)
        links[joined] = {}
        for other in of_a.keys() & of_b.keys() & clusters.keys():
            likeness = share * of_a[other] + (1 - share) * of_b[other]
            links[joined][other] = links[other][joined] = likeness
            if likeness >= alike:
                heapq.heappush(queue, (-likeness, other, joined))
        joined += 1
    return sorted(sorted(cluster) for cluster in clusters.values())


def _best_first(readings: Sequence[_Reading], posted: Counter[str]) -> list[Finding]:
    """Prefer a finding with a place, then the most typical one from a member who posts few."""

    def merit(reading: _Reading) -> tuple[bool, bool, float, float]:
        finding = reading.finding
        typical = sum(_cosine(reading.words, o.words) for o in readings if o is not reading)
        volume = max(1, sum(posted[member] for member in finding.members[:1]))
        placed = bool(finding.file), bool(finding.line_start)
        return *placed, typical / math.sqrt(volume), finding.confidence

    return [reading.finding for reading in sorted(readings, key=merit, reverse=True)]
