import re

import pytest

from council_bot.domain.verdict import Why
from council_bot.reports.text import INVISIBLE_BREAK
from council_bot.reports.words import DECISIONS, reason
from integrations.fakes.server import Answer
from integrations.forges.github import GitHub
from integrations.git.cache import Clone
from tests.support.faults import answering
from tests.support.model import approve, concern, report
from tests.support.reviews import FILES, finds, headlines, overdraft
from tests.support.world import SHOP, lines_with

CALL = "receipt = refund(order_of(basket))"
CLIENT = {"client.py": f"from shop import order_of, refund\n\nbasket = []\n{CALL}\n"}
CRITERIA = "h2. Acceptance criteria\n* The balance falls\n* The app can refund\n* A mail is sent\n"
MET = {
    1: {"file": "refund.py", "quote": "order.balance -= amount"},
    2: {"file": "client.py", "quote": CALL},
}


def is_about_the_app(asked):
    return "In acme/shop#1:" in asked.shared


def judging(met, explanation=lambda asked: "Nothing sends it."):
    def script(asked):
        if asked.role != "requirements-reviewer":
            return approve(asked)
        unmet = {"state": "unmet", "explanation": explanation(asked)}
        views = {n: {"state": "met", **met[n]} if n in met else unmet for n in (1, 2, 3)}
        return report(criteria=[{"number": number, **view} for number, view in views.items()])

    return script


@pytest.fixture
def pulls(world):
    world.github.add_repository("acme/app", {"README.md": "# app\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, "acme/app"]}})
    return world.pull("PAY-1", FILES), world.pull("PAY-1", CLIENT, repository="acme/app")


def is_told_as_unjudged(world, text):
    [criterion] = [each for each in world.runs()[0].verdict.criteria if each.text == text]
    shown = lines_with(world.said("PAY-1")[0], text, criterion.id)
    return (criterion.state, criterion.judged, len(shown)) == ("unclear", False, 1)


def written_on(pull):
    return "\n".join(each.body for each in (*pull.comments, *pull.inline, *pull.reviews))


def test_two_pull_requests_on_two_forges_and_three_criteria_get_one_comment(
    world, gitea, monkeypatch
):
    name = gitea.new_name()
    gitea.add_repository(name, {"README.md": "# app\n"})
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    world.configure(
        forges=[forge.settings().model_dump(exclude_none=True) for forge in (world.github, gitea)],
        projects={"PAY": {"repositories": [SHOP, f"{gitea.url}/{name}"]}},
    )
    shop = world.pull("PAY-1", FILES, CRITERIA)
    gitea.push(name, "PAY-1-client", CLIENT)
    app = gitea.open_pull(name, "PAY-1-client", "Call the refund")
    world.model.script = judging(MET)
    world.move("PAY-1")

    [said] = world.said("PAY-1")
    verdict = world.verdict_in(said)
    assert (verdict.decision, verdict.cause.kind) == ("reviewed", Why.UNMET_CRITERIA)
    assert (verdict.cause.values["count"], said.count(reason(verdict))) == ("1", 1)
    for label, pull in ((f"{SHOP}#1", shop), (f"{name}#1", app)):
        assert lines_with(said, label, DECISIONS["reviewed"], "0.90", "90%", pull.head[:7])
        assert (len(pull.comments), len(pull.reviews)) == (1, 1)
    _, unmet, why, first, second = said[said.index("2 of 3") :].splitlines()[:5]
    assert (
        lines_with(unmet, "A mail is sent", verdict.criteria[-1].id) and "Nothing sends it." in why
    )
    assert lines_with(first, "The balance falls", "refund.py:2")
    assert lines_with(second, "The app can refund", "client.py:4")
    assert world.jira.labels("PAY-1") == ["council-reviewed"]


def test_members_see_the_sibling_whose_code_is_never_quoted_on_the_other_repository(world, pulls):
    shop, app = pulls
    broken = concern("refund.py", 1, "def refund(order, amount):", f"The app calls `{CALL}`.")
    world.model.script = lambda a: approve(a) if is_about_the_app(a) else finds(broken)(a)
    world.move("PAY-1")
    assert all(CALL in a.shared and "order.save()" in a.shared for a in world.model.asked)
    assert "The app calls" in written_on(shop)
    assert "basket" not in written_on(shop)
    assert world.status(app) == "success"


def test_what_is_said_of_a_criterion_on_one_repository_stays_off_the_other(world, pulls):
    def explanation(asked):
        return f"{CALL} mails nothing." if is_about_the_app(asked) else "order.save() is the end."

    world.jira.edit("PAY-1", description=CRITERIA)
    world.model.script = judging(MET, explanation)
    world.move("PAY-1")
    shop, app = map(written_on, pulls)
    assert ("basket" in shop, "client.py" in shop, "order.save" in shop) == (False, False, True)
    assert ("basket" in app, "refund.py" in app, "order.save" in app) == (True, False, False)


def test_a_push_to_one_pull_request_reviews_that_one_alone_and_the_worst_stays_on_top(world, pulls):
    shop, app = pulls
    world.model.script = lambda a: approve(a) if is_about_the_app(a) else finds(overdraft())(a)
    world.move("PAY-1")
    calls = len(world.model.asked)
    head = world.push(app, {"more.py": "MORE = 1\n"})
    assert all(map(is_about_the_app, world.model.asked[calls:]))
    assert (len(world.runs()), world.runs()[0].head, len(shop.reviews)) == (3, head, 1)
    assert headlines(world) == ["Changes requested"]
    assert "acme/app#1 · Approved" in world.said("PAY-1")[0]


def test_a_pull_request_closed_right_after_a_push_leaves_the_other_its_verdict(world, pulls):
    _, app = pulls
    world.move("PAY-1")
    world.github.push(app.repository, app.branch, {"more.py": "MORE = 1\n"})
    world.settle()
    app.closed = True
    world.settle(after=121)
    assert headlines(world) == ["Approved"]


def test_a_criterion_met_by_a_push_to_one_pull_request_frees_both(world, pulls):
    world.jira.edit("PAY-1", description=CRITERIA)
    world.model.script = judging(MET)
    world.move("PAY-1")
    world.model.script = judging(MET | {3: {"file": "mail.py", "quote": "SEND_MAIL = True"}})
    world.push(pulls[1], {"mail.py": "SEND_MAIL = True\n"})
    assert "3 of 3 met" in world.said("PAY-1")[0]
    assert [world.status(pull) for pull in pulls] == ["success", "success"]


def test_a_criterion_called_met_on_code_that_is_not_there_is_unclear(world):
    world.pull("PAY-1", FILES, CRITERIA)
    world.model.script = judging(MET)
    world.move("PAY-1")
    assert is_told_as_unjudged(world, "The app can refund")


def test_edited_criteria_are_judged_again_and_other_spacing_is_not(world):
    first = "h2. Acceptance criteria\n* The balance falls\n"
    world.pull("PAY-1", FILES, first)
    world.model.script = judging({1: MET[1]})
    world.move("PAY-1")
    steps = [f"\n{first}\n", CRITERIA, first, CRITERIA]
    seen = []
    for description in steps:
        world.jira.edit("PAY-1", description=description)
        world.settle()
        world.settle(after=121)
        seen.append((len(world.runs()), *headlines(world)))
    approved, held = DECISIONS["approved"], DECISIONS["reviewed"]
    assert seen == [(1, approved), (2, held), (3, approved), (4, held)]


def siblings_on(pull):
    """The lines of the summary's list, without their links."""
    listed = pull.comments[0].body.partition("**Other pull requests of this ticket**")[2]
    assert not listed or listed.split("\n\n")[2].startswith("**Next:**")
    plain = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", listed).replace(INVISIBLE_BREAK, "")
    return [line[2:] for line in plain.splitlines() if line.startswith("- ")]


def test_a_summary_follows_the_verdict_of_its_sibling(world, pulls):
    shop, app = pulls
    world.model.script = lambda a: finds(overdraft())(a) if not is_about_the_app(a) else approve(a)
    world.move("PAY-1")
    assert siblings_on(app) == ["acme/shop#1 · Changes requested"]
    world.model.script = approve
    world.github.push(SHOP, shop.branch, {"refund.py": None, "more.py": "MORE = 1\n"})
    world.settle()
    world.settle(after=121)
    decision = DECISIONS[world.runs()[0].verdict.decision]
    assert siblings_on(app) == [f"acme/shop#1 · {decision}"]
    assert (len(app.comments), len(app.reviews)) == (1, 1)


def test_a_public_repository_does_not_learn_the_name_of_another(world, pulls):
    shop, app = pulls
    world.github.hosted("acme/app").private = False
    world.move("PAY-1")
    [unnamed] = siblings_on(app)
    assert unnamed.endswith(DECISIONS["approved"])
    assert SHOP not in written_on(app)
    assert siblings_on(shop) == ["acme/app#1 · Approved"]


def test_members_see_a_draft_whose_code_meets_no_criterion_and_is_not_quoted(world, pulls):
    shop, app = pulls
    app.draft = True
    world.jira.edit("PAY-1", description=CRITERIA)
    world.model.script = judging(MET, lambda asked: f"{CALL} mails nothing.")
    world.move("PAY-1")
    assert all("a draft." in a.shared and CALL in a.shared for a in world.model.asked)
    assert is_told_as_unjudged(world, "The app can refund")
    assert (written_on(app), "basket" in written_on(shop)) == ("", False)
    [listed] = siblings_on(shop)
    assert lines_with(listed, "acme/app#1", "Draft")


def test_a_draft_that_cannot_be_fetched_is_named_and_stops_nothing(world, pulls):
    shop, app = pulls
    app.draft = True
    with answering(world.github, Answer(403), lambda call: "app.git" in call.path):
        world.move("PAY-1")
    assert lines_with(world.said("PAY-1")[0], "not see", "acme/app#1")
    assert CALL not in world.model.asked[0].shared
    assert world.status(shop) == "success"


def test_members_and_readers_are_told_which_one_is_the_parent(world):
    parent = world.pull("PAY-1", FILES)
    world.github.push(SHOP, "client", CLIENT, start=parent.branch)
    child = world.github.open_pull(SHOP, "client", "PAY-1 The client", base=parent.branch)
    world.jira.link_pull("PAY-1", child.url)
    world.move("PAY-1")
    told = {re.search(r"In (\S+):\n(.{19})", a.shared).groups() for a in world.model.asked}
    assert told == {("acme/shop#1", "This is the parent."), ("acme/shop#2", "This one is stacked")}
    assert siblings_on(child)[0].startswith("acme/shop#1 (this one is stacked on it) · Approved")
    assert siblings_on(parent)[0].startswith("acme/shop#2 (stacked on this one) · Approved")


def test_a_dismissal_on_the_ticket_reaches_each_pull_request_with_that_finding(world):
    world.github.add_repository("acme/app", {"README.md": "# app\n"})
    world.configure(projects={"PAY": {"repositories": [SHOP, "acme/app"]}})
    pulls = [world.pull("PAY-1", FILES, repository=name) for name in (SHOP, "acme/app")]
    world.model.script = finds(overdraft())
    world.move("PAY-1")
    [shared] = {finding.id for run in world.runs() for finding in run.verdict.findings}
    world.command("PAY-1", f"/jira:dismiss {shared} by design", "lead")
    assert [len(run.dismissals) for run in world.runs()] == [1, 1]
    assert [world.status(pull) for pull in pulls] == ["success", "success"]
    assert lines_with(world.said("PAY-1")[-1], shared, " 2 ")


def test_a_push_costs_at_most_two_requests_for_each_sibling(world, monkeypatch):
    world.configure(repositories=[{"match": "acme/shop", "review": "all"}])
    first = world.pull("PAY-1", {"a.py": "A = 1\n"})
    world.github.push(first.repository, "PAY-1-more", {"b.py": "B = 1\n"})
    other = world.github.open_pull(first.repository, "PAY-1-more", "PAY-1 More")
    world.jira.link_pull("PAY-1", other.url)
    world.move("PAY-1")
    asked, pull, fetch = [], GitHub.pull, Clone.fetch
    monkeypatch.setattr(GitHub, "pull", lambda it, ref: asked.append(ref.number) or pull(it, ref))
    monkeypatch.setattr(Clone, "fetch", lambda *a: asked.append(a[-1]) or fetch(*a))
    world.push(first, {"a.py": "A = 2\n"})
    assert asked.count(other.number) == 2 and f"refs/pull/{other.number}/head" not in asked
