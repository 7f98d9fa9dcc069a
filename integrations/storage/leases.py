"""A lease in Redis: a key that holds its owner's token, and lapses unless it is renewed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from redis import Redis

from council_bot.errors import LeaseLost, Unavailable
from integrations.storage.connection import RETRY_SECONDS, redis_faults

RENEWALS_PER_TERM = 8
UNDER_CLAIM_SECONDS = 24 * 3600  # longer than any job, as such a lease ends with its claim

# A lease that was taken under a claim names it, and is free once that claim is over.
ACQUIRE = """
local held = redis.call('GET', KEYS[1])
if held and held ~= ARGV[1] then
  local token, claim = string.match(held, '^%x+ (%x+) (.+)$')
  if not claim or redis.call('GET', claim) == token then return 0 end
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""
# With a term of 0 this releases the lease. One just renewed is left, as each write costs an fsync.
# A lapsed claim is taken back while its entry still names this holder. Another job may have had
# its leases meanwhile, so the request then runs once more, to put a late write right.
EXTEND = """
local term = tonumber(ARGV[2])
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  if term == 0 or not KEYS[2] or redis.call('HGET', KEYS[2], 'holder') ~= ARGV[1] then return 0 end
  redis.call('HSET', KEYS[2], 'again', 1)
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
if term > 0 and redis.call('PTTL', KEYS[1]) > term * 0.9 then return 1 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""


class RedisLease:
    def __init__(
        self,
        client: Redis,
        key: str,
        name: str,
        seconds: float,
        claim: "RedisLease | None" = None,
        entry: str | None = None,
    ) -> None:
        """`claim` is the one that it is taken under. `entry` is the key of what it claims."""
        self._client: Any = client
        self._name = name
        self.key: str = key
        self._keys = [key, entry] if entry else [key]
        self.token: bytes = uuid4().hex.encode()
        if claim:
            self.token += b" %s %s" % (claim.token, claim.key.encode())
            seconds = UNDER_CLAIM_SECONDS
        self.milliseconds = max(1, round(seconds * 1000))

    @redis_faults()
    def acquire(self) -> bool:
        return bool(self._client.eval(ACQUIRE, 1, self.key, self.token, self.milliseconds))

    def check(self) -> None:
        """Also renews it, so that the write that follows has most of a term to land in."""
        if not self._extend(self.milliseconds):
            raise LeaseLost(f"The lease on {self._name} lapsed, so another worker takes over.")

    def release(self) -> None:
        with suppress(Unavailable):  # it lapses by itself
            self._extend(0)

    @contextmanager
    def renewed(self) -> Iterator[None]:
        done = threading.Event()
        threading.Thread(target=self._renew, args=[done], name="lease", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _renew(self, done: threading.Event) -> None:
        pause = usual = self.milliseconds / 1000 / RENEWALS_PER_TERM
        while not done.wait(pause):
            try:
                if not self._extend(self.milliseconds):
                    return
                pause = usual
            except Unavailable:
                pause = RETRY_SECONDS

    @redis_faults()
    def _extend(self, milliseconds: int) -> bool:
        keys = self._keys
        return bool(self._client.eval(EXTEND, len(keys), *keys, self.token, milliseconds))
