import pytest

from council_bot.archive import RECORDS, RUNS, WATCHED, Records, warn_once
from council_bot.domain.record import SubjectRecord
from council_bot.domain.request import Health
from council_bot.domain.search import Search
from council_bot.errors import Damaged
from council_bot.ports import Document
from integrations.storage.connection import connect
from integrations.storage.entries import DAMAGED, ENTRY, queue_name
from integrations.storage.ledger import HEALTH, RedisLedger
from tests.support.stored import at, redis_archive, ref, request, spoil, sqlite_archive, stored_run
from workers.pool import LastClaim

RUBBISH = b"\xff{"
REVIEWS = queue_name("reviews", "SHOP")


@pytest.fixture(params=["sqlite", "redis"])
def archive(request, tmp_path):
    warn_once.cache_clear()
    if request.param == "sqlite":
        archive = sqlite_archive(tmp_path / "db")
    else:
        client = connect(request.getfixturevalue("redis_url"))
        archive = redis_archive(client)
    for minute, name in enumerate("abc"):
        archive.save(stored_run(name, minute, pull=7))
    return archive


@pytest.fixture
def ledger(redis_url):
    return RedisLedger(connect(redis_url), 60, 2)


def test_a_damaged_run_is_named_and_no_review_builds_on_what_it_replaced(archive, caplog):
    spoil(archive, "b")
    assert [run.id for run in archive.since(at(0))] == ["a", "c"]
    assert [run.id for run in archive.for_pull(ref(7))] == ["c"]
    assert "run b " in caplog.text and "damaged" in caplog.text
    with pytest.raises(Damaged, match="run b "):
        archive.load("b")


def test_a_damaged_summary_is_made_again_or_listed_as_damaged(archive):
    before = archive.summaries()
    spoil(archive, "b", "summary")
    assert archive.summaries() == archive.find(Search(), 9).runs == before
    assert archive.documents.listed(RUNS)[1].text == before[1].model_dump_json().encode()
    spoil(archive, "b", "summary")
    spoil(archive, "b")
    _, row, _ = archive.summaries()
    assert (row.id, row.target, row.created_at) == ("b", "(damaged run)", at(1))


@pytest.mark.parametrize("field", ["document", "state", "queue", "format", "crashes"])
def test_a_damaged_request_is_set_aside_and_can_be_recorded_again(ledger, field, caplog):
    for name in ("r1", "r2"):
        ledger.record(request(name))
    ledger.client.hset(ENTRY + "r1", field, RUBBISH)
    assert ledger.claim("r1", 1, REVIEWS) is None
    ledger.sweep(at(0))
    assert [each.request.id for each in ledger.open_requests()] == ["r2"]
    assert "request r1 is damaged" in caplog.text
    assert ledger.client.hget(DAMAGED + "r1", field) == RUBBISH
    assert ledger.record(request("r1")) and ledger.claim("r1", 1, REVIEWS)


def test_other_damaged_entries_count_as_missing(ledger, caplog):
    ledger.client.set(HEALTH, RUBBISH)
    documents = redis_archive(ledger.client).documents
    documents.put(RECORDS, Document("10007", 1, RUBBISH, labels=[WATCHED]))
    records = Records(documents, lambda: at(0))
    assert (ledger.health(), records.watched()) == (Health(), [SubjectRecord(id="10007")])
    assert "10007" in caplog.text
    records.update("10007", label="approved")
    assert (records.watched(), records.get("10007").label) == ([], "approved")


def test_a_dead_workers_request_is_queued_at_once_but_not_taken_from_its_successor(ledger):
    last = LastClaim()
    last.hand_back(ledger)
    ledger.record(request())
    last.note(ledger.claim("r1", 1, REVIEWS))
    last.hand_back(ledger)
    assert ledger.claim("r1", 1, REVIEWS).request.crashes == 1
    last.hand_back(ledger)
    assert [each.state for each in ledger.open_requests()] == ["running"]
