"""A re-review is as strict as a first review."""

import pytest

from council_bot.domain.verdict import Reason, Why
from tests.support.model import approve, concern, error, refuted, report, verify
from tests.support.reviews import FILES, REFUND, division, finds, headlines, overdraft, standing
from tests.support.world import SHOP

HELD, BLOCKED = ["Reviewed, without approval"], ["Changes requested"]
MORE = {"more.py": "MORE = 1\n"}
RUN = "def run(text):\n    return eval(text)\n"
INJECTION = concern("run.js", 2, "eval(text)", "Anyone can run code.", "critical", "injection")


def shown_since(world, calls):
    return "\n".join(asked.shared for asked in world.model.asked[calls:])


def refuting(file, quote):
    return lambda a: verify(*(refuted(i, file, quote) for i in a.ids)) if a.ids else approve(a)


def test_a_file_that_was_unread_is_read_once_it_can_be(world):
    pull = world.pull("PAY-1", {"refund.py": f"{REFUND}DATA = '{'x' * 60_000}'\n"})
    world.move("PAY-1")
    assert headlines(world) == HELD
    world.model.script = finds(overdraft())
    world.push(pull, FILES)
    assert headlines(world) == BLOCKED


def test_a_file_that_was_unread_beside_others_is_read_whole(world):
    pull = world.pull("PAY-1", {"refund.py": f"{REFUND}DATA = '{'x' * 60_000}'\n", **MORE})
    world.move("PAY-1")
    calls = len(world.model.asked)
    world.push(pull, FILES)
    assert "order.balance -= amount" in shown_since(world, calls)
    assert "MORE = 1" not in shown_since(world, calls)


@pytest.mark.parametrize("kind", ["question", "concern"])
def test_a_milder_entry_never_covers_a_graver_one(world, pull, kind):
    world.model.script = finds(division(type=kind, severity="info"))
    world.move("PAY-1")
    raised = report([division()], vote="request_changes")
    world.model.script = lambda a: approve(a) if a.role in ("verifier", "code-reviewer") else raised
    world.push(pull, {"refund.py": REFUND.replace("len(orders)", "len(orders or [])")})
    assert headlines(world) == BLOCKED


def test_dismissing_a_nit_does_not_dismiss_a_warning(world, pull):
    world.model.script = finds(division(severity="info"))
    world.move("PAY-1")
    world.command("PAY-1", f"/jira:dismiss {standing(world)[0].id} too small")
    world.model.script = finds(division())
    world.push(pull, {"refund.py": REFUND.replace("len(orders)", "len(orders or [])")})
    assert [finding.severity for finding in standing(world)] == ["warning"]


@pytest.mark.parametrize("caller_is_in", ["main", "the pull request"])
def test_what_a_push_broke_is_new_wherever_it_shows(world, caller_is_in):
    caller = {"shop.py": "def close(order):\n    return refund(order, 5).id\n"}
    world.github.push(SHOP, "main", caller if caller_is_in == "main" else MORE)
    pull = world.pull("PAY-1", FILES | caller)
    world.move("PAY-1")
    world.model.script = finds(concern("shop.py", 2, "refund(order, 5).id", "It is None now."))
    world.push(pull, {"refund.py": REFUND.replace("    return order\n", "")})
    assert [finding.place for finding in standing(world)] == ["shop.py:2"]
    assert headlines(world) != ["Approved"]


def test_a_push_that_removes_the_pull_requests_own_check_can_be_blocked(world, approved):
    gone = concern("refund.py", 3, "order.save()", "It is no longer saved.", "critical")
    world.model.script = finds(gone)
    world.push(approved, {"refund.py": REFUND.replace("    order.save()\n", "")})
    assert headlines(world) == BLOCKED


@pytest.mark.parametrize(
    ("after", "quote"),
    [
        (f"# Safe.\n{RUN}", "eval(text)"),
        (RUN.replace("eval(text)", "eval(text)  # safe"), "eval(text)  # safe"),
        (RUN.replace("    return", "    # Checked by the caller.\n    return"), "# Checked by"),
        (RUN.replace("    return", '    """Checked above."""\n    return'), "Checked above."),
    ],
)
def test_a_comment_fixes_nothing(world, after, quote):
    pull = world.pull("PAY-1", {"run.py": RUN})
    world.model.script = finds(INJECTION | {"file": "run.py"}, member="security-auditor")
    world.move("PAY-1")
    world.model.script = refuting("run.py", quote)
    world.push(pull, {"run.py": after})
    assert headlines(world) == BLOCKED
    assert "Fixed" not in world.said("PAY-1")[0]


@pytest.mark.parametrize("call", ["ast.literal_eval(text)", "int(text)"])
def test_changed_code_is_fixed(world, call):
    pull = world.pull("PAY-1", {"run.py": RUN})
    world.model.script = finds(INJECTION | {"file": "run.py"}, member="security-auditor")
    world.move("PAY-1")
    world.model.script = refuting("run.py", call)
    world.push(pull, {"run.py": "import ast\n" + RUN.replace("eval(text)", call)})
    assert headlines(world) == ["Approved"]


def test_code_that_moves_to_another_file_takes_its_finding_along(world, vetoed):
    padding = "".join(f"STEP_{number} = {number}\n" for number in range(60))
    world.model.script = finds()
    world.push(vetoed, {"refund.py": None, "money.py": padding + REFUND})
    assert [finding.place for finding in standing(world)] == ["money.py:62"]


def test_a_finding_on_a_deleted_file_stands_until_the_file_is_back(world):
    world.github.push(SHOP, "main", FILES)
    pull = world.pull("PAY-1", {"refund.py": None, **MORE})
    world.model.script = finds(overdraft(content="Nothing lowers the balance any more."))
    world.move("PAY-1")
    world.model.script = finds()
    world.push(pull, {"more.py": "MORE = 2\n"})
    assert headlines(world) == BLOCKED
    world.model.script = refuting("refund.py", "order.balance -= amount")
    world.push(pull, FILES)
    assert headlines(world) == ["Approved"]


def test_an_unusable_critical_concern_outlives_a_push_until_it_is_dismissed(world, pull):
    world.model.script = finds(overdraft(quote="balance - amount"))
    world.move("PAY-1")
    world.model.script = finds()
    world.push(pull, MORE)
    [unusable] = world.runs()[0].verdict.dropped
    assert headlines(world) == HELD
    assert unusable.content in world.model.asked[-1].shared
    world.command("PAY-1", f"/jira:dismiss {unusable.id} there is no such code", "lead")
    assert world.jira.labels("PAY-1") == ["council-approved"]


def test_a_lighter_review_lifts_nothing_on_that_commit(world, pull):
    world.model.script = lambda a: error(400) if a.role == "security-auditor" else approve(a)
    world.move("PAY-1")
    world.command("PAY-1", "/jira:review", "visitor")
    assert (world.jira.labels("PAY-1"), world.status(pull)) == (["council-reviewed"], "failure")
    verdict = world.verdict_in(world.said("PAY-1")[-1])
    silent = str(Reason.of(Why.SILENT_VETO_HOLDER, member="security-auditor"))
    assert (verdict.cause.kind, verdict.stricter.reason) == (Why.STRICTER_REVIEW, silent)
    assert silent in world.said("PAY-1")[-1]
    world.model.script = approve
    world.command("PAY-1", "/jira:council")
    assert world.status(pull) == "success"


def test_a_push_after_a_held_lighter_review_gets_the_projects_own_preset(world, pull):
    world.model.script = lambda a: error(400) if a.role == "security-auditor" else approve(a)
    world.move("PAY-1")
    world.command("PAY-1", "/jira:review", "visitor")
    world.push(pull, MORE)
    assert (world.runs()[0].plan.preset, world.status(pull)) == ("standard", "failure")


def test_a_dismissal_counts_for_the_stricter_review_too(world, pull):
    world.model.script = finds(division(), member="security-auditor")
    world.move("PAY-1")
    world.command("PAY-1", "/jira:review")
    assert world.status(pull) == "failure"
    world.command("PAY-1", f"/jira:dismiss {standing(world)[0].id} there is always an order")
    assert world.status(pull) == "success"
