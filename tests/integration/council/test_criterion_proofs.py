"""A criterion's proof runs on both sides, and outweighs what the member said."""

import pytest

from tests.support.fixing import put_bubblewrap_on_path
from tests.support.model import approve, report
from tests.support.reviews import FILES

MET = {"number": 1, "state": "met", "file": "refund.py", "quote": "order.save()"}
SAVES = "grep -q order.save refund.py"


@pytest.fixture
def judged(world, monkeypatch, tmp_path):
    put_bubblewrap_on_path(monkeypatch, tmp_path)
    world.configure(sandbox="bubblewrap")

    def review(command, **more):
        answer = report(criteria=[MET | {"proof": {"command": command}} | more])
        world.model.script = lambda a: answer if a.role == "requirements-reviewer" else approve(a)
        pull = world.pull("PAY-1", FILES, "h2. Acceptance criteria\n* It is saved\n")
        world.move("PAY-1")
        return pull

    return review


def latest(world):
    verdict = world.runs()[0].verdict
    return verdict.decision, verdict.criteria[0].state, verdict.criteria[0].evidence


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("true", ("approved", "met", None)),
        ("no-such-program", ("approved", "met", None)),
        ("grep -q send_mail refund.py", ("reviewed", "unmet", None)),
    ],
)
def test_a_proof_shows_nothing_unless_it_tells_the_sides_apart(world, judged, command, expected):
    judged(command)
    assert latest(world) == expected


def test_a_shown_criterion_names_its_command_on_the_ticket(world, judged):
    judged(SAVES, quote="")
    assert latest(world) == ("approved", "met", "shown")
    assert "1 of 1 met, 1 shown" in world.said("PAY-1")[-1]
    assert "order.save refund.py" in world.said("PAY-1")[-1]


def test_the_proof_runs_again_after_a_push_to_another_file(world, judged):
    pull = judged(f"{SAVES} && test ! -e off.py")
    world.model.script = approve
    world.push(pull, {"off.py": "REFUNDS = False\n"})
    assert latest(world) == ("reviewed", "unmet", None)
