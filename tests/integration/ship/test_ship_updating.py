"""Ship reads the whole ticket, and follows it when it changes."""

import pytest

from council_bot.work import running
from tests.integration.service.test_whole_ticket import LEAD, PNG, images_in
from tests.support.building import BRANCH, KEY, RIGHT, WISH, WRONG, done, phase_of, write
from tests.support.fixing import round_in
from tests.support.model import concern, use
from tests.support.reviews import finds
from tests.support.world import SHOP, Killed, lines_with, tells


def commits(shop):
    return len(shop.github.commits(SHOP, BRANCH))


def wish_for(shop, k):
    shop.jira.edit(KEY, description=f"{WISH}\n||K||{k}||")
    shop.crew.turns["fix"] = [write("shop.py", f"{RIGHT}K = {k}\n"), done(f"K is now {k}.")]


def test_the_builder_and_its_checkpoints_get_the_whole_ticket_and_the_rest_is_named(shop):
    shop.world.configure(jira={"read_images": True})
    shop.jira.comment(KEY, "lead", LEAD)
    hidden = shop.jira.comment(KEY, "lead", "HUSH", role="Administrators")
    shop.jira.attach(KEY, "screen.png", PNG)
    shop.jira.attach(KEY, "spec.pdf", b"%PDF")
    shop.ci = lambda sha: "pending"
    said = shop.ship()
    assert {"plan", "plan checkpoint", "build"} <= set(map(phase_of, shop.world.model.asked))
    for asked in shop.world.model.asked:
        assert LEAD in asked.shared
        assert images_in(asked)
        assert "HUSH" not in asked.text
    assert "spec.pdf" in said
    [unread] = [line for line in shop.run.shipment.unread if str(hidden.id) in line]
    assert tells(said, unread)


def test_the_builder_and_its_checkpoints_read_no_excluded_file(shop):
    settings = {".jira/council-config.yaml": "council: {exclude: [private/]}"}
    shop.github.push(SHOP, "main", settings | {"private/a.py": "price = 'HUSH'\n"})
    looking = use("read_file", path="private/a.py") + use("search", query="price =")
    shop.crew.turns["plan"].insert(0, looking)
    shop.crew.voices["plan checkpoint", "code-reviewer"] = lambda a: not a.results and looking
    shop.ci = lambda sha: "pending"
    shop.ship()
    heard = [(phase_of(asked), "".join(asked.results)) for asked in shop.world.model.asked]
    assert {phase for phase, text in heard if text} >= {"plan", "plan checkpoint"}
    assert "HUSH" not in str(heard)


def test_a_ticket_with_a_security_level_is_not_built(shop):
    shop.jira.issues[KEY].security_level = "Staff"
    shop.ship()
    assert lines_with(shop.stopped_at("preflight"), KEY, "jira.readable_security_levels")
    assert shop.world.model.asked == []


def test_each_change_of_the_ticket_gets_one_commit_and_no_change_costs_nothing(shop):
    shop.ship()
    start = commits(shop)
    for count, k in enumerate([1024, 1000, 1024, 512], 1):  # back and forth, past three rounds
        wish_for(shop, k)
        said = shop.ship()
        assert (commits(shop) - start, shop.read("shop.py")) == (count, f"{RIGHT}K = {k}\n")
        assert f"K is now {k}." in said
        assert "Approved" in said
        new_lines = shop.crew.asked("fix")[-1].role_text.partition("are new")[2]
        assert (f"||K||{k}||" in new_lines, WISH in new_lines) == (True, False)
    calls = len(shop.world.model.asked)
    shop.jira.comment(KEY, "lead", "Thanks!")
    assert "Approved" in shop.ship()
    assert len(shop.world.model.asked) == calls


def test_an_update_keeps_the_instruction_and_says_what_is_still_not_done(shop):
    shop.set(merge=True)
    shop.crew.turns["build"].append(use("done", summary="Built.", not_done=["The tax."]))
    assert "The tax." in shop.ship("use no floats")
    assert shop.pull.head[:7] in shop.pull.body
    wish_for(shop, 1024)
    shop.crew.turns["fix"][-1] = use("done", summary="Added K.", not_done=["The rounding."])
    said = shop.ship()
    assert "use no floats" in shop.crew.asked("fix")[0].role_text
    assert ("The rounding." in said, "The tax." in said) == (True, False)
    [comment] = [each.body for each in shop.pull.comments if "council-bot fixed-" in each.body]
    assert comment.index("Added K.\n") < comment.index(": The rounding.\n")
    message = shop.github.hosted(SHOP).git.git("log", "-1", "--format=%B", BRANCH).decode()
    subject, change, left_out, trailers, *_ = message.split("\n\n")
    assert subject.startswith("PAY-1 ") and lines_with(subject, "ticket", "shop.py")
    assert change.endswith("Added K.") and left_out.endswith(": The rounding.")
    assert trailers.startswith("Council-Run: ")


def test_the_commit_for_an_instruction_claims_no_problem(shop):
    shop.ship()
    wish_for(shop, 1024)
    shop.world.command(KEY, "/jira:iterate add K")
    message = shop.github.hosted(SHOP).git.git("log", "-1", "--format=%B", BRANCH).decode()
    assert message.startswith("PAY-1 ") and lines_with(
        message.splitlines()[0], "requested", "shop.py"
    )
    assert "Resolves" not in message


def test_an_update_that_fails_stops_shipping_and_is_tried_again(shop):
    shop.ship()
    wish_for(shop, 1024)
    good, shop.crew.turns["fix"] = shop.crew.turns["fix"], [write("shop.py", WRONG)]
    said = shop.ship()
    [fix] = round_in(shop.world, said).patch.fixes
    assert (fix.kind, fix.state) == ("requirement", "fix-failed")
    assert "acme/shop#1" in shop.stopped_at("ci")
    assert "Approved" not in said
    shop.crew.turns["fix"] = good
    assert "Approved" in shop.ship()
    assert "K = 1024" in shop.read("shop.py")


def test_after_an_update_that_changes_nothing_a_finding_is_still_fixed(shop):
    shop.ship()
    shop.jira.comment(KEY, "lead", LEAD)
    shop.crew.otherwise = finds(
        concern("shop.py", 2, "return sum(prices)", "No K.", "critical"),
        member="requirements-reviewer",
    )
    shop.crew.voices["fix", "fixer"] = lambda a: "has changed" in a.role_text and done("It fits.")
    shop.crew.turns["fix"] = [write("shop.py", f"{RIGHT}K = 1024\n")]
    assert "It fits." in shop.ship()
    assert "K = 1024" in shop.read("shop.py")


@pytest.mark.parametrize("by_a_person", [True, False])
def test_nothing_is_pushed_to_a_persons_pull_request_or_without_a_command(shop, by_a_person):
    shop.set(merge=True)
    if by_a_person:
        shop.open_pull()
        shop._run_ci(SHOP, shop.pull.branch, shop.pull.head)
    shop.ship()
    wish_for(shop, 1024)
    shop.ship() if by_a_person else shop.later()
    assert (shop.crew.asked("fix"), shop.read("shop.py")) == ([], RIGHT)


def test_a_worker_that_dies_after_the_push_does_not_update_twice(shop, monkeypatch):
    shop.ship()
    start, finish, deaths = commits(shop), running.finish, []

    def finish_or_die(owner, run, *more):
        if run.kind == "iterate" and not deaths:
            deaths.append(run)
            raise Killed
        finish(owner, run, *more)

    monkeypatch.setattr(running, "finish", finish_or_die)
    wish_for(shop, 1024)
    shop.ship()
    assert "Approved" in shop.later()
    assert (len(deaths), commits(shop) - start, len(shop.crew.asked("fix"))) == (1, 1, 2)


def test_a_security_level_that_is_set_during_the_build_stops_it(shop):
    shop.crew.says("plan", "builder", done("", "In cents?"))
    shop.ship()
    shop.jira.issues[KEY].security_level = "Staff"
    shop.jira.comment(KEY, "author", "Yes.")
    shop.later()
    assert lines_with(shop.stopped_at("plan"), KEY, "jira.readable_security_levels")
    assert shop.branches == []


def test_an_internal_note_is_no_answer_and_the_bot_says_so(shop):
    shop.crew.says("plan", "builder", done("", "In cents?"))
    shop.ship()
    shop.jira.comment(KEY, "author", "Yes.").internal = True
    shop.later()
    assert shop.noted("internal") and shop.run.shipment.answers == []
    assert shop.run.state == "waiting"


def test_the_command_line_names_what_it_would_not_read_and_updates_too(shop, council_bot):
    shop.jira.attach(KEY, "spec.pdf", b"%PDF")
    assert lines_with(council_bot("ship", KEY, "--dry-run").out, KEY, "spec.pdf")
    council_bot("ship", KEY)
    wish_for(shop, 1024)
    result = council_bot("ship", KEY)
    [fix] = round_in(shop.world, result.out).patch.fixes
    assert (result.code, fix.kind, fix.state) == (0, "requirement", "applied")
    assert "K = 1024" in shop.read("shop.py")
