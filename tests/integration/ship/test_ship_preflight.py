import pytest

from integrations.fakes.server import Answer
from tests.support.building import KEY
from tests.support.faults import answering
from tests.support.world import SHOP


def test_all_that_is_missing_is_told_in_one_comment_at_no_cost(shop, world):
    shop.jira.edit(KEY, description=" \n")
    shop.github.read_only = True
    world.configure(council={"auto_fix": {"checks": []}}, limits={"usd_per_day": 0})
    said = shop.ship()
    assert "Shipping stopped at the setup checks." in said
    for missing in ("has no description", "may not push", "no checks are", "budget of $0 is spent"):
        assert missing in said
    assert (len(world.said(KEY)), world.model.asked, shop.branches) == (1, [], [])


def test_it_asks_which_of_several_repositories_and_takes_the_one_named(shop, world):
    shop.github.add_repository("acme/till", {"README.md": "# till\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, "acme/till"]}})
    assert "Which repository is it for: acme/shop, acme/till?" in shop.ship()
    assert "acme/other is not in projects.PAY.repositories" in shop.ship("acme/other")
    assert not world.model.asked
    assert "Shipping is done." in shop.ship("Acme/Till")
    assert (len(shop.github.pulls("acme/till")), shop.github.pulls(SHOP)) == (1, [])


def test_someone_not_entitled_starts_nothing(shop, world):
    world.command(KEY, "/jira:ship", author="visitor")
    assert "visitor may not give /jira:ship" in shop.said
    assert not world.runs("ship")


def test_building_needs_a_model(shop, world):
    world.with_model = False
    assert "Building a ticket needs a model" in shop.ship()


def test_a_draft_is_neither_shipped_nor_built_again_until_it_is_ready(shop, world):
    pull = shop.open_pull(draft=True)
    assert "acme/shop#1 is a draft. Mark it as ready" in shop.ship()
    assert not world.model.asked
    pull.draft = False
    assert "Shipping is done." in shop.ship()
    assert shop.branches == ["PAY-1-work"]


def test_a_merged_ticket_is_not_built_again(shop, world):
    shop.open_pull().merged = True
    assert "acme/shop#1 is merged already" in shop.ship()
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
    assert "Shipping is done." in shop.ship(link.format(f"{shop.github.settings().url}/acme/till"))
    assert (len(shop.github.pulls("acme/till")), shop.github.pulls(SHOP)) == (1, [])


def test_the_address_of_the_tickets_pull_request_is_not_taken_for_another_repository(shop):
    said = shop.ship("[{0}|{0}|smart-link]".format(shop.open_pull().url))
    assert "Shipping is done." in said and "nothing is built" not in said


def test_the_address_of_another_pull_request_gets_a_remedy(shop, world):
    other = world.pull("PAY-2", {"other.py": "x = 1\n"})
    assert "put PAY-1 in its title" in shop.ship(other.url)
    assert not world.model.asked


def test_a_refused_development_panel_is_told_and_does_not_stop_the_build(shop):
    shop.jira.denied_permissions = {"VIEW_DEV_TOOLS"}
    said = shop.ship()
    assert "Shipping is done." in said and "View development tools" in said


def test_a_development_panel_that_is_down_stops_the_build(shop):
    with answering(shop.jira, Answer(500), lambda call: "dev-status" in call.path):
        assert "It may have a pull request already" in shop.ship()
    assert shop.branches == []


def test_it_builds_with_the_setup_and_the_sandbox_of_the_repository(shop, world):
    own = {"setup": 'test "$STAGE" = shop', "env": {"STAGE": "shop"}, "sandbox": "none"}
    world.configure(
        sandbox=["no-such-wrapper"],
        checks={"setup": "false"},
        repositories=[{"match": SHOP, "checks": own}],
    )
    assert "Shipping is done." in shop.ship()
