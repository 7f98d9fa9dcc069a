"""Forges with no call for a whole review: it is comments, a stance, and a closing comment."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from council_bot.errors import Refused
from council_bot.pulls import InlineComment, PullRequest, RepositoryInfo, Stance
from integrations.forges.base import HttpForge, post_each
from integrations.forges.client import Api

MAX_DESCRIPTION = 255  # of a commit status


class PiecemealForge(HttpForge):
    _api: Api

    @abstractmethod
    def add_comment(self, pull: PullRequest, body: str) -> None: ...

    @abstractmethod
    def _default_branch(self, repository: str) -> str: ...

    @abstractmethod
    def _add_inline(self, pull: PullRequest, comment: InlineComment) -> None: ...

    @abstractmethod
    def _take_stance(self, pull: PullRequest, stance: Stance) -> None: ...

    def repository(self, repository: str) -> RepositoryInfo:
        return RepositoryInfo(self._default_branch(repository), self._can_push(repository))

    def submit_review(
        self, pull: PullRequest, stance: Stance, body: str, inline: Sequence[InlineComment]
    ) -> list[InlineComment]:
        refused = post_each(inline, lambda comment: self._add_inline(pull, comment))
        if stance == "approve":
            self._reread(pull)  # an approval here covers whatever the head is by now
        if not self._is_me(pull.author):
            self._take_stance(pull, stance)
        self.add_comment(pull, body)
        return refused

    def _can_push(self, repository: str) -> bool:
        """Take the first step of a push, which weighs the account's role and the token's scope."""
        remote = self.remote(repository)
        git = replace(self._api, url=remote.url, authorize=lambda: remote.authorization)
        try:
            answer = git.read("/info/refs", {"service": "git-receive-pack"})
        except Refused:
            return False
        return b"ERR " not in answer.content[:64]
