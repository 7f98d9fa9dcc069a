import pytest

from tests.support.model import refuted, report, verify
from tests.support.reviewing import CART, CODE, DIVISION, GUARD, SECURITY, TESTS, cast, fault


@pytest.mark.parametrize(("first", "second"), [(0.9, 0.9), (0.6, 0.9), (0.9, 0.85)])
def test_a_warning_that_comes_back_as_critical_is_a_veto(review_cart, cart, model, first, second):
    model.script = cast({CODE: report([fault("warning", confidence=first)])})
    [before] = review_cart("--members", CODE).json["findings"]
    cart.commit({"cart.py": f"{CART}\n\nLIMIT = 3\n"})
    model.script = cast({CODE: report([fault("critical", confidence=second)])})
    result = review_cart("--members", CODE).json
    found = [(each["id"], each["severity"]) for each in result["findings"]]
    assert (result["decision"], found) == ("changes_requested", [(before["id"], "critical")])


def test_a_finding_that_still_stands_is_not_also_listed_as_dropped(review_cart, cart, model):
    model.script = cast({CODE: report([fault()])})
    [before] = review_cart("--members", CODE).json["findings"]
    cart.commit({"cart.py": f"{CART}\n\nLIMIT = 3\n"})
    model.script = cast({CODE: report([fault(confidence=0.3)])})
    result = review_cart("--members", CODE).json
    assert ([each["id"] for each in result["findings"]], result["dropped"]) == ([before["id"]], [])


def test_a_rating_does_not_sink_while_nobody_says_more(review_cart, cart, model):
    ratings = []
    for replies in ({CODE: report([fault()])}, {TESTS: report([fault("critical")])}, {}):
        model.script = cast(replies)
        cart.commit({"cart.py": f"{CART}\n\nLIMIT = {len(ratings)}\n"})
        [finding] = review_cart("--members", f"{CODE},{TESTS}").json["findings"]
        ratings.append(finding["severity"])
    assert ratings == ["warning", "critical", "critical"]


@pytest.mark.parametrize("quote", [DIVISION, ""])
@pytest.mark.parametrize(
    ("member", "evidence", "decision"),
    [(CODE, GUARD, "approved"), (CODE, DIVISION, "reviewed"), (SECURITY, GUARD, "reviewed")],
)
def test_a_veto_is_no_easier_to_refute_without_its_quote_also_in_the_next_review(
    review_cart, cart, model, quote, member, evidence, decision
):
    def refute(asked):
        return verify(*(refuted(name, "cart.py", evidence) for name in asked.ids))

    model.script = cast({member: report([fault("critical", quote=quote)]), "verifier": refute})
    first = review_cart("--members", member).json
    cart.commit({"cart.py": f"{CART}\n\nLIMIT = 3\n"})
    model.script = cast({})
    second = review_cart("--members", member).json
    assert (first["findings"], first["decision"], second["decision"]) == ([], decision, decision)
