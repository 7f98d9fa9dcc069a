"""The service's record of what was asked for, who works on it, and what waits."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from redis import Redis

from council_bot.domain.request import (
    LAST_LOST,
    LOOK_FOR_LOST,
    REQUEST_FORMAT,
    Health,
    OpenRequest,
    Request,
    Reschedule,
)
from council_bot.errors import Busy, Damaged, Unreadable
from council_bot.ports import Documents, Lease
from council_bot.stored import decode, refuse_newer
from integrations.storage.connection import PREFIX, redis_faults
from integrations.storage.entries import (
    CLAIM,
    DAMAGED,
    ENTRY,
    OPEN,
    QUEUED,
    QUEUES,
    RUNNING,
    WAITING,
    Entry,
    open_request,
    queue_key,
    set_aside,
)
from integrations.storage.leases import RedisLease
from integrations.storage.migrations import upgrade_ledger

log = logging.getLogger(__name__)

Result = TypeVar("Result")

MEMORY = PREFIX + "memory:"
SEEN = PREFIX + "seen:"
HEALTH = PREFIX + "health"
POLLER_WOKEN = PREFIX + "poller-woken"
UNREADABLE_WAIT = timedelta(seconds=30)  # then a newer worker may be the one to get it

COUNT = """
local place = redis.call('GET', KEYS[2])
if place then return tonumber(place) end
place = redis.call('INCR', KEYS[1])
if place == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
redis.call('SET', KEYS[2], place, 'EX', ARGV[1])
return place
"""


@dataclass(frozen=True)
class Claim:
    request: Request
    lease: RedisLease


class RedisLedger:
    def __init__(self, client: Redis, lease_seconds: float, keep_days: int) -> None:
        self.client: Any = client
        self._lease_seconds = lease_seconds
        self._keep = timedelta(days=keep_days)
        self._claim: RedisLease | None = None

    def under(self, claim: RedisLease) -> "RedisLedger":
        """Its leases end with the claim, so a killed job's successor need not wait them out."""
        ledger = copy(self)
        ledger._claim = claim
        return ledger

    @contextmanager
    def lease(self, name: str) -> Iterator[Lease]:
        key = f"{PREFIX}lease:{name}"
        lease = RedisLease(self.client, key, name, self._lease_seconds, self._claim)
        if not lease.acquire():
            raise Busy(f"Another run is working on {name}. Try again when it has finished.")
        try:
            with lease.renewed():
                yield lease
        finally:
            lease.release()

    @redis_faults()
    def recall(self, key: str) -> str | None:
        value: bytes | None = self.client.get(MEMORY + key)
        return None if value is None else value.decode(errors="replace")

    @redis_faults()
    def remember(self, key: str, value: str | None) -> None:
        if value is None:
            self.client.delete(MEMORY + key)
        else:
            self.client.set(MEMORY + key, value, ex=self._keep)

    @redis_faults()
    def upgrade(self, archive: Documents) -> None:
        upgrade_ledger(self.client, archive)

    def discard(self, key: str) -> None:
        log.warning("The entry %s in Redis is damaged, and is removed.", MEMORY + key)
        self.remember(key, None)

    @redis_faults()
    def record(self, request: Request) -> bool:
        seen = SEEN + request.id

        def add(entry: Entry) -> bool:
            if entry.state or self.client.exists(seen):
                return False
            entry.pipeline.set(seen, 1, ex=self._keep)
            entry.store(request)
            entry.enqueue()
            return True

        # Overlapping polls bring each event many times, and those cost one look.
        return not self.client.exists(seen) and bool(self._change(request.id, add, seen))

    def wake(self, request_id: str) -> None:
        """Queue a waiting request now. A running one skips the wait that it may end in."""
        self._change(request_id, Entry.wake)

    @redis_faults()
    def open_requests(self, ticket_id: str | None = None) -> list[OpenRequest]:
        """Oldest first."""
        index = OPEN if ticket_id is None else f"{OPEN}:{ticket_id}"
        pipeline = self.client.pipeline(transaction=False)
        ids, found = _texts(self.client.zrange(index, 0, -1)), []
        for request_id in ids:
            pipeline.hgetall(ENTRY + request_id)
        for request_id, fields in zip(ids, pipeline.execute(), strict=True):
            with self._unless_damaged(request_id):
                found += [open_request(fields)] if fields else []
        return found

    @redis_faults()
    def is_claimed(self, request_id: str) -> bool:
        """Whether a live worker has the request. A dead one's claim lapses."""
        return bool(self.client.exists(CLAIM + request_id))

    @redis_faults()
    def count(self, key: str, event_id: str, seconds: int) -> int:
        keys = f"{PREFIX}window:{key}", f"{PREFIX}place:{key}:{event_id}"
        return int(self.client.eval(COUNT, 2, *keys, seconds))

    @redis_faults()
    def health(self) -> Health:
        with suppress(Unreadable):  # the next poll replaces it
            return decode(Health, self.client.get(HEALTH) or "{}", "The poller's health")
        return Health()

    @redis_faults()
    def report_health(self, health: Health) -> None:
        self.client.set(HEALTH, health.model_dump_json())

    @redis_faults()
    def wake_poller(self) -> None:
        self.client.set(POLLER_WOKEN, 1)

    @redis_faults()
    def poller_woken(self) -> bool:
        return bool(self.client.delete(POLLER_WOKEN))

    def claim(self, request_id: str, request_format: int, queue: str) -> Claim | None:
        """Take the request that a job names. None unless it is waiting its turn in that queue."""
        key, entry_key = CLAIM + request_id, ENTRY + request_id
        lease = RedisLease(self.client, key, request_id, self._lease_seconds, entry=entry_key)

        def take(entry: Entry) -> Claim | Unreadable | None:
            if entry.state != "queued":
                entry.drop_job()
            ours = entry.claimed_by == lease.token  # the reply to our first try was lost
            if not ours and (entry.state, entry.queue) != ("queued", queue):
                return None
            try:
                refuse_newer("A queued request", request_format, REQUEST_FORMAT)
                request = open_request(entry.fields).request
            except Damaged:
                raise
            except Unreadable as error:
                entry.wait(datetime.now(UTC) + UNREADABLE_WAIT)
                return error
            entry.start(lease.token, lease.milliseconds)
            return Claim(request, lease)

        taken = self._change(request_id, take)
        if isinstance(taken, Unreadable):
            raise taken
        return taken

    def settle(self, claim: Claim, later: Reschedule | None, *, at_front: bool = False) -> bool:
        """Release the claim, and finish the request or store it for later, in one step.

        False if the claim was lost. Its holder may then have made a late write, so the request
        runs once more, after whoever holds it now.
        """

        def release(entry: Entry) -> bool:
            if entry.claimed_by != claim.lease.token:
                _run_again(entry, claim)
                return False
            if later:
                entry.store(later.request)
            if later and later.until and not entry.fields.keys() & {b"again", b"woken"}:
                entry.retry(later.until)
            elif later or b"again" in entry.fields:
                entry.retry(at_front=at_front)
            else:
                entry.close(claim.request)
            return True

        return bool(self._change(claim.request.id, release))

    def abandon(self, request_id: str, token: bytes | None) -> None:
        """Queue the request of the dead worker with that claim. None: its claim has lapsed."""
        self._change(request_id, lambda entry: entry.abandon(token))

    @redis_faults()
    def sweep(self, now: datetime) -> None:
        """Queue what is due, and what a dead worker left. Its cost does not grow with a backlog."""
        for request_id in _texts(self.client.zrangebyscore(WAITING, "-inf", now.timestamp())):
            self._change(request_id, lambda entry: entry.queue_if_due(now))
        running = _texts(self.client.smembers(RUNNING))
        claims = self.client.mget([CLAIM + each for each in running]) if running else []
        for request_id, claim in zip(running, claims, strict=True):
            if not claim:
                self.abandon(request_id, None)
        for request_id in self._strays():
            self._change(request_id, Entry.queue_again)

    def _strays(self) -> Iterator[str]:
        """Requests that a worker took off their queue and has not claimed."""
        queues = _texts(self.client.smembers(QUEUES))
        pipeline = self.client.pipeline()
        for queue in queues:
            pipeline.scard(QUEUED + queue).llen(queue_key(queue))
        sizes = pipeline.execute()
        for queue, expected, found in zip(queues, sizes[::2], sizes[1::2], strict=True):
            if expected != found:
                pipeline.smembers(QUEUED + queue).lrange(queue_key(queue), 0, -1)
                queued, listed = pipeline.execute()
                yield from _texts(set(queued) - set(listed))

    @redis_faults()
    def _change(
        self, request_id: str, change: Callable[[Entry], Result], *watch: str
    ) -> Result | None:
        """Apply `change` atomically, starting over if the entry or its claim moves meanwhile."""

        def attempt(pipeline: Any) -> Result:
            entry = Entry(self.client, pipeline, request_id)
            pipeline.multi()
            return change(entry)

        keys = ENTRY + request_id, CLAIM + request_id, *watch
        with self._unless_damaged(request_id):
            result: Result = self.client.transaction(attempt, *keys, value_from_callable=True)
            return result
        return None

    @contextmanager
    def _unless_damaged(self, request_id: str) -> Iterator[None]:
        """The poller then records a recent event again, and reports an older command as lost."""
        try:
            yield
        except Damaged:
            log.warning(
                "The request %s is damaged, and is set aside as %s in Redis. "
                "If no result follows, ask for it again.",
                request_id,
                DAMAGED + request_id,
            )
            set_aside(self.client, request_id, self._keep)
            self.client.delete(SEEN + request_id)
            self.remember(LOOK_FOR_LOST, "damaged")
            self.remember(LAST_LOST, request_id)


def _run_again(entry: Entry, claim: Claim) -> None:
    if not entry.state:
        entry.store(claim.request.model_copy(update={"crashes": claim.request.crashes + 1}))
    if entry.state == "running" and entry.fields[b"holder"] != claim.lease.token:
        entry.flag("again")
    elif entry.state != "queued":
        entry.retry(at_front=True)


def _texts(values: Any) -> list[str]:
    return [value.decode() for value in values]
