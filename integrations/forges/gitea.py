"""Gitea."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import httpx2

from council_bot.domain.pull_request import (
    CiResult,
    CiState,
    Dialect,
    InlineComment,
    MergeMethod,
    Opinion,
    PullComment,
    PullRequest,
    Rights,
    Stance,
)
from council_bot.errors import Unavailable
from integrations.forges.base import (
    REPOSITORY,
    WITHDRAWN,
    Signature,
    ci_result,
    segment,
    unchangeable,
)
from integrations.forges.client import Forbidden, Json, Page, Query, Rejected
from integrations.forges.github_compatible import RIGHTS, GitHubCompatibleForge, author_of, by_bot

MERGE_CHECK_SECONDS = 3.0  # after a push, Gitea refuses to merge until it has looked for conflicts

_EVENTS = {"approve": "APPROVED", "request_changes": "REQUEST_CHANGES", "comment": "COMMENT"}
_POSITIONS = {"head": "new_position", "base": "old_position"}
_CI: dict[str, CiState] = {"success": "passed", "pending": "pending", "skipped": "none"}


class Gitea(GitHubCompatibleForge):
    variables = ("GITEA_TOKEN",)
    webhook = Signature("X-Gitea-Signature", prefix="")
    dialect = Dialect(max_chars=65_000, html=True, suggestions=None, ranges=False)
    pull_path = f"{REPOSITORY}/pulls"
    git_user = "council-bot"
    file_path = "src/commit"
    api_path = "/api/v1"
    page_size: ClassVar = {"limit": 50, "page": 1}
    newest_first: ClassVar = {"sort": "recentupdate"}
    read_permission = "the scopes read:repository and read:issue"
    write_permission = "the scopes write:repository and write:issue"
    bypass = "an admin on Gitea can merge in spite of the status, or change the branch's protection"
    status_permission = "the scope write:repository, on an account with write access"

    def repositories(self, owner: str) -> list[str]:
        # Unlike the lists of a user or an organisation, the search needs no further scope.
        api = self._api.inside("data")
        return [
            data["full_name"]
            for data in api.pages("/repos/search", q=f"{owner}/", archived="false", sort="id")
            if data["owner"]["login"].lower() == owner.lower()
            if data["has_pull_requests"] and not (data["empty"] or data["mirror"])
        ]

    def rights(self, repository: str, login: str) -> Rights:
        with suppress(Forbidden):  # only an admin may ask about another person
            return super().rights(repository, login)
        if login.lower() == repository.partition("/")[0].lower():
            return "admin"
        assignable = self._repo(repository).get("/assignees")
        if login.lower() not in {user["login"].lower() for user in assignable}:
            return "read"
        if doubt := self._reading_teams(repository):
            raise Forbidden(doubt)
        return "write"

    def full_name(self, repository: str, login: str) -> str:
        return str(self._api.get(f"/users/{segment(login)}")["full_name"])

    def access_problems(self, repository: str) -> list[str]:
        if self._repo(repository).get()["permissions"]["admin"]:
            return []
        return list(filter(None, [self._reading_teams(repository)]))

    def _reading_teams(self, repository: str) -> str | None:
        """Why the people who can be assigned may include some who cannot push."""
        try:
            teams = self._repo(repository).get("/teams") or []
        except Rejected as error:
            if error.status != 405:  # the owner is a person, and has no teams
                raise
            return None
        names = [
            team["name"]
            for team in teams
            if team["permission"] not in ("owner", "admin")
            and (team["units_map"] or {}).get("repo.code") not in RIGHTS
        ]
        if not names:
            return None
        return (
            f"Gitea does not tell {self._variable} who may push and who is only in a team that "
            f"cannot ({', '.join(names)}). Give the bot's account admin access to {repository}."
        )

    def edit_comment(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        if comment.kind == "review":
            raise unchangeable(comment)
        self._issues(pull).send("PATCH", f"/comments/{comment.id}", {"body": body})

    def delete_comment(self, pull: PullRequest, comment: PullComment) -> None:
        if comment.kind == "conversation":
            self._issues(pull).send("DELETE", f"/comments/{comment.id}")
        elif comment.kind == "review" and self._is_repeated(pull, comment.id):
            self._on(pull).send("DELETE", f"/reviews/{comment.id}")
        else:
            raise unchangeable(comment)

    def _is_repeated(self, pull: PullRequest, review: str) -> bool:
        """Whether the bot's other reviews hold all the comments that would be deleted with it.

        Those include people's replies, and the mark that a thread is resolved.
        """
        own = (str(each["id"]) for each in self._reviews(pull) if self._wrote(each))
        said = {
            name: {
                (author_of(c), c["path"], c["body"], bool(c["resolver"]))
                for c in self._on(pull).get(f"/reviews/{name}/comments") or ()
            }
            for name in own
        }
        return review in said and said.pop(review) <= set().union(*said.values())

    def submit_review(
        self, pull: PullRequest, stance: Stance, body: str, inline: Sequence[InlineComment]
    ) -> list[InlineComment]:
        if self._is_me(pull.author):
            stance = "comment"
        elif stance == "comment":
            self._withdraw(pull)
        comments = [{"path": c.path, _POSITIONS[c.side]: c.line, "body": c.body} for c in inline]
        try:
            self._review(pull, stance, body, comments)
        except Rejected as error:
            if "your own pull" not in error.detail:
                raise
            self._review(pull, "comment", body, comments)
        return []  # Gitea takes any line

    def reply(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        if comment.thread is None:
            self.add_comment(pull, body)
        else:  # a thread is all that was said on one line
            side = comment.thread.partition(":")[0]
            place = {"path": comment.path, f"{side}_position": comment.line, "body": body}
            self._review(pull, "comment", "", [place])

    def ci(self, pull: PullRequest) -> CiResult:
        # The combined status judges one page alone, so go through the whole history.
        history = self._repo(pull.ref.repository).pages(
            f"/commits/{pull.head}/statuses", sort="highestindex"
        )
        latest = {s["context"]: s["status"] for s in sorted(history, key=lambda s: s["id"])}
        return ci_result(latest.items(), _CI)

    def opinions(self, pull: PullRequest) -> list[Opinion]:
        return [
            Opinion(author_of(review), review["state"] == "APPROVED", review["commit_id"] or None)
            for review in self._standing(pull)
            if review["official"] and not (by_bot(review) or self._wrote(review))
        ]

    def _page(self, page: Any, answer: httpx2.Response, query: Query) -> Page:
        """Some lists send no Link, some ignore paging, and the server may lower the limit."""
        items, number = page or [], int(query["page"])
        limit = len(items) if number == 1 else int(query["limit"])
        more = items and number * limit < int(answer.headers.get("X-Total-Count", 0))
        return items, {**query, "page": number + 1, "limit": limit} if more else None

    def _ask_login(self) -> str:
        return str(self._api.needing("the scope read:user").get("/user")["login"])

    def _inline(self, pull: PullRequest, reviews: list[Any]) -> Iterator[tuple[Any, Json]]:
        api = self._on(pull)
        paths = [f"/reviews/{each['id']}/comments" for each in reviews if each["comments_count"]]
        found = sorted((data for path in paths for data in api.get(path)), key=lambda c: c["id"])
        resolved: dict[str, bool] = {}
        for data in found:
            side = "new" if data["position"] else "old"
            line = data["position"] or data["original_position"]
            thread = f"{side}:{line}:{data['path']}"
            closed = resolved.setdefault(thread, bool(data["resolver"]))  # set on the first alone
            yield data, {"line": line, "thread": thread, "resolved": closed}

    def _submitted(self, review: Any) -> str:
        # Its `submitted_at` is when the review was begun.
        return str(review["submitted_at" if review["dismissed"] else "updated_at"])

    def _standing(self, pull: PullRequest) -> list[Any]:
        decided = (r for r in self._reviews(pull) if r["state"] in ("APPROVED", "REQUEST_CHANGES"))
        latest = {author_of(review): review for review in decided}
        return [review for review in latest.values() if not review["dismissed"]]

    def _review(self, pull: PullRequest, stance: Stance, body: str, comments: list[Any]) -> Any:
        review = {"commit_id": pull.head, "event": _EVENTS[stance], "body": body}
        return self._on(pull).send("POST", "/reviews", review | {"comments": comments})

    def _withdraw(self, pull: PullRequest) -> None:
        # Only an admin may dismiss a review, and deleting one takes its threads along.
        # A newer objection dismisses it too, and has no threads to lose.
        if any(self._wrote(review) for review in self._standing(pull)):
            newer = self._review(pull, "request_changes", WITHDRAWN, [])
            self._on(pull).send("DELETE", f"/reviews/{newer['id']}")

    def _merge(self, pull: PullRequest, method: MergeMethod) -> None:
        try:
            self._on(pull).send("POST", "/merge", {"Do": method, "head_commit_id": pull.head})
        except Rejected as error:
            if "try again later" in error.detail:
                raise Unavailable(
                    f"Gitea is still checking {pull.ref.label}, or has found a conflict in it.",
                    MERGE_CHECK_SECONDS,
                ) from error
            raise
