"""Several members' words about one problem become one finding, with its support and its rank."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import chain
from typing import get_args

from council_bot.council.similarity import group
from council_bot.domain.finding import (
    SECRETS_SCANNER,
    SEVERITIES,
    Claim,
    Evidence,
    Finding,
    FindingType,
    finding_id,
)
from council_bot.members.deductions import is_a_bug

SHARE = Fraction(1, 3)  # see benchmarks/replay_validation.py
CONSENSUS_SHARE = 0.6
CONSENSUS_FACTOR = 1.2


def supporters_needed(peers: int, share: Fraction = SHARE) -> int:
    """More than a third of the peers: the members of the same domain who raised any finding.

    A specialist has no peer but itself, so its one voice is enough, as is one of two.
    """
    return math.floor(peers * share) + 1


def supported(finding: Finding, peers: int) -> bool:
    """Whether enough members are behind a merged finding for it to be published.

    Silence cannot outvote an analyzer, nor a critical concern, which is the verifier's to refute.
    """
    ratings = {(finding.type, finding.severity), *((c.type, c.severity) for c in finding.claims)}
    critical = ("concern", "critical") in ratings
    return finding.analyzer or critical or len(set(finding.members)) >= supporters_needed(peers)


def rank(findings: Sequence[Finding]) -> list[Finding]:
    """Concerns first, by evidence, severity and the verifier's confidence. Ties go by place."""
    return sorted(
        findings,
        key=lambda finding: (
            finding.type != "concern",
            *_strength(finding),
            -(finding.verifier_confidence or finding.confidence),
            -finding.confidence,
            -len(set(finding.members)),
            finding.file or "",
            finding.line_start or 0,
            finding.id,
        ),
    )


def weight(finding: Finding) -> tuple[int, ...]:
    """The order in a report: what was reproduced, then the vetoes, and last what can wait."""
    reproduced = finding.evidence == "reproduced"
    return finding.can_wait, not reproduced, not finding.vetoes, *_strength(finding)


def _strength(finding: Finding) -> tuple[int, ...]:
    # An analyzer's rule is checked by a program, which is as good as a model's second look.
    evidence = "verified" if finding.analyzer else finding.evidence
    level = get_args(Evidence).index(evidence) if finding.serious else 0
    return not finding.serious, level, SEVERITIES.index(finding.severity)


def merge(
    findings: Sequence[Finding], weights: Mapping[str, float], lead: str | None
) -> list[Finding]:
    """Safe to repeat on its own result. Those without a weight take no part in a consensus."""
    groups = chain.from_iterable(
        _kept_apart(same)
        for kind in get_args(FindingType)
        for same in group([finding for finding in findings if finding.type == kind])
    )
    links = [(finding.id, finding.same_as) for finding in findings if finding.same_as]
    joined = _folded([_joined(same, weights, lead) for same in groups], links)
    by_id: dict[str, Finding] = {}
    for finding in joined:
        name = finding.id
        while name in by_id:  # the same words, as a concern and as a question
            name = finding_id(name, finding.type)
        by_id[name] = _weighed(finding, weights).model_copy(update={"id": name})
    return list(by_id.values())


def _folded(findings: list[Finding], links: Sequence[tuple[str, str]]) -> list[Finding]:
    """Verified concerns with one cause become the weightiest, which keeps the others' text."""
    for pair in links:
        ends = [f for f in findings if {f.id, *(claim.id for claim in f.claims)} & set(pair)]
        if len(ends) == 2 and all(f.verified and not f.analyzer for f in ends):
            # A missing test is never the cause.
            first, second = sorted(rank(ends), key=lambda f: not is_a_bug(f.category))
            folded = [
                c.model_copy(update={"place": c.place or second.place}) for c in second.claims
            ]
            shown = second if second.reproduced and not first.reproduced else first
            positions = {p.member: p for p in (*second.positions, *first.positions)}
            update = {
                "id": second.id if second.carried and not first.carried else first.id,
                "carried": first.carried or second.carried,
                "claims": [*first.claims, *folded],
                "positions": list(positions.values()),
                "severity": min(first.severity, second.severity, key=SEVERITIES.index),
                "proof": shown.proof,
                "reproduced": shown.reproduced,
                "can_wait": first.can_wait and second.can_wait,
            }
            findings = [f for f in findings if f not in ends] + [first.model_copy(update=update)]
    return findings


def _kept_apart(same: list[Finding]) -> list[list[Finding]]:
    """Masked secrets all read alike, yet each must be revoked or dismissed on its own. And what
    the verifier showed lends nothing to what it could not show."""
    others = [finding for finding in same if SECRETS_SCANNER in finding.members][1:]
    if any(finding.verified for finding in same):
        others += [finding for finding in same if finding.unproven and finding not in others]
    return [[finding for finding in same if finding not in others], *([one] for one in others)]


def _claims_of(same: list[Finding]) -> list[Claim]:
    """A member's words keep their id when it rates them anew. Its gravest rating then counts."""

    def gravity(claim: Claim) -> tuple[int, float]:
        return -SEVERITIES.index(claim.severity), claim.confidence

    by_id: dict[str, Claim] = {}
    for claim in chain.from_iterable(finding.claims for finding in same):
        by_id[claim.id] = max(claim, by_id.get(claim.id, claim), key=gravity)
    return list(by_id.values())


def _joined(same: list[Finding], weights: Mapping[str, float], lead: str | None) -> Finding:
    def authority(claim: Claim) -> tuple[bool, bool, float, int]:
        return (
            claim.member == SECRETS_SCANNER,
            claim.member == lead,
            weights.get(claim.member, 0),
            -SEVERITIES.index(claim.severity),
        )

    claims = _claims_of(same)
    # An earlier review's milder rating must not outrank what members say of this commit.
    said_now = {claim.id for finding in same if not finding.carried for claim in finding.claims}
    fresh = [claim for claim in claims if claim.id in said_now]
    # A concern that was folded in is rated by those who raised it.
    by_place = ([c for c in claims if c.place == place] for place in {c.place for c in claims})
    ratings = [max(group, key=authority).severity for group in (*by_place, fresh) if group]
    # An open finding's rating never sinks.
    kept = {finding.severity for finding in same if finding.carried and not finding.analyzer}
    ratings += [claim.severity for claim in claims if claim.severity in kept]
    severity = min(ratings, key=SEVERITIES.index)
    spokesman = next((finding for finding in same if finding.severity == severity), same[0])
    # The id that people may already have seen, and that outlives an analyzer's part in it.
    eldest = min([spokesman, *same], key=lambda finding: (not finding.carried, finding.analyzer))
    positions = {p.member: p for finding in same for p in finding.positions}
    best = min(
        [spokesman, *same],
        key=lambda f: (not f.reproduced, not f.verified, f.analyzer, not f.proof),
    )
    shown = ("proof", "reproduced", "verified", "verifier_confidence", "verifier_note")
    return spokesman.model_copy(
        update={
            **{name: getattr(best, name) for name in shown},
            "id": eldest.id,
            "severity": severity,
            "confidence": max(claim.confidence for claim in claims if claim.severity == severity),
            "claims": claims,
            "positions": list(positions.values()),
            "carried": eldest.carried,
            "analyzer": all(finding.analyzer for finding in same),
            "can_wait": all(f.can_wait or not f.is_open for f in same)
            and any(finding.can_wait for finding in same),
            "unproven": all(f.unproven for f in same if not f.analyzer) and best.unproven,
        }
    )


def _weighed(finding: Finding, weights: Mapping[str, float]) -> Finding:
    authors = list(dict.fromkeys(claim.member for claim in finding.claims))
    positions = [position for position in finding.positions if position.member not in authors]
    endorsers = [p for p in positions if p.stance == "endorse" and p.member in weights]
    behind = authors + [position.member for position in endorsers]
    # Agreement counts when a member came to it alone, or checked it in the code.
    counted = {claim.member for claim in finding.claims if not (claim.place or claim.echo)}
    counted |= {position.member for position in endorsers if position.cites_code}
    support = [weights[member] for member in sorted(counted) if member in weights]
    against = sum(weights.get(p.member, 0) for p in positions if p.stance == "dispute")
    consensus = (
        len(support) >= 2 and round(sum(support) / (sum(support) + against), 6) >= CONSENSUS_SHARE
    )
    factor = CONSENSUS_FACTOR if consensus else 1
    confidence = round(min(1.0, finding.confidence * factor), 6)
    backing = {"members": behind, "positions": positions, "consensus": consensus}
    return finding.model_copy(update={**backing, "confidence": confidence})
