from council_bot.domain.verdict import Why
from tests.support.model import report
from tests.support.reviewing import CODE, cast, fault


def test_a_summary_says_what_changed_and_what_to_do(review_cart, model):
    said = report([fault("critical")], vote="request_changes", overview="It computes the mean")
    model.script = cast({CODE: said})
    lines = [line.strip() for line in review_cart(form="markdown").out.splitlines() if line]

    assert lines[1].endswith("It computes the mean")
    assert [asked.role for asked in model.asked if "In `overview`" in asked.text] == [CODE]
    cause = review_cart().json["cause"]
    assert (cause["kind"], cause["values"]["members"]) == (Why.VETO, CODE)
    assert CODE in lines[2] and cause["values"]["ids"] in lines[2]
    assert sum("divide by zero" in line for line in lines) == 1
    assert lines[-1].startswith("**Next:** fix")


def test_without_a_usable_overview_the_summary_has_none(review_cart, model):
    model.script = cast({CODE: report(overview={"not": "text"})})
    out = review_cart(form="markdown").out

    assert "Approved" in out
    assert "In short" not in out


def test_the_reason_names_the_open_concern(review_cart, model):
    model.script = cast({CODE: report([fault()], vote="request_changes")})
    result = review_cart().json

    assert result["cause"]["kind"] == Why.OPEN_CONCERN
    assert 'cart.py:20, "An empty list' in result["reason"]
