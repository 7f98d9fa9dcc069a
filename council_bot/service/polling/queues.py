"""Gives the `council` status to commits in a merge queue."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zlib import crc32

from council_bot.review.statuses import queue_key, statuses_due
from council_bot.service.polling.context import PollContext
from council_bot.work.forges import Repo

# How often a repository is asked that has shown no queue yet. They do not all ask in one poll.
LOOK_EVERY = timedelta(minutes=10)
SPREAD_SECONDS = 600


@dataclass
class QueuePoller:
    context: PollContext
    _looked: dict[str, datetime] = field(default_factory=dict)

    def poll(self, repo: Repo) -> None:
        forge, name = repo
        if not self._is_due(repo):
            return
        for branch in forge.queued_branches(name):
            self.context.ledger.remember(queue_key(name), "1")
            entries = forge.merge_queue(name, branch)
            if entries and self.context.may_set_status(entries[0].ref):
                for status in statuses_due(self.context.archive, branch, entries):
                    forge.set_queue_status(name, *status)

    def _is_due(self, repo: Repo) -> bool:
        if self.context.ledger.recall(queue_key(repo.name)):
            return True
        pause = LOOK_EVERY + timedelta(seconds=crc32(repo.name.encode()) % SPREAD_SECONDS)
        now, last = self.context.clock(), self._looked.get(repo.url)
        if last and abs(now - last) < pause:
            return False
        self._looked[repo.url] = now
        return True
