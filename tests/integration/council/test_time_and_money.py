import re
import threading

import pytest

from council_bot.review.coverage import UNREAD
from tests.support.model import concern, error, hang, report, use
from tests.support.reviewing import CODE, SPEED, STANDARD, cast, fault

# Only output is billed, so a call reserves its 16,000 tokens: one dollar.
PRICES = {"claude-sonnet-5-5": {"input": 0, "output": 62.5}}


def costing_a_dollar(reply):
    return type(reply)(reply.blocks, reply.stop_reason, output_tokens=16_000)


def states(result):
    return {file["path"]: (file["state"], file["why"]) for file in result["files"]}


def test_a_slow_member_is_left_behind_for_every_round(review_cart, model):
    model.script = cast({SPEED: hang(), CODE: [report([fault()])]})
    result = review_cart("--timeout", 1).json
    assert [failure["member"] for failure in result["failed_members"]] == [SPEED]
    assert "within 5 s" in result["failed_members"][0]["why"]
    assert (len(result["votes"]), [a.role for a in model.asked].count(SPEED)) == (3, 1)


def test_members_work_side_by_side(review_cart, model):
    all_asked = threading.Barrier(len(STANDARD) - 1, timeout=30)

    def script(asked):
        if asked is not model.asked[0]:
            all_asked.wait()
        return report()

    model.script = script
    assert len(review_cart().json["votes"]) == len(STANDARD)


@pytest.mark.parametrize("cap", ["usd_per_run", "usd_per_day"])
def test_members_side_by_side_cannot_pass_a_cap_together(review_cart, model, configure, cap):
    configure(prices=PRICES, limits={cap: 2.5})
    model.script, model.latency = lambda asked: costing_a_dollar(report()), 0.2
    result = review_cart().json
    assert (len(model.asked), result["usage"]["cost_usd"]) == (2, 2)
    assert (result["decision"], cap in result["reason"]) == ("incomplete", True)


@pytest.mark.parametrize(("cap", "answers"), [(0.9, 0), (1.5, 1), (2.7, 2)])
def test_text_with_a_token_for_every_byte_cannot_pass_a_cap(
    review_cart, cart, model, configure, monkeypatch, cap, answers
):
    monkeypatch.setattr("tests.support.model_rules.CHARACTERS_PER_TOKEN", 1)
    price = {"input": 10, "output": 0, "cache_read": 10, "cache_write": 10}
    configure(prices={"claude-sonnet-5-5": price}, limits={"usd_per_run": cap})
    cart.commit({"table.txt": ("17, 4, " * 20 + "\n") * 650})
    result = review_cart().json
    assert (len(result["votes"]), result["usage"]["cost_usd"] <= cap) == (answers, True)


def test_money_that_was_reserved_and_not_spent_goes_to_the_next_member(review_cart, configure):
    configure(prices=PRICES, limits={"usd_per_run": 1.5})
    assert len(review_cart().json["votes"]) == len(STANDARD)


def test_the_daily_cap_spans_runs_and_tool_turns(review_cart, model, configure):
    configure(prices=PRICES, limits={"usd_per_day": 3})
    model.script = lambda asked: costing_a_dollar(use("search", query="total"))
    assert [review_cart().code, review_cart().code, len(model.asked)] == [2, 2, 3]


def test_a_busy_server_is_asked_again(review_cart, model):
    model.script = cast({CODE: [error(529, retry_after=0)]})
    assert (review_cart("--members", CODE).code, len(model.asked)) == (0, 2)


def test_every_line_of_a_huge_change_reaches_each_member_within_the_window(
    review_cart, model, cart
):
    files = {
        f"area{f // 20}/file{f}.txt": "".join(
            f"row_{f}_{n} = what this row holds\n" for n in range(100)
        )
        for f in range(300)
    }
    cart.commit(files)
    result = review_cart("--preset", "pre-merge").json
    assert (result["decision"], len(result["files"])) == ("approved", 301)
    for vote in result["votes"]:
        shown = "".join(asked.shared for asked in model.asked if asked.role == vote["member"])
        rows = re.findall(r"\+ (row_\d+_\d+) ", shown)
        assert len(rows) == len(set(rows)) == 30_000
    for asked in model.asked:
        assert len(asked.text) / 2 + asked.body["max_tokens"] < 200_000
        assert all(path in asked.shared for path in files)


@pytest.fixture
def three_parts(cart, configure):
    """Three files that each need a part of their own, in a window that allows 2,000 tokens out."""
    cart.commit({"cart.py": None})
    names = ["auth/login.txt", "shop/order.txt", "tests/check.txt"]
    cart.commit({name: f"a line of {name}\n" * 350 for name in names})
    prices = {"claude-sonnet-5-5": {"input": 0, "output": 500}}
    return lambda **limits: configure(prices=prices, limits={"context_tokens": 12_000, **limits})


def test_r3_what_the_money_does_not_reach_is_unread_until_a_resume(review_cart, model, three_parts):
    def script(asked):
        bug = concern("tests/check.txt", 1, "a line of", "It is wrong.", "critical")
        found = asked.role == CODE and "+ a line of tests" in asked.shared
        return costing_a_dollar(report([bug] if found else []))

    model.script = script
    three_parts(usd_per_run=2.5)
    result = review_cart("--members", CODE).json
    assert result["decision"] == "reviewed"
    assert {path: state for path, state in states(result).items() if state[0] != "reviewed"} == {
        "tests/check.txt": ("unread", UNREAD["run_budget"])
    }
    three_parts(usd_per_run=10)
    assert review_cart("--resume", result["id"]).json["decision"] == "changes_requested"
    assert [asked.role for asked in model.asked].count(CODE) == 3


def test_a_part_that_runs_out_of_time_is_unread(review_cart, model, three_parts):
    three_parts()
    model.script = lambda asked: hang() if "+ a line of shop" in asked.shared else report()
    result = review_cart("--members", CODE, "--timeout", 1).json
    assert result["decision"] == "reviewed"
    assert states(result)["shop/order.txt"] == ("unread", UNREAD["timeout"])


def test_a_members_worst_part_is_its_vote(review_cart, model, three_parts):
    three_parts()
    bad = report([concern("shop/order.txt", 1, "a line of", "It is wrong.")], vote="comment")
    model.script = cast({CODE: lambda a: bad if "+ a line of shop" in a.shared else report()})
    assert review_cart("--members", CODE).json["score"] == 0.45


def test_tool_results_never_overflow_the_window(review_cart, model, three_parts):
    three_parts(usd_per_run=50)
    reading = use("read_file", path="shop/order.txt")
    model.script = lambda asked: reading + reading if asked.turn < 4 else report()
    assert review_cart("--members", CODE).code == 0
    assert max(len(a.text) / 3 + a.body["max_tokens"] for a in model.asked) < 12_000


@pytest.mark.parametrize("characters", [2.5, 2])
def test_the_tool_results_of_dense_code_fit_the_window_as_the_model_counts(
    review_cart, cart, model, configure, monkeypatch, characters
):
    monkeypatch.setattr("tests.support.model_rules.CHARACTERS_PER_TOKEN", characters)
    configure(limits={"context_tokens": 40_000})
    cart.commit({"table.txt": ("17, 4, " * 20 + "\n") * 200})
    reading = use("read_file", path="table.txt")
    model.script = lambda asked: reading + reading if asked.turn < 2 else report()
    assert review_cart("--members", CODE).code == 0
    last = model.asked[-1]
    assert last.turn == 2 and sum(last.usage.values()) + last.body["max_tokens"] < 40_000


@pytest.mark.parametrize("lines", [1, 1_000])
def test_a_dry_run_quotes_what_a_usual_model_bills(
    review_cart, cart, model, configure, monkeypatch, lines
):
    monkeypatch.setattr("tests.support.model_rules.CHARACTERS_PER_TOKEN", 2.5)
    configure(prices={"claude-sonnet-5-5": {"input": 10, "output": 0}})
    cart.commit({"table.txt": ("17, 4, " * 20 + "\n") * lines})
    quoted = review_cart("--members", CODE, "--dry-run").json["first_round_usd"]
    review_cart("--members", CODE)
    assert quoted == pytest.approx(model.billed_input * 10 / 1_000_000, rel=0.1)


def test_a_prompt_that_is_too_long_names_the_setting(review_cart, model, monkeypatch):
    monkeypatch.setattr("tests.support.model_rules.MAX_PROMPT_TOKENS", 100)
    result = review_cart("--members", CODE)
    assert result.json["decision"] == "incomplete" and "limits.context_tokens" in result.out
