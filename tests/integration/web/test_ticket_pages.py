import re
from datetime import timedelta

import pytest

from council_bot.config.operator import Config
from council_bot.domain.run import Answer, Run
from council_bot.stored import decode
from tests.support.reviews import FILES
from tests.support.runs import make_finding, make_run, run_with
from tests.support.stored import spoil


def test_code_that_the_first_release_cut_is_marked_and_its_quote_is_shown(archive, visit):
    excerpt = [(10, "x" * 300), *((number, "pass") for number in range(11, 24))]
    finding = make_finding(line_end=39, excerpt=excerpt, quote="+ user_input", replacement="")
    stored = run_with(finding, format=1).model_dump_json()
    archive.save(decode(Run, stored, "A run"))
    text = visit().get("/runs/run-1").text
    for part in ["x… [cut]", "last 16 lines", "+ user_input", "Delete lines 10 to 39."]:
        assert part in text


def test_a_question_is_a_step_of_the_story_and_replaces_no_review(archive, visit):
    archive.save(make_run(ticket="PAY-12"))
    asked = {"kind": "answer", "answer": Answer(asked_by="mara", question="Why?")}
    archive.save(make_run(id="asked", ticket="PAY-12", verdict=None, **asked))
    text = visit().get("/tickets/PAY-12").text
    assert "mara asked: Why?" in text and "Changes requested" in text and "replaced" not in text


def test_a_ticket_with_a_run_that_cannot_be_read_gets_no_verdict(archive, visit):
    archive.save(make_run(ticket="PAY-12"))
    archive.save(make_run(id="newer", ticket="PAY-12", format=99))
    client = visit()
    assert client.get("/tickets/PAY-12").status_code == 503
    assert "PAY-12" in text_of(client, "/runs/run-1", '<p class="notice caution">', "</p>")


@pytest.mark.parametrize(("damaged", "has_verdict"), [("older", True), ("newer", False)])
def test_a_damaged_run_is_named_and_the_others_are_shown(archive, visit, damaged, has_verdict):
    run = make_run(id="older", ticket="PAY-12")
    archive.save(run)
    archive.save(make_run(id="newer", ticket="PAY-12", created_at=run.created_at + timedelta(1)))
    client = visit()
    spoil(archive, damaged)
    pull = "/pulls/" + run.pull.ref.key.partition("://")[2].replace("#", "/")
    for path in ["/tickets/PAY-12", pull]:
        answer = client.get(path)
        assert answer.status_code == 200 and f"run {damaged} is damaged" in answer.text
        assert ('class="card verdict' in answer.text) == has_verdict
    for name in ("older", "newer"):
        spoil(archive, name)
    answer = client.get(pull)
    assert answer.status_code == 404 and "damaged: newer, older" in answer.text


def test_what_has_no_run_or_is_too_long_is_explained(visit):
    client = visit()
    for path in ["/tickets/PAY-1", "/pulls/git.example/acme/shop/x"]:
        answer = client.get(path)
        assert answer.status_code == 404 and f"{Config().retention.run_days} days" in answer.text
    assert "at most 300 characters" in client.get("/?q=" + "a" * 301).text


@pytest.fixture
def two_pulls(world):
    """PAY-1 has an approved pull request, and one that commits a secret."""
    world.github.add_repository("acme/api", {"README.md": "# api\n"})
    world.configure(projects={"PAY": {"repositories": ["acme/shop", "acme/api"]}})
    secret = {"app.py": "TOKEN = 'ghp_" + "deb42232c558f57d55e5d744e19fd63ezDtN'\n"}
    pulls = world.pull("PAY-1", FILES), world.pull("PAY-1", secret, repository="acme/api")
    world.move("PAY-1")
    return pulls


def text_of(client, path, start="<main", end="</main>"):
    part = client.get(path).text.partition(start)[2].partition(end)[0]
    return " ".join(re.sub(r"<[^>]*>", "", part).split())


@pytest.mark.parametrize("event", ["command", "push"])
def test_a_closed_pull_request_stops_counting_when_it_does_on_the_ticket(
    world, two_pulls, visit, event
):
    (approved, blocked), client = two_pulls, visit()
    blocked.closed = True
    assert "/jira:council" in text_of(client, "/tickets/PAY-1", '<p class="quiet small">', "</p>")
    if event == "push":
        world.push(approved, {"notes.md": "More.\n"})
    else:
        world.command("PAY-1", "/jira:council")
    assert world.jira.labels("PAY-1") == ["council-approved"]
    assert "Approved" in text_of(client, "/tickets/PAY-1", "<h2>", "</h2>")


def test_a_dismissal_changes_the_verdict_but_not_the_story(world, two_pulls, visit):
    [run] = [run for run in world.runs() if run.verdict.decision == "changes_requested"]
    world.command("PAY-1", f"/jira:dismiss {run.verdict.findings[0].id} It is made up.", "lead")
    client = visit()
    assert "Approved" in text_of(client, "/tickets/PAY-1", "<h2>", "</h2>")
    story = text_of(client, "/tickets/PAY-1", "The story so far")
    assert f"acme/api#1 at {run.head[:7]} ✕Changes requested" in story
    for text in (story, text_of(client, f"/runs/{run.id}")):
        assert '"Approved"' in text and "dismissal" in text
    tags = re.findall(r'<span class="tag">([^<]*)', client.get("/").text)
    assert any("changes requested" in tag for tag in tags)


def test_the_story_keeps_an_incomplete_try(archive, visit):
    archive.save(make_run(ticket="PAY-12", earlier_tries=["incomplete"]))
    assert "Incomplete" in text_of(visit(), "/tickets/PAY-12", '<ol class="rows steps">', "</ol>")
