"""The part of GitHub's API that Gitea copied."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, ClassVar

from council_bot.change.text import cut
from council_bot.domain.pull_request import Author, PullComment, PullRequest, Rights, StatusState
from council_bot.errors import NotFound
from integrations.forges.base import STATUS_NAME, Commit, HttpForge, in_order, segment, with_date
from integrations.forges.client import Api, Json, Query

MAX_DESCRIPTION = 140  # GitHub refuses a longer one
RIGHTS: dict[str, Rights] = {"owner": "admin", "admin": "admin", "write": "write"}


class GitHubCompatibleForge(HttpForge):
    pull_ref = "refs/pull/{}/head"
    pulls_path = "/pulls"
    file_path: ClassVar[str]
    status_permission: ClassVar[str]
    newest_first: ClassVar[Query]  # for the list of pull requests

    @abstractmethod
    def _inline(self, pull: PullRequest, reviews: list[Any]) -> Iterable[tuple[Any, Json]]:
        """The comments on lines, each with its `line`, `thread` and `resolved`."""

    def rights(self, repository: str, login: str) -> Rights:
        try:
            data = self._repo(repository).get(f"/collaborators/{segment(login)}/permission")
        except NotFound:  # no such account
            return "read"
        return RIGHTS.get(data["permission"], "read")

    def is_private(self, repository: str) -> bool:
        return bool(self._repo(repository).get()["private"])

    def comments(self, pull: PullRequest) -> list[PullComment]:
        reviews, dated = self._reviews(pull), []
        submitted = {review["id"]: self._submitted(review) for review in reviews}
        for data, place in self._inline(pull, reviews):
            shown = submitted.get(data.get("pull_request_review_id"))
            read = self._read_comment(data, shown, kind="inline", path=data["path"], **place)
            dated.append((data["created_at"], read))
        for data in self._issues(pull).pages(f"/{pull.ref.number}/comments"):
            dated.append((data["created_at"], self._read_comment(data, kind="conversation")))
        for data in reviews:
            if data["body"]:
                read = self._read_comment(data, submitted[data["id"]], kind="review")
                dated.append((data["submitted_at"], read))
        return in_order(dated)

    def add_comment(self, pull: PullRequest, body: str) -> None:
        self._issues(pull).send("POST", f"/{pull.ref.number}/comments", {"body": body})

    def set_status(
        self, pull: PullRequest, state: StatusState, description: str, url: str | None
    ) -> None:
        self._post_status(pull.ref.repository, pull.head, state, description, url or pull.url)

    def _issues(self, pull: PullRequest) -> Api:
        return self._repo(pull.ref.repository).under("/issues")

    def _open_pulls(self, repository: str) -> Iterator[PullRequest]:
        for data in self._repo(repository).pages("/pulls", state="open", **self.newest_first):
            yield self._read_pull(repository, data)

    def _post_status(
        self, repository: str, commit: str, state: StatusState, description: str, url: str
    ) -> None:
        status = {
            "context": STATUS_NAME,
            "state": state,
            "description": cut(description, MAX_DESCRIPTION),
            "target_url": url,
        }
        api = self._repo(repository).needing(self.status_permission)
        api.send("POST", f"/statuses/{commit}", status)

    def _new_pull(self, repository: str, branch: str, base: str, title: str, body: str) -> Json:
        return {"head": branch, "base": base, "title": title, "body": body}

    def _read_commit(self, data: Any) -> Commit:
        signed, login = data["commit"]["author"], (data["author"] or {}).get("login")
        author = Author(signed["name"], signed["email"], login)
        return Commit(author, data["commit"]["message"], data["parents"])

    def _retarget(self, pull: PullRequest, base: str) -> None:
        self._on(pull).send("PATCH", "", {"base": base})

    def _read_pull(self, repository: str, data: Any) -> PullRequest:
        head, base = data["head"], data["base"]
        source = head["repo"]["full_name"] if head["repo"] else "(deleted fork)"
        return PullRequest(
            ref=self._ref(repository, data["number"]),
            url=data["html_url"],
            title=data["title"],
            body=data["body"] or "",
            author=author_of(data),
            state="merged" if data.get("merged_at") else data["state"],
            draft=data.get("draft", False),
            head=head["sha"],
            head_branch=head["ref"],
            base_branch=base["ref"],
            last_base=None if data["state"] == "open" else data.get("merge_base") or base["sha"],
            fork=None if source == base["repo"]["full_name"] else source,
            labels=tuple(label["name"] for label in data["labels"] or ()),
            updated_at=data["updated_at"],
            file_url=f"{self.url}/{repository}/{self.file_path}/{head['sha']}/{{path}}#L{{line}}",
        )

    def keep_approval(self, pull: PullRequest) -> bool:
        # A reply in a thread is a review too, but it has no body.
        own = [review for review in self._reviews(pull) if self._wrote(review) and review["body"]]
        return not any(last["state"] == "DISMISSED" or last.get("dismissed") for last in own[-1:])

    def _read_comment(self, data: Any, submitted: str | None = None, **place: Any) -> PullComment:
        """A comment in a review is written first, and shown when the review is `submitted`."""
        comment = PullComment(
            id=str(data["id"]),
            author=author_of(data),
            mine=self._wrote(data),
            body=data["body"] or "",
            bot=by_bot(data),
            **place,
        )
        shown = max(filter(None, (submitted, data.get("created_at"))), key=datetime.fromisoformat)
        return with_date(comment, shown, data.get("updated_at"))

    def _submitted(self, review: Any) -> str:
        return str(review["submitted_at"])

    def _wrote(self, data: Any) -> bool:
        return self._is_me(author_of(data))

    def _reviews(self, pull: PullRequest) -> list[Any]:
        return [each for each in self._on(pull).pages("/reviews") if each["state"] != "PENDING"]


def author_of(data: Any) -> str:
    return str(data["user"]["login"]) if data["user"] else "ghost"  # the account was deleted


def by_bot(data: Any) -> bool:
    user = data["user"] or {}
    return user.get("type") == "Bot" or user.get("login") == "gitea-actions"
