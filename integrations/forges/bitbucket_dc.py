"""Bitbucket Data Center."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, ClassVar
from urllib.parse import unquote

import httpx2

from council_bot.domain.pull_request import (
    Author,
    CiResult,
    Dialect,
    InlineComment,
    MergeMethod,
    Opinion,
    PullComment,
    PullRequest,
    PullUpdate,
    Remote,
    Rights,
    Stance,
    StatusState,
)
from council_bot.errors import LoginFailed
from integrations.forges.base import (
    NAME,
    CommentBasedReviewForge,
    Commit,
    segment,
    unmoved,
    with_date,
)
from integrations.forges.bitbucket import STATES, build_result, build_status
from integrations.forges.client import Api, Forbidden, Json, Page, Query

_WHO_MERGES = (
    "A project's or a repository's token cannot merge. "
    'To merge, use the token of a user with "Repository write".'
)
_RIGHTS: dict[str, Rights] = {"REPO_ADMIN": "admin", "REPO_WRITE": "write"}
_STANCES = {"approve": "APPROVED", "request_changes": "NEEDS_WORK", "comment": "UNAPPROVED"}
_STRATEGIES = {"merge": "no-ff", "squash": "squash", "rebase": "rebase-ff-only"}


class BitbucketDataCenter(CommentBasedReviewForge):
    variables = ("BITBUCKET_DC_TOKEN",)
    dialect = Dialect(max_chars=31_000, html=False, suggestions=None, ranges=False)
    pull_path = f"/(?P<home>projects|users)/(?P<key>{NAME})/repos/(?P<slug>{NAME})/pull-requests"
    pull_ref = "refs/pull-requests/{}/from"
    api_path = "/rest/api/latest"
    repository_path = "/projects/{}/repos/{}"
    stale_merge = "out-of-date"
    pulls_path = "/pull-requests"
    page_size: ClassVar = {"limit": 1000}
    read_permission = '"Repository read"'
    write_permission = '"Repository write"'
    bypass = 'an admin on Bitbucket can take `council` out of the "Required builds"'

    def remote(self, repository: str) -> Remote:
        url = f"{self.url}/scm/{self._checked(repository).lower()}.git"
        return Remote(url, self._authorization())

    def repositories(self, owner: str) -> list[str]:
        found = self._api.pages(f"/projects/{segment(owner)}/repos")
        return [_full_name(data) for data in found if not data.get("archived")]

    def is_private(self, repository: str) -> bool:
        data = self._repo(repository).get()
        return not (data.get("public") or data["project"].get("public"))

    def is_protected(self, repository: str, branch: str) -> bool:
        api = self._beside("branch-permissions").under(self._path(repository))
        try:
            rules = list(api.pages("/restrictions"))
        except Forbidden:  # only an admin may read them
            return branch == self._default_branch(repository)
        return any(
            rule["type"] in ("read-only", "pull-request-only")
            and fnmatchcase(branch, rule["matcher"]["id"].removeprefix("refs/heads/"))
            for rule in rules
        )

    def rights(self, repository: str, login: str) -> Rights:
        # Only an admin may list permissions, but anybody may filter the users by one.
        key, slug = self._checked(repository).split("/")
        where = {"permission.1.projectKey": key, "permission.1.repositorySlug": slug}
        for permission, rights in _RIGHTS.items():
            users = self._api.pages("/users", filter=login, **where, **{"permission.1": permission})
            if any(user["name"].lower() == login.lower() for user in users):
                return rights
        return "read"

    def full_name(self, repository: str, login: str) -> str:
        users = self._api.pages("/users", filter=login)
        return next((u["displayName"] for u in users if u["name"].lower() == login.lower()), "")

    def access_problems(self, repository: str) -> list[str]:
        return [_WHO_MERGES] if (self._login or "").startswith("access-token-user/") else []

    def pull_updates(self, repository: str, since: datetime) -> list[PullUpdate]:
        # A comment is not promised to move the date, so all are given, with their counts.
        return [
            PullUpdate(
                self._read_pull(repository, data),
                f"{data['updatedDate']} {data.get('properties', {}).get('commentCount', 0)}",
            )
            for data in self._repo(repository).pages("/pull-requests", state="OPEN")
        ]

    def comments(self, pull: PullRequest) -> list[PullComment]:
        found = {
            data["id"]: self._read_comment(data, activity)
            for activity in self._on(pull).pages("/activities")
            if activity.get("commentAction") == "ADDED"
            for data in _with_replies(activity["comment"])
        }
        return [found[number] for number in sorted(found)]

    def add_comment(self, pull: PullRequest, body: str, **place: object) -> None:
        self._on(pull).send("POST", "/comments", {"text": body, **place})

    def edit_comment(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        self._change(pull, comment.id, text=body)

    def delete_comment(self, pull: PullRequest, comment: PullComment) -> None:
        api = self._on(pull).under(f"/comments/{comment.id}")
        api.send("DELETE", "", version=api.get()["version"])

    def reply(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        self.add_comment(pull, body, parent={"id": int(comment.thread or comment.id)})

    def resolve(self, pull: PullRequest, comment: PullComment) -> bool:
        if comment.thread:
            self._change(pull, comment.thread, threadResolved=True)
        return comment.thread is not None

    def set_status(
        self, pull: PullRequest, state: StatusState, description: str, url: str | None
    ) -> None:
        build = build_status(state, description, url or pull.url)
        build["parent"] = build["key"]  # the merge check "Required builds" goes by this
        if not pull.fork:
            build["ref"] = f"refs/heads/{pull.head_branch}"
        self._repo(pull.ref.repository).send("POST", f"/commits/{pull.head}/builds", build)

    def ci(self, pull: PullRequest) -> CiResult:
        builds = self._beside("build-status").pages(f"/commits/{pull.head}")
        latest = {each["key"]: each for each in sorted(builds, key=lambda b: b["dateAdded"])}
        return build_result(latest.values())

    def opinions(self, pull: PullRequest) -> list[Opinion]:
        data = self._on(pull).get()
        return [
            Opinion(user["name"], each["status"] == "APPROVED", each.get("lastReviewedCommit"))
            for each in [*data["reviewers"], *data["participants"]]
            if each["status"] != "UNAPPROVED"
            and not _is_bot(user := each["user"])
            and not self._is_me(user["name"])
        ]

    def _page(self, page: Any, answer: httpx2.Response, query: Query) -> Page:
        following = None if page["isLastPage"] else {**query, "start": page["nextPageStart"]}
        return page["values"], following

    def _ask_login(self) -> str:
        # No call is meant for this, but each answer names the caller.
        if name := self._api.read("/users", {"limit": 1}).headers.get("X-AUSERNAME"):
            return unquote(name)
        raise Forbidden(f"{self.url} did not say whose token {self._variable} is. Check it.")

    def _repository_in(self, match: re.Match[str]) -> str:
        personal = match["home"].lower() == "users"
        return f"{'~' if personal else ''}{match['key']}/{match['slug']}"

    def _beside(self, family: str) -> Api:
        return replace(self._api, url=f"{self._api.url.rpartition('/api/')[0]}/{family}/latest")

    def _default_branch(self, repository: str) -> str:
        return str(self._repo(repository).get("/default-branch")["displayId"])

    def _open_pulls(self, repository: str) -> Iterator[PullRequest]:
        # Its order "NEWEST" is not promised to mean updated last.
        found = self._repo(repository).pages("/pull-requests", state="OPEN")
        for data in sorted(found, key=lambda data: -data["updatedDate"]):
            yield self._read_pull(repository, data)

    def _new_pull(self, repository: str, branch: str, base: str, title: str, body: str) -> Json:
        key, slug = self._checked(repository).split("/")
        home = {"slug": slug, "project": {"key": key}}
        return {
            "title": title,
            "description": body,
            "fromRef": {"id": f"refs/heads/{branch}", "repository": home},
            "toRef": {"id": f"refs/heads/{base}", "repository": home},
        }

    def _read_commit(self, data: Any) -> Commit:
        who = data["author"]  # an account's `name` is its login, and only an account has a slug
        login = who["name"] if "slug" in who else None
        author = Author(who.get("displayName", who["name"]), who.get("emailAddress", ""), login)
        return Commit(author, data["message"], data["parents"])

    def _read_pull(self, repository: str, data: Any) -> PullRequest:
        source, target = data["fromRef"], data["toRef"]
        origin = _full_name(source["repository"])
        head, home = source["latestCommit"], self.url + self._path(repository)
        return PullRequest(
            ref=self._ref(repository, data["id"]),
            url=f"{home}/pull-requests/{data['id']}",
            title=data["title"],
            body=data.get("description") or "",
            author=data["author"]["user"]["name"],
            state=STATES.get(data["state"], "closed"),
            draft=data.get("draft", False),
            head=head,
            head_branch=source["displayId"],
            base_branch=target["displayId"],
            last_base=None if data["state"] == "OPEN" else target.get("latestCommit"),
            fork=None if origin == _full_name(target["repository"]) else origin,
            updated_at=datetime.fromtimestamp(data["updatedDate"] / 1000, UTC),
            file_url=f"{home}/browse/{{path}}?at={head}#{{line}}",
        )

    def _read_comment(self, data: Any, activity: Any) -> PullComment:
        first, user = activity["comment"], data["author"]
        anchor = activity.get("commentAnchor") or {}
        comment = PullComment(
            id=str(data["id"]),
            kind="inline" if anchor else "conversation",
            author=user["name"],
            mine=self._is_me(user["name"]),
            body=data["text"],
            path=anchor.get("path"),
            line=anchor.get("line"),
            thread=str(first["id"]) if anchor else None,
            resolved=first.get("threadResolved", False) or first.get("state") == "RESOLVED",
            bot=_is_bot(user),
        )
        created = data["createdDate"]
        others = (data.get(name) or created for name in ("updatedDate", "threadResolvedDate"))
        return with_date(comment, _iso(created), *map(_iso, others))

    def _change(self, pull: PullRequest, comment_id: str, **fields: object) -> None:
        api = self._on(pull).under(f"/comments/{comment_id}")
        api.send("PUT", "", {"version": api.get()["version"], **fields})

    def _add_inline(self, pull: PullRequest, comment: InlineComment) -> None:
        anchor = {
            "diffType": "EFFECTIVE",
            "path": comment.path,
            "srcPath": comment.old_path or comment.path,
            "line": comment.line,
            "lineType": "ADDED" if comment.old_line is None else "CONTEXT",
            "fileType": "TO",
        }
        if comment.side == "base":
            anchor |= {"lineType": "REMOVED", "fileType": "FROM"}
        self.add_comment(pull, comment.body, anchor=anchor)

    def _take_stance(self, pull: PullRequest, stance: Stance) -> None:
        for user in self._api.pages("/users", filter=self._login or self.whoami()):
            if self._is_me(user["name"]):
                taken = {"status": _STANCES[stance], "lastReviewedCommit": pull.head}
                self._on(pull).send("PUT", f"/participants/{segment(user['slug'])}", taken)

    def _retarget(self, pull: PullRequest, base: str) -> None:
        api = self._on(pull)
        data = api.get()  # an update drops the reviewers unless it repeats them
        names = ("version", "title", "description", "reviewers")
        target = {"id": f"refs/heads/{base}", "repository": data["toRef"]["repository"]}
        api.send("PUT", "", {n: data[n] for n in names if n in data} | {"toRef": target})

    def _merge(self, pull: PullRequest, method: MergeMethod) -> None:
        api = self._on(pull)
        data = api.get()  # the version must come from the same answer as the head
        unmoved(pull, self._read_pull(pull.ref.repository, data))
        try:
            api.send("POST", "/merge", {"strategyId": _STRATEGIES[method]}, version=data["version"])
        except (Forbidden, LoginFailed) as error:
            raise Forbidden(f"{error} {_WHO_MERGES}") from error


def _full_name(repository: Any) -> str:
    return f"{repository['project']['key']}/{repository['slug']}"


def _iso(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()


def _is_bot(user: Any) -> bool:
    return bool(user.get("type") == "SERVICE")


def _with_replies(first: Any) -> list[Any]:
    thread = [first]
    for comment in thread:  # grows on the way
        thread.extend(comment.get("comments", ()))
    return thread
