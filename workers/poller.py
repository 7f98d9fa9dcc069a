"""The scheduler that polls, and that queues what is due or was left by a dead worker."""

import logging
from collections.abc import Callable
from functools import partial

from apscheduler.job import Job
from apscheduler.schedulers.background import BackgroundScheduler

from council_bot.errors import CouncilError
from council_bot.flows.poll import Poller
from workers.processes import wait_for_stop
from workers.wiring import Wiring, now

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1


def run_poller(wiring: Wiring, ledger_url: str) -> None:
    """Until SIGTERM or SIGINT."""
    ledger, config = wiring.ledger(ledger_url), wiring.config
    poller = Poller(config, wiring.tracker(), wiring.forges(), ledger, now, log.warning)
    scheduler = BackgroundScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})

    def sweep() -> None:
        ledger.sweep(now())
        if ledger.poller_woken():
            polling.modify(next_run_time=now())

    def every(seconds: float, action: Callable[[], None]) -> Job:
        run = partial(_logging_faults, action)
        return scheduler.add_job(run, "interval", seconds=seconds, next_run_time=now())

    polling = every(config.service.poll_seconds, poller.poll)
    every(SWEEP_SECONDS, sweep)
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
