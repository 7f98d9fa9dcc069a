import pytest

from council_bot.work.guard import Guard
from integrations.storage.entries import ENTRY
from tests.support.building import BRANCH, KEY, RIGHT, done, write
from tests.support.model import use
from tests.support.signing import new_hash_each_time, ssh_key
from tests.support.world import SHOP, Killed, lines_with, tells

TILL = "acme/till"
TEMPLATE = """\
## Type of change
- [ ] Feature

## Description
<!-- Say what changed. -->

## How has this been tested?

## Checklist
- [ ] I read the guide
"""


@pytest.fixture
def till(shop, world):
    """A second repository, where the Builder writes another file."""
    shop.github.add_repository(TILL, {"README.md": "# till\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, TILL]}})
    shop.crew.voices["build", "builder"] = lambda asked: (
        f"belongs in {TILL}" in asked.role_text
        and asked.turn == 0
        and write("till.py", "PRICES = []\n")
    )


def test_the_pull_request_follows_the_template_and_says_what_was_not_done(shop):
    for subject in ("feat: add a", "fix: add b", "docs: add c"):
        shop.github.push(SHOP, "main", {".github/pull_request_template.md": TEMPLATE}, subject)
    shop.jira.edit(KEY, summary="Total an order, fixes #3")
    said = use("done", title="Add total()", summary="It sums prices.", not_done=["Tax: no rate."])
    shop.crew.turns["build"].append(said)
    assert "Tax: no rate." in shop.ship()
    [part] = shop.run.shipment.parts
    assert part.account.not_done == ["Tax: no rate."]
    body = shop.pull.body
    assert shop.pull.title == "feat: total an order, fixes no. 3 (PAY-1)"
    assert "- [ ] Feature\n\n## Description\n\n- It sums prices.\n\n## How has" in body
    tested, _, rest = body.partition("tested?")[2].partition(
        "\n\n## Checklist\n- [ ] I read the guide\n"
    )
    assert tells(tested, part.checks[0])
    assert "not done\n\n- Tax: no rate." in rest
    message = shop.github.hosted(SHOP).git.git("log", "-1", "--format=%B", BRANCH).decode()
    subject, built, left_out, *_ = message.split("\n\n")
    assert (subject, built) == ("feat: add total()", "It sums prices.")
    assert left_out.endswith(": Tax: no rate.")


def test_a_signed_build_on_a_named_branch_still_needs_a_person_to_merge(shop, world, tmp_path):
    world.configure(commits={"sign": "ssh", "signing_key": str(tmp_path / "missing")})
    shop.github.push(SHOP, "develop", {"next.txt": "1\n"})
    shop.set(branch="feature/{key}-{summary}", target_branch="develop", merge=True)
    assert "Check commits.signing_key" in shop.ship()
    assert not world.model.asked
    settings, trust = ssh_key(tmp_path)
    world.configure(commits=settings)
    shop.ship()
    assert shop.state == "a person's approval"
    pull, git = shop.pull, shop.github.hosted(SHOP).git
    assert (pull.branch, pull.base) == ("feature/PAY-1-total-an-order", "develop")
    assert git.git("-c", trust, "log", "-1", "--format=%G?", pull.head).strip() == b"G"
    assert shop.read("next.txt") == "1\n"
    pull.body = ""
    shop.later()
    assert not pull.merged


def test_nothing_is_built_before_a_yes_on_the_plan(shop):
    shop.set(approve_plan=True)
    said = shop.ship()
    assert shop.state == "a yes on the plan"
    assert "Test it." in said
    shop.jira.comment(KEY, "visitor", "yes")
    shop.ship()
    assert shop.state == "a yes on the plan"
    shop.crew.turns["plan"] = [done("Count in cents.")]
    shop.jira.comment(KEY, "lead", "Yes, but use cents.")
    assert "Count in cents." in shop.later()
    assert lines_with(shop.crew.asked("plan")[-1].role_text, "lead", "Yes, but use cents.")
    assert not shop.crew.asked("schema")
    shop.jira.comment(KEY, "lead", "*Yes*, go ahead!")
    shop.later()
    assert shop.state == "done"
    assert len(shop.noted("lead")) == 2, "the objection, and then the yes"
    assert len(shop.crew.asked("plan")) == 2


def test_two_repositories_become_two_linked_pull_requests_despite_crashes(
    shop, world, till, monkeypatch
):
    monkeypatch.setattr("council_bot.service.dispatch.MOST_CRASHES", 100)
    made, write_once, deaths = new_hash_each_time(monkeypatch), Guard.write, set()

    def write_and_die(guard, action, *arguments, **options):
        result = write_once(guard, action, *arguments, **options)
        step = action.__name__, len(made)
        if step[0] in ("push", "open_pull", "add_comment") and step not in deaths:
            deaths.add(step)
            raise Killed
        return result

    monkeypatch.setattr(Guard, "write", write_and_die)
    shop.set(merge=True)
    said = shop.ship(f"{SHOP} and {shop.github.url}/{TILL}, keep it small")
    first, [second] = shop.pull, shop.github.pulls(TILL)
    assert (made, second.branch) == ([first.head, second.head], BRANCH)
    assert (shop.read("shop.py"), shop.github.read(TILL, BRANCH, "shop.py")) == (RIGHT, None)
    assert shop.github.read(TILL, BRANCH, "till.py") == "PRICES = []\n"
    assert "+    return sum(prices)" in shop.crew.asked("plan")[-1].shared
    assert all("keep it small" in asked.role_text for asked in shop.crew.asked("build"))
    for pull, other in ((first, second), (second, first)):
        [links] = [c.body for c in pull.comments if "council-bot parts-" in c.body]
        assert other.url in links
        assert f"{pull.repository}#1" in said
    assert shop.crew.repeated() == []
    shop.github.approve(first, "lead")
    shop.later()
    assert (first.merged, second.merged) == (False, False)
    shop.github.approve(second, "lead")
    shop.later()
    assert shop.state == "done"
    assert (first.merged, second.merged) == (True, True)


def test_a_yes_on_the_second_plan_is_no_change_of_the_ticket(shop, till):
    shop.set(approve_plan=True)
    shop.crew.turns["build"].append(use("done", summary="Built.", not_done=["Tax."]))
    shop.ship(f"{SHOP} {TILL}")
    for _ in (SHOP, TILL):
        shop.jira.comment(KEY, "lead", "yes")
        said = shop.later()
    assert shop.state == "done" and lines_with(said, "till", "Tax.")
    assert not shop.crew.asked("fix")


def test_an_update_of_two_repositories_tells_the_fixer_which_one_it_is_in(shop, till):
    shop.ship(f"{SHOP} {TILL} keep it small")
    shop.jira.comment(KEY, "lead", "Add the tax too.")
    shop.ship()
    assert (shop.merged_into, len(shop.run.shipment.heads)) == (None, 2)
    first, second = (asked.role_text for asked in shop.crew.asked("fix"))
    assert first.index(f"{SHOP}#1") < first.index(f"{TILL}#1"), "its own comes first"
    assert second.index(f"{TILL}#1") < second.index(f"{SHOP}#1")
    assert "keep it small" in second


def test_nothing_is_pushed_while_the_second_repository_fails(shop, till):
    shop.crew.voices["build", "builder"] = lambda a: f"belongs in {TILL}" in a.role_text and done()
    shop.ship(f"{SHOP} {TILL}")
    assert "No file" in shop.stopped_at("build") and shop.run.shipment.repository.endswith(TILL)
    assert shop.branches == []
    shop.ship(SHOP)
    assert lines_with(shop.stopped_at("build"), SHOP, TILL)


def test_an_edit_does_not_strand_the_second_repository(shop, till, monkeypatch):
    hosted = shop.github.hosted(TILL)
    taken = [BRANCH, *(f"{BRANCH}-take-{number}" for number in range(2, 6))]
    for branch in taken:
        shop.github.push(TILL, branch, {"other.txt": "1\n"})
    assert "Delete one." in shop.ship(f"{SHOP} {TILL}")
    hosted.git.git("update-ref", "-d", f"refs/heads/{BRANCH}")
    shop.jira.edit(KEY, description="Add total(prices), soon.")
    shop.ship()
    assert len(shop.github.pulls(TILL)) == 1


def test_the_command_line_takes_repositories_and_an_instruction(shop, till, council_bot):
    options = ("--repository", SHOP, "--repository", TILL, "--dry-run")
    out = council_bot("ship", KEY, "src/a.py", "is the place", *options).out
    assert "src/a.py is the place" in out
    first, second = lines_with(out, "acme/", "main")
    assert SHOP in first and TILL in second
    assert council_bot("ship", KEY, SHOP, "use cents").code == 0
    assert "use cents" in shop.crew.asked("plan")[0].role_text
    assert "use cents" in shop.crew.asked("plan checkpoint")[0].shared


def test_words_that_cannot_be_followed_are_not_dropped_in_silence(shop, till):
    shop.open_pull()
    shop.ship(f"{TILL} use cents")
    assert shop.noted(TILL)
    assert shop.noted("/jira:iterate")


@pytest.mark.parametrize("crashes", [0, 1])
def test_a_push_whose_turn_comes_after_ship_has_merged_it_changes_nothing(shop, world, crashes):
    pull = shop.open_pull()
    shop.set(merge=True)
    world.move(KEY)
    world.jira.comment(KEY, "author", "/jira:ship")
    world.poll()
    world.step("commands")
    world.github.push(pull.repository, pull.branch, {"more.py": "x = 1\n"})
    world.poll()
    world.step("fixes")
    [late] = world.ledger.open_requests()
    assert (pull.merged, late.request.action) == (True, "push")
    before = world.said(KEY), world.jira.labels(KEY)

    world.ledger.client.hset(ENTRY + late.request.id, "crashes", crashes)
    world.settle(after=121)

    assert (world.said(KEY), world.jira.labels(KEY)) == before
