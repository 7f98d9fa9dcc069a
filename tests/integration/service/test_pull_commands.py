"""Commands in comments on a pull request, with a ticket and with no Jira at all."""

from datetime import timedelta

import pytest

from council_bot.reports.text import marker_of
from council_bot.reports.words import overridden
from council_bot.service.commands import COMMANDS
from council_bot.service.dispatch import OUTSIDERS_TOLD_PER_HOUR
from council_bot.ship.report import status_line
from integrations.forges.github import GitHub
from integrations.storage.entries import ENTRY
from tests.support.fixing import CHECK, Script, app, checks, mended, round_in
from tests.support.reviews import FILES, GUARDED, division, finds, overdraft, standing
from tests.support.world import SHOP, Killed, lines_with, tells

WEB = "acme/web"


def reviewed(world, files, ticket):
    entry = {"match": "acme/*", "leads": ["Mara", "author"]}
    world.configure(council=checks(CHECK), repositories=[entry])
    if ticket:
        pull = world.pull("PAY-1", files)
        world.move("PAY-1")
        return pull
    world.github.push(SHOP, "refunds", files)
    pull = world.github.open_pull(SHOP, "refunds", "Refunds")
    world.without_jira(entry | {"review": "all"})
    world.settle()
    return pull


@pytest.fixture(params=[True, False], ids=["ticket", "no Jira"])
def ticket(request):
    return request.param


@pytest.fixture
def vetoed(world, ticket):
    world.model.script = finds(overdraft())
    return reviewed(world, FILES, ticket)


def answers(comments):
    return [c.body for c in comments if (marker_of(c.body) or "").startswith("answer-")]


def say(world, pull, text, person="author", thread=None):
    """Returns the one new answer in that place, or None."""
    place = pull.inline if thread else pull.comments
    before = len(answers(place))
    if thread:
        world.github.reply(pull, person, thread, text)
    else:
        world.github.comment(pull, person, text)
    world.settle(after=1)
    new = answers(place)[before:]
    assert len(new) <= 1
    return new[0] if new else None


def test_the_commands_that_cost_nothing_answer_on_the_pull_request(world, vetoed, ticket):
    asked = len(world.model.asked)
    assert "- `/jira:override` reason" in say(world, vetoed, "/council:help")
    assert "Changes requested" in say(world, vetoed, "/council status")
    assert lines_with(say(world, vetoed, "/jira:cancel"), "Nothing", "pull request")
    assert lines_with(say(world, vetoed, "/jira:statsu"), "statsu", "status", "/jira:help")
    assert say(world, vetoed, "> /jira:council fresh\n\n```\n/jira:review\n```") is None
    assert len(world.model.asked) == asked
    assert not ticket or len(world.said("PAY-1")) == 1


def test_a_review_is_answered_with_its_verdict(world, vetoed, ticket):
    world.model.script = finds(fixed=[standing(world)[0].id])
    world.github.push(SHOP, vetoed.branch, {"refund.py": GUARDED})
    assert say(world, vetoed, "/jira:council").startswith("**Approved.**")
    world.settle(after=121)
    assert world.status(vetoed) == "success" and len(world.runs()) == 2
    if ticket:
        [comment] = world.said("PAY-1")
        assert comment.startswith("Approved")
        assert set(world.jira.labels("PAY-1")) == {"council-approved"}
    assert "**" in say(world, vetoed, "@council-bot review")
    assert world.runs()[0].plan.preset == "single"


def test_a_veto_is_dismissed_in_its_thread_by_a_lead_who_is_not_the_author(world, vetoed, ticket):
    thread, command = vetoed.inline[0], "/jira:dismiss The caller checks the balance."
    for person in ("author", "li"):
        denial = say(world, vetoed, command, person, thread)
        assert ": Mara." in denial, "the only lead who may"
    assert world.status(vetoed) == "failure"
    answer = say(world, vetoed, command, "mara", thread)
    assert answer.startswith("**Dismissed.**") and "**Approved.**" in answer
    assert world.runs()[0].dismissals[0].reason == "The caller checks the balance."
    assert world.status(vetoed) == "success"
    if ticket:
        [comment] = world.said("PAY-1")
        assert comment.startswith("Approved")
        assert set(world.jira.labels("PAY-1")) == {"council-approved"}


@pytest.mark.parametrize("mode", ["both", "inline"])
def test_without_jira_an_entry_for_a_person_to_check_has_a_way_out(world, mode):
    world.configure(council={"output": {"mode": mode}})
    world.model.script = finds(overdraft(quote="order.debt += amount"))
    pull = reviewed(world, FILES, ticket=False)
    [entry], summary = world.runs()[0].verdict.dropped, pull.comments[0].body
    assert world.status(pull) == "failure" and entry.id in summary
    assert "/jira:dismiss ID reason" in summary.partition("**Next:**")[2]
    assert "**Approved.**" in say(
        world, pull, f"/jira:dismiss {entry.id} There is no such line.", "mara"
    )
    assert world.status(pull) == "success"


@pytest.mark.parametrize("command", ["/jira:iterate", "/jira:ship"])
def test_the_bot_fixes_and_says_so_where_it_was_asked(world, ticket, command):
    world.model.script = Script()
    world.configure(projects={"PAY": {"ship": {"no_ci": [SHOP]}}})
    pull = reviewed(world, app("overdraft"), ticket)
    answer = say(world, pull, command, "li", pull.inline[0])
    world.settle(after=121)
    assert mended("overdraft") in world.github.read(SHOP, pull.head, "app.py")
    if "ship" in command:
        [run] = world.runs("ship")
        assert run.state == "done" and tells(answer, status_line(run))
    else:
        assert round_in(world, answer).patch.commit == pull.head
    assert world.status(pull) == "success" and not world.ledger.open_requests()
    assert not ticket or set(world.jira.labels("PAY-1")) == {"council-approved"}


def test_iterate_leaves_the_tickets_other_pull_request_alone(world):
    world.github.add_repository(WEB, {"README.md": "# web\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, WEB]}})
    world.model.script = Script()
    other = world.pull("PAY-1", app("overdraft"), repository=WEB)
    pull, head = reviewed(world, app("overdraft"), ticket=True), other.head
    assert tells(say(world, pull, f"/jira:iterate {other.url}"), other.url)
    assert not world.runs("iterate")
    assert round_in(world, say(world, pull, "/jira:iterate")).patch.commit == pull.head
    assert other.head == head


def test_work_that_began_on_the_ticket_is_shown_and_cancelled_on_the_pull_request(world):
    pull = reviewed(world, FILES, ticket=True)
    world.command("PAY-1", "/jira:ship")
    assert world.runs("ship")[0].shipment.waiting_for == "CI"
    assert lines_with(say(world, pull, "/jira:status"), f"- {COMMANDS['ship'].doing}", "CI")
    assert say(world, pull, "/jira:cancel", "li").startswith("**Cancelled:** shipping")
    assert "was cancelled" in world.said("PAY-1")[-1] and not world.ledger.open_requests()


def test_an_outsider_spends_nothing_and_cannot_make_the_bot_spam(world):
    pull = reviewed(world, FILES, ticket=False)
    world.github.outsiders |= {"eve", "eve2"}
    assert lines_with(say(world, pull, "/jira:iterate", "eve"), "eve", "/jira:iterate", SHOP)
    assert "Approved" in say(world, pull, "/jira:status", "eve")

    world.github.hosted(SHOP).private = False
    pulls = [pull]
    for number in range(OUTSIDERS_TOLD_PER_HOUR + 1):
        world.github.push(SHOP, f"draft-{number}", FILES)
        pulls.append(world.github.open_pull(SHOP, f"draft-{number}", "More", draft=True))
    asked, before = len(world.model.asked), len(answers(pull.comments))
    for each in pulls:
        for person, text in (("eve", "/jira:council fresh"), ("eve2", "/jira:ask Why?")):
            world.github.comment(each, person, text)
    world.settle(after=1)
    told = [answer for each in pulls for answer in answers(each.comments)][before:]
    assert len(told) == OUTSIDERS_TOLD_PER_HOUR and len(world.model.asked) == asked
    assert all(lines_with(answer, "eve", "Ask someone", SHOP) for answer in told)


@pytest.mark.parametrize("state", ["draft", "closed", "shadow"])
def test_no_review_starts_on_a_draft_a_closed_pull_request_or_in_shadow_mode(world, state):
    pull = reviewed(world, FILES, ticket=True)
    asked = len(world.model.asked)
    world.github.comment(pull, "author", "/jira:council fresh")
    world.poll()
    if state == "shadow":
        world.configure(projects={"PAY": {"shadow": True}})
    elif state == "draft":
        pull.draft = True
    else:
        pull.closed = True
    while world.step():
        pass
    assert [f"is {'a ' * pull.draft}{state}" in a for a in answers(pull.comments)] == [True] * (
        state != "shadow"
    )
    assert len(world.model.asked) == asked


@pytest.mark.parametrize("write", ["reply", "edit_comment"])
@pytest.mark.parametrize("command", ["/jira:council fresh", "/jira:override We need it today."])
def test_a_crash_after_a_write_doubles_nothing(world, monkeypatch, command, write):
    world.model.script = finds(overdraft(), division())
    pull = reviewed(world, FILES, ticket=False)
    original = getattr(GitHub, write)

    def write_and_die(*arguments):
        monkeypatch.setattr(GitHub, write, original)
        original(*arguments)
        raise Killed

    monkeypatch.setattr(GitHub, write, write_and_die)
    say(world, pull, command, "mara")
    world.settle(after=120)
    [answer] = answers(pull.comments)
    assert "Received" not in answer and len(pull.reviews) == (1 if "fresh" in command else 2)
    assert len(world.runs()) == (2 if "fresh" in command else 1)


def test_an_override_passes_one_commit_and_is_never_an_approval(world, vetoed, ticket, council_bot):
    assert "author opened" in say(world, vetoed, "/jira:override Trust me.")
    usage = say(world, vetoed, "/jira:override", "mara")
    assert "/jira:override" in usage and vetoed.head[:7] not in usage
    assert not world.runs()[0].override
    answer = say(world, vetoed, "/jira:override The outage needs it.", "mara")
    passed = overridden(world.runs()[0].override)
    assert lines_with(passed, "mara", vetoed.head[:7], "The outage needs it.") and tells(
        answer, passed
    )
    assert "not the council's approval" in passed

    status, [run] = world.github.statuses(SHOP, vetoed.head)["council"], world.runs()
    assert status.state == "success" and lines_with(status.description, "mara", "not approved")
    assert [review.state for review in vetoed.reviews].count("APPROVED") == 0
    assert tells(vetoed.comments[0].body, passed)
    assert tells(say(world, vetoed, "/jira:status"), passed)
    shown = council_bot("show", run.id, "--format", "json").json
    assert (shown["decision"], shown["override"]["who"]) == ("changes_requested", "mara")
    assert "mara" in council_bot("history").out
    if ticket:
        [comment] = world.said("PAY-1")
        assert tells(comment, passed)
        assert set(world.jira.labels("PAY-1")) == {"council-overridden"}

    say(world, vetoed, "/jira:council fresh")
    assert (len(world.runs()), world.status(vetoed)) == (2, "success")
    world.push(vetoed, {"more.py": "x = 1\n"})
    assert world.status(vetoed) == "failure" and not world.runs()[0].override
    assert not ticket or set(world.jira.labels("PAY-1")) == {"council-changes-requested"}


def test_an_override_ends_with_a_new_target_even_if_the_change_is_the_same(world, vetoed):
    say(world, vetoed, "/jira:override It is only for main.", "mara")
    world.github.push(SHOP, "release", {"other.py": "x = 1\n"})
    world.github.retarget(vetoed, "release")
    world.settle(after=1)
    world.settle(after=121)
    assert world.status(vetoed) == "failure"


def test_a_push_right_after_the_comment_does_not_get_the_override(world, vetoed):
    seen = vetoed.head
    world.github.comment(vetoed, "mara", "/jira:override I have read it.")
    head = world.github.push(SHOP, vetoed.branch, {"more.py": "x = 1\n"})
    world.settle(after=1)
    assert f"/jira:override {head[:7]} REASON" in answers(vetoed.comments)[0]
    assert lines_with(
        say(world, vetoed, f"/jira:override {seen[:7]} Fine.", "mara"), seen[:7], head[:7]
    )
    assert world.status(vetoed) == "pending"
    assert "Overridden" in say(world, vetoed, f"/jira:override {head[:7]} Fine.", "mara")
    assert world.status(vetoed) == "success"
    world.settle(after=121)
    assert world.runs()[0].verdict.findings and world.status(vetoed) == "success"


def test_on_the_ticket_a_lead_overrides_and_ship_then_does_not_merge(world):
    world.model.script = finds(overdraft())
    world.configure(projects={"PAY": {"ship": {"merge": True, "no_ci": [SHOP]}}})
    pull = reviewed(world, FILES, ticket=True)
    world.command("PAY-1", "/jira:override Trust me.")
    denial = world.said("PAY-1")[-1]
    assert "leads" in denial.split() and "projects.PAY.groups" in denial
    world.command("PAY-1", "/jira:override The outage needs it.", "lead")
    assert tells(world.said("PAY-1")[-1], overridden(world.runs()[0].override))
    head = pull.head
    world.command("PAY-1", "/jira:ship")
    [why] = [event for event in world.runs("ship")[0].shipment.log if "override" in event]
    assert tells(world.said("PAY-1")[-1], why)
    assert (pull.is_open, pull.head, world.status(pull)) == (True, head, "success")


def test_the_refusal_of_a_leads_own_pull_request_is_posted_and_ends_the_request(world):
    world.model.script = finds(overdraft())
    pull = world.pull("PAY-1", FILES, author="lead")
    world.move("PAY-1")
    world.command("PAY-1", "/jira:override Trust me.", "lead")
    assert world.said("PAY-1")[-1].startswith("Not allowed")
    assert (world.status(pull), world.ledger.open_requests()) == ("failure", [])


def test_a_fork_is_reviewed_or_passed_only_when_someone_asks(world, monkeypatch):
    read, fork = GitHub._read_pull, {"fork": "outsider/shop"}
    monkeypatch.setattr(GitHub, "_read_pull", lambda *given: read(*given).model_copy(update=fork))
    world.without_jira({"match": SHOP, "review": "all", "leads": ["mara"]})
    world.github.push(SHOP, "refunds", FILES)
    pull = world.github.open_pull(SHOP, "refunds", "Refunds")
    world.settle()
    assert world.status(pull) == "pending"
    refusal = say(world, pull, "/jira:override I have read it.", "mara")
    assert lines_with(refusal, "main", f"/jira:override {pull.head[:7]} REASON")
    say(world, pull, f"/jira:override {pull.head[:7]} I have read it.", "mara")
    assert world.status(pull) == "success" and not world.model.asked
    assert tells(say(world, pull, "/jira:status"), overridden(world.runs()[0].override))
    assert say(world, pull, "/jira:council", "li").startswith("**Approved.**")


def test_without_leads_a_denial_names_the_setting(world):
    world.model.script = finds(overdraft())
    world.configure(projects={"PAY": {"groups": []}})
    pull = world.pull("PAY-1", FILES)
    world.move("PAY-1")
    world.command("PAY-1", "/jira:override Please.", "lead")
    assert "projects.PAY.groups" in world.said("PAY-1")[-1]
    assert "there is none" in say(world, pull, "/jira:override Please.", "mara")


@pytest.mark.parametrize("loss", ["emptied", "damaged"])
def test_a_command_that_the_ledger_lost_is_answered_as_interrupted(world, vetoed, loss):
    done = say(world, vetoed, "/jira:status")
    world.github.comment(vetoed, "author", "/jira:council fresh")
    world.poll()
    world.step("commands")
    assert answers(vetoed.comments)[-1].startswith("**Received.")
    world._ahead += timedelta(hours=1)
    if loss == "emptied":
        world.ledger.client.flushall()
    else:
        (entry,) = world.ledger.open_requests()
        world.ledger.client.hset(ENTRY + entry.request.id, "document", "{")
        assert world.ledger.open_requests() == []
    world.settle()
    world.settle(after=60)
    first, lost = answers(vetoed.comments)
    assert first == done and lost.startswith("**Interrupted.") and "again" in lost
