"""The ticket's comment, the summary, `/jira:status` and the pages give one state and next step.

For a longer search, run this file with WALK_SEEDS=0-200 in the environment.
"""

import html
import os
import re
from random import Random

import pytest

from council_bot.archive import Records
from council_bot.fix import round as rounds
from council_bot.insights.story import Stories
from council_bot.ports import Reservation
from council_bot.reports import wiki, words
from council_bot.reports.standing import STATES
from council_bot.reports.text import marker_of
from council_bot.review import change
from council_bot.work.place import SUMMARY
from integrations.forges.github import GitHub
from tests.support import building
from tests.support.fixing import CHECK, FAULTS, Script, app, bug, checks, edit, mended
from tests.support.model import approve, error
from tests.support.stuck import kill_once
from tests.support.world import SHOP, Killed

KEY = "PAY-1"
FIRST, _, LAST = os.environ.get("WALK_SEEDS", "0-2").partition("-")
PULL_PAGE = "/pulls/{}/acme/shop/{}"
SHADOW_NOTICE = 'class="notice plain"'


def plain(text):
    """Without the marks for code and emphasis, which each place writes in its own way."""
    return " ".join(re.sub(r"[`*{}\\\u200b\u2060]", "", text).split())


def step_in(text):
    return plain(re.findall(r"(?m)^[ *]*Next:\** (.*)$", text)[-1])


class Desk:
    """A ticket with one pull request, and all that a lead can read about them."""

    def __init__(self, world, visit):
        self.world, self.visit, self.ci, self.pushes = world, visit, "success", 0
        world.configure(
            council=checks(CHECK),
            limits={"commands_per_hour": 1000, "usd_per_day": 1000},
        )
        world.model.script = Script()
        world.github.on_push = lambda repository, branch, sha: self.run_ci(sha)

    def open(self, *faults):
        self.pull = self.world.pull(KEY, app(*faults) if faults else {"app.py": "ok = 1\n"})
        self.client = self.visit()
        self.world.move(KEY)
        return self

    def run_ci(self, sha=None):
        self.world.github.set_status(SHOP, sha or self.pull.head, "ci", self.ci)

    def let_ship_merge(self):
        self.world.configure(projects={"PAY": {"ship": {"merge": True}}})

    def text(self, path, selector="verdict"):
        page = self.client.get(path)
        assert page.status_code == 200
        part = re.search(rf'(?s)<section class="card {selector}.*?</section>', page.text)
        return html.unescape(re.sub(r"<[^>]*>", "", part[0].replace("</p>", "\n")))

    @property
    def pull_page(self):
        host = self.world.runs()[0].pull.ref.repository_url.split("/")[2]
        return PULL_PAGE.format(host, self.pull.number)

    @property
    def now(self):
        archive = self.world.wiring.archive
        return Stories(archive, Records(archive.documents, self.world.now)).of_ticket(KEY).now

    @property
    def summary(self):
        return next(c.body for c in self.pull.comments if marker_of(c.body) == SUMMARY)

    def comments(self):
        """The bot's comments with a next step, without `/jira:status`, last written first."""
        ours = [c for c in self.world.jira.comments(KEY) if marker_of(c.body)]
        texts = [wiki.plain(c.body) for c in sorted(ours, key=lambda c: c.updated, reverse=True)]
        return [text for text in texts if "\nNext:" in text and not text.startswith("Status.")]

    def agreed(self):
        """Checks that all places agree, and returns the state and the step."""
        world, now = self.world, self.now
        said, pages = self.comments(), [f"/tickets/{KEY}", self.pull_page]
        world.command(KEY, "/jira:status")
        status = world.said(KEY)[-1]
        places = {"comment": said[0], "summary": self.summary, "status": status}
        places |= {path: self.text(path) for path in [*pages, f"/runs/{now.review.id}"]}
        steps = {name: step_in(text) for name, text in places.items()}
        assert len(set(steps.values())) == 1, steps
        for path in pages:
            assert STATES[now.state] in places[path].strip().splitlines()[0]
        if not now.ship:
            decision = words.DECISIONS[words.verdict_of(now.review).decision]
            assert said[0].startswith(decision) and decision in self.summary.splitlines()[0]
            assert decision in status and now.state == words.outcome_of(now.review)
            assert (world.status(self.pull) == "success") != now.is_blocked
        assert bool(self.blocked()) == now.is_blocked
        return now.state, steps["comment"]

    def blocked(self, query=""):
        text = self.client.get(f"/?show=blocked{query}").text
        return re.findall(r'<td><a class="id" href="./runs/(\w+)"', text)

    def check_costs(self):
        wiring = self.world.wiring
        total = sum(row.cost_usd for row in wiring.archive.summaries())
        days = {self.began.date(), self.world.now().date()}
        assert total == pytest.approx(sum(map(wiring.spending.spent, days)), abs=1e-5)
        assert words.dollars(total) in self.text(f"/tickets/{KEY}")

    def lose_a_call(self):
        """A real kill leaves the reservation of its call unsettled."""
        wiring = self.world.wiring
        for row in wiring.archive.summaries():
            if row.state == "running" and row.kind != "ship" and not row.fix_states:
                wiring.spending.reserve(Reservation(row.id, self.world.now().date(), 0.05), 99, 999)


@pytest.fixture
def desk(world, visit):
    desk = Desk(world, visit)
    desk.began = world.now()
    return desk


class Walk:
    """Each step only does what a person does. The service works afterwards."""

    STEPS = (
        "push_bug",
        "push_fix",
        "council",
        "iterate",
        "ship",
        "override",
        "cancel",
        "ship_on_red",
        "wait_for_ci",
    )
    KILLS = (
        (change, "decide"),
        (rounds, "commit_fixes"),
        (GitHub, "submit_review"),
        (GitHub, "edit_comment"),
    )

    def __init__(self, desk, seed):
        self.desk, self.world, self.random, self.log = desk, desk.world, Random(seed), []

    def take(self):
        self.act()
        if self.random.random() < 0.4 and self.kill() and self.random.random() < 0.6:
            self.act()
        for seconds in (0, 301, 301):
            self.world.settle(after=seconds)

    def act(self):
        self.log.append(name := self.random.choice(self.STEPS))
        getattr(self, name)()

    def kill(self):
        """True if a job came to the place where it dies."""
        owner, name = self.random.choice(self.KILLS)
        died = []

        def die(*arguments, **named):
            died.append(name)
            raise Killed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, name, die)
            for seconds in (0, 121):
                self.world.wait(seconds)
                self.world.poll()
                while not died and self.world.step():
                    pass
        if died:
            self.log.append(f"killed in {name}")
            self.desk.lose_a_call()
        return bool(died)

    def push(self, text):
        self.desk.ci = "success"
        self.world.github.push(SHOP, self.desk.pull.branch, {"app.py": f"{text}# {self.log}\n"})

    def push_bug(self):
        self.push(app(self.random.choice(list(FAULTS)))["app.py"])

    def push_fix(self):
        self.push("".join(f"{mended(name)}\n" for name in FAULTS))

    def say(self, text, author="author"):
        self.world.jira.comment(KEY, author, text)

    def council(self):
        self.say(self.random.choice(["/jira:council", "/jira:council fresh"]))

    def iterate(self):
        self.say("/jira:iterate")

    def ship(self, ci="success"):
        self.desk.ci = ci
        self.desk.run_ci()
        self.say("/jira:ship")

    def ship_on_red(self):
        self.ship("failure")

    def override(self):
        self.say(f"/jira:override {self.desk.pull.head[:7]} It is urgent.", "lead")

    def cancel(self):
        self.say("/jira:cancel")

    def wait_for_ci(self):
        self.ship("pending")


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_every_place_agrees_after_each_step_of_a_random_walk(desk, seed):
    walk = Walk(desk, seed)
    if seed % 2:
        desk.let_ship_merge()
    desk.open("overdraft")
    for _ in range(6):
        walk.take()
        print(walk.log)  # pytest shows it if the walk fails
        desk.agreed()
        desk.check_costs()
        if desk.pull.merged:
            break


def test_a_pull_request_that_ship_has_merged_is_merged(desk, world):
    desk.ci = "pending"
    desk.open().let_ship_merge()
    world.command(KEY, "/jira:ship")
    assert desk.agreed()[0] == "shipping"
    desk.ci = "success"
    desk.run_ci()
    world.settle(after=301)
    assert desk.pull.merged
    state, step = desk.agreed()
    assert state == "merged" and "main" in step


@pytest.fixture
def stopped(desk, world):
    """Ship has stopped on red CI, after the council had asked for changes."""
    desk.ci = "failure"
    desk.open("overdraft")
    world.command(KEY, "/jira:ship")
    return desk


def test_a_pull_request_on_which_ship_has_stopped_gives_the_cause(stopped, world):
    state, step = stopped.agreed()
    [ship] = world.runs("ship")
    assert state == "stopped" and "/jira:ship" in step
    assert "CI failed" in ship.error and ship.error in stopped.text(stopped.pull_page)
    assert ship.error in world.said(KEY)[-1] and ship.id in stopped.blocked()


def test_an_override_after_ship_has_stopped_decides_the_next_step(stopped, world):
    world.command(KEY, "/jira:override It is urgent.", "lead")
    state, step = stopped.agreed()
    assert state == "overridden" and "/jira:ship" not in step


def test_a_ship_that_waits_for_ci_keeps_its_next_step_after_another_verdict(desk, world):
    desk.ci = "pending"
    desk.open("overdraft")
    world.command(KEY, "/jira:ship")
    waiting = desk.agreed()
    world.command(KEY, "/jira:override It is urgent.", "lead")
    assert desk.agreed() == waiting


def test_a_review_that_no_ticket_asked_for_knows_that_ship_waits(desk, world):
    world.configure(repositories=[{"match": SHOP, "review": "all"}])
    world.configure(council=building.CHECKS)
    building.Crew(world.model)
    desk.ci = "pending"
    world.jira.add_ticket(KEY, "Totals", building.WISH, assignee="author")
    world.command(KEY, "/jira:ship")
    world.settle(after=60)
    [desk.pull] = world.github.pulls(SHOP)
    desk.client = desk.visit()
    places = [desk.summary, desk.comments()[0], desk.text(desk.pull_page)]
    assert len(set(map(step_in, places))) == 1


def test_a_review_from_before_the_move_becomes_that_of_the_ticket(desk, world):
    world.configure(repositories=[{"match": SHOP, "review": "all"}])
    desk.pull, desk.client = world.pull(KEY, app("overdraft")), desk.visit()
    world.settle()
    [run] = world.runs()
    world.move(KEY)
    assert [each.id for each in world.runs()] == [run.id] == desk.blocked("&project=PAY")
    assert f"{KEY}: " in desk.client.get(f"/tickets/{KEY}").text and desk.agreed()


def test_an_overridden_pull_request_does_not_decide_while_another_is_held(desk, world):
    desk.open("overdraft")
    world.command(KEY, "/jira:override It is urgent.", "lead")
    world.github.push(SHOP, "PAY-1-data", {"data.bin": b"\0\1"})
    world.jira.link_pull(KEY, world.github.open_pull(SHOP, "PAY-1-data", "PAY-1 Data").url)
    world.model.script = approve
    world.command(KEY, "/jira:council")
    assert (desk.now.state, world.jira.labels(KEY)) == ("reviewed", ["council-reviewed"])
    assert desk.comments()[0].startswith(STATES["reviewed"])
    page = desk.client.get(f"/runs/{desk.now.review.id}").text
    assert "For a person to check" in page and "Why it was dropped" not in page


def test_the_head_of_a_page_names_a_veto_once(desk, world):
    desk.open("overdraft")
    [run] = world.runs()
    assert desk.text(f"/runs/{run.id}").count(run.verdict.findings[0].id) == 1


def test_a_push_after_ship_is_done_decides_the_next_step(desk, world):
    desk.open()
    world.command(KEY, "/jira:ship")
    assert desk.agreed()[0] == "approved" and desk.now.ship
    world.push(desk.pull, app("leak"))
    state, step = desk.agreed()
    assert state == "changes_requested" and "/jira:iterate" in step
    assert step_in(desk.text(f"/runs/{world.runs('ship')[0].id}")) == step


@pytest.mark.parametrize("command", ["iterate", "ship"])
def test_a_fix_that_leaves_the_veto_is_applied_and_still_blocked(desk, world, command):
    world.model.script = Script(overdraft=[edit(bug("overdraft"), f"{bug('overdraft')}\nx = 1")])
    desk.open("overdraft")
    world.command(KEY, f"/jira:{command}")
    state, step = desk.agreed()
    assert state == "changes_requested" and "/jira:iterate" not in step
    for path in ["/", f"/tickets/{KEY}", f"/runs/{world.runs('iterate')[0].id}"]:
        text = desk.client.get(path).text
        assert "Applied 1 of 1, still blocked" in text and "Fixed 1" not in text


def test_a_fix_that_the_next_review_approves_is_fixed(desk, world):
    desk.open("overdraft")
    world.command(KEY, "/jira:iterate")
    assert desk.agreed()[0] == "approved" and "Fixed 1 of 1" in desk.client.get("/").text
    [run] = world.runs("iterate")
    assert desk.text(f"/runs/{run.id}", "fixes").count(run.patch.fixes[0].explanation) == 1


def test_a_round_that_a_kill_and_a_push_have_ended_says_why_and_what_followed(desk, world):
    desk.open("overdraft")
    world.jira.comment(KEY, "author", "/jira:iterate")
    kill_once(world, rounds, "commit_fixes")
    assert desk.now.state == "fixing"
    world.push(desk.pull, app("leak"))
    [killed], review = world.runs("iterate"), world.runs()[0]
    text = desk.text(f"/runs/{killed.id}")
    assert killed.state == "interrupted" and words.why_unfinished(killed) in text
    assert review.id in text and step_in(text) == desk.agreed()[1]
    assert "/jira:iterate" in step_in(text)  # the bot has not tried the new commit


def test_a_review_that_a_push_takes_over_after_a_kill_has_its_lost_call_and_a_step(desk, world):
    desk.open()
    world.jira.comment(KEY, "author", "/jira:council fresh")
    kill_once(world, change, "decide")
    desk.lose_a_call()
    world.push(desk.pull, app("leak"))
    [killed] = [run for run in world.runs() if run.state == "interrupted"]
    assert killed.usage.interrupted_calls
    assert step_in(desk.text(f"/runs/{killed.id}")) == desk.agreed()[1]
    desk.check_costs()


def test_an_incomplete_review_has_a_next_step(desk, world):
    world.model.script = lambda asked: error(400)
    state, step = desk.open().agreed()
    assert state == "incomplete" and "/jira:council" in step
    desk.check_costs()


def test_a_shadow_review_that_is_posted_later_no_longer_says_that_nothing_was(desk, world):
    world.configure(projects={"PAY": {"shadow": True}})
    desk.open("overdraft")
    [run] = world.runs()
    pages = [f"/runs/{run.id}", f"/tickets/{KEY}", desk.pull_page]
    assert all(SHADOW_NOTICE in desk.client.get(path).text for path in pages)
    assert not desk.blocked()
    world.configure(projects={"PAY": {"shadow": False}})
    world.settle()
    assert [(each.id, each.shadow) for each in world.runs()] == [(run.id, False)]
    assert not any(SHADOW_NOTICE in desk.client.get(path).text for path in pages)
    assert re.findall(r'name="mark" value="(\w+)"', desk.client.get(pages[0]).text) == [
        "right",
        "wrong",
    ]
    assert desk.agreed()[0] == "changes_requested"


def test_the_list_of_what_is_blocked_has_only_the_reviews_that_count_now(desk, world):
    desk.open("overdraft")
    world.push(desk.pull, app("leak"))
    assert desk.blocked() == desk.blocked("&q=pay-1") == [world.runs()[0].id]
    assert not desk.blocked("&project=WEB")
    desk.pull.closed = True
    world.command(KEY, "/jira:council")
    assert desk.now.state == "closed" and not desk.blocked()
    assert desk.client.get("/?show=all").status_code == 400


def test_the_page_of_a_ticket_has_its_title_as_text(desk, world):
    world.jira.add_ticket(KEY, "Refund <b>an</b> order", "", assignee="author")
    text = desk.open().client.get(f"/tickets/{KEY}").text
    assert "<h1>PAY-1: Refund &lt;b&gt;an&lt;/b&gt; order</h1>" in text


def test_each_of_two_pull_requests_has_its_own_step_until_ship_merges_both(desk, world):
    world.github.add_repository("acme/api", {"README.md": "# api\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, "acme/api"]}})
    other = world.pull(KEY, {"api.py": "ok = 1\n"}, repository="acme/api")
    desk.open().let_ship_merge()
    world.push(desk.pull, app("overdraft"))

    def other_step():
        return step_in(next(c.body for c in other.comments if marker_of(c.body) == SUMMARY))

    on_ticket = f"on acme/shop#{desk.pull.number}, {step_in(desk.summary)}"
    assert step_in(desk.comments()[0]) == step_in(desk.text(f"/tickets/{KEY}")) == on_ticket
    assert other_step().startswith("merge")
    world.push(desk.pull, {"app.py": f"{mended('overdraft')}\n"})
    world.github.set_status("acme/api", other.head, "ci", "success")
    world.command(KEY, "/jira:ship")
    assert other.merged and desk.agreed() == ("merged", other_step())


def test_a_pull_request_without_a_ticket_shows_where_ship_has_stopped(desk, world):
    desk.ci = "failure"
    world.github.push(SHOP, "refunds", {"app.py": "ok = 1\n"})
    world.without_jira({"match": SHOP, "review": "all"})
    desk.pull, desk.client = world.github.open_pull(SHOP, "refunds", "Refunds"), desk.visit()
    world.settle()
    world.github.comment(desk.pull, "mara", "/jira:ship")
    world.settle()
    [ship] = world.runs("ship")
    page = desk.text(desk.pull_page)
    assert ship.error in page and step_in(page) == step_in(desk.summary)
    assert desk.blocked() == [ship.id]
