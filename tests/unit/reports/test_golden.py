"""Whole reports, word for word. `REWRITE_GOLDEN=1` writes their files again."""

import os
from pathlib import Path

import pytest

from council_bot.backtest import report as backtesting
from council_bot.backtest.history import Merged
from council_bot.backtest.results import Backtest, Result, Trial
from council_bot.backtest.tracing import Case
from council_bot.domain.finding import Claim, Proof
from council_bot.domain.pull_request import Dialect
from council_bot.domain.run import Consultation, Patch
from council_bot.domain.shipment import Risk, Shipment
from council_bot.domain.verdict import Criterion, Fix, Vote
from council_bot.fix import report as fixing
from council_bot.reports import pull, terminal
from council_bot.reports.layout import single_outcome, verdict_comment
from council_bot.reports.message import as_markdown, as_wiki
from council_bot.reports.words import TicketOutcome
from council_bot.ship import report as shipping
from tests.support import runs

GOLDEN = Path(__file__).with_name("golden")
GITHUB = Dialect(65_536, html=True, suggestions="github", ranges=True)


def two_pulls():
    approved = runs.make_verdict("approved")
    good = runs.make_run(id="run-2", pull=runs.make_pull("acme/web", 3), verdict=approved)
    rich = runs.rich_run()
    outcome = TicketOutcome("PAY-12", [good, rich], rich.verdict.criteria)
    return verdict_comment(outcome, "https://council.example/")


def history():
    body = Consultation(question="Shard by user?")
    asked = runs.make_run(id="run-2", kind="consult", verdict=None, consultation=body)
    return [asked.summary(), runs.rich_run().summary()]


def iterate():
    fixes = [
        Fix(finding="F-0a0b0c", state="applied", why="Passes `order_id` as a parameter."),
        Fix(finding="F-0d0e0f", state="fix-failed", why="The check `pytest` failed.", diff="-a"),
    ]
    rounds = [
        runs.make_run(
            kind="iterate", patch=Patch(commit="5e6f7a8b" * 5, fixes=fixes, checks=["ruff: ok"])
        )
    ]
    outcome = single_outcome(runs.run_with(runs.make_finding(), head="5e6f7a8b" * 5))
    outcome.runs[0].after_fixes = "unfixed"
    notes = [fixing.left_alone(runs.make_pull("acme/web", 3).ref)]
    account = fixing.account(rounds, [fixing.no_progress("acme/shop#12")], notes)
    return verdict_comment(outcome, None, account)


def ship():
    said = {"concern": "A refund can be paid twice.", "recommendation": "Lock the order."}
    shipment = Shipment(
        phase="plan",
        plan="1. Add the table `refunds`.\n2. Add POST /refunds/{id}.",
        plan_shown=True,
        waiting_for="a yes on the plan",
        deadline=runs.NOON,
        risks=[Risk(member="architect", phase="plan", level="high", resolved=True, **said)],
        log=["The work went back to the Builder.\nA check failed: pytest"],
        unread=["The attachment flow.pdf was not read."],
    )
    return shipping.progress_comment(runs.make_run(kind="ship", state="waiting", shipment=shipment))


def doubtful():
    """A local review, with the parts that `rich_run` lacks."""
    said = {"severity": "warning", "category": "bug", "confidence": 0.8}
    gap = Claim(id="F-1", member="test-strategist", content="No test.", place="test.py:2", **said)
    unproven = {"verified": False, "unproven": True, "verifier_note": "No caller was found."}
    shown = {"state": "met", "evidence": "shown", "proof": Proof(command="pytest -k refund")}
    vote = Vote(member="architect", decision="approve", confidence=0.8, weight=1, overruled=True)
    verdict = runs.make_verdict(
        overview="It adds refunds.",
        findings=[runs.make_finding(claims=[gap]), runs.make_finding("It may hang.", **unproven)],
        dropped=[runs.make_dropped("It divides by zero.", "ungrounded", "Its quote is not there.")],
        criteria=[Criterion(text="An order can be refunded", **shown)],
        votes=[vote],
    )
    return pull.summary(runs.make_run(pull=None, verdict=verdict), GITHUB)


def trial(digit, kind, *results):
    change = Merged(commit=digit * 40, base="0" * 40, message=f"Change {digit}", at=runs.NOON)
    fix = change.model_copy(update={"commit": "f" * 40, "message": "Fix it"})
    case = Case(
        kind=kind, change=change, evidence="Traced.", lines=9, fix=fix if kind == "fault" else None
    )
    presets = zip(("standard", "single"), results, strict=True)
    return Trial(case=case, results=[Result(preset=name, **fields) for name, fields in presets])


def backtest(*trials, **fields):
    about = {"id": "b1", "path": "/shop", "name": "shop", "limit": 10, "controls": None}
    about |= {"created_at": runs.NOON, "since": runs.NOON, "searched": 40, "usd_per_run": 5}
    whole = Backtest(presets=["standard", "single"], trials=list(trials), **about, **fields)
    return backtesting.for_the_terminal(whole).plain


def planned_backtest(**limits):
    return backtest(trial("1", "fault", {}, {}), first_round_usd=0.3, **limits)


def stopped_backtest():
    done = {"run": "run-1", "finished": True, "review_usd": 0.2, "seconds": 30}
    blocked, passed = done | {"decision": "changes_requested"}, done | {"decision": "approved"}
    return backtest(
        trial("1", "fault", blocked | {"judged_caught": True}, passed | {"judged_caught": False}),
        trial("2", "fault", passed | {"judged_caught": False, "overruled": True}, {}),
        trial("3", "control", blocked, passed),
        max_usd=1.1,
        stopped_at="cap",
        interruptions=1,
    )


REPORTS = {
    "verdict-on-a-ticket": lambda: as_wiki(two_pulls()),
    "verdict-on-a-pull-request": lambda: pull.summary(runs.rich_run(), GITHUB),
    "verdict-in-a-terminal": lambda: runs.in_a_terminal(runs.rich_run()).plain,
    "verdict-with-doubts": doubtful,
    "backtest-that-fits": lambda: planned_backtest(max_usd=100, usd_per_day=4),
    "backtest-over-its-cap": lambda: planned_backtest(max_usd=0.5),
    "backtest-that-stopped": stopped_backtest,
    "history-in-a-terminal": lambda: f"{terminal.history(history())}\n\n{terminal.history([])}",
    "iterate-on-a-ticket": lambda: as_wiki(iterate()),
    "ship-on-a-ticket": lambda: as_wiki(ship()),
    "ship-on-a-pull-request": lambda: as_markdown(ship(), GITHUB),
    "ship-in-a-terminal": lambda: terminal.plain(ship()),
}


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_reads_as_its_file(name):
    file, written = GOLDEN / f"{name}.txt", REPORTS[name]() + "\n"
    if os.environ.get("REWRITE_GOLDEN"):
        file.write_text(written, encoding="utf-8")
    assert written == file.read_text(encoding="utf-8")
