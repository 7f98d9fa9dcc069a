from collections import Counter

import pytest

from council_bot.council import prompts
from tests.support.model import concern, error, refuted, report, verify
from tests.support.reviewing import (
    CODE,
    GUARD,
    SECURITY,
    SPEED,
    STANDARD,
    TESTS,
    asked_of,
    cast,
    fault,
    roles,
)

HATS = ["white-hat", "red-hat", "yellow-hat", "green-hat"]
SECTIONS = ["White hat", "Red hat", "Yellow hat", "Green hat", "Blue hat: ranked actions"]


def taking(stance, **more):
    def reply(asked):
        positions = [
            {"id": id, "stance": stance, "explanation": "See cart.py:2."} for id in asked.ids
        ]
        return report(positions=positions, **more)

    return reply


def remarks(*texts):
    return report([{"severity": "info", "content": text, "confidence": 0.9} for text in texts])


def sections(result):
    return {section["title"]: section["lines"] for section in result["sections"]}


@pytest.fixture
def sit(review_cart, model):
    def run(protocol, replies):
        model.script = cast(replies)
        return review_cart("--protocol", protocol).json

    return run


@pytest.mark.parametrize(
    ("protocol", "later_calls", "titles"),
    [
        ("rapid-fire", [], []),
        ("blackboard", [CODE, TESTS], []),
        ("expert-panel", [CODE, TESTS], ["Conflicts"]),
        ("red-blue-team", ["blue-team"], ["Attacks and defences"]),
        ("six-thinking-hats", [*HATS, "blue-hat"], SECTIONS),
        ("delphi", STANDARD * 2, ["Score by round"]),
    ],
)
def test_on_the_same_replies_each_protocol_makes_its_own_calls_and_result(
    sit, model, protocol, later_calls, titles
):
    replies = {
        CODE: [report([fault()], vote="request_changes")],
        TESTS: [report([fault("info")])],
        SPEED: taking("endorse"),
    }
    result = sit(protocol, replies)
    assert Counter(roles(model)) == Counter([*STANDARD, *later_calls, "verifier"])
    assert (result["protocol"], list(sections(result))) == (protocol, titles)


def test_rapid_fire_keeps_each_members_top_three(sit):
    texts = ["Misspelt name.", "No docstring.", "Magic number.", "Rounding is lost."]
    quotes = ["def mean", GUARD, "total = 0", "sum(prices)"]
    findings = [
        concern("cart.py", None, quote, text, "info", confidence=0.6 + n / 10)
        for n, (quote, text) in enumerate(zip(quotes, texts, strict=True))
    ]
    result = sit("rapid-fire", {CODE: report(findings)})
    assert [finding["content"] for finding in result["findings"]] == texts[:0:-1]
    assert [finding["content"] for finding in result["dropped"]] == texts[:1]


@pytest.mark.parametrize("protocol", ["blackboard", "expert-panel", "red-blue-team"])
def test_a_nit_starts_no_second_round(sit, model, protocol):
    sit(protocol, {CODE: report([fault("info")])})
    assert roles(model) == sorted(STANDARD)


def test_the_quick_preset_does_not_deliberate(review_cart, model):
    model.script = cast({CODE: report([fault()])})
    review_cart("--preset", "quick")
    assert roles(model) == [CODE, TESTS, "verifier"]


def test_on_the_blackboard_an_endorsement_makes_consensus_and_the_later_vote_counts(sit):
    replies = {
        CODE: report([fault(category="leak", confidence=0.7)]),
        TESTS: report([concern("cart.py", 2, GUARD, "It escapes nothing.", category="xss")]),
        SPEED: [report(), taking("endorse", vote="comment", confidence=0.6)],
        SECURITY: [report(confidence=0.8), error(400)],
    }
    result = sit("blackboard", replies)
    [found] = [finding for finding in result["findings"] if finding["category"] == "leak"]
    votes = {vote["member"]: (vote["decision"], vote["confidence"]) for vote in result["votes"]}
    assert (found["members"], found["confidence"]) == ([CODE, SPEED], 0.84)
    assert (votes[SPEED], votes[SECURITY]) == (("comment", 0.6), ("approve", 0.8))


def test_on_the_blackboard_a_members_own_entries_are_shown_as_its_own(sit, model):
    own = concern("cart.py", 2, GUARD, "This guard is slow.", "info")
    sit("blackboard", {CODE: report([fault(category="leak")]), SPEED: report([own])})
    others, _, its_own = asked_of(model, SPEED)[1].role_text.partition(prompts.YOUR_OWN)
    assert fault()["content"] in others
    assert (own["content"] in others, own["content"] in its_own) == (False, True)


def test_the_panels_lead_closes_a_conflict_after_hearing_the_other_side(review_cart, model):
    replies = {
        SPEED: [report([fault("critical")]), report([fault("info")], summary="It is guarded.")],
        CODE: [report([fault()])],
    }
    model.script = cast(replies)
    result = review_cart("--protocol", "expert-panel", "--lead", SPEED).json
    assert [asked.role for asked in model.asked[4:]] == [CODE, SPEED]
    assert [finding["severity"] for finding in result["findings"]] == ["info"]
    [conflicts] = result["sections"]
    assert SPEED in conflicts["lines"][-1] and conflicts["lines"][-1].endswith("It is guarded.")


@pytest.mark.parametrize("upheld", [True, False])
def test_the_verifier_settles_the_blue_teams_defence(sit, model, upheld):
    replies = {SECURITY: report([fault()]), "blue-team": taking("dispute")}
    if upheld:
        replies["verifier"] = lambda asked: verify(refuted(asked.ids[0], "cart.py", GUARD))
    result = sit("red-blue-team", replies)
    assert "blue-team disputes: See cart.py:2." in asked_of(model, "verifier")[0].role_text
    [attacks] = result["sections"]
    assert attacks["lines"][1] == "Defence: See cart.py:2."
    assert len(result["findings"]) == (0 if upheld else 1)


def test_the_blue_hat_ranks_what_the_other_hats_said_and_no_hat_votes(sit, model):
    replies = {hat: remarks(f"Said by the {hat}.") for hat in HATS}
    result = sit("six-thinking-hats", replies | {"blue-hat": remarks("Test it.", "Merge it.")})
    assert all(f"Said by the {hat}." in asked_of(model, "blue-hat")[0].role_text for hat in HATS)
    first, second = result["sections"][-1]["lines"]
    assert first.endswith("1: Test it.") and second.endswith("2: Merge it.")
    assert ([vote["member"] for vote in result["votes"]], result["findings"]) == (STANDARD, [])


def test_delphi_hides_names_and_stops_once_the_score_settles(sit, model):
    result = sit("delphi", {CODE: report([fault()], vote="request_changes")})
    board = asked_of(model, TESTS)[1]
    assert board.ids
    assert CODE not in board.role_text
    [rounds] = result["sections"]
    assert [line.split()[-1] for line in rounds["lines"]] == ["0.64", "0.64"]


@pytest.mark.parametrize(("severity", "confidence"), [("warning", 0.2), ("critical", 0)])
def test_a_member_that_no_longer_believes_its_concern_withdraws_it(sit, severity, confidence):
    rounds = [report([fault(severity)]), report([fault(severity, confidence=confidence)])]
    result = sit("delphi", {CODE: rounds})
    assert (result["decision"], result["findings"], len(result["dropped"])) == ("approved", [], 1)


def test_a_concern_that_another_endorsed_outlasts_its_authors_doubt(sit):
    doubting = [
        report([fault()], vote="request_changes"),
        report(),
        report([fault(confidence=0.2)]),
    ]
    result = sit("delphi", {CODE: doubting, SPEED: taking("endorse")})
    [rounds] = result["sections"]
    assert len(rounds["lines"]) == 3
    assert ([f["members"] for f in result["findings"]], result["dropped"]) == ([[CODE, SPEED]], [])
