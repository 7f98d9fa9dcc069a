"""Keeps polling within its part of a forge's hourly limit. All pollers share the count."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from council_bot.ports import Forge
from council_bot.service.polling.context import PollContext
from council_bot.work.forges import Repo

HOUR = timedelta(hours=1)
# How far polling may run ahead of an even pace. The difference is kept for webhooks.
AHEAD = timedelta(minutes=2)
AHEAD_FOR_WEBHOOKS = timedelta(minutes=6)


def webhook_key(repository: str) -> str:
    return f"webhook-from:{repository.lower()}"


@contextmanager
def counting(context: PollContext, forge: Forge) -> Iterator[None]:
    """Each request in the block uses up its share of the hour."""
    before = forge.requests_sent()
    try:
        yield
    finally:
        if forge.polling_limit and (sent := forge.requests_sent() - before):
            used = (HOUR + AHEAD_FOR_WEBHOOKS) * sent / forge.polling_limit
            context.remember_time(f"polling-used:{forge.url}", _used_until(context, forge) + used)


def due(context: PollContext, repos: Sequence[Repo]) -> Iterator[Repo]:
    """Those that there is room for: first what a webhook named, then the longest unread."""
    ledger, limited = context.ledger, [repo for repo in repos if repo.forge.polling_limit]
    yield from (repo for repo in repos if not repo.forge.polling_limit)
    named = {repo.url for repo in limited if ledger.recall(webhook_key(repo.name))}
    limited.sort(key=lambda it: (it.url not in named, ledger.recall(_turn_key(it)) or ""))
    for repo in limited:
        ahead = AHEAD_FOR_WEBHOOKS if repo.url in named else AHEAD
        if _used_until(context, repo.forge) - context.clock() < ahead:
            ledger.remember(webhook_key(repo.name), None)
            context.remember_time(_turn_key(repo), context.clock())
            yield repo


def _used_until(context: PollContext, forge: Forge) -> datetime:
    now = context.clock()
    until = context.recall_time(f"polling-used:{forge.url}") or now
    return until if now < until < now + HOUR else now  # beyond that, the clock was set back


def _turn_key(repo: Repo) -> str:
    return f"polling-turn:{repo.url.lower()}"
