"""A member says the same words in a later review, and rates them in another way."""

from hypothesis import given, settings
from hypothesis import strategies as st

from council_bot.council.merging import merge
from council_bot.domain.finding import SEVERITIES, Claim, Finding

WEIGHTS = {"code": 1.0, "security": 0.9}


def said(member, severity, confidence=0.9, carried=False):
    """An id comes from the member, the place and the words, so a new rating keeps it."""
    words = {"category": "bug", "content": "An empty list makes this divide by zero."}
    rating = {"id": f"F-{member}", "severity": severity, "confidence": confidence, **words}
    claim = Claim(member=member, veto=True, **rating)
    place = {"file": "cart.py", "line_start": 20, "line_end": 20, "quote": "total / len(prices)"}
    return Finding(members=[member], claims=[claim], carried=carried, **place, **rating)


SAID = st.builds(
    said,
    st.sampled_from(list(WEIGHTS)),
    st.sampled_from(SEVERITIES),
    st.sampled_from([0.6, 0.9]),
    st.booleans(),
)


@settings(max_examples=200)
@given(st.lists(SAID, min_size=1, max_size=4), st.sampled_from([None, *WEIGHTS]))
def test_each_members_gravest_rating_is_kept(findings, lead):
    [merged] = merge(findings, WEIGHTS, lead)
    assert merged.severity in {claim.severity for claim in merged.claims}
    assert bool(merged.veto_claims) == any(finding.veto_claims for finding in findings)
    for claim in merged.claims:
        own = [finding.severity for finding in findings if finding.members == [claim.member]]
        assert claim.severity == min(own, key=SEVERITIES.index)


def test_the_same_words_as_a_question_and_as_a_concern_get_two_ids():
    concern = said("code", "warning")
    question = concern.model_copy(update={"type": "question", "carried": True})
    merged = merge([question, concern], WEIGHTS, None)
    ids = {finding.type: finding.id for finding in merged}
    assert ids["concern"] == concern.id != ids["question"]
    assert {finding.type: finding.id for finding in merge(merged, WEIGHTS, None)} == ids


def test_a_milder_concern_that_was_folded_in_does_not_lower_the_rating_later():
    cause = said("security", "critical").model_copy(update={"verified": True})
    other = {"file": "total.py", "content": "The sum is lost.", "same_as": cause.id}
    effect = said("code", "warning").model_copy(update={"verified": True, **other})
    [folded] = merge([cause, effect], WEIGHTS, None)
    [again] = merge([folded], WEIGHTS, None)
    assert (folded.severity, again.severity) == ("critical", "critical")
