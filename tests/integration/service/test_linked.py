import pytest

from council_bot.work.subject import LinkedPulls
from integrations.fakes.server import Answer
from tests.support.faults import answering
from tests.support.reviews import FILES, headlines
from tests.support.world import SHOP, lines_with


def test_with_no_pull_request_the_bot_keeps_looking_says_so_once_and_takes_a_late_one(world):
    world.jira.add_ticket("PAY-1", "Refund an order")
    world.move("PAY-1")
    world.settle(after=300)
    assert world.said("PAY-1") == []
    for _ in range(3):
        world.settle(after=301)
    [said] = world.said("PAY-1")
    assert LinkedPulls().why_none("PAY-1") in said and "PAY-1" in said
    world.pull("PAY-1", FILES, link=False)
    world.settle(after=30)
    assert headlines(world) == ["Approved"]


def test_a_pull_request_that_comes_while_the_bot_is_looking_is_reviewed_once(world):
    world.jira.add_ticket("PAY-1", "Refund an order")
    world.move("PAY-1")
    pull = world.pull("PAY-1", FILES)
    world.settle(after=31)
    world.settle(after=31)
    assert (headlines(world), len(world.runs()), len(pull.reviews)) == (["Approved"], 1, 1)


def test_a_draft_is_named_and_is_reviewed_once_it_is_ready(world):
    pull = world.pull("PAY-1", FILES, draft=True)
    world.move("PAY-1")
    assert lines_with(world.said("PAY-1")[0], "acme/shop#1", "is a draft")
    assert world.model.asked == []
    pull.draft, pull.updated_at = False, world.now()
    world.settle(after=30)
    assert headlines(world) == ["Approved"]


@pytest.mark.parametrize("state", ["closed", "merged"])
def test_a_pull_request_that_is_over_is_named_beside_the_open_one(world, pull, state):
    setattr(pull, state, True)
    world.pull("PAY-1", {"more.py": "MORE = 1\n"})
    world.move("PAY-1")
    assert headlines(world) == ["Approved"]
    assert f"Skipped acme/shop#1, which is {state}" in world.said("PAY-1")[0]
    assert pull.comments == []


def test_a_repository_that_is_not_allowed_is_never_asked_about(world):
    world.github.add_repository("acme/vault", {"README.md": "# vault\n"})
    world.pull("PAY-1", FILES, repository="acme/vault")
    world.command("PAY-1", "/jira:council")
    assert lines_with(world.said("PAY-1")[0], "acme/vault#1", "projects.PAY.repositories")
    assert not [call for call, _ in world.github.log if "vault" in call.path]


def test_a_pull_request_that_jira_does_not_know_is_found_beside_one_that_it_does(world, pull):
    world.github.add_repository("acme/app", {"README.md": "# app\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, "acme/app", "acme/gone"]}})
    world.pull("PAY-1", FILES, repository="acme/app", link=False)
    world.command("PAY-1", "/jira:council")
    assert {run.pull.ref.label for run in world.runs()} == {"acme/shop#1", "acme/app#1"}
    assert "acme/gone" in world.said("PAY-1")[0]


def test_j8_a_failed_look_up_is_not_told_as_no_pull_request(world, pull):
    pull.title = pull.branch = "refunds"
    with answering(world.jira, Answer(500), lambda call: call.path.endswith("/detail")):
        world.command("PAY-1", "/jira:council")
    world.command("PAY-1", "/jira:review")
    failed, found = world.said("PAY-1")
    assert lines_with(failed, "look-up", "PAY-1")
    assert found.startswith("Approved")


def test_r8_a_pull_request_belongs_to_the_whole_key_in_its_branch(world):
    world.github.push(SHOP, "PAY-12-refund", FILES)
    pull = world.github.open_pull(SHOP, "PAY-12-refund", "Refunds", "follows PAY-7, to SHA-256")
    world.github.push(SHOP, "tidy", FILES)
    world.github.open_pull(SHOP, "tidy", "Tidy up", "For PAY-1 and PAY-7")
    for key, description in {"PAY-1": "", "PAY-7": f"See {pull.url}", "PAY-12": ""}.items():
        world.jira.add_ticket(key, "Refund an order", description)
        world.command(key, "/jira:council")
    assert [run.ticket for run in world.runs()] == ["PAY-12"]
    assert lines_with(world.said("PAY-12")[0], "acme/shop#1", "branch")
    assert lines_with(world.said("PAY-7")[0], "acme/shop#1", "PAY-12")
    assert "Is acme/shop#2 this ticket's?" in world.said("PAY-1")[0]
