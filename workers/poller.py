"""The two processes that work by the clock: the poller and the scorer."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from math import inf
from typing import NamedTuple

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from council_bot.errors import Busy, CouncilError
from council_bot.insights.scoring import Scorer
from council_bot.ports import Clock, Ledger, StateStore
from council_bot.service.poll import Poller
from council_bot.work.guard import Guard
from council_bot.work.services import Services
from integrations.storage.connection import redis_faults
from integrations.storage.ledger import RedisLedger
from workers.digest import Digester
from workers.processes import wait_for_stop
from workers.wiring import Wiring, now, polled_names

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.25
RENEWAL_SECONDS = 1  # that workers get to renew their claims when Redis is back
WAKE_SECONDS = 1  # the least time between two polls that webhooks ask for
DIGEST_SECONDS = 5
SCORE_EVERY = timedelta(hours=1)
LOOK_SECONDS = 60
LAST_PASS = "scored-at"


def run_poller(wiring: Wiring, ledger_url: str, digester: Digester | None = None) -> None:
    """Polls, sends the digest, and queues what is due or a dead worker left."""
    ledger, config = wiring.ledger(ledger_url), wiring.config
    poller = open_poller(wiring, ledger, now, log.warning)

    def poll_if_woken() -> None:
        """A poll that is under way may have missed the event, so another one follows it."""
        if ledger.poller_woken():
            poller.poll()

    tasks = [
        _Task("polls", config.service.poll_seconds, poller.poll),
        _Task("polls", WAKE_SECONDS, poll_if_woken),
        _Task("sweeps", SWEEP_SECONDS, Sweeper(ledger, config.service.lease_seconds).sweep),
    ]
    if digester:
        tasks.append(_Task("digests", DIGEST_SECONDS, lambda: digester.send_if_due(ledger, now())))
    log.info("Polling %s every %g s", polled_names(config), config.service.poll_seconds)
    _repeat(tasks, now())


def run_scorer(wiring: Wiring, services: Services, ledger_url: str) -> None:
    """It runs beside the workers, because the judge needs the model."""
    score = partial(score_if_due, wiring, services, wiring.ledger(ledger_url))
    _repeat([_Task("scores", LOOK_SECONDS, score)], now() + timedelta(seconds=LOOK_SECONDS))


class _Task(NamedTuple):
    thread: str  # tasks that share one never overlap
    seconds: float
    action: Callable[[], None]

    def run(self) -> None:
        try:
            self.action()
        except CouncilError as error:
            log.warning("%s", error)


def _repeat(tasks: Sequence[_Task], first: datetime) -> None:
    """Until SIGTERM or SIGINT."""
    scheduler = BackgroundScheduler(
        timezone="UTC",
        job_defaults={"misfire_grace_time": None},
        executors={task.thread: ThreadPoolExecutor(1) for task in tasks},
    )
    for task in tasks:
        scheduler.add_job(
            task.run, "interval", seconds=task.seconds, next_run_time=first, executor=task.thread
        )
    scheduler.start()
    wait_for_stop()
    scheduler.shutdown(wait=False)


class Sweeper:
    """Sweeps the ledger, but takes no job from a worker that only had no Redis to renew it in."""

    def __init__(self, ledger: RedisLedger, lease_seconds: float) -> None:
        self._ledger = ledger
        self._lease_seconds = lease_seconds
        self._reached_at = -inf

    def sweep(self) -> None:
        with redis_faults():
            self._ledger.client.ping()  # fails or waits while Redis is away
        if time.monotonic() - self._reached_at > self._lease_seconds / 2:
            time.sleep(RENEWAL_SECONDS)
        self._reached_at = time.monotonic()
        self._ledger.sweep(now())


def open_poller(
    wiring: Wiring, ledger: Ledger, clock: Clock, warn: Callable[[str], None]
) -> Poller:
    config, mask = wiring.config, wiring.masker.mask
    tracker = wiring.tracker() if config.projects else None
    return Poller(config, tracker, wiring.forges(), ledger, clock, warn, mask, wiring.archive)


def score_if_due(wiring: Wiring, services: Services, memory: StateStore) -> None:
    """One pass an hour, however many machines run workers."""
    try:
        with suppress(Busy), memory.lease("the score") as lease:
            now, last = services.clock(), memory.recall(LAST_PASS)
            if last and abs(now - datetime.fromisoformat(last)) < SCORE_EVERY:
                return
            memory.remember(LAST_PASS, now.isoformat())
            own = replace(services, ledger=memory, progress=_log)
            scorer = Scorer(own, wiring.git, Guard(leases=(lease,)), log.warning)
            asyncio.run(scorer.run())
    except CouncilError as error:
        log.warning("The fixes of Bug tickets will be traced later. %s", error)


def _log(message: str, run_id: str | None = None) -> None:
    log.info("%s", message, extra={"run": run_id})
