import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from council_bot.ship.report import status_line
from tests.support.building import KEY, Crew, done, write
from tests.support.faults import writes
from tests.support.model import approve, hang, report, use
from tests.support.needs import ROOT
from tests.support.reviewing import command_process
from tests.support.reviews import FILES, finds, overdraft
from tests.support.world import SHOP, lines_with


def test_ship_builds_a_ticket_and_prints_its_comment(shop, world, council_bot):
    result = council_bot("ship", "pay-1")
    assert (result.code, shop.pull.title) == (0, f"{KEY} Total an order")
    assert shop.state == "done" and status_line(shop.run) in result.out
    statuses = [line for line in result.err.splitlines() if line.startswith("Shipping ")]
    assert statuses and status_line(shop.run) not in statuses
    assert all(line != following for line, following in pairwise(statuses))
    assert result.out.lower().count("cost") == 1
    assert (len(world.said(KEY)), shop.jira.status(KEY)) == (1, "In Review")
    assert "has ended" in council_bot("ship", "--resume", shop.run.id).err


def test_a_dry_run_is_the_preflight_alone(shop, world, council_bot):
    result = council_bot("ship", KEY, "--dry-run")
    assert result.code == 0 and lines_with(result.out, SHOP, "main")
    shop.jira.edit(KEY, description="")
    result = council_bot("ship", KEY, "--dry-run")
    assert result.code == 2 and lines_with(result.err, KEY, "description")
    assert (world.model.asked, world.runs("ship"), world.said(KEY)) == ([], [], [])
    assert writes(shop.github) == []


def test_resume_goes_on_after_an_answer_in_the_same_comment(shop, world, council_bot):
    shop.crew.says("plan", "builder", done("Unclear.", "In cents?"))
    asked = council_bot("ship", KEY)
    assert (asked.code, "In cents?" in asked.out) == (1, True)
    assert f"council-bot ship --resume {shop.run.id}" in asked.err
    assert "is about PAY-1" in council_bot("ship", "PAY-2", "--resume", shop.run.id).err
    shop.jira.comment(KEY, "author", "Yes.")
    assert council_bot("ship", "--resume", shop.run.id).code == 0
    assert (len(world.said(KEY)), len(world.runs("ship"))) == (1, 1)


def test_changes_requested_exit_with_1(shop, council_bot):
    shop.open_pull(FILES)
    shop.crew.otherwise = finds(overdraft(), member="generalist")
    assert council_bot("ship", KEY).code == 1


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ([], "Name the ticket to ship"),
        (["acme/shop#1"], "Name the ticket to ship"),
        (["PAY-404"], "PAY-404"),
        (["--resume", "nothing"], "No ship run has the id nothing"),
    ],
)
def test_a_wrong_argument_is_named(shop, council_bot, arguments, told):
    result = council_bot("ship", *arguments)
    assert (result.code, told in result.err) == (2, True)


def demo(*flags):
    command = [sys.executable, "-m", "workers.cli", "demo", "--once", "--flow", "ship", *flags]
    # The demo's checks call `python`.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": ROOT, "env": os.environ | {"PATH": path}, "stdin": subprocess.DEVNULL}
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_demo_ships_a_pull_request_with_no_model():
    out = demo("--no-model")
    for told in (
        "/jira:ship",
        "Shipping is done.",
        "Pushed the fix",
        "Without a model",
        "In Review",
    ):
        assert told in out
    assert out.count("CI passed") == 2


def test_the_demo_builds_a_ticket_from_nothing_with_a_gateways_token(model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", os.environ["ANTHROPIC_API_KEY"])
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    crew = Crew(model)
    added = 'def total_spent(db, customer):\n    query = "SELECT TOTAL(cents) FROM orders'
    added += ' WHERE customer = ?"\n    return db.execute(query, (customer,)).fetchone()[0]\n\n\n'
    crew.turns["build"] = [
        use("edit", path="shop/orders.py", old="def find(", new=added + "def find("),
        write("tests/test_total.py", "from shop.orders import total_spent\n\nassert total_spent\n"),
    ]
    met = {"state": "met", "file": "shop/orders.py", "quote": "def total_spent(db, customer):"}
    criteria = [met | {"number": number, "explanation": "It sums them."} for number in (2, 3)]
    crew.otherwise = lambda a: approve(a) if a.role == "verifier" else report(criteria=criteria)
    out = demo()
    for told in ("Opened acme/shop#1", "Shipping is done.", "In Review | council-approved"):
        assert told in out, out


def test_sigterm_during_the_build_ends_the_run_which_can_be_resumed(shop, world, council_bot):
    def stop(asked):
        process.terminate()
        return hang()

    script, world.model.script = world.model.script, stop
    with command_process("ship", KEY) as process:
        assert "Stopped by SIGTERM" in process.communicate()[1]
    assert shop.state == "cancelled" and "terminal" in shop.said
    world.model.script = script
    assert council_bot("ship", "--resume", shop.run.id).code == 0
    assert (shop.run.state, len(world.said(KEY))) == ("done", 1)


def test_sigterm_during_the_wait_for_ci_ends_the_run(shop):
    shop.ci = lambda sha: "pending"
    shop.open_pull()
    with command_process("ship", KEY) as process:
        next(line for line in process.stderr if "Shipping is waiting" in line)
        process.terminate()
        assert "Stopped by SIGTERM" in process.communicate()[1]
    assert shop.state == "cancelled" and "terminal" in shop.said
