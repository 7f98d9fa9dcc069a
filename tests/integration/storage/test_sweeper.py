from types import SimpleNamespace

import pytest

from integrations.storage.entries import CLAIM, queue_name
from integrations.storage.ledger import RedisLedger
from tests.support.stored import request
from workers import poller

LEASE_SECONDS = 8


@pytest.mark.parametrize(
    ("away", "alive", "state"),
    [(20, True, "running"), (20, False, "queued"), (poller.SWEEP_SECONDS, True, "queued")],
    ids=["after an outage", "dead worker after an outage", "no outage"],
)
def test_only_after_an_outage_may_a_worker_renew_a_lapsed_claim_first(
    client, monkeypatch, away, alive, state
):
    ledger = RedisLedger(client, LEASE_SECONDS, 1)
    ledger.record(request())
    claim = ledger.claim("r1", 1, queue_name("reviews", "SHOP"))
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: alive and claim.lease.check())
    monkeypatch.setattr(poller, "time", clock)
    sweeper = poller.Sweeper(ledger, LEASE_SECONDS)
    sweeper.sweep()

    clock.monotonic = lambda: away
    client.delete(CLAIM + "r1")
    sweeper.sweep()

    assert [each.state for each in ledger.open_requests()] == [state]
