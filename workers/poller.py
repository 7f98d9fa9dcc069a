"""The scheduler that polls, sends the digest, and queues what is due or a dead worker left."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from apscheduler.schedulers.background import BackgroundScheduler

from council_bot.errors import CouncilError
from council_bot.flows.jobs.poll import Poller
from council_bot.ports import Clock, Ledger
from workers.digest import Digester
from workers.processes import wait_for_stop
from workers.wiring import Wiring, now

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1
WAKE_SECONDS = 1  # the least time between two polls that webhooks ask for
DIGEST_SECONDS = 5


def open_poller(
    wiring: Wiring, ledger: Ledger, clock: Clock, warn: Callable[[str], None]
) -> Poller:
    mask = wiring.loading_scanner.result().mask
    return Poller(wiring.config, wiring.tracker(), wiring.forges(), ledger, clock, warn, mask)


def run_poller(wiring: Wiring, ledger_url: str, digester: Digester | None = None) -> None:
    """Until SIGTERM or SIGINT."""
    ledger, config = wiring.ledger(ledger_url), wiring.config
    poller = open_poller(wiring, ledger, now, log.warning)
    scheduler = BackgroundScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})
    one_at_a_time = threading.Lock()

    def poll() -> None:
        with one_at_a_time:
            poller.poll()

    def poll_if_woken() -> None:
        """A poll that is under way may have missed the event, so another one follows it."""
        with one_at_a_time:
            if ledger.poller_woken():
                poller.poll()

    def every(seconds: float, action: Callable[[], None]) -> None:
        run = partial(_logging_faults, action)
        scheduler.add_job(run, "interval", seconds=seconds, next_run_time=now())

    every(config.service.poll_seconds, poll)
    every(WAKE_SECONDS, poll_if_woken)
    every(SWEEP_SECONDS, lambda: ledger.sweep(now()))
    if digester:
        every(DIGEST_SECONDS, lambda: digester.send_if_due(ledger, now()))
    scheduler.start()
    watched = (key + " (shadow mode)" * each.shadow for key, each in config.projects.items())
    log.info("Polling %s every %g s", ", ".join(watched), config.service.poll_seconds)
    wait_for_stop()
    scheduler.shutdown(wait=False)


def _logging_faults(action: Callable[[], None]) -> None:
    try:
        action()
    except CouncilError as error:
        log.warning("%s", error)
