"""The verdict table. A verdict that is not approved names what to fix or dismiss, or to retry."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from council_bot.change.examination import some_of
from council_bot.change.text import cut
from council_bot.council.merging import rank, weight
from council_bot.council.objections import HOLD_CAUSES, hold_entries
from council_bot.council.plan import DEFAULT_THRESHOLD, SECURITY_AUDITOR
from council_bot.domain.finding import Dropped, Finding
from council_bot.domain.member import Scope
from council_bot.domain.pull_request import Stance
from council_bot.domain.run import Dismissal, Plan
from council_bot.domain.verdict import WORST_FIRST, Criterion, Decision, Reason, Verdict, Vote, Why
from council_bot.members.deductions import deduction, scope_table

VALUES: dict[Stance, float] = {"approve": 1, "comment": 0.5, "request_changes": 0}
PRECISION = 6  # so that a score exactly on a bar is not put under it by binary fractions
REJECT_UNDER = 0.5
PROBLEM_CHARS = 120
_WAITING = {
    "refuted": Why.REFUTED_SECURITY_VETO,
    "contested": Why.CONTESTED_VETO,
    "malformed": Why.UNUSABLE_CONCERN,
    "ungrounded": Why.UNUSABLE_CONCERN,
    "unexplained": Why.UNEXPLAINED_VOTE,
}


def counted(votes: Iterable[Vote], findings: Iterable[Finding]) -> list[Vote]:
    """An objection needs an open concern behind it."""
    objectors = {member for finding in findings if finding.is_open for member in finding.members}
    return [
        vote
        if vote.member in objectors or vote.decision == "approve"
        else vote.model_copy(update={"decision": "approve", "overruled": True})
        for vote in votes
    ]


def score(
    votes: Sequence[Vote], threshold: float = 0, unsure: Collection[str] = ()
) -> float | None:
    """An approval counts at least as much as the threshold, unless its member is `unsure`."""

    def value(vote: Vote) -> float:
        least = threshold if vote.decision == "approve" and vote.member not in unsure else 0
        return max(VALUES[vote.decision] * vote.confidence, least)

    return _mean([(value(vote), vote.weight) for vote in votes])


def scope_scores(
    plan: Plan, votes: Sequence[Vote], findings: Sequence[Finding]
) -> dict[Scope, float]:
    voters = {vote.member for vote in votes}
    covered = {scope for member in plan.members if member.name in voters for scope in member.scopes}
    scores = {scope: 100.0 for scope in scope_table() if scope in covered}
    for finding in findings:
        scope, points = _cost(finding)
        if scope in scores:
            scores[scope] -= points
    return {scope: round(max(0.0, value), 2) for scope, value in scores.items()}


def _cost(finding: Finding) -> tuple[Scope, float]:
    """The scope that a finding lowers, and by how much."""
    claim = next((c for c in finding.claims if c.content == finding.content), finding.claims[0])
    own: Scope = "security" if finding.analyzer and finding.category == "security" else claim.scope
    scope, points = deduction(finding.category, finding.severity, own)
    counts = finding.type == "concern" and not finding.can_wait
    return scope, points * finding.confidence if counts else 0


def _low_scopes(
    plan: Plan, scopes: dict[Scope, float], findings: Sequence[Finding]
) -> list[Reason]:
    """Each way in which the scopes miss the bar of the scoring mode, and the findings to blame."""

    def missed(kind: Why, low: Collection[Scope], value: float, bar: float, **more: str) -> Reason:
        costs = zip(findings, map(_cost, findings), strict=True)
        costly = [finding for finding, (scope, points) in costs if points and scope in low]
        return Reason.of(kind, **more, score=f"{value:.4g}", bar=f"{bar:g}", **_about(costly))

    table, bar = scope_table(), round(plan.threshold * 100, PRECISION)
    if plan.scoring == "weighted":
        mean = _mean([(value, table[scope].weight) for scope, value in scopes.items()])
        if mean is None or mean >= bar:
            return []
        return [missed(Why.LOW_SCOPE_AVERAGE, scopes, mean, bar)]
    return [
        missed(Why.LOW_SCOPE, [scope], value, mark, scope=scope.capitalize())
        for scope, value in scopes.items()
        if value < (mark := table[scope].pass_mark if plan.scoring == "pass-fail" else bar)
    ]


def _mean(weighted: Sequence[tuple[float, float]]) -> float | None:
    total = sum(weight for _, weight in weighted)
    return round(sum(v * weight for v, weight in weighted) / total, PRECISION) if total else None


def decide(plan: Plan, evidence: Verdict) -> Verdict:
    """Work the decision out from findings, votes, failures, files and criteria. Safe to repeat."""
    findings = sorted(rank(evidence.findings), key=weight)
    votes = counted(evidence.votes, findings)
    verdict = evidence.model_copy(update={"findings": findings, "votes": votes})
    entries = hold_entries(verdict)
    verdict.dropped = [*(f for f in evidence.dropped if f.cause not in HOLD_CAUSES), *entries]
    unsure = [c.member for entry in entries if entry.cause == "doubt" for c in entry.claims]
    verdict.score = score(votes, plan.threshold, unsure)
    verdict.confidence = _mean([(vote.confidence, vote.weight) for vote in votes])
    scopes = scope_scores(plan, votes, findings)
    verdict.scopes = {str(scope): value for scope, value in scopes.items()}
    low = _low_scopes(plan, scopes, findings)
    verdict.hold_reasons = [*_holds(plan, verdict), *low]
    failed_scopes = low if plan.scoring == "pass-fail" else []
    verdict.decision, verdict.cause = _first_row(plan, verdict, failed_scopes)
    stricter = verdict.stricter
    if stricter and WORST_FIRST.index(stricter.decision) < WORST_FIRST.index(verdict.decision):
        verdict.decision = stricter.decision
        verdict.cause = Reason.of(
            Why.STRICTER_REVIEW, preset=stricter.preset, reason=stricter.reason
        )
    verdict.reason, verdict.holds = str(verdict.cause), list(map(str, verdict.hold_reasons))
    return verdict


def with_dismissals(verdict: Verdict, dismissals: Sequence[Dismissal]) -> Verdict:
    """The verdict with those findings listed as dismissed. It must then be decided again."""
    gone = {each.finding.id: each.finding.dropped("dismissed", each.why) for each in dismissals}

    def stays(entry: Finding) -> bool:
        return not (entry.id in gone and entry.stays_dismissed(gone[entry.id]))

    findings, dropped = list(filter(stays, verdict.findings)), filter(stays, verdict.dropped)
    return verdict.model_copy(update={"findings": findings, "dropped": [*dropped, *gone.values()]})


def _first_row(plan: Plan, verdict: Verdict, failed: list[Reason]) -> tuple[Decision, Reason]:
    if vetoed := [finding for finding in verdict.findings if finding.vetoes]:
        holders = " and ".join(dict.fromkeys(claim.member for f in vetoed for claim in f.vetoes))
        return "changes_requested", Reason.of(Why.VETO, members=holders, **_about(vetoed))

    voters = {vote.member for vote in verdict.votes}
    silent = [failure for failure in verdict.failed_members if failure.member not in voters]
    if silent and len(silent) >= len(voters):
        counts = {"silent": len(silent), "asked": len(silent) + len(voters)}
        return "incomplete", Reason.of(Why.NO_QUORUM, **counts, cause=silent[0].why)

    score, standing = verdict.score, [f for f in verdict.findings if not f.can_wait]
    if proven := [f for f in standing if f.serious and (f.verified or f.analyzer)]:
        if score is not None and score < min(REJECT_UNDER, plan.threshold):
            return "changes_requested", Reason.of(Why.VOTED_AGAINST, **_about(proven))
        if failed:
            return "changes_requested", failed[0]

    if verdict.hold_reasons:
        return "reviewed", verdict.hold_reasons[0]
    if not verdict.files:
        return "approved" if plan.model else "reviewed", Reason.of(Why.NO_CHANGE)
    if all(file.state != "reviewed" for file in verdict.files):
        return "approved", Reason.of(Why.NOTHING_TO_READ)
    if score is not None and score >= plan.threshold:
        return "approved", Reason.of(Why.APPROVED)
    score = score or 0
    shown = f"{score:.2f}" if round(score, 2) < plan.threshold else f"{score:g}"
    behind = _about([finding for finding in standing if finding.is_open])
    return "reviewed", Reason.of(Why.LOW_SCORE, score=shown, bar=f"{plan.threshold:g}", **behind)


def _holds(plan: Plan, verdict: Verdict) -> Iterator[Reason]:
    open_ = [finding for finding in verdict.findings if finding.is_open]
    warnings = [finding for finding in open_ if not finding.critical]
    strict = plan.threshold >= DEFAULT_THRESHOLD  # a lower one leaves warnings to the score
    yield from _naming(Why.CRITICAL_CONCERN, [f for f in open_ if f.critical])
    yield from _naming(Why.OPEN_CONCERN, [f for f in warnings if strict or f.reproduced])
    yield from _naming(Why.UNLISTED_RESULTS, [f for f in verdict.findings if f.counts_others])
    if unread := sum(file.state == "unread" and not file.id for file in verdict.files):
        yield Reason.of(Why.UNREAD_FILES, count=unread)
    failed = {failure.member for failure in verdict.failed_members}
    for member in plan.members:
        if member.veto != "none" and member.name in failed:
            yield Reason.of(Why.SILENT_VETO_HOLDER, member=member.name)
    yield from _for_a_person(verdict)
    if plan.require_security_approval and any(
        vote.member == SECURITY_AUDITOR and vote.decision != "approve" for vote in verdict.votes
    ):
        own = [finding for finding in open_ if SECURITY_AUDITOR in finding.members]
        yield Reason.of(Why.NO_SECURITY_APPROVAL, **_about(own))
    if plan.model is None and verdict.files:
        yield Reason.of(Why.NO_MODEL)


def _for_a_person(verdict: Verdict) -> Iterator[Reason]:
    """The holds that are no standing finding, and that a person can dismiss."""
    waiting = [finding for finding in verdict.dropped if awaits_a_person(finding)]
    if files := [entry for entry in waiting if entry.cause == "unreadable"]:
        count = sum(len(entry.claims) for entry in files)
        yield Reason.of(Why.UNREADABLE_FILES, count=count, ids=_ids(files))
    for kind in dict.fromkeys(_WAITING.values()):
        yield from _naming(kind, [f for f in waiting if _WAITING.get(f.cause) is kind])
    held = {entry.id for entry in waiting}
    yield from _open_criteria([each for each in verdict.criteria if each.id in held])
    if doubts := [entry for entry in waiting if entry.cause == "doubt"]:
        members = f"{len(doubts)} members" if doubts[1:] else doubts[0].claims[0].member
        yield Reason.of(Why.UNSURE_APPROVAL, members=members, count=len(doubts), ids=_ids(doubts))


def _naming(kind: Why, findings: Sequence[Finding]) -> list[Reason]:
    return [Reason.of(kind, **_about(findings))] if findings else []


def _open_criteria(criteria: Sequence[Criterion]) -> Iterator[Reason]:
    for ticket in dict.fromkeys(criterion.ticket for criterion in criteria):
        of = f" of {ticket}" if ticket else ""
        for kind, judged in ((Why.UNMET_CRITERIA, True), (Why.UNJUDGED_CRITERIA, False)):
            if own := [c for c in criteria if (c.ticket, c.judged) == (ticket, judged)]:
                yield Reason.of(kind, count=len(own), of=of, ids=_ids(own))


def awaits_a_person(finding: Dropped) -> bool:
    """Whether a dropped finding holds approval back until a person dismisses it."""
    if finding.unusable or finding.cause in ("contested", *HOLD_CAUSES):
        return True
    # Text in the pull request could have talked the verifier out of a security veto.
    return finding.cause == "refuted" and any(
        "security"
        in (claim.scope, claim.category, deduction(claim.category, "critical", claim.scope)[0])
        for claim in finding.meant_as_vetoes
    )


def _about(findings: Sequence[Finding]) -> dict[str, str]:
    """The weightiest by its place and its problem, and the others by their ids."""
    if not findings:
        return {}
    first, others = findings[0], findings[1:]
    sentence = re.split(r"(?<=[^\s.]{2}[.!?]) (?=[A-Z`])", " ".join(first.content.split()))[0]
    problem = cut(sentence.removesuffix("."), PROBLEM_CHARS)
    named = ", ".join(filter(None, [first.place, f'"{problem}" ({first.id})']))
    more = f", and also {_ids(others)}" if others else ""
    return {"ids": _ids(findings), "findings": named + more}


def _ids(entries: Sequence[Finding | Criterion]) -> str:
    return some_of([entry.id for entry in entries], 3)
