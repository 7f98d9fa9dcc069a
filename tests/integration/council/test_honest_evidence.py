"""What counts as evidence and as agreement, and where the council spends its calls."""

import time

import pytest

from council_bot.council import prompts
from council_bot.domain.verdict import Reason, Why
from tests.support.model import approve, concern, report, stands, use, verify
from tests.support.reviewing import (
    CODE,
    DIVISION,
    GUARD,
    SECURITY,
    SPEED,
    TESTS,
    asked_of,
    cast,
    fault,
)

GAP = concern("cart.py", 2, GUARD, "No test covers an empty cart.", category="untested-feature")


def against(*findings, **more):
    return report(findings, vote="request_changes", **more)


def ruling(**fields):
    return lambda asked: verify(*(stands(name, **fields) for name in asked.ids))


def endorsing(explanation):
    def reply(asked):
        agreed = [{"id": id, "stance": "endorse", "explanation": explanation} for id in asked.ids]
        return report(positions=agreed)

    return reply


@pytest.mark.parametrize("doubt", [{"unproven": True}, {"confidence": 0.35}], ids=str)
@pytest.mark.parametrize("severity", ["critical", "warning"])
def test_an_unproven_concern_cannot_block(review_cart, model, doubt, severity):
    model.script = cast({CODE: against(fault(severity)), "verifier": ruling(**doubt)})
    result = review_cart("--members", CODE).json
    [found] = result["findings"]
    assert (found["evidence"], found["verified"]) == ("unproven", False)
    assert result["decision"] == ("reviewed" if severity == "critical" else "approved")


def test_an_unproven_critical_concern_holds_approval_whatever_the_votes(review_cart, model):
    model.script = cast({CODE: report([fault("critical")]), "verifier": ruling(unproven=True)})
    shown = " ".join(review_cart(form="text").out.split())
    result = review_cart().json
    assert result["cause"]["kind"] == Why.CRITICAL_CONCERN
    assert str(Reason.of(Why.CRITICAL_CONCERN, ids=result["findings"][0]["id"])) in shown
    [found] = result["findings"]
    assert found["evidence"] == "unproven"
    assert found["verifier_note"] and found["verifier_note"] in shown


def test_members_and_the_verifier_see_a_lint_finding_which_is_not_called_verified(
    review_cart, model, cart
):
    cart.commit({"flags.py": "def is_on(value):\n    return value is 'on'\n"})
    model.script = cast({CODE: against(fault())})
    findings = review_cart().json["findings"]
    assert {f["file"]: f["evidence"] for f in findings} == {
        "cart.py": "verified",
        "flags.py": "unverified",
    }
    assert asked_of(model, "verifier")
    assert all("flags.py:2 (ruff)" in asked.shared for asked in model.asked)


def test_findings_rank_by_evidence_then_severity_then_the_verifiers_confidence(
    review_cart, model, cart
):
    cart.commit({f"{name}.py": f"{name.upper()} = 1\n" for name in "abc"})
    found = [concern(f"{name}.py", 1, "= 1", f"{name} is wrong.") for name in "abc"]
    found[0] |= {"severity": "critical", "confidence": 1}
    views = [{"unproven": True}, {"confidence": 0.6}, {"confidence": 0.95}]
    model.script = cast(
        {
            CODE: against(*found),
            "verifier": lambda a: verify(
                *(stands(i, **v) for i, v in zip(a.ids, views, strict=True))
            ),
        }
    )
    assert [f["file"] for f in review_cart().json["findings"]] == ["c.py", "b.py", "a.py"]


@pytest.mark.parametrize(
    ("explanation", "consensus"),
    [
        ("I agree.", False),
        ("See cart.py:900.", False),
        ("It does `return total // count`.", False),
        ("Nothing guards cart.py:20.", True),
        (f"`{DIVISION}` has no guard.", True),
    ],
)
def test_an_endorsement_counts_only_if_it_cites_code(review_cart, model, explanation, consensus):
    slow = fault("critical", category="leak", confidence=0.8)
    model.script = cast({CODE: [against(slow)], SPEED: endorsing(explanation)})
    bug = review_cart().json["findings"][0]
    assert (bug["consensus"], bug["confidence"]) == (consensus, 0.96 if consensus else 0.8)


@pytest.mark.parametrize("order", [1, -1])
def test_the_verifier_folds_concerns_with_one_cause_and_both_texts_stay(review_cart, model, order):
    def folding(asked):
        one, other = asked.ids[::order]
        return verify(stands(one, same_as=other), stands(other))

    model.script = cast({CODE: against(fault()), TESTS: against(GAP), "verifier": folding})
    [found] = review_cart().json["findings"]
    assert (found["content"], found["members"]) == (fault()["content"], [CODE, TESTS])
    assert len(model.asked) == 5
    assert [claim["place"] for claim in found["claims"]] == ["", "cart.py:2"]
    assert f"cart.py:2: {GAP['content']}" in review_cart(form="text").out


@pytest.mark.parametrize("other", [{"unproven": True}, {"stands": False, "quote": "total = 0"}])
def test_a_concern_that_was_not_shown_is_not_folded_into_one_that_was(review_cart, model, other):
    def folding(asked):
        veto, gap = asked.ids
        return verify(stands(gap, same_as=veto), stands(veto, file="cart.py", **other))

    script = {CODE: against(fault("critical")), TESTS: against(GAP), "verifier": folding}
    model.script = cast(script)
    shown = [f for f in review_cart().json["findings"] if f["evidence"] == "verified"]
    assert [f["members"] for f in shown] == [[TESTS]]


@pytest.mark.parametrize(("unshown", "vetoed"), [([], True), ([1], False), ([2], True)])
def test_a_true_claim_does_not_carry_the_one_merged_with_it(review_cart, model, unshown, vetoed):
    mild = fault() | {"content": f"{fault()['content']} It is rare."}
    script = {CODE: against(fault("critical")), SPEED: report([mild])}
    model.script = cast(script | {"verifier": ruling(unshown=unshown)})
    result = review_cart("--protocol", "rapid-fire").json
    evidence = {tuple(f["members"]): f["evidence"] for f in result["findings"]}
    split = {(CODE,): "verified", (SPEED,): "verified"}
    split |= {([CODE, SPEED][number - 1],): "unproven" for number in unshown}
    assert evidence == (split if unshown else {(CODE, SPEED): "verified"})
    assert (result["decision"] == "changes_requested") == vetoed


@pytest.mark.parametrize(
    ("author", "category", "again"),
    [(CODE, "bug", []), (CODE, "n+1", [SPEED]), (CODE, "xss", [SECURITY]), (TESTS, "bug", [CODE])],
)
def test_only_the_members_of_its_field_judge_a_concern(review_cart, model, author, category, again):
    model.script = cast({author: against(fault(category=category))})
    review_cart()
    assert [a.role for a in model.asked if a.ids and a.role != "verifier"] == again


def test_nobody_is_asked_again_about_lines_that_it_accuses_itself(review_cart, model):
    other = fault(category="n+1") | {"content": "Each call sums every price anew."}
    model.script = cast({CODE: against(other), SPEED: against(fault())})
    assert len(review_cart().json["findings"]) == 2
    assert len(model.asked) == 5


def test_the_verifier_shares_the_change_but_not_the_members_instructions(review_cart, model):
    model.script = cast({CODE: against(fault())})
    review_cart()
    [member], [verifier] = asked_of(model, CODE), asked_of(model, "verifier")
    assert prompts.MEMBERS in member.shared
    assert prompts.MEMBERS not in verifier.text
    assert verifier.usage["cache_read_input_tokens"] > verifier.usage["cache_creation_input_tokens"]


def test_a_member_keeps_what_it_read_for_the_next_round(review_cart, model):
    looks = [use("read_file", path="cart.py", start=1, end=3)]
    model.script = cast({CODE: against(fault(category="xss")), SECURITY: looks})
    review_cart()
    later = asked_of(model, SECURITY)[-1]
    assert later.ids
    assert f"2 |     {GUARD}" in later.role_text


@pytest.mark.parametrize(
    ("category", "vetoes"),
    [("regression", True), ("Logic Error", True), ("leak", True), ("naming", False)],
)
def test_the_code_reviewers_veto_does_not_hang_on_the_word_bug(
    review_cart, model, category, vetoes
):
    model.script = cast({CODE: report([fault("critical", category=category)])})
    assert review_cart().json["reason"].startswith("Veto") == vetoes


def until_told(pause=0.0):
    """A member that would go on searching for ever."""

    def reply(asked):
        if "Call `report` now" in asked.text:
            return against(fault("critical"))
        time.sleep(pause)
        return use("search", query=GUARD)

    return lambda asked: reply(asked) if asked.role == CODE else approve(asked)


def test_a_member_near_its_last_turn_reports_what_it_has(review_cart, model):
    model.script = until_told()
    assert review_cart("--members", CODE).json["decision"] == "changes_requested"
    assert len(asked_of(model, CODE)) == 13


def test_a_member_near_the_end_of_its_time_reports_what_it_has(review_cart, model):
    model.script = until_told(pause=1)
    result = review_cart("--members", CODE, "--timeout", 3, "--depth", "deep").json
    assert (result["decision"], result["failed_members"]) == ("changes_requested", [])
    assert len(asked_of(model, CODE)) < 10


def test_a_member_near_the_end_of_the_money_reports_what_it_has(review_cart, model, configure):
    configure(limits={"usd_per_run": 0.3})
    model.script = until_told()
    result = review_cart("--members", CODE).json
    assert (result["decision"], result["failed_members"]) == ("changes_requested", [])
    assert len(asked_of(model, CODE)) == 2
