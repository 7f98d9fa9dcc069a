"""What the health check reads from Redis beyond the ledger: live workers, and the next tries.

An idle worker reports itself every few seconds. A busy one shows through the claim that it renews.
Between the two it shows in neither way, so a job that has just begun or ended counts as well.
"""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, get_args

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from council_bot.domain.request import Lane, OpenRequest
from integrations.storage.connection import PREFIX, connect, redis_faults
from integrations.storage.entries import ACTIVE, CLAIM, WAITING, lane_of

IDLE = PREFIX + "idle-workers:"  # for each lane, names by the time of their last report
SILENT_SECONDS = 15  # three reports in a row are missing
PROBE_SECONDS = 2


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


@redis_faults()
def probe(url: str) -> None:
    """Ask once whether the server is there. Other clients first wait for it to restart."""
    with connect(url) as client:
        client.connection_pool.connection_kwargs.update(
            retry=Retry(NoBackoff(), 0),
            socket_timeout=PROBE_SECONDS,
            socket_connect_timeout=PROBE_SECONDS,
        )
        client.ping()
