import pytest
from hypothesis import example, given

from council_bot.domain.shipment import Shipment
from council_bot.domain.verdict import Criterion
from council_bot.reports import terminal, words
from council_bot.reports.layout import single_outcome, verdict_comment
from council_bot.reports.message import as_wiki, paragraph
from council_bot.reports.outline import length, spans
from council_bot.reports.text import marker_of, stamp_wiki
from council_bot.reports.words import TicketOutcome
from council_bot.ship import report as shipping
from council_bot.tickets.commands import parse_command
from tests.support import runs
from tests.support.markup import markup


def two_pulls(**fields):
    good = runs.make_run(
        id="run-2", pull=runs.make_pull("acme/web", 3), verdict=runs.make_verdict("approved")
    )
    return TicketOutcome("PAY-12", [good, runs.rich_run()], **fields)


def links_in(item):
    return [span.url for span in spans(item.line) if span.url]


def part_with(kind, parts):
    return next(part for part in parts if part.items[0].kind == kind)


def test_the_worst_decision_is_on_top_and_each_pull_has_a_line():
    parts = verdict_comment(two_pulls(), "https://council.example/")
    assert parts[0].headline == "changes_requested"
    assert [links_in(item) for item in part_with("pull request", parts).items] == [
        ["https://git.example/acme/shop/pull/12", "https://council.example/runs/run-1"],
        ["https://git.example/acme/web/pull/3", "https://council.example/runs/run-2"],
    ]


@pytest.mark.parametrize(("reused", "cost"), [(set(), "$0.84"), ({"run-2"}, "$0.42")])
def test_a_reused_run_costs_nothing_this_time(reused, cost):
    assert cost in terminal.ticket_report(two_pulls(reused=reused)).plain.splitlines()[-1]


def test_a_finding_is_one_line_and_one_that_is_settled_is_only_counted():
    run = runs.rich_run()
    parts = verdict_comment(single_outcome(run), None)
    items = part_with(words.kind(run.verdict.findings[0]), parts).items
    assert [(item.details, item.code) for item in items] == [((), None)] * 3
    assert not any(finding.content in terminal.plain(parts) for finding in run.verdict.dropped)


def test_the_preface_stands_under_the_headline_as_it_was_given():
    preface = paragraph(["Pushed *one* fix."], ["Round 1."])
    first = verdict_comment(two_pulls(), None, [preface])[0]
    assert (first.headline, first.items) == ("changes_requested", preface.items)


def test_r1_five_findings_over_all_pulls_are_shown_and_the_rest_counted():
    warning = runs.make_finding("A warning.")
    critical = [runs.make_finding(f"Blocker {n}.", severity="critical") for n in range(7)]
    blocked = runs.run_with(*critical, id="run-2", pull=runs.make_pull("acme/web", 3))
    parts = verdict_comment(TicketOutcome("PAY-12", [runs.run_with(warning), blocked]), None)
    blocker = words.kind(critical[0])
    part = part_with(blocker, parts)
    assert [item.kind for item in part.items] == [blocker] * 5
    assert [item.kind for item in part.left_out] == [blocker, blocker, words.kind(warning)]


def test_a_path_is_quoted_in_its_link():
    run = runs.run_with(runs.make_finding(file="app/[id] #1/{line}.tsx"))
    comment = as_wiki(verdict_comment(single_outcome(run), None))
    assert "/app/%5Bid%5D%20%231/%7Bline%7D.tsx#L10]" in comment


@pytest.mark.parametrize(
    ("run", "command"),
    [
        (runs.rich_run(), "{{/jira:iterate}}"),
        (runs.failed_run(), "{{/jira:council}}"),
        (runs.make_run(ticket="PAY-12", verdict=runs.make_verdict("approved")), "{{/jira:ship}}"),
        (runs.make_run(verdict=runs.make_verdict("reviewed")), "{{/jira:council fresh}}"),
    ],
)
def test_the_next_command_fits_the_decision(run, command):
    assert command in as_wiki(verdict_comment(single_outcome(run), None))


def test_a_ticket_with_no_runs_says_so():
    parts = verdict_comment(TicketOutcome("PAY-12", notes=["A draft was skipped."]), None)
    assert parts[0].items[0].line == [words.NO_PULLS]
    assert part_with("note", parts).items[0].line == ["A draft was skipped."]


@given(markup)
@example("/jira:ship")
@example("`jira:iterate`")
def test_untrusted_text_gives_no_command_and_no_marker(text):
    comment = as_wiki(verdict_comment(single_outcome(runs.run_saying(text)), None))
    assert parse_command(comment) is None
    assert marker_of(comment) is None


@pytest.mark.parametrize("pulls", [1, 300])
@pytest.mark.parametrize("noise", ["_[{", "😀"])
def test_j10_a_huge_verdict_fits_and_says_what_was_left_out(pulls, noise):
    text = noise * 200
    findings = [runs.make_finding(f"{n}{text}", severity="critical") for n in range(50)]
    reviewed = [runs.run_with(*findings, notes=[text])]
    reviewed += [runs.failed_run(text, id=f"failed-{n}") for n in range(pulls - 1)]
    outcome = TicketOutcome("PAY-12", reviewed, [Criterion(text=text, explanation=text)] * 40)
    comment = stamp_wiki(as_wiki(verdict_comment(outcome, None)), "verdict-" + "a" * 64)
    assert length(comment) <= 32_767
    assert comment.startswith(f"h3. (x) {words.DECISIONS['changes_requested']}\n")
    assert comment.count("{color:#") == comment.count("{color}")
    assert words.counted(45, words.kind(findings[0])) in comment
    assert "{{/jira:iterate}}" in comment


def test_a_huge_plan_is_cut_and_the_status_and_the_next_command_stay():
    plan = "\n".join(f"Step {n} " + "_[{" * 100 for n in range(200))
    shipment = Shipment(phase="plan", plan=plan, plan_shown=True)
    run = runs.make_run(kind="ship", state="failed", error="No key.", shipment=shipment)
    comment = stamp_wiki(as_wiki(shipping.progress_comment(run)), "ship-" + "a" * 64)
    assert length(comment) <= 32_767
    left_out = words.counted(200 - comment.count("Step"), "step")
    for kept in [shipping.status_line(run), run.error, left_out, "{{/jira:ship}}"]:
        assert kept in comment


def test_the_output_of_a_failed_build_has_no_ruled_lines():
    run, output = runs.make_run(shipment=Shipment()), f"FAIL: test_a\n{'-' * 900}\n1 == 2"
    assert "FAIL: test_a 1 == 2" in shipping.failed_build(run, 5, "A check failed.", output)


def test_a_fixed_nit_is_counted():
    nit = runs.make_dropped("An import is unused.", "fixed", "It is gone.", severity="info")
    run = runs.make_run(verdict=runs.make_verdict("approved", dropped=[nit]))
    assert "1 fixed" in as_wiki(verdict_comment(single_outcome(run), None))
