"""The scheduler that polls, sends the digest, and queues what is due or a dead worker left."""

import logging
import time
from collections.abc import Callable
from functools import partial
from math import inf

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from council_bot.errors import CouncilError
from council_bot.ports import Clock, Ledger
from council_bot.service.poll import Poller
from integrations.storage.ledger import RedisLedger
from workers.digest import Digester
from workers.processes import wait_for_stop
from workers.wiring import Wiring, now, polled_names

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.25
RENEWAL_SECONDS = 1  # that workers get to renew their claims when Redis is back
WAKE_SECONDS = 1  # the least time between two polls that webhooks ask for
DIGEST_SECONDS = 5


class Sweeper:
    """Sweeps the ledger, but takes no job from a worker that only had no Redis to renew it in."""

    def __init__(self, ledger: RedisLedger, lease_seconds: float) -> None:
        self._ledger = ledger
        self._lease_seconds = lease_seconds
        self._reached_at = -inf

    def sweep(self) -> None:
        self._ledger.health()  # fails or waits while Redis is away
        if time.monotonic() - self._reached_at > self._lease_seconds / 2:
            time.sleep(RENEWAL_SECONDS)
        self._reached_at = time.monotonic()
        self._ledger.sweep(now())


def open_poller(
    wiring: Wiring, ledger: Ledger, clock: Clock, warn: Callable[[str], None]
) -> Poller:
    mask = wiring.loading_scanner.result().mask
    tracker = wiring.tracker() if wiring.config.projects else None
    return Poller(
        wiring.config, tracker, wiring.forges(), ledger, clock, warn, mask, archive=wiring.archive
    )


def run_poller(wiring: Wiring, ledger_url: str, digester: Digester | None = None) -> None:
    """Until SIGTERM or SIGINT."""
    ledger, config = wiring.ledger(ledger_url), wiring.config
    poller = open_poller(wiring, ledger, now, log.warning)
    scheduler = BackgroundScheduler(
        timezone="UTC",
        job_defaults={"misfire_grace_time": None},
        executors={name: ThreadPoolExecutor(1) for name in ("polls", "sweeps", "digests")},
    )

    def poll_if_woken() -> None:
        """A poll that is under way may have missed the event, so another one follows it."""
        if ledger.poller_woken():
            poller.poll()

    def every(seconds: float, thread: str, action: Callable[[], None]) -> None:
        run = partial(_logging_faults, action)
        scheduler.add_job(run, "interval", seconds=seconds, next_run_time=now(), executor=thread)

    every(config.service.poll_seconds, "polls", poller.poll)
    every(WAKE_SECONDS, "polls", poll_if_woken)
    every(SWEEP_SECONDS, "sweeps", Sweeper(ledger, config.service.lease_seconds).sweep)
    if digester:
        every(DIGEST_SECONDS, "digests", lambda: digester.send_if_due(ledger, now()))
    scheduler.start()
    log.info("Polling %s every %g s", polled_names(config), config.service.poll_seconds)
    wait_for_stop()
    scheduler.shutdown(wait=False)


def _logging_faults(action: Callable[[], None]) -> None:
    try:
        action()
    except CouncilError as error:
        log.warning("%s", error)
