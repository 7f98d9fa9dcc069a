"""What every route reads: the archive, and the service's ledger where there is one."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING

from council_bot.archive import Archive, Records
from council_bot.domain.request import Health, OpenRequest
from council_bot.domain.run import UNDER_WAY, Run, Summary
from council_bot.domain.search import Found, Search
from council_bot.errors import CouncilError, Unreadable
from council_bot.insights.findings import Trace, trace_of
from council_bot.insights.health import Problem, Workload, last_refusal, problems
from council_bot.insights.story import Stories
from council_bot.ports import Documents, Row
from workers.web.access import pages_token
from workers.wiring import Wiring, now

NEWEST = 200  # runs that are read again for every request
MOST_UNDER_WAY = 100_000
STALE_SECONDS = 60  # after which a change to an older run shows too
PAUSE_FACTOR = 20  # a large archive is read less often, to leave the processor to the requests
NO_WORKER = "No worker has this run now. It continues when the service is running again."

if TYPE_CHECKING:
    from integrations.storage.ledger import RedisLedger


@dataclass(frozen=True)
class ServiceStatus:
    health: Health | None = None  # None: no service is running
    work: Workload | None = None  # None: there is no ledger, or it cannot be read
    problems: Sequence[Problem] = ()  # the warnings too
    spent_usd: float = 0
    daily_cap_usd: float = 0
    waiting_runs: int = 0  # counted only where there is no ledger to list their requests

    @property
    def requests(self) -> list[OpenRequest]:
        return self.work.requests if self.work else []

    @property
    def next_day(self) -> datetime:
        return now().replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)


class ShownArchive(Archive):
    """The runs as they are now. A worker that was stopped could not store that its run waits."""

    def __init__(self, documents: Documents, is_claimed: Callable[[str], bool]) -> None:
        super().__init__(documents)
        self._is_claimed = is_claimed

    def load(self, run_id: str) -> Run | None:
        run = super().load(run_id)
        if run and self._was_left(run):
            run.state, run.waiting_cause = "waiting", NO_WORKER
        return run

    def find(self, search: Search, limit: int, offset: int = 0) -> Found:
        if search.state not in UNDER_WAY:
            return super().find(search, limit, offset)
        stored = super().find(replace(search, state="running"), MOST_UNDER_WAY).runs
        stored += super().find(replace(search, state="waiting"), MOST_UNDER_WAY).runs
        runs = [run for run in stored if run.state == search.state]
        runs.sort(key=lambda run: run.created_at, reverse=True)
        return Found(runs[offset : offset + limit], len(runs))

    def _summaries(self, rows: Iterable[Row]) -> list[Summary]:
        summaries = super()._summaries(rows)
        for run in filter(self._was_left, summaries):
            run.state = "waiting"
        return summaries

    def _was_left(self, run: Run | Summary) -> bool:
        return bool(
            run.state == "running" and run.request_id and not self._is_claimed(run.request_id)
        )


class Site:
    def __init__(self, wiring: Wiring, ledger_url: str | None) -> None:
        self.wiring = wiring
        self.token = pages_token(wiring)
        self.config = wiring.config
        self.archive = ShownArchive(wiring.documents, self._is_claimed)
        self.index = RunIndex(self.archive)
        self._ledger_url = ledger_url
        self._connected = cache(wiring.ledger)
        self._up_since = now()

    def ledger(self) -> "RedisLedger | None":
        return self._connected(url) if (url := self._url()) else None

    def stories(self, service: ServiceStatus) -> Stories:
        return Stories(self.archive, Records(self.archive.documents, now), service.requests)

    def status(self) -> ServiceStatus:
        try:
            url = self._url()
            health, work = self._read_ledger(url) if url else (None, None)
            newest = self.archive.summaries(limit=1 if url else NEWEST)
            spent = self.wiring.spending.spent(now().date())
        except CouncilError as error:
            return ServiceStatus(Health(error=str(error)), problems=[Problem("store", str(error))])
        cap = self.config.limits.usd_per_day
        if not (health and work):
            waiting = sum(run.state == "waiting" for run in newest if run.request_id)
            stopped = [Problem("workers")] if waiting else []
            return ServiceStatus(None, None, stopped, spent, cap, waiting)
        found = list(problems(health, work, self.config, self._up_since, now()))
        cap = cap if health.daily_cap_usd is None else health.daily_cap_usd
        return ServiceStatus(health, work, found, spent, cap)

    def _is_claimed(self, request_id: str) -> bool:
        ledger = self.ledger()
        return ledger is not None and ledger.is_claimed(request_id)

    def _url(self) -> str | None:
        """Looked for each time, as an `up` on the same state folder may come and go."""
        return self._ledger_url or self.wiring.ledger_url()

    def _read_ledger(self, url: str) -> tuple[Health, Workload]:
        from integrations.storage.connection import probe
        from integrations.storage.entries import live_workers, next_tries

        probe(url)
        ledger = self._connected(url)
        requests = ledger.open_requests()
        for entry in requests:
            if entry.state == "running" and not ledger.is_claimed(entry.request.id):
                entry.state = "queued"  # as the next sweep will store it
        tries = next_tries(ledger.client)
        workers = live_workers(ledger.client, requests)
        return ledger.health(), Workload(requests, tries, workers, last_refusal(ledger))


class RunIndex:
    """What the pages need of every run, kept in memory so that a large archive is read once."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._lock = threading.Lock()
        self._summaries: list[Summary] = []
        self._traces: dict[str, tuple[Summary, Trace | None]] = {}

    def keep_warm(self, stopped: threading.Event) -> None:
        """Reads the archive again and again, so that no request has to."""
        read, pause = self.summaries, 0.0
        while not stopped.wait(pause):
            began, took = time.monotonic(), 0.0
            with suppress(CouncilError):  # the first page that needs it will say why
                runs = read()
                took = time.monotonic() - began
                self.traces(runs, math.inf)
            read, pause = self.reread, max(STALE_SECONDS, took * PAUSE_FACTOR)

    def summaries(self) -> list[Summary]:
        """The summary of every run, newest first."""
        with self._lock:
            newest = self._archive.summaries(limit=NEWEST)
            if len(newest) < NEWEST:
                self._summaries = newest
                return newest
            known = enumerate(self._summaries, 1)
            if older := next((place for place, run in known if run.id == newest[-1].id), None):
                self._summaries = newest + self._summaries[older:]
            else:
                self._summaries = self._archive.summaries()
            return self._summaries

    def reread(self) -> list[Summary]:
        """Read every summary again. Meanwhile, requests are answered from the earlier list."""
        known = {run.id: run for run in self._summaries}
        # An unchanged summary stays the same object, which `traces` recognises at once.
        runs = [known[r.id] if known.get(r.id) == r else r for r in self._archive.summaries()]
        with self._lock:
            self._summaries = runs
        for pruned in set(self._traces) - {run.id for run in runs}:
            del self._traces[pruned]
        return runs

    def traces(self, runs: Sequence[Summary], seconds: float) -> tuple[list[Trace], int]:
        """Oldest first, and how many of the oldest runs there was no time to read."""
        deadline = time.monotonic() + seconds
        traces: list[Trace] = []
        judged = [run for run in runs if run.decision]
        for done, summary in enumerate(judged):
            read_as, trace = self._traces.get(summary.id, (None, None))
            if read_as is not summary and read_as != summary:
                if time.monotonic() > deadline:
                    return traces[::-1], len(judged) - done
                trace = None
                with suppress(Unreadable):  # its own page says so, and the other runs still count
                    trace = trace_of(run) if (run := self._archive.load(summary.id)) else None
            self._traces[summary.id] = summary, trace
            if trace:
                traces.append(trace)
        return traces[::-1], 0
