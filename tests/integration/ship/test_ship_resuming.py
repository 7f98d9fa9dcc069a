import pytest

from council_bot.ship import report
from council_bot.ship.checkpoint import RAISED_BEFORE
from council_bot.work.guard import Guard
from council_bot.work.services import Services
from tests.support.building import BRANCH, KEY, PLAN, RIGHT, WRONG, done, risk, write
from tests.support.model import use
from tests.support.world import SHOP, Killed


@pytest.fixture
def eventful(shop, monkeypatch):
    """A question, a high risk, a migration, a failing check, and a merge."""
    crew = shop.crew
    crew.voices["plan", "builder"] = lambda a: "answered" not in a.shared and done("", "In cents?")
    crew.voices["plan checkpoint", "security-auditor"] = lambda asked: (
        RAISED_BEFORE not in asked.role_text and risk("Floats lose cents.")
    )
    crew.turns = {
        "plan": [done(PLAN)],
        "schema": [write("migrations/001.sql", "-- totals\n")],
        "build": [write("shop.py", WRONG)],
        "mend": [use("edit", path="shop.py", old="# BROKEN\n", new="")],
    }
    shop.set(merge=True)
    monkeypatch.setattr("council_bot.service.dispatch.MOST_CRASHES", 100)


def ships_once(shop):
    assert "In cents?" in shop.ship()
    shop.jira.comment(KEY, "author", "Yes.")
    shop.later()
    assert shop.state == "a person's approval"
    shop.github.approve(shop.pull, "lead")
    shop.later()
    assert shop.state == "done"
    world, pull = shop.world, shop.pull
    assert (shop.branches, len(shop.github.commits(SHOP, BRANCH))) == ([BRANCH], 2)
    assert (pull.merged, shop.read("shop.py"), shop.jira.status(KEY)) == (True, RIGHT, "In Review")
    assert (len(world.said(KEY)), len(world.runs("ship")), len(world.runs())) == (1, 1, 1)
    assert (len(world.runs("consult")), len(shop.run.shipment.risks)) == (4, 1)
    assert shop.crew.repeated() == []


def test_a_run_killed_at_each_step_doubles_nothing(shop, eventful, monkeypatch):
    save, deaths = Services.save, []

    def save_or_die(services, run, guard):
        """Just before each step is recorded, and again just after."""
        shipment = run.shipment
        step = shipment and (shipment.phase, shipment.step, run.state, run.patch.commit)
        if step and (step, "before") not in deaths:
            deaths.append((step, "before"))
            raise Killed
        save(services, run, guard)
        if step and step[0] != "preflight" and (step, "after") not in deaths:
            deaths.append((step, "after"))
            raise Killed

    monkeypatch.setattr(Services, "save", save_or_die)
    ships_once(shop)
    phases = {"preflight", "plan", "schema", "build", "pre-done", "pull", "ci", "review", "merge"}
    assert {step[0] for step, _ in deaths} == phases


def test_a_run_killed_after_each_kind_of_write_doubles_nothing(shop, eventful, monkeypatch):
    write, deaths = Guard.write, set()

    def write_and_die(guard, action, *arguments, **options):
        result = write(guard, action, *arguments, **options)
        if action.__name__ not in deaths:
            deaths.add(action.__name__)
            raise Killed
        return result

    monkeypatch.setattr(Guard, "write", write_and_die)
    ships_once(shop)
    assert deaths >= {"add_comment", "push", "open_pull", "transition", "merge"}


@pytest.mark.parametrize("phase", ["build", "plan checkpoint"])
def test_the_calls_of_a_killed_worker_are_in_the_cost(shop, monkeypatch, phase):
    save, deaths = Services.save, []

    def save_or_die(services, run, guard):
        if shop.crew.asked(phase) and not deaths:
            deaths.append(run.id)
            raise Killed
        save(services, run, guard)

    monkeypatch.setattr(Services, "save", save_or_die)
    shop.ship()
    assert shop.state == "done"
    spent = shop.world.wiring.spending.spent(shop.world.now().date())
    assert deaths and report.cost(shop.run) == pytest.approx(spent, abs=1e-5)


def test_a_lost_ship_that_waits_under_a_verdict_no_longer_promises_a_merge(shop):
    shop.set(merge=True)
    shop.ship()
    assert shop.state == "a person's approval"
    shop.world.ledger.client.flushall()
    shop.later()
    assert shop.world.said(KEY)[0].startswith("Interrupted.")
