"""What each release really stored opens whole, and its open jobs come to their end."""

import re
import time
from collections import Counter
from datetime import datetime

import pytest
from pydantic_core import to_jsonable_python

from council_bot.backtest.results import Backtest
from council_bot.reports.document import document
from council_bot.reports.text import marker_of
from council_bot.ship import report as shipping
from council_bot.stored import decode
from integrations.storage.connection import connect
from tests.support.fixing import Script, mended
from tests.support.model import report
from tests.support.pages import signed_in
from tests.support.released import restore
from tests.support.reviews import finds, headlines, overdraft
from tests.support.world import SHOP

QUIET_SECONDS = 121
APPROVED, REJECTED = "Approved", "Changes requested"
SIGNS = {
    APPROVED: (["council-approved"], "success"),
    REJECTED: (["council-changes-requested"], "failure"),
}
# For each open job: the ticket's comments at the end, and how many reviews its pull request has.
# After a push there are three: the old approval, its withdrawal, and the new verdict.
ENDINGS = {
    "status queued": ([REJECTED], 1),
    "status by the bot's account": ([REJECTED], 1),
    "status put off by an outage": ([REJECTED], 1),
    "status killed before the decision": ([REJECTED], 1),
    "status killed after the comment": ([REJECTED], 1),
    "found queued": ([REJECTED], 1),
    "found killed after the review": ([REJECTED], 1),
    "comment queued": ([REJECTED], 1),
    "comment acknowledged": ([REJECTED], 1),
    "comment killed": ([APPROVED], 1),  # by the generalist, who misses the fault
    "criteria queued": ([APPROVED], 1),
    "criteria killed": ([APPROVED], 1),
    "push queued": ([REJECTED], 2),
    "push waiting": ([REJECTED], 3),
    "push killed": ([REJECTED], 3),
    "dismissal queued": ([APPROVED], 2),
    "iterate killed after the push": ([APPROVED], 2),
}


@pytest.fixture(params=[1, 2], ids="format {}".format)
def release(request):
    return request.param


@pytest.fixture(params=["sqlite", "redis"])
def released(request, release, world, monkeypatch):
    """Restores a dump. The archive is in a SQLite file, or with the queue in a real server."""
    if request.param == "redis":
        url = request.getfixturevalue("redis_url")
        client = connect(url)
        monkeypatch.setenv("REDIS_URL", url)
        monkeypatch.setattr("tests.support.world.FakeRedis", lambda server: client)
    return lambda name: restore(world, f"released-{release}/{name}-{request.param}")


def council(asked):
    if asked.role == "requirements-reviewer":
        return report(criteria=[{"number": 1, "state": "met", "file": "app.py", "quote": "LIMIT"}])
    return Script()(asked)


def as_far_as(old, new):
    """`new` without the keys that have been added since `old`."""
    if isinstance(old, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return new


def values_in(data):
    """Every text and number, wherever it stands, so that a later format may arrange them anew."""
    if isinstance(data, dict):
        return values_in([value for key, value in data.items() if key != "format"])
    if isinstance(data, list):
        return set().union(*map(values_in, data))
    return {data} if data else set()


def pull_of(world, key):
    [pull] = [pull for pull in world.github.pulls(SHOP) if re.search(rf"{key}\b", pull.branch)]
    return pull


def doubled(comments):
    markers = Counter(filter(None, (marker_of(comment.body) for comment in comments)))
    return [marker for marker, times in markers.items() if times > 1]


@pytest.mark.parametrize("name", ["finished", "unfinished"])
def test_runs_reports_and_spending_open_whole(world, released, council_bot, name):
    dump = released(name)
    shown, archive = dump["shown"], world.wiring.archive

    history = council_bot("history", "--format", "json").json
    assert as_far_as(shown["history"], history) == shown["history"]
    for run_id, stored in shown["runs"].items():
        run = archive.load(run_id)
        opened = [run.model_dump(mode="json")]
        if old_report := shown["reports"].get(run_id):
            opened.append(document(run))
            assert run.verdict.cause and len(run.verdict.hold_reasons) == len(run.verdict.holds)
            assert as_far_as(old_report, document(run)) == old_report
        assert values_in(stored) - values_in(opened) <= {stored["fingerprint"]}  # of old prompts
    day = datetime.fromisoformat(dump["now"]).date()
    assert world.wiring.spending.spent(day) == shown["spent"] > 0


@pytest.mark.parametrize("name", ["finished", "unfinished"])
def test_its_runs_can_be_searched_and_have_their_pages(world, released, name):
    runs = released(name)["shown"]["runs"]
    client = signed_in(world.wiring)
    for run_id, run in runs.items():
        assert client.get(f"/runs/{run_id}").status_code == 200
        if ticket := run["ticket"]:
            assert run_id in client.get(f"/?q={ticket}").text
            assert run_id in client.get(f"/tickets/{ticket}").text


@pytest.mark.parametrize("release", [2])
def test_rules_scores_and_backtests_open_whole(world, released, council_bot, monkeypatch):
    dump = released("finished")
    shown, wiring = dump["shown"], world.wiring
    opened = {
        "rules": wiring.archive.rules.books(),
        "bugs": wiring.scores.bugs(),
        "marks": wiring.scores.marks(),
    }
    for kind, documents in opened.items():
        assert len(documents) == 1
        assert as_far_as(shown[kind], to_jsonable_python(documents)) == shown[kind]

    monkeypatch.setattr(time, "time", datetime.fromisoformat(dump["now"]).timestamp)
    backtest = shown["backtest"]
    stored = wiring.backtests().recall(backtest["id"])
    assert decode(Backtest, stored, "A backtest").id == backtest["id"]
    for case in backtest["cases"]:
        [result] = case["results"]
        run = council_bot("show", result["run"], "--format", "json").json
        assert run["decision"] == result["decision"]


def test_finished_tickets_are_left_alone_and_keep_their_history(world, released, release):
    tickets = released("finished")["tickets"]
    before = {key: (world.said(key), world.jira.labels(key)) for key in tickets.values()}
    world.settle()
    world.settle(after=QUIET_SECONDS)
    assert {key: (world.said(key), world.jira.labels(key)) for key in before} == before
    assert not world.model.asked

    # The dismissal still covers the concern when a member raises it again.
    world.model.script = finds(overdraft())
    world.command(tickets["dismissed"], "/jira:council fresh")
    assert world.model.asked
    assert headlines(world, tickets["dismissed"]) == [APPROVED]

    # So do an override, and a dismissal that was given on the pull request.
    for name in ("overridden", "dismissed on the pull request") if release > 1 else ():
        world.model.asked.clear()
        world.command(tickets[name], "/jira:council fresh")
        assert world.model.asked
        assert world.status(pull_of(world, tickets[name])) == "success"

    # An old approval does not cover a requirement that was edited since.
    if release > 1:
        world.model.asked.clear()
        world.jira.edit(tickets["approved"], description="It must also log each refund.")
        world.settle()
        world.settle(after=QUIET_SECONDS)
        assert world.model.asked

    # The watch notices a push, the old veto counts as fixed, and the old comment is rewritten.
    world.model.script, key = Script(), tickets["vetoed"]
    pull = pull_of(world, key)
    world.push(pull, {"app.py": f"{mended('overdraft')}\n"})
    assert headlines(world, key) == [APPROVED]
    assert [comment.resolved for comment in pull.inline] == [True]

    # The other vetoes still stand when one of four is dismissed.
    key = tickets["four vetoes"]
    [run] = [report for report in map(document, world.runs()) if report["ticket"] == key]
    world.command(key, f"/jira:dismiss {run['findings'][0]['id']} by design", "lead")
    assert headlines(world, key) == [REJECTED]
    assert len(pull_of(world, key).inline) == 4


def test_every_open_job_ends_in_one_verdict_with_no_doubled_comment(world, released, release):
    tickets = released("unfinished")["tickets"]
    world.model.script = council
    shipped = pull_of(world, tickets["ship waiting"])
    world.github.set_status(SHOP, shipped.head, "ci", "success")
    for seconds in (0, QUIET_SECONDS, 301):
        world.settle(after=seconds)

    endings, signs = {}, {}
    for name in ENDINGS:
        key, pull = tickets[name], pull_of(world, tickets[name])
        endings[name] = headlines(world, key), len(pull.reviews)
        signs[name] = world.jira.labels(key), world.status(pull)
    assert endings == ENDINGS
    assert signs == {name: SIGNS[said[-1]] for name, (said, _) in ENDINGS.items()}

    if release > 1:
        for name, label in (
            ("override queued", "council-overridden"),
            ("dismissal on the pull request queued", "council-approved"),
        ):
            key = tickets[name]
            assert (world.jira.labels(key), world.status(pull_of(world, key))) == (
                [label],
                "success",
            )
    for name in ("ship waiting", "status by ship's own move"):
        [said] = world.said(tickets[name])
        [run] = [run for run in world.runs("ship") if run.ticket == tickets[name]]
        assert run.state == "done" and shipping.status_line(run) in said
    assert len(world.runs("ship")) == 2
    fixed = pull_of(world, tickets["iterate killed after the push"])
    assert len(world.github.commits(SHOP, fixed.branch)) == 3
    assert not world.ledger.open_requests()
    for key in tickets.values():
        pull = pull_of(world, key)
        assert not doubled(world.jira.comments(key)), key
        assert not doubled(pull.comments), key
        assert not doubled(pull.reviews), key
        assert len(pull.inline) <= 1, key
