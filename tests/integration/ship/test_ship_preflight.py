import pytest

from integrations.fakes.server import Answer
from tests.support.building import KEY
from tests.support.faults import answering
from tests.support.world import SHOP, lines_with


def test_all_that_is_missing_is_told_in_one_comment_at_no_cost(shop, world):
    shop.jira.edit(KEY, description=" \n")
    shop.github.read_only = True
    world.configure(council={"auto_fix": {"checks": []}}, limits={"usd_per_day": 0})
    shop.ship()
    description, push, checks, budget = shop.stopped_at("preflight").splitlines()
    assert lines_with(description, KEY, "description") and lines_with(push, SHOP, "push")
    assert "auto_fix.checks" in checks and lines_with(budget, "$0", "limits.usd_per_day")
    assert (len(world.said(KEY)), world.model.asked, shop.branches) == (1, [], [])


def test_it_asks_which_of_several_repositories_and_takes_the_one_named(shop, world):
    shop.github.add_repository("acme/till", {"README.md": "# till\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, "acme/till"]}})
    shop.ship()
    assert lines_with(shop.stopped_at("preflight"), SHOP, "acme/till", "/jira:ship")
    shop.ship("acme/other")
    assert lines_with(shop.stopped_at("preflight"), "acme/other", "projects.PAY.repositories")
    assert not world.model.asked
    shop.ship("Acme/Till")
    assert shop.state == "done"
    assert (len(shop.github.pulls("acme/till")), shop.github.pulls(SHOP)) == (1, [])


def test_someone_not_entitled_starts_nothing(shop, world):
    world.command(KEY, "/jira:ship", author="visitor")
    assert lines_with(shop.said, "visitor", "/jira:ship", "leads")
    assert not world.runs("ship")


def test_building_needs_a_model(shop, world):
    world.with_model = False
    shop.ship()
    assert lines_with(shop.stopped_at("preflight"), "ANTHROPIC_API_KEY", "--no-model")


def test_a_draft_is_neither_shipped_nor_built_again_until_it_is_ready(shop, world):
    pull = shop.open_pull(draft=True)
    shop.ship()
    assert lines_with(shop.stopped_at("preflight"), "acme/shop#1", "draft")
    assert not world.model.asked
    pull.draft = False
    shop.ship()
    assert shop.state == "done"
    assert shop.branches == ["PAY-1-work"]


def test_a_merged_ticket_is_not_built_again(shop, world):
    shop.open_pull().merged = True
    shop.ship()
    assert lines_with(shop.stopped_at("preflight"), "acme/shop#1", "main")
    assert not world.model.asked


@pytest.mark.parametrize(
    "link",
    [
        "[{0}|{0}|smart-link]",
        "[{0}|{0}|smart-card] ",
        "[{0}]",
        "[The till|{0}?tab=readme] be brief",
    ],
)
def test_a_repository_may_be_named_as_jiras_editor_writes_a_pasted_address(shop, world, link):
    shop.github.add_repository("acme/till", {"README.md": "# till\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, "acme/till"]}})
    shop.ship(link.format(f"{shop.github.settings().url}/acme/till"))
    assert shop.state == "done"
    assert (len(shop.github.pulls("acme/till")), shop.github.pulls(SHOP)) == (1, [])


def test_the_address_of_the_tickets_pull_request_is_not_taken_for_another_repository(shop):
    shop.ship("[{0}|{0}|smart-link]".format(shop.open_pull().url))
    assert shop.state == "done"
    assert not [event for event in shop.run.shipment.log if shop.pull.url in event]


def test_the_address_of_another_pull_request_gets_a_remedy(shop, world):
    other = world.pull("PAY-2", {"other.py": "x = 1\n"})
    shop.ship(other.url)
    assert lines_with(shop.stopped_at("preflight"), "acme/shop#1", KEY)
    assert not world.model.asked


def test_a_refused_development_panel_is_told_and_does_not_stop_the_build(shop):
    shop.jira.denied_permissions = {"VIEW_DEV_TOOLS"}
    said = shop.ship()
    assert shop.state == "done" and "View development tools" in said


def test_a_development_panel_that_is_down_stops_the_build(shop):
    with answering(shop.jira, Answer(500), lambda call: "dev-status" in call.path):
        shop.ship()
    assert lines_with(shop.stopped_at("preflight"), "500", "URL")
    assert shop.branches == []


def test_it_builds_with_the_setup_and_the_sandbox_of_the_repository(shop, world):
    own = {"setup": 'test "$STAGE" = shop', "env": {"STAGE": "shop"}, "sandbox": "none"}
    world.configure(
        sandbox=["no-such-wrapper"],
        checks={"setup": "false"},
        repositories=[{"match": SHOP, "checks": own}],
    )
    shop.ship()
    assert shop.state == "done"
