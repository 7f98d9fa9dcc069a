import re
import threading
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from council_bot.config.operator import Config, Project
from council_bot.domain.request import Health
from council_bot.domain.run import Advice, Consultation, Patch
from council_bot.domain.shipment import Risk, Shipment
from council_bot.insights.health import Workload, problems
from tests.support import stored
from tests.support.pages import detailed_run, made_up_history
from tests.support.runs import failed_run, make_run, make_verdict
from workers.web.site import NEWEST, RunIndex
from workers.wiring import now

RISK = Risk(member="a", phase="plan", level="high", concern="No index.", recommendation="Add one.")
SHIPMENT = Shipment(log=["Built."], risks=[RISK], costs={"a": 1}, plan="A plan.", waiting_for="CI")


def listed(answer):
    return re.findall(r'href="\./runs/([^"]+)"', answer.text)


def first_tile(answer):
    return answer.text.partition('<dl class="tiles">')[2].partition("</div>")[0]


def measured(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_runs_are_paged_and_filtered_newest_first(archive, visit):
    runs = sorted(made_up_history(40), key=lambda run: run.created_at, reverse=True)
    for run in runs:
        archive.save(run)
    client = visit()
    first, second = client.get("/"), client.get("/?page=2")
    assert listed(first) + listed(second) == [run.id for run in runs]
    assert 'rel="next"' in first.text and 'rel="next"' not in second.text
    wanted = [r.id for r in runs if (r.project, r.verdict.decision) == ("WEB", "approved")]
    assert wanted and listed(client.get("/?project=web&decision=approved")) == wanted


@pytest.mark.parametrize(
    "path",
    ["/?page=0", "/?page=x", "/?page=" + "9" * 30, "/?decision=x", "/trends?days=1e9"],
)
def test_a_bad_query_says_what_is_allowed(visit, path):
    answer = visit().get(path)
    assert answer.status_code == 400 and "must be" in answer.text


def test_a_run_shows_how_the_council_got_there(archive, visit):
    archive.save(detailed_run(shadow=True))
    text = visit().get("/runs/run-1").text
    for part in [
        *("a critical injection stands", "requests changes", "Scope scores", "gateway.refund"),
        *("Only staff call it.", "Line 4 rejects it.", "uv.lock", "The buyer gets an email"),
        *("verification", "$0.42", "Shadow", "<code>order_id</code>", "refunds.py#L10"),
    ]:
        assert part in text


@pytest.mark.parametrize(
    ("run", "told"),
    [
        (failed_run(), "The model refused the key."),
        (make_run(state="running", verdict=None, finished_at=None, plan=None), "not finished"),
        (make_run(kind="ship", pull=None, verdict=None, plan=None, shipment=SHIPMENT), "Built."),
        (make_run(kind="iterate", state="cancelled"), "Cancelled"),
        (
            make_run(kind="iterate", verdict=None, patch=Patch(diff="+if a < b:", commit="1" * 40)),
            "a &lt; b",
        ),
        (
            make_run(
                kind="consult",
                pull=None,
                verdict=None,
                consultation=Consultation(
                    question="Shall we shard?",
                    advice=[Advice(member="a", risk=None, concern="It timed out.")],
                ),
            ),
            "Shall we shard?",
        ),
    ],
)
def test_every_kind_and_state_of_run_has_a_page(archive, visit, run, told):
    archive.save(run.model_copy(update={"created_at": now()}))
    client = visit()
    assert told in client.get("/runs/run-1").text
    assert "run-1" in listed(client.get("/"))
    trends = client.get("/trends")
    assert trends.status_code == 200 and 'class="notice caution"' in trends.text  # too few runs


def test_a_missing_or_newer_run_is_explained(archive, visit):
    client = visit()
    assert client.get("/runs/none").status_code == 404
    archive.save(make_run(format=99))
    answer = client.get("/runs/run-1")
    assert answer.status_code == 503 and "upgrade council-bot" in answer.text


@pytest.mark.parametrize("days", ["7", "30", "182"])
def test_trends_tell_shadow_runs_apart(archive, visit, days):
    for run in made_up_history(80):
        archive.save(run)
    client = visit()
    assert "shadow" in first_tile(client.get(f"/trends?days={days}"))
    live = first_tile(client.get(f"/trends?days={days}&mode=live"))
    assert live and "<small>" not in live


def test_the_index_reads_a_run_once_and_again_when_it_changes(archive, monkeypatch):
    for run in made_up_history(NEWEST):
        archive.save(run)
    index, loaded, load = RunIndex(archive), [], archive.load
    assert index.traces(index.summaries(), -1) == ([], 2 * NEWEST)
    index.traces(index.summaries(), 60)
    monkeypatch.setattr(archive, "load", lambda run_id: loaded.append(run_id) or load(run_id))
    for decision in ("reviewed", "approved"):
        archive.save(make_run(created_at=now(), verdict=make_verdict(decision)))
        assert index.summaries() == archive.summaries()
        assert len(index.traces(index.summaries(), 60)[0]) == 2 * NEWEST + 1
    assert loaded == ["run-1", "run-1"]


def test_no_request_waits_while_the_index_reads_the_archive_again(archive, monkeypatch):
    for run in made_up_history(NEWEST):
        archive.save(run)
    index, read, meanwhile = RunIndex(archive), archive.summaries, []
    before = index.summaries()
    oldest = archive.load(before[-1].id)
    oldest.state = "failed"
    archive.save(oldest)

    def with_a_request_meanwhile(limit=None):
        if limit is None:
            request = threading.Thread(target=lambda: meanwhile.append(index.summaries()))
            request.daemon = True
            request.start()
            request.join(30)
        return read(limit=limit)

    monkeypatch.setattr(archive, "summaries", with_a_request_meanwhile)
    index.reread()
    assert meanwhile == [before]
    assert index.summaries() == read() and index.summaries()[-1].state == "failed"


def test_sqlite_alone_is_healthy_and_measured(archive, visit):
    archive.save(detailed_run())
    client = visit()
    assert client.get("/healthz").status_code == 200
    figures = measured(client)
    assert all(name.startswith("council_") for name, *_ in figures)
    assert figures["council_verdicts", "changes_requested"] == figures["council_healthy",] == 1
    assert figures["council_cost_usd",] == 0.42


@pytest.mark.parametrize(
    ("minutes", "refused", "status"), [(0, False, 200), (10, False, 503), (0, True, 503)]
)
def test_health_fails_on_a_stall_or_a_refused_login(ledger, visit, minutes, refused, status):
    polled = now() - timedelta(minutes=minutes)
    ledger.report_health(Health(polled_at=polled, login_refused=refused, error="Ask the admin."))
    ledger.record(stored.request("a", "1", "PAY-7", "PAY", created_at=now()))
    client = visit()
    health, front = client.get("/healthz"), client.get("/").text
    assert health.status_code == status and "admin" not in health.text
    assert "Ask the admin." in front and "PAY-7" in front
    assert measured(client)["council_requests", "reviews", "queued"] == 1


def test_a_poller_that_never_starts_is_a_stall():
    config, began = Config(projects={"PAY": Project()}), now()

    def causes(config, **later):
        found = problems(Health(), Workload(), config, began, began + timedelta(**later))
        return [problem.cause for problem in found]

    assert causes(config, seconds=5) == []
    assert causes(config, hours=1) == ["polling"]
    assert causes(Config(), hours=1) == []
