import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from council_bot.domain.run import Advice, Consultation
from council_bot.reports import terminal
from council_bot.reports.layout import single_outcome, verdict_comment
from council_bot.reports.text import safe
from council_bot.reports.words import DECISIONS, DOT, TicketOutcome
from tests.support import runs
from tests.support.markup import markup

REORDERING = {"LRO", "RLO", "LRE", "RLE", "PDF", "LRI", "RLI", "FSI", "PDI"}


def assert_harmless(text):
    for char in set(text) - {"\n", "\t"}:
        assert unicodedata.category(char) not in {"Cc", "Cs", "Zl", "Zp"}
        assert unicodedata.bidirectional(char) not in REORDERING


@given(markup | st.text(st.characters(exclude_categories=())))
def test_safe_text_cannot_steer_a_terminal(text):
    assert_harmless(safe(text))
    assert safe(safe(text)) == safe(text)


@given(markup)
def test_no_report_can_steer_a_terminal(text):
    run = runs.run_saying(text)
    advice = [Advice(member=text, risk="low", concern=text)]
    run.consultation = Consultation(question=text, advice=advice)
    for written in [
        runs.in_a_terminal(run),
        terminal.advice(run),
        terminal.history([run.summary()]),
    ]:
        assert_harmless(written.plain)
    assert_harmless(terminal.plain(verdict_comment(single_outcome(run), None)))


def test_a_report_fits_80_columns():
    text = runs.in_a_terminal(runs.rich_run()).plain
    assert max(map(len, text.splitlines())) <= 80


def test_an_incomplete_run_says_how_to_continue():
    assert "council-bot review --resume run-1" in runs.in_a_terminal(runs.failed_run()).plain
    assert "--resume" not in runs.in_a_terminal(runs.rich_run()).plain


def test_a_ticket_report_names_the_ticket_and_each_pull():
    other = runs.failed_run(id="run-2", pull=runs.make_pull("acme/web", 3))
    text = terminal.ticket_report(TicketOutcome("PAY-12", [other, runs.rich_run()])).plain
    assert text.startswith(f"PAY-12: {DECISIONS['changes_requested']}\n")
    assert f"acme/web#3{DOT}{DECISIONS['incomplete']}" in text
    assert "--resume run-2" in text


def test_advice_is_three_lines_from_each_member():
    advice = [
        Advice(member="architect", risk="high", concern="A\ncycle.", recommendation="Cut. " * 40),
        Advice(member="db-whisperer", risk=None, concern="No answer in time."),
    ]
    asked = Consultation(question="Shard by user?", advice=advice)
    lines = terminal.advice(runs.make_run(kind="consult", consultation=asked)).plain.splitlines()
    assert lines[:3] == ["architect", "[Risk]: high", "[Concern]: A cycle."]
    assert lines[3] == "[Recommendation]:" + " Cut." * 40
    assert lines[4:7] == ["", "db-whisperer", "[Risk]: unknown"]
