"""How open requests and their workers lie in Redis, and the writes that change a state.

The entry is the truth. An RQ job only tells a worker to look at it, so a job that is lost or
delivered twice does no harm.
"""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

from redis import Redis, RedisError
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from council_bot.domain.request import Lane, OpenRequest, Request
from council_bot.retry import growing_pause
from council_bot.stored import damaged, decode
from integrations.storage.connection import PREFIX, redis_faults

log = logging.getLogger(__name__)

ENTRY = PREFIX + "request:"  # a hash for each
CLAIM = PREFIX + "claim:"  # the lease of the worker that runs it
OPEN = PREFIX + "open"  # ids by age; with ":<ticket id>", those of one ticket
QUEUED = PREFIX + "queued:"  # for each queue, the ids that ought to be in it
QUEUES = PREFIX + "queues"
RUNNING = PREFIX + "running"
ACTIVE = PREFIX + "active-lanes"  # by the time at which a worker last began or ended a job there
DAMAGED = PREFIX + "damaged:"  # an entry that was set aside, for an operator to look at
WAITING = PREFIX + "waiting"  # ids by the time they are due
IDLE = PREFIX + "idle-workers:"  # for each lane, names by the time of their last report

TRIES_AT_ONCE = 2  # enough for a move to another lane and one crash

SILENT_SECONDS = 15  # three reports of an idle worker in a row are missing
JOB_NAME = "council.request"  # never imported: the worker is handed its function


def queue_name(lane: Lane, project: str) -> str:
    return f"council-{lane}-{project}"


def lane_of(queue: str) -> Lane | None:
    lanes: tuple[Lane, ...] = get_args(Lane)
    return next((lane for lane in lanes if queue.startswith(queue_name(lane, ""))), None)


def queue_key(name: str) -> str:
    return Queue.redis_queue_namespace_prefix + name


def open_request(fields: dict[bytes, bytes]) -> OpenRequest:
    try:
        request = decode(Request, fields[b"document"], "A stored request")
        request.crashes = int(fields[b"crashes"])
        return OpenRequest.model_validate({"request": request, "state": fields[b"state"].decode()})
    except (KeyError, ValueError):
        raise damaged("A stored request") from None


def set_aside(client: Any, request_id: str, keep: timedelta) -> None:
    """Take a damaged entry out of every list, without relying on any of its fields."""
    pipeline, key = client.pipeline(), ENTRY + request_id
    for index in (OPEN, WAITING, *client.scan_iter(f"{OPEN}:*", count=10_000)):
        pipeline.zrem(index, request_id)
    for queue in client.smembers(QUEUES):
        pipeline.srem(QUEUED + queue.decode(), request_id)
        pipeline.lrem(queue_key(queue.decode()), 0, request_id)
    pipeline.srem(RUNNING, request_id).delete(CLAIM + request_id, Job.key_for(request_id))
    pipeline.rename(key, DAMAGED + request_id).expire(DAMAGED + request_id, keep)
    pipeline.execute(raise_on_error=False)  # another process may have renamed it already


class Entry:
    """One request inside a transaction: read once, then its writes are applied all or none."""

    def __init__(self, client: Any, pipeline: Any, request_id: str) -> None:
        self._client = client
        self._id = request_id
        self._key = ENTRY + request_id
        self.pipeline = pipeline
        self.fields: dict[bytes, bytes] = pipeline.hgetall(self._key)
        try:
            self.state = self.fields.get(b"state", b"").decode()  # empty unless it is open
            self.queue = self.fields.get(b"queue", b"").decode()
            self._format = int(self.fields.get(b"format", 0))
            self._setback = int(self.fields.get(b"setback", 0))
            self._tries = int(self.fields.get(b"tries", 0))  # since it last asked for a wait
            int(self.fields.get(b"crashes", 0))
        except ValueError:
            raise damaged("A stored request") from None
        if self.fields and not (self.queue and self.state in ("queued", "running", "waiting")):
            raise damaged("A stored request")
        self.claimed_by: bytes | None = pipeline.get(CLAIM + request_id) if self.state else None

    def store(self, request: Request) -> None:
        self.queue = queue_name(request.lane, request.project)
        self._format = request.format
        self._setback = int(request.crashes + request.faults > 0)
        # What a sweep needs lies beside the document, which it may be too old to read.
        fields = {
            "document": request.model_dump_json(),
            "format": request.format,
            "queue": self.queue,
            "crashes": request.crashes,
            "setback": self._setback,
        }
        self.pipeline.hset(self._key, mapping=fields)
        for index in _indexes(request):
            self.pipeline.zadd(index, {self._id: request.created_at.timestamp()})

    def enqueue(self, *, at_front: bool = False) -> None:
        """One that met a crash or a fault has had its wait, so no backlog holds it up again."""
        self._become("queued")
        self.pipeline.sadd(QUEUES, self.queue)
        self.pipeline.sadd(QUEUED + self.queue, self._id)
        Queue(self.queue, connection=self._client, serializer=JSONSerializer).enqueue_call(
            JOB_NAME,
            args=(self._id, self._format),
            job_id=self._id,
            at_front=at_front or bool(self._setback),
            pipeline=self.pipeline,
        )

    def retry(self, until: datetime | None = None, *, at_front: bool = False) -> None:
        """The only way from one try to the next, so that no request can keep a worker to itself.

        Tries that ask for no wait are counted, and after the first few each gets a growing pause.
        """
        now = datetime.now(UTC)
        tries = 0 if until and until > now else self._tries + 1
        self.pipeline.hset(self._key, "tries", tries)
        if tries > TRIES_AT_ONCE:
            pause = growing_pause(tries)
            log.warning("%s came back %d times in a row, and waits %.0f s.", self._id, tries, pause)
            until = now + timedelta(seconds=pause)
        if until:
            self.wait(until)
        else:
            self.enqueue(at_front=at_front)

    def wait(self, until: datetime) -> None:
        self._become("waiting")
        self.pipeline.zadd(WAITING, {self._id: until.timestamp()})

    def start(self, token: bytes, milliseconds: int) -> None:
        self._become("running")
        self.pipeline.sadd(RUNNING, self._id)
        self.pipeline.set(CLAIM + self._id, token, px=milliseconds)
        self.pipeline.hset(self._key, "holder", token)
        self._note_worker()

    def close(self, request: Request) -> None:
        self._leave()
        self.pipeline.delete(self._key)
        for index in _indexes(request):
            self.pipeline.zrem(index, self._id)

    def flag(self, name: str) -> None:
        self.pipeline.hset(self._key, name, 1)

    def wake(self) -> None:
        if self.state == "waiting":
            self.enqueue()
        elif self.state == "running":
            self.flag("woken")

    def queue_if_due(self, now: datetime) -> None:
        due = self._client.zscore(WAITING, self._id)
        if self.state and due is not None and due <= now.timestamp():
            self.enqueue()

    def queue_again(self) -> None:
        if self.state == "queued":
            self.enqueue(at_front=True)

    def abandon(self, token: bytes | None) -> None:
        if self.state == "running" and self.claimed_by == token:
            self.pipeline.hincrby(self._key, "crashes", 1)
            self.flag("setback")
            self._setback = 1
            self.retry()

    def drop_job(self) -> None:
        self.pipeline.delete(Job.key_for(self._id))

    def _become(self, state: str) -> None:
        self._leave()
        self.pipeline.hset(self._key, "state", state)

    def _leave(self) -> None:
        if self.state == "queued":
            self.pipeline.srem(QUEUED + self.queue, self._id)
            self.pipeline.lrem(queue_key(self.queue), 0, self._id)
            self.drop_job()
        elif self.state == "waiting":
            self.pipeline.zrem(WAITING, self._id)
        elif self.state == "running":
            self.pipeline.srem(RUNNING, self._id)
            self.pipeline.delete(CLAIM + self._id)
            self.pipeline.hdel(self._key, "holder", "again", "woken")
            if self.claimed_by:
                self._note_worker()

    def _note_worker(self) -> None:
        if lane := lane_of(self.fields[b"queue"].decode()):
            self.pipeline.zadd(ACTIVE, {lane: time.time()})


def _indexes(request: Request) -> tuple[str, str]:
    return OPEN, f"{OPEN}:{request.ticket_id}"


def report_idle(client: Redis, queue: str, worker: str) -> None:
    key, now, pipeline = _key_for(queue), time.time(), client.pipeline()
    pipeline.zremrangebyscore(key, "-inf", now - SILENT_SECONDS)
    pipeline.zadd(key, {worker: now})
    pipeline.execute()


def report_busy(client: Redis, queue: str, worker: str) -> None:
    with suppress(RedisError):  # then it counts twice for a few seconds, and the job still starts
        client.zrem(_key_for(queue), worker)


def _key_for(queue: str) -> str:
    return f"{IDLE}{lane_of(queue)}"


@redis_faults()
def live_workers(client: Redis, requests: Sequence[OpenRequest]) -> dict[Lane, int]:
    """An idle worker reports itself, and a busy one shows through the claim that it renews.

    Between the two it shows in neither way, so a job that has just begun or ended counts as well.
    """
    running = [entry.request for entry in requests if entry.state == "running"]
    lanes, pipeline = get_args(Lane), client.pipeline()
    since = time.time() - SILENT_SECONDS
    pipeline.zrangebyscore(ACTIVE, since, "+inf")
    for lane in lanes:
        pipeline.zcount(IDLE + lane, since, "+inf")
    for request in running:
        pipeline.exists(CLAIM + request.id)
    active, *counts = pipeline.execute()
    claimed = zip(running, counts[len(lanes) :], strict=True)
    busy = Counter(request.lane for request, alive in claimed if alive)
    return {
        lane: max(idle + busy[lane], int(lane.encode() in active))
        for lane, idle in zip(lanes, counts, strict=False)
    }


@redis_faults()
def next_tries(client: Any) -> dict[str, datetime]:
    waiting = client.zrange(WAITING, 0, -1, withscores=True)
    return {name.decode(): datetime.fromtimestamp(due, UTC) for name, due in waiting}
