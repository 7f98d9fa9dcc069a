import json

import pytest
import yaml

from council_bot.config.council import Council
from council_bot.reports.rules import NO_RULES
from tests.support.model import concern, refuted, report, verify
from tests.support.pages import signed_in
from tests.support.reviewing import CODE, SECURITY, TOKEN, cast
from tests.support.runs import in_a_terminal
from tests.support.world import SHOP, lines_with, tells

SCRIPT = {"scripts/load.py": "ready = True\nprint(rows)\n"}
RULE = "Scripts may print <b>freely</b>."


def printing(severity="warning", **more):
    return concern("scripts/load.py", 2, "print(rows)", "It prints the rows.", severity, **more)


def rules(world):
    return [rule for book in world.wiring.archive.rules.books() for rule in book.rules]


@pytest.fixture
def rule(world):
    world.pull("PAY-1", SCRIPT)
    world.command("PAY-1", f"/jira:remember paths:scripts/ {RULE}")
    (kept,) = rules(world)
    return kept


def test_a_rule_is_kept_listed_exported_and_forgotten(world, rule, council_bot):
    assert lines_with(world.said("PAY-1")[-1], rule.id, "scripts/", RULE)
    (listed,) = json.loads(council_bot("rules", "--format", "json").out)
    assert (listed["who"], listed["where"][-5:]) == (rule.who, "PAY-1")
    assert f"{rule.id}  {RULE}" in council_bot("rules", "Acme/Shop").out
    assert council_bot("rules", "acme/other").code == 2
    exported = Council(**yaml.safe_load(council_bot("rules", "--format", "yaml").out)["council"])
    assert [(each.text, each.paths) for each in exported.instructions] == [(RULE, ("scripts/",))]
    page = signed_in(world.wiring).get("/rules").text
    assert rule.id in page and "&lt;b&gt;freely" in page and "<b>" not in page

    world.command("PAY-1", f"/jira:forget {rule.id.upper()}.")
    assert world.said("PAY-1")[-1].startswith("Forgotten.")
    assert tells(council_bot("rules").out, NO_RULES)


def test_members_get_a_rule_only_for_its_paths_and_a_change_of_rules_ends_reuse(world, rule):
    world.pull("PAY-2", {"app.py": "x = 1\n"})
    world.move("PAY-2")
    assert not any(RULE in asked.text for asked in world.model.asked)

    world.model.asked.clear()
    world.move("PAY-1")
    assert world.model.asked and all(RULE in asked.text for asked in world.model.asked)

    world.model.asked.clear()
    world.command("PAY-1", "/jira:council")
    assert not world.model.asked
    world.command("PAY-1", f"/jira:forget {rule.id}")
    world.command("PAY-1", "/jira:council")
    assert world.model.asked and not any(RULE in asked.text for asked in world.model.asked)


def test_a_new_rule_silences_a_standing_finding_and_the_report_names_it(world):
    world.pull("PAY-1", SCRIPT)
    world.model.script = cast({CODE: report([printing()], vote="request_changes")})
    world.move("PAY-1")
    (finding,) = [f for f in world.runs()[0].verdict.findings if not f.analyzer]
    world.command("PAY-1", f"/jira:remember {RULE}")
    (rule,) = rules(world)
    world.model.script = cast({CODE: report([printing(silenced_by=rule.id)])})
    world.command("PAY-1", "/jira:council")

    verdict = world.runs()[0].verdict
    assert verdict.decision == "approved"
    assert [(f.id, f.cause) for f in verdict.dropped] == [(finding.id, "silenced")]
    assert "1 silenced" in world.said("PAY-1")[-1]
    assert f"The rule {rule.id}, from {rule.who}: {RULE}" in in_a_terminal(world.runs()[0]).plain


def test_a_finding_names_the_rule_that_raised_it_and_goes_with_it(world, rule):
    world.model.script = cast({CODE: report([printing(rule=rule.id)], vote="request_changes")})
    world.move("PAY-1")
    assert f"rule {rule.id}" in world.said("PAY-1")[-1]
    assert f"The rule {rule.id}, from {rule.who}: {RULE}" in in_a_terminal(world.runs()[0]).plain

    world.model.script = cast({})
    world.command("PAY-1", f"/jira:forget {rule.id}")
    world.command("PAY-1", "/jira:council")
    assert [f.cause for f in world.runs()[0].verdict.dropped] == ["withdrawn"]


def test_no_rule_silences_a_veto_or_the_scanner_and_none_can_be_made_up(world, rule):
    def refute(asked):
        said = {"explanation": f"{rule.id} allows it."}
        return verify(*(refuted(id, "scripts/load.py", "ready = True", **said) for id in asked.ids))

    invented = concern("scripts/key.py", 1, "key = ", "Name it.", "info", silenced_by="R-000000")
    veto = report([printing("critical", silenced_by=rule.id), invented], vote="request_changes")
    world.model.script = cast({SECURITY: veto, "verifier": refute})
    world.pull("PAY-2", SCRIPT | {"scripts/key.py": f'key = "{TOKEN}"\n'})
    world.move("PAY-2")

    verdict = world.runs()[0].verdict
    assert {c.member for f in verdict.findings for c in f.vetoes} == {SECURITY, "secrets-scanner"}
    assert (verdict.decision, verdict.dropped) == ("changes_requested", [])


@pytest.mark.parametrize(
    ("text", "author", "answer"),
    [
        ("/jira:remember Anything goes.", "passerby", "may not have a rule remembered"),
        ("/jira:remember paths:src/", "author", "Write the rule on the same line"),
        ("/jira:remember paths:*.{ts,tsx} No any.", "author", "with commas between them"),
        ("/jira:remember " + "long " * 120, "author", "at most 500 characters"),
        ("/jira:forget", "author", "Give the id of one rule"),
        ("/jira:forget R-000000", "author", "There is no rule R-000000 here"),
    ],
    ids=range(6),
)
def test_a_command_that_cannot_be_followed_gets_one_clear_answer(world, text, author, answer):
    world.jira.add_user("passerby")
    world.pull("PAY-1", SCRIPT)
    world.command("PAY-1", text, author)
    (said,) = world.said("PAY-1")
    assert answer in said
    assert not rules(world)


@pytest.mark.parametrize(
    ("reason", "offered"), [("We always print in scripts", True), ("This file goes away", False)]
)
def test_a_general_reason_brings_an_offer_and_nothing_is_learned(world, reason, offered):
    world.pull("PAY-1", SCRIPT)
    world.model.script = cast({CODE: report([printing()], vote="request_changes")})
    world.move("PAY-1")
    (finding,) = [f for f in world.runs()[0].verdict.findings if not f.analyzer]
    world.command("PAY-1", f"/jira:dismiss {finding.id} {reason}")

    assert (f"/jira:remember {reason}" in "".join(world.said("PAY-1"))) == offered
    assert not rules(world)


def test_without_jira_a_dismissal_becomes_a_rule_that_the_next_pull_request_gets(world):
    def opened(branch):
        world.github.push(SHOP, branch, SCRIPT)
        return world.github.open_pull(SHOP, branch, "Load the rows")

    def answer_to(text):
        world.github.comment(pull, "author", text)
        world.settle(after=1)
        return pull.comments[-1].body

    world.model.script = cast({CODE: report([printing()], vote="request_changes")})
    pull = opened("first")
    world.without_jira({"match": SHOP, "review": "all"})
    world.settle()
    (finding,) = [f for f in world.runs()[0].verdict.findings if not f.analyzer]
    offer = answer_to(f"/jira:dismiss {finding.id} We always print in scripts")
    assert "`/jira:remember We always print in scripts`" in offer
    assert not rules(world)

    assert "Remembered." in answer_to("/jira:remember paths:**/*.py, *.sh We always print.")
    (rule,) = rules(world)
    assert (rule.paths, rule.who, rule.where) == (("**/*.py", "*.sh"), "author", pull.url)

    world.model.asked.clear()
    opened("second")
    world.settle(after=1)
    assert f"({rule.id}):\n> We always print." in world.model.asked[0].text
