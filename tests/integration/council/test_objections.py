"""A member's objection never vanishes, however badly it is written."""

import pytest

from council_bot.domain.verdict import Why
from tests.support.model import approve, concern, error, refuted, report, use, verify
from tests.support.reviewing import (
    CODE,
    DIVISION,
    GUARD,
    SECURITY,
    TESTS,
    asked_of,
    cast,
    fault,
)

CHECK = "requirePermission(user, order);"
ORDERS = f"function cancel(user, order) {{\n  {CHECK}\n  order.cancel();\n}}\n"
ELSEWHERE = "\n" * 9 + f"function refund(user, order) {{\n  {CHECK}\n}}\n"


def against(*findings, **more):
    return report(findings, vote="request_changes", **more)


@pytest.fixture
def heard(review_cart, model):
    """The review in which one member gives these replies. A single reply is given every time."""

    def run(replies, *flags, member=CODE, **others):
        model.script = cast({member: replies, **others})
        return review_cart("--members", member, *flags).json

    return run


@pytest.fixture
def orders(repo, council_bot, model):
    def run(after, finding, before=ORDERS):
        repo.commit({"src/orders.js": before})
        repo.branch("work")
        repo.commit({"src/orders.js": after})
        model.script = cast({SECURITY: against(finding)})
        return council_bot("review", repo.path, "--changed-only", "--format", "json").json

    return run


def removal(**changes):
    text = "This removes the permission check."
    return concern("src/orders.js", 2, CHECK, text, "critical", "authorisation") | changes


@pytest.mark.parametrize(
    "slip",
    [
        {"severity": "high"},
        {"severity": " Blocker"},
        {"line_start": "19-20", "line_end": None},
        {"line_start": "L20", "line_end": "the end"},
        {"confidence": "90%"},
        {"confidence": 90},
        {"quote": f"`{DIVISION}`"},
        {"quote": f"```python\n{DIVISION}\n```"},
        {"file": "cart.py:20"},
        {"file": None},
        {"type": None, "side": None},
    ],
    ids=str,
)
def test_what_is_unambiguous_is_read_without_a_repair(heard, model, slip):
    result = heard(against(fault("critical") | slip))
    [found] = result["findings"]
    assert (result["decision"], found["severity"]) == ("changes_requested", "critical")
    assert (found["file"], found["line_end"], found["confidence"]) == ("cart.py", 20, 0.9)
    assert len(asked_of(model, CODE)) == 1


UNUSABLE = [
    ({"severity": "major"}, "`severity`"),
    ({"confidence": 5}, "`confidence`"),
    ({"type": "bug"}, "`type`"),
    ({"file": "basket.py"}, "file that the repository lacks"),
    ({"file": "../repo/cart.py"}, "file that the repository lacks"),
    ({"quote": "return total // count"}, "code that the file lacks"),
]


@pytest.mark.parametrize(("wrong", "why"), UNUSABLE, ids=str)
def test_the_rest_goes_back_once_and_then_holds_approval(heard, model, wrong, why):
    result = heard(against(fault("critical") | wrong))
    _, again = asked_of(model, CODE)
    assert again.body["messages"][-1]["content"][0]["is_error"]
    assert why in again.results[0]
    [dropped] = result["dropped"]
    assert (result["decision"], result["findings"]) == ("reviewed", [])
    assert (dropped["content"], why in dropped["why"]) == (fault()["content"], True)
    assert dropped["id"] in result["reason"]


def test_a_mended_finding_replaces_the_broken_one_and_the_others_are_kept(heard):
    note = concern("cart.py", 2, GUARD, "Name this condition.", "info")
    mended = fault("critical", content="With an empty list of prices this will divide by zero.")
    result = heard([against(note, fault("critical", quote="total // 0")), against(mended)])
    assert [finding["severity"] for finding in result["findings"]] == ["critical", "info"]
    assert (result["decision"], result["dropped"]) == ("changes_requested", [])


@pytest.mark.parametrize(
    ("second", "decision", "cause"),
    [
        (report(), "approved", "withdrawn"),
        (report([fault("critical", quote="total // 0", confidence=0)]), "approved", "unsure"),
        (report(vote="comment"), "reviewed", "ungrounded"),
        (error(400), "reviewed", "ungrounded"),
    ],
)
def test_only_its_author_can_withdraw_an_unusable_concern(heard, second, decision, cause):
    result = heard([against(fault("critical", quote="total // 0")), second])
    assert (result["decision"], [f["cause"] for f in result["dropped"]]) == (decision, [cause])


@pytest.mark.parametrize(
    "replies",
    [
        [use("report", findings=[fault("critical")]), report()],
        [against(fault("critical")) + report()],
        use("report", findings=[fault("critical")]),
        use("report", findings=fault("critical"), vote={"decision": "approve", "confidence": 1}),
        against(fault("critical"), fault("info")),
    ],
    ids=["no vote at first", "two calls", "never a vote", "no list", "again as a nit"],
)
def test_a_concern_survives_the_faults_of_the_report_around_it(heard, replies):
    result = heard(replies)
    assert result["decision"] == "changes_requested"
    assert [finding["severity"] for finding in result["findings"]] == ["critical"]


def test_a_vote_for_changes_with_no_reason_holds_approval(heard):
    result = heard(against(summary="This cannot work."), member=TESTS)
    assert (result["decision"], result["dropped"][0]["content"]) == (
        "reviewed",
        "This cannot work.",
    )


def test_the_report_shows_an_unusable_concern_to_a_person(review_cart, model):
    model.script = cast({CODE: against(fault(quote="total // 0"))})
    shown = review_cart(form="text")
    assert shown.code == 1
    result = review_cart().json
    assert result["cause"]["kind"] == Why.UNUSABLE_CONCERN
    assert result["dropped"][0]["id"] in shown.out
    assert "divide by zero" in shown.out


@pytest.mark.parametrize(
    ("after", "slip"),
    [
        (ORDERS.replace(f"  {CHECK}\n", ""), {}),
        (ORDERS.replace(f"  {CHECK}\n", ""), {"file": "orders.js", "quote": f" -   {CHECK}"}),
        (None, {}),
    ],
    ids=["line", "short path", "file"],
)
def test_a_concern_about_removed_code_is_placed_on_the_old_side(orders, after, slip):
    result = orders(after, removal(**slip))
    [found] = result["findings"]
    assert (found["file"], found["side"], found["line_start"]) == ("src/orders.js", "base", 2)
    assert result["decision"] == "changes_requested"


def test_a_removed_check_is_not_mistaken_for_its_twin_in_another_function(orders):
    after = ORDERS.replace(f"  {CHECK}\n", "") + ELSEWHERE
    [found] = orders(after, removal(), before=ORDERS + ELSEWHERE)["findings"]
    assert (found["side"], found["line_start"]) == ("base", 2)


def test_past_the_cap_the_gravest_are_kept_and_the_rest_are_counted(heard):
    notes = [{**fault("info"), "type": "observation", "content": f"Note {n}."} for n in range(205)]
    result = heard(against(*notes, fault("critical")))
    assert result["decision"] == "changes_requested"
    assert "6 were cut" in result["notes"][0]


def test_the_top_three_never_cut_a_critical_concern(heard, cart):
    cart.commit({"rates.py": "".join(f"RATE_{n} = {n}\n" + "\n" * 12 for n in range(4))})
    wrong = [
        concern("rates.py", 1, f"RATE_{n}", f"Rate {n} is wrong.", "critical") for n in range(4)
    ]
    assert len(heard(against(*wrong), "--protocol", "rapid-fire")["findings"]) == 4


def test_a_heavier_members_milder_rating_does_not_lift_a_critical_concern(review_cart, model):
    replies = {CODE: [report([fault("info")])], TESTS: [report([fault("critical")])]}
    model.script = cast(replies)
    assert review_cart().json["decision"] == "reviewed"


@pytest.mark.parametrize(
    ("quote", "decision"),
    [
        ("}", "changes_requested"),
        ("total += 0", "changes_requested"),
        ("# Prices are never empty.", "changes_requested"),
        (DIVISION, "reviewed"),
        (f"{DIVISION}\n}}", "reviewed"),
        (GUARD, "approved"),
    ],
)
def test_evidence_against_a_veto_is_one_place_beyond_the_accused_lines(
    heard, cart, quote, decision
):
    cart.commit({"cart.py": (cart.path / "cart.py").read_text() + "}\n# Prices are never empty.\n"})

    def verifier(asked):
        return verify(refuted(asked.ids[0], "cart.py", quote)) if asked.ids else approve(asked)

    result = heard(against(fault("critical")), verifier=verifier)
    assert result["decision"] == decision
    if decision == "reviewed":
        [both] = result["dropped"]
        assert "divide by zero" in both["content"]
        assert "This code guards against it." in both["why"]
