from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from council_bot.config.council import Council
from council_bot.council.answers import Entry
from council_bot.council.decide import decide, with_dismissals
from council_bot.council.merging import merge
from council_bot.domain.finding import FINDING_ID, Position
from council_bot.domain.run import Dismissal, Plan
from council_bot.domain.verdict import Criterion, Failure, FileState, Verdict, Vote, Why
from council_bot.members.catalogue import Catalogue
from tests.support.reviewing import CODE, SECURITY, SPEED, STANDARD, TESTS, fault

CATALOGUE = Catalogue(Council())
READ = FileState(path="cart.py", added=2, deleted=1, state="reviewed")


def plan_of(members=STANDARD, **more):
    fields = {"preset": "standard", "protocol": "blackboard", "timeout": 1, "model": "m"}
    return Plan(members=CATALOGUE.seats(members), **fields | more)


def raised(member, severity="warning", verified=True, **more):
    finding = Entry(**fault(severity, **more)).finding(CATALOGUE.member(member))
    return finding.model_copy(update={"verified": verified})


def decided(findings=(), votes=None, silent=(), plan=None, **more):
    """Whoever is neither in `votes` nor silent approves at full confidence."""
    plan = plan or plan_of()
    ballots = {name: ("approve", 1) for name in plan.weights if name not in silent} | (votes or {})
    evidence = Verdict(
        decision="incomplete",
        reason="",
        findings=merge(findings, plan.weights, plan.lead),
        votes=[
            Vote(member=name, decision=stance, confidence=sure, weight=plan.weights[name])
            for name, (stance, sure) in ballots.items()
        ],
        failed_members=[Failure(member=name, why="No answer.") for name in silent],
        **{"files": [READ]} | more,
    )
    return decide(plan, evidence)


def taking(finding, **stances):
    names = {"code": CODE, "security": SECURITY, "tests": TESTS, "speed": SPEED}
    positions = [Position(member=names[name], stance=stance) for name, stance in stances.items()]
    return finding.model_copy(update={"positions": positions})


@pytest.mark.parametrize(
    ("member", "severity", "category", "confidence", "decision"),
    [
        (SECURITY, "critical", "anything", 0.8, "changes_requested"),
        (SECURITY, "critical", "anything", 0.79, "reviewed"),
        (SECURITY, "warning", "anything", 1, "reviewed"),
        (CODE, "critical", "bug", 0.8, "changes_requested"),
        (CODE, "critical", " Bug", 0.8, "changes_requested"),
        (CODE, "critical", "correctness", 1, "changes_requested"),
        (CODE, "critical", "style", 1, "reviewed"),
        (TESTS, "critical", "bug", 1, "reviewed"),
        (TESTS, "critical", "none", 1, "reviewed"),
    ],
)
def test_a_veto_needs_its_holder_a_critical_rating_and_confidence(
    member, severity, category, confidence, decision
):
    finding = raised(member, severity, False, category=category, confidence=confidence)
    assert decided([finding]).decision == decision


def test_a_veto_outlasts_a_merge_that_lowers_the_severity():
    verdict = decided([raised(CODE, "info"), raised(SECURITY, "critical")])
    assert [finding.severity for finding in verdict.findings] == ["info"]
    assert verdict.decision == "changes_requested"


def test_consensus_does_not_lift_a_concern_into_a_veto():
    verdict = decided([taking(raised(SECURITY, "critical", confidence=0.7), code="endorse")])
    assert (verdict.findings[0].confidence, verdict.decision) == (0.84, "reviewed")


def test_a_veto_comes_before_incomplete():
    verdict = decided([raised(SECURITY, "critical")], silent=[CODE, TESTS, SPEED])
    assert verdict.decision == "changes_requested"


@pytest.mark.parametrize(
    ("silent", "decision"),
    [([SPEED], "approved"), ([TESTS, SPEED], "incomplete"), (STANDARD, "incomplete")],
)
def test_half_the_members_silent_is_incomplete(silent, decision):
    assert decided(silent=silent).decision == decision


def test_without_votes_score_and_confidence_are_null():
    verdict = decided(silent=STANDARD)
    assert (verdict.score, verdict.confidence, verdict.scopes) == (None, None, {})


@pytest.mark.parametrize(
    ("verified", "threshold", "sure", "decision"),
    [
        (True, 0.75, 0.98, "changes_requested"),
        (False, 0.75, 0.98, "reviewed"),
        (True, 0.75, 1, "reviewed"),
        (True, 0.4, 0.98, "approved"),
    ],
)
def test_a_low_score_requests_changes_only_over_a_verified_concern(
    verified, threshold, sure, decision
):
    plan = plan_of([CODE], threshold=threshold)
    verdict = decided([raised(CODE, verified=verified)], {CODE: ("comment", sure)}, plan=plan)
    assert (verdict.score, verdict.decision) == (sure / 2, decision)


@pytest.mark.parametrize(
    ("sure", "decision"), [(0.7, "approved"), (0.5, "approved"), (0.49, "reviewed")]
)
@pytest.mark.parametrize("threshold", [0.75, 0.9])
def test_a_modest_approval_counts_as_much_as_the_threshold(sure, decision, threshold):
    votes = dict.fromkeys(STANDARD, ("approve", sure))
    verdict = decided(votes=votes, plan=plan_of(threshold=threshold))
    assert (verdict.decision, verdict.confidence) == (decision, sure)
    assert verdict.score == (threshold if decision == "approved" else sure)


@pytest.mark.parametrize(("lead", "weight"), [(None, 0.8), (TESTS, 0.96)])
def test_the_score_is_the_weighted_mean_of_value_times_confidence(lead, weight):
    votes = {
        CODE: ("request_changes", 0.9),
        SECURITY: ("approve", 0.8),
        TESTS: ("comment", 0.6),
        SPEED: ("request_changes", 0.7),  # behind no concern, so it counts as approve
    }
    verdict = decided([taking(raised(CODE), tests="endorse")], votes, plan=plan_of(lead=lead))
    total = 1 + 0.9 + weight + 0.7
    assert verdict.score == round((0 + 0.8 * 0.9 + 0.5 * 0.6 * weight + 0.75 * 0.7) / total, 6)
    assert verdict.confidence == round((0.9 + 0.8 * 0.9 + 0.6 * weight + 0.7 * 0.7) / total, 6)


UNREAD = READ.model_copy(update={"state": "unread"})
REFUTED = raised(SECURITY, "critical").dropped("refuted", "Guarded.")
LENIENT = plan_of(threshold=0.7)
HOLDS = {
    Why.CRITICAL_CONCERN: {"findings": [raised(TESTS, "critical")]},
    Why.OPEN_CONCERN: {"findings": [raised(TESTS)]},
    Why.UNREAD_FILES: {"files": [READ, UNREAD]},
    Why.UNREADABLE_FILES: {"files": [READ, UNREAD.model_copy(update={"id": "F-000001"})]},
    Why.SILENT_VETO_HOLDER: {"silent": [CODE]},
    Why.REFUTED_SECURITY_VETO: {"dropped": [REFUTED]},
    Why.UNMET_CRITERIA: {"criteria": [Criterion(text="Rounds up", state="unmet")]},
    Why.UNJUDGED_CRITERIA: {"criteria": [Criterion(text="Rounds up", judged=False)]},
    Why.UNSURE_APPROVAL: {"votes": {SPEED: ("approve", 0.4)}},
    Why.NO_SECURITY_APPROVAL: {
        "findings": [raised(SECURITY)],
        "votes": {SECURITY: ("comment", 1)},
        "plan": LENIENT,
    },
    Why.LOW_SCOPE: {
        "findings": [raised(CODE, category="injection")],
        "plan": plan_of(scoring="highest-concern", threshold=0.7),
    },
}


@pytest.mark.parametrize("hold", HOLDS)
def test_each_hold_alone_keeps_a_passing_score_from_approval(hold):
    verdict = decided(**HOLDS[hold])
    assert verdict.score >= 0.75
    assert (verdict.decision, verdict.hold_reasons) == ("reviewed", [verdict.cause])
    assert verdict.cause.kind is hold


@pytest.mark.parametrize(("reproduced", "decision"), [(False, "approved"), (True, "reviewed")])
def test_a_lenient_threshold_leaves_a_warning_to_the_score_unless_it_is_reproduced(
    reproduced, decision
):
    finding = raised(TESTS).model_copy(update={"reproduced": reproduced})
    assert decided([finding], {TESTS: ("comment", 1)}, plan=LENIENT).decision == decision


def test_a_low_score_names_the_concern_behind_it():
    finding = raised(CODE)
    verdict = decided([finding], {CODE: ("comment", 1)}, plan=plan_of([CODE], threshold=0.7))
    assert (verdict.cause.kind, verdict.cause.values["ids"]) == (Why.LOW_SCORE, finding.id)


def test_what_can_wait_holds_nothing_in_any_scoring_mode():
    finding = raised(SECURITY, category="injection").model_copy(update={"can_wait": True})
    votes = {SECURITY: ("request_changes", 1)}
    assert decided([finding], votes, plan=plan_of(scoring="pass-fail")).decision == "approved"


def test_a_run_with_no_model_cannot_approve():
    verdict = decided(plan=plan_of([], model=None, threshold=0))
    assert verdict.decision == "reviewed"
    assert verdict.cause.kind == Why.NO_MODEL


@pytest.mark.parametrize(
    "evidence",
    [
        {"dropped": [raised(CODE, "critical").dropped("refuted", "Guarded.")]},
        {"dropped": [raised(SECURITY, "critical").dropped("dismissed", "By design.")]},
        {"criteria": [Criterion(text="Rounds up", state="unclear")]},
        {"files": [READ, READ.model_copy(update={"state": "skipped"})]},
        HOLDS[Why.NO_SECURITY_APPROVAL]
        | {"plan": plan_of(require_security_approval=False, threshold=0.7)},
    ],
)
def test_what_only_resembles_a_hold_lets_approval_through(evidence):
    assert decided(**evidence).decision == "approved"


@pytest.mark.parametrize(
    ("stances", "consensus"),
    [
        ({}, False),
        ({"tests": "endorse"}, True),
        ({"tests": "endorse", "code": "dispute"}, True),  # 1.5 of 2.5: exactly 60%
        ({"tests": "endorse", "code": "dispute", "security": "dispute"}, False),
    ],
)
def test_consensus_takes_two_members_and_sixty_percent_of_the_weight(stances, consensus):
    (finding,) = decided([taking(raised(SPEED, confidence=0.6), **stances)]).findings
    assert (finding.consensus, finding.confidence) == (consensus, 0.72 if consensus else 0.6)


def test_consensus_never_passes_full_confidence_however_often_it_is_merged():
    once = decided([raised(CODE), raised(TESTS)]).findings
    assert [finding.confidence for finding in once] == [1]
    assert decided(once).findings == once


@pytest.mark.parametrize(("lead", "severity"), [(None, "warning"), (SPEED, "critical")])
def test_a_conflict_goes_to_the_lead_or_else_the_heavier_member(lead, severity):
    views = [raised(SPEED, "critical"), raised(CODE, "warning")]
    (finding,) = decided(views, plan=plan_of(lead=lead)).findings
    assert finding.severity == severity
    assert {claim.severity for claim in finding.claims} == {"critical", "warning"}


def test_two_problems_on_one_line_stay_two():
    other = raised(SPEED, content="Floating point rounding loses cents.", category="rounding")
    assert len(decided([raised(CODE), other]).findings) == 2


@pytest.mark.parametrize(
    ("member", "severity", "category", "scores"),
    [
        (CODE, "warning", "SQL injection", {"security": 80}),
        (SPEED, "warning", "n+1", {"performance": 85}),
        (TESTS, "critical", "other", {"testing": 85}),
        (CODE, "warning", "bug", {"quality": 95}),
        (CODE, "info", "bug", {"quality": 99}),
        (CODE, "warning", "cycle", {}),  # no seated member covers architecture
    ],
)
def test_a_concern_costs_its_scope_the_deduction_times_its_confidence(
    member, severity, category, scores
):
    verdict = decided([raised(member, severity, category=category, confidence=0.5)])
    untouched = dict.fromkeys(["security", "quality", "performance", "testing"], 100)
    assert verdict.scopes == untouched | scores


@pytest.mark.parametrize(
    ("scoring", "threshold", "verified", "decision"),
    [
        ("weighted", 0.929, True, "approved"),  # 100 - 20 * 0.30 / 0.85 = 92.94
        ("weighted", 0.93, True, "reviewed"),
        ("highest-concern", 0.8, True, "approved"),
        ("highest-concern", 0.81, True, "reviewed"),
        ("pass-fail", 0.5, True, "changes_requested"),  # 80 against security's mark of 85
        ("pass-fail", 0.5, False, "reviewed"),
    ],
)
def test_each_scoring_mode_holds_the_scopes_to_its_own_bar(scoring, threshold, verified, decision):
    finding = raised(CODE, verified=verified, category="injection", confidence=0.5)
    finding.analyzer = verified  # a member's warning would hold the change by itself
    plan = plan_of(scoring=scoring, threshold=threshold)
    assert decided([finding], plan=plan).decision == decision


SHARES = st.integers(0, 100).map(lambda number: number / 100)
RULINGS = [{}, {"verified": True}, {"unproven": True}, {"verified": True, "reproduced": True}]


@st.composite
def evidence(draw, thresholds=(0.75,)):
    """The arguments of `decided` for any review with a model."""
    findings = []
    for number in range(draw(st.integers(0, 4))):
        severity = draw(st.sampled_from(["critical", "warning", "warning", "info"]))
        finding = raised(
            draw(st.sampled_from(STANDARD)),
            severity,
            verified=False,
            file=f"part{number}.py",
            category=draw(st.sampled_from(["bug", "injection", "n+1"])),
            confidence=draw(SHARES),
        )
        waits = [{"verified": True, "can_wait": True}] * (severity == "warning")
        ruling = draw(st.sampled_from([*RULINGS, *waits, {"analyzer": True}]))
        findings.append(finding.model_copy(update=ruling))
    silent = draw(st.sampled_from([[], [], [], [], [CODE], [SPEED], [TESTS, SPEED]]))
    stances = st.sampled_from(["approve", "approve", "comment", "request_changes"])
    binaries = range(draw(st.sampled_from([0, 0, 0, 1, 14])))
    states = draw(st.lists(st.sampled_from(["met", "unmet", "unclear"]), max_size=2))
    return {
        "findings": findings,
        "silent": silent,
        "votes": {name: (draw(stances), draw(SHARES)) for name in STANDARD if name not in silent},
        "files": [READ, *(UNREAD.model_copy(update={"id": f"F-{n:06x}"}) for n in binaries)],
        "criteria": [
            Criterion(text=f"Rule {n}", state=state, judged=state != "unclear")
            for n, state in enumerate(states)
        ],
        "dropped": draw(st.sampled_from([[], [], [REFUTED]])),
        "plan": plan_of(
            threshold=draw(st.sampled_from(thresholds)),
            scoring=draw(st.sampled_from(["weighted", "highest-concern", "pass-fail"])),
        ),
    }


@settings(max_examples=200)
@given(evidence(), st.lists(st.floats(0.5, 1), min_size=4, max_size=4))
def test_how_sure_an_approval_is_never_decides_whether_a_change_passes(given, confidences):
    moved = {
        name: (stance, new if stance == "approve" and sure >= 0.5 else sure)
        for (name, (stance, sure)), new in zip(given["votes"].items(), confidences, strict=False)
    }
    one, other = decided(**given), decided(**given | {"votes": moved})
    assert one.hold_reasons == other.hold_reasons
    if one.decision != other.decision:
        # The table tells these two apart by the score. Both hold the change, for the same reasons.
        assert {one.decision, other.decision} == {"reviewed", "changes_requested"}
        assert min(one.score, other.score) < 0.5 <= max(one.score, other.score)


@settings(max_examples=200)
@given(evidence(thresholds=(0.4, 0.7, 0.75, 0.9, 1)))
def test_dismissing_what_a_verdict_names_leads_to_approval_or_to_a_retry(given):
    plan, verdict = given["plan"], decided(**given)
    while verdict.decision != "approved":
        assert decide(plan, verdict) == verdict
        named = FINDING_ID.findall(verdict.reason)
        if not named:
            assert verdict.cause.kind in (Why.NO_QUORUM, Why.SILENT_VETO_HOLDER)
            assert not verdict.complete
            break
        [entry] = [f for f in (*verdict.findings, *verdict.dropped) if f.id == named[0]]
        assert getattr(entry, "cause", None) != "dismissed"
        dismissal = Dismissal(finding=entry, who="a lead", reason="Known.", at=datetime.now(UTC))
        verdict = decide(plan, with_dismissals(verdict, [dismissal]))
