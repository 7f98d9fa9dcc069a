"""The archive and the wallet in Redis, for a service on several machines."""

from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from typing import Any, TypeVar
from uuid import uuid4

from redis import Redis

from council_bot.domain.pull_request import PullRef
from council_bot.domain.rule import RuleBook
from council_bot.domain.run import Run, Summary
from council_bot.domain.verdict import Decision
from council_bot.ports import Reservation
from integrations.storage import money
from integrations.storage.connection import PREFIX, redis_faults
from integrations.storage.damage import runs_back_to_damage, sound_runs
from integrations.storage.redis_runs import (
    CHOICES,
    LINES,
    RUN,
    load_run,
    pull_index,
    read_summaries,
    reading_index,
    run_id_in,
    time_index,
    write_run,
)
from integrations.storage.redis_search import RedisSearch
from integrations.storage.rules import read_book

_T = TypeVar("_T")

RULES = PREFIX + "rules"
SPENT = PREFIX + "spent:"
PRUNE_BATCH = 200  # a script holds up every other client while it runs

PRUNE = """
local entries = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', '(' .. ARGV[1], 'LIMIT', 0, ARGV[2])
for _, entry in ipairs(entries) do
  local run = ARGV[3] .. string.match(entry, ':(.*)')
  local indexes = redis.call('HGET', run, 'indexes') or KEYS[1]
  for index in string.gmatch(indexes, '[^\\n]+') do redis.call('ZREM', index, entry) end
  redis.call('DEL', run)
end
return #entries
"""
# Returns both sums if a cap refuses. The receipt stops a command sent twice from booking twice.
BOOK = """
local receipt, amount = KEYS[#KEYS], tonumber(ARGV[1])
if redis.call('EXISTS', receipt) == 1 then return {} end
local sums = {redis.call('GET', KEYS[1]) or '0', redis.call('GET', KEYS[2]) or '0'}
for i = 1, #ARGV - 2 do
  if tonumber(sums[i]) + amount > tonumber(ARGV[i + 2]) then return sums end
end
for i = 1, #KEYS - 1 do
  redis.call('INCRBY', KEYS[i], ARGV[1])
  redis.call('EXPIRE', KEYS[i], ARGV[2])
end
redis.call('SET', receipt, 1, 'EX', 300)
return {}
"""
# Writes only over the document that was read.
SWAP = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
"""


class RedisRules:
    def __init__(self, client: Redis) -> None:
        self._client: Any = client

    @redis_faults()
    def book(self, repository: str) -> RuleBook:
        return read_book(repository, self._client.hget(RULES, repository.lower()))

    @redis_faults()
    def books(self) -> list[RuleBook]:
        stored = sorted(self._client.hgetall(RULES).items())
        return [read_book(repository.decode(), document) for repository, document in stored]

    @redis_faults()
    def change(self, repository: str, edit: Callable[[RuleBook], _T]) -> _T:
        while True:  # a turn is lost only to a writer that got through
            stored = self._client.hget(RULES, repository.lower())
            book = read_book(repository, stored)
            result = edit(book)
            if self._client.eval(
                SWAP, 1, RULES, book.repository, stored or "", book.model_dump_json()
            ):
                return result


class RedisArchive:
    def __init__(self, client: Redis) -> None:
        self._client: Any = client
        self.rules = RedisRules(client)
        self.search = RedisSearch(client)

    @redis_faults()
    def save(self, run: Run) -> None:
        write_run(self._client, run)

    @redis_faults()
    def load(self, run_id: str) -> Run | None:
        return load_run(self._client, run_id)

    @redis_faults()
    def for_pull(self, ref: PullRef) -> Iterator[Run]:
        return self._runs(self._client.zrevrange(pull_index(ref.key), 0, -1))

    @redis_faults()
    def for_reading(self, key: str) -> Iterator[Run]:
        return self._runs(self._client.zrevrange(reading_index(key), 0, -1))

    @redis_faults()
    def summaries(
        self,
        *,
        limit: int | None = None,
        offset: int = 0,
        project: str | None = None,
        decision: Decision | None = None,
    ) -> list[Summary]:
        if limit == 0:
            return []
        last = -1 if limit is None else offset + limit - 1
        entries = self._client.zrevrange(time_index(project, decision), offset, last)
        return read_summaries(self._client, entries)

    @redis_faults()
    def since(self, start: datetime) -> Iterator[Run]:
        entries = self._client.zrangebyscore(time_index(), start.timestamp(), "+inf")
        return sound_runs(map(run_id_in, entries), self.load)

    @redis_faults()
    def prune(self, before: datetime) -> int:
        total = 0
        while count := self._client.eval(
            PRUNE, 1, time_index(), before.timestamp(), PRUNE_BATCH, RUN
        ):
            total += count
        for key in (LINES, CHOICES):
            self._client.zremrangebyscore(key, "-inf", f"({before.timestamp()!r}")
        return total

    def _runs(self, entries: list[bytes]) -> Iterator[Run]:
        return runs_back_to_damage(map(run_id_in, entries), self.load)


class RedisSpendTracker:
    def __init__(self, client: Redis) -> None:
        self._client: Any = client

    def reserve(self, wanted: Reservation, account_cap: float, day_cap: float) -> None:
        if refused := self._book(wanted, money.nanos(wanted.usd), account_cap, day_cap):
            on_account, on_day = refused
            money.check_caps(wanted, on_account, on_day, account_cap, day_cap)

    def settle(self, reservation: Reservation, usd: float) -> None:
        self._book(reservation, money.nanos(usd) - money.nanos(reservation.usd))

    def spent(self, day: date) -> float:
        return self._booked(money.day_key(day))

    def spent_on(self, account: str) -> float:
        return self._booked(money.account_key(account))

    @redis_faults()
    def _booked(self, key: str) -> float:
        return int(self._client.get(SPENT + key) or 0) / money.NANOS_PER_USD

    @redis_faults()
    def _book(self, reservation: Reservation, nanos: int, *caps: float) -> list[int]:
        keys = [SPENT + key for key in money.keys(reservation)] + [f"{PREFIX}receipt:{uuid4()}"]
        keep = int(timedelta(days=money.KEEP_DAYS).total_seconds())
        sums = self._client.eval(BOOK, len(keys), *keys, nanos, keep, *map(money.nanos, caps))
        return [int(booked) for booked in sums]
