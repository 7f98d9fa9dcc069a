"""Grounding and the verifier: only a concern that the code bears out may block."""

import pytest

from council_bot.domain.verdict import Why
from tests.support.model import error, refuted, report, use, verify
from tests.support.reviewing import (
    CART,
    CODE,
    DIVISION,
    DIVISION_LINE,
    GUARD,
    SECURITY,
    cast,
    fault,
)


def objecting(*findings):
    return [report(findings, vote="request_changes")]


def refuting(file, quote):
    return lambda asked: verify(*(refuted(id, file, quote) for id in asked.ids))


@pytest.fixture
def alone(review_cart, model):
    def run(*findings, member=CODE, **others):
        model.script = cast({member: objecting(*findings), **others})
        return review_cart("--members", member).json

    return run


def test_a_finding_under_the_confidence_bar_is_dropped_and_its_objection_with_it(alone, model):
    result = alone(fault(confidence=0.49))
    assert (result["decision"], result["findings"]) == ("approved", [])
    assert "under 0.5" in result["dropped"][0]["why"]
    assert len(model.asked) == 1


@pytest.mark.parametrize(
    "slip",
    [
        {"line_start": 3, "line_end": 3},
        {"line_start": 900, "line_end": -4},
        {"line_start": None, "line_end": None},
        {"file": "b/cart.py", "quote": f"{DIVISION_LINE} +     {DIVISION}"},
    ],
)
def test_a_right_quote_is_moved_to_its_line(alone, slip):
    (found,) = alone(fault(**slip))["findings"]
    assert [found[key] for key in ("file", "line_start", "line_end")] == ["cart.py", 20, 20]


def test_a_file_with_a_byte_order_mark_and_crlf_grounds_like_a_clean_one(alone, cart):
    cart.commit({"cart.py": "\ufeff" + CART.replace("\n", "\r\n")})
    (found,) = alone(fault(quote=f"total = sum(prices)\n    {DIVISION}"))["findings"]
    assert (found["line_start"], found["line_end"]) == (19, 20)


def test_a_concern_that_quotes_nothing_is_a_question_that_holds_approval(alone):
    result = alone(fault("critical", quote=""))
    assert (result["decision"], result["findings"][0]["type"]) == ("reviewed", "question")


@pytest.mark.parametrize(
    ("replacement", "kept"), [(f"    {DIVISION}\n", None), ("    return 0\n", "    return 0")]
)
def test_r2_a_replacement_that_changes_nothing_is_dropped(alone, replacement, kept):
    assert alone(fault(replacement=replacement))["findings"][0]["replacement"] == kept


def test_a_replacement_never_writes_a_mask_into_the_code(alone):
    found = alone(fault(replacement='    return get("[masked secret]")'))["findings"]
    assert [finding["replacement"] for finding in found] == [None]


def test_r2_a_guard_outside_the_hunk_refutes_the_blocker(alone, model):
    def verifier(asked):
        return refuting("cart.py", GUARD)(asked) if asked.turn else use("read_file", path="cart.py")

    result = alone(fault("critical"), verifier=verifier)
    assert f"\n2       {GUARD}\n" in model.asked[0].shared  # unchanged, but its function is short
    assert f"2 |     {GUARD}" in model.asked[-1].results[0]
    assert (result["decision"], result["findings"]) == ("approved", [])
    assert result["dropped"][0]["why"].endswith("This code guards against it. (cart.py:2)")


@pytest.mark.parametrize(
    "verifier",
    [
        refuting("cart.py", "assert prices"),
        refuting("guards.py", GUARD),
        refuting("cart.py", " "),
        verify(refuted("F-000000", "cart.py", GUARD)),
        error(400),
    ],
    ids=["false quote", "false file", "blank quote", "another id", "never reached"],
)
def test_a_concern_stands_unverified_without_a_true_refutation(alone, verifier):
    result = alone(fault("critical"), verifier=verifier)
    assert (result["decision"], result["findings"][0]["verified"]) == ("changes_requested", False)


def test_r2_an_unconfirmed_warning_does_not_request_changes(alone):
    assert alone(fault(), verifier=error(400))["decision"] == "reviewed"
    assert alone(fault())["decision"] == "changes_requested"


def test_a_refuted_security_veto_waits_for_a_person(alone):
    result = alone(fault("critical"), member=SECURITY, verifier=refuting("cart.py", GUARD))
    assert (result["decision"], result["findings"]) == ("reviewed", [])
    assert result["cause"]["kind"] == Why.REFUTED_SECURITY_VETO
    assert result["dropped"][0]["id"] in result["cause"]["values"]["ids"]
