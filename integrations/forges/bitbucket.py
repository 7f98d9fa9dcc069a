"""Bitbucket Cloud."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, ClassVar

import httpx2

from council_bot.change.text import cut
from council_bot.config.operator import ForgeSettings
from council_bot.domain.pull_request import (
    CiResult,
    Dialect,
    InlineComment,
    MergeMethod,
    Opinion,
    PullComment,
    PullRequest,
    RemoteRef,
    Rights,
    Stance,
    StatusState,
)
from council_bot.errors import LoginFailed, NotFound, Unavailable
from integrations.forges.base import (
    MAX_DESCRIPTION,
    REPOSITORY,
    STATUS_NAME,
    CommentBasedReviewForge,
    Commit,
    basic,
    ci_result,
    in_order,
    segment,
    signed_by,
    with_date,
)
from integrations.forges.client import Conflict, Forbidden, Json, Page, Query, query_of

EMAIL_VARIABLE = "BITBUCKET_EMAIL"
MERGING_SECONDS = 10.0

_NOBODY = "{00000000-0000-0000-0000-000000000000}"
_UUID = re.compile(r"\{[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\}", re.IGNORECASE)
STATES = {"OPEN": "open", "MERGED": "merged"}
_RIGHTS: dict[str, Rights] = {"admin": "admin", "write": "write"}
_STANCES = {"approve": "/approve", "request_changes": "/request-changes"}
_STRATEGIES = {"merge": "merge_commit", "squash": "squash", "rebase": "rebase_fast_forward"}


class Bitbucket(CommentBasedReviewForge):
    variables = ("BITBUCKET_TOKEN", EMAIL_VARIABLE)
    dialect = Dialect(max_chars=31_000, html=False, suggestions=None, ranges=True)
    pull_path = f"{REPOSITORY}/pull-requests"
    git_user = "x-token-auth"
    repository_path = "/repositories/{}/{}"
    pulls_path = "/pullrequests"
    page_size: ClassVar = {"pagelen": 50}
    read_permission = (
        '"Repositories: read" and "Pull requests: read" '
        "(the scopes read:repository:bitbucket and read:pullrequest:bitbucket)"
    )
    write_permission = '"Pull requests: write" (the scope write:pullrequest:bitbucket)'
    bypass = "an admin on Bitbucket can turn off the check for builds under Branch restrictions"
    polling_limits: ClassVar = {"bitbucket.org": 500}  # of 1,000

    def __init__(self, settings: ForgeSettings, environ: Mapping[str, str]) -> None:
        super().__init__(settings, environ)
        self._email = environ.get(EMAIL_VARIABLE, "").strip()
        if self._email:
            self.git_user = "x-bitbucket-api-token-auth"
        variable = f"{self._variable} (with {EMAIL_VARIABLE}, for an account's API token)"
        self._api = replace(self._api, variable=variable)
        self._hashes: dict[tuple[str, str], str] = {}

    def head_ref(self, pull: PullRequest) -> RemoteRef:
        source = self.remote(pull.fork or pull.ref.repository)
        return RemoteRef(source, f"refs/heads/{pull.head_branch}")

    def repositories(self, owner: str) -> list[str]:
        return [data["full_name"] for data in self._api.pages(f"/repositories/{segment(owner)}")]

    def is_private(self, repository: str) -> bool:
        return bool(self._repo(repository).get()["is_private"])

    def is_protected(self, repository: str, branch: str) -> bool:
        try:
            rules = list(self._repo(repository).pages("/branch-restrictions", kind="push"))
        except (Forbidden, LoginFailed):  # only an admin may read them
            return branch == self._default_branch(repository)
        return any(fnmatchcase(branch, rule.get("pattern") or "") for rule in rules)

    def rights(self, repository: str, login: str) -> Rights:
        workspace, slug = self._checked(repository).split("/")
        api = self._api.needing("admin access to the repository, to ask what a person may do")
        path = f"/workspaces/{workspace}/permissions/repositories/{slug}"
        for data in api.pages(path, q=f"user.uuid = {json.dumps(login)}"):
            if data["user"]["uuid"] == login:
                return _RIGHTS.get(data["permission"], "read")
        return "read"

    def full_name(self, repository: str, login: str) -> str:
        try:
            return str(self._api.get(f"/users/{segment(login)}")["display_name"])
        except LoginFailed as error:  # so it may answer a good access token
            raise Forbidden(str(error)) from error

    def access_problems(self, repository: str) -> list[str]:
        try:
            self.rights(repository, _NOBODY)
        except (Forbidden, LoginFailed):
            return [
                "The token may not ask who can push, so only leads can give the commands that "
                "need a writer. Give it admin access to the repository."
            ]
        return []

    def login_problem(self, login: str) -> str | None:
        if _UUID.fullmatch(login):
            return None
        return (
            f"{login} names nobody on Bitbucket Cloud, where anyone can take any nickname. "
            f'Write the account\'s UUID, with braces and in quotes: "{_NOBODY}".'
        )

    def mentions(self) -> list[str]:
        return [*super().mentions(), *self._mentions_of_account]

    @cached_property
    def _mentions_of_account(self) -> list[str]:
        try:
            user = self._api.get("/user")
        except (Forbidden, LoginFailed):  # an access token is no account
            return []
        return [f"@{{{user['account_id']}}}", f"@{_name(user)}"]

    def search(self, repository: str, key: str) -> list[PullRequest]:
        fields = ("title", "description", "source.branch.name")
        anywhere = " OR ".join(f"{name} ~ {json.dumps(key, ensure_ascii=False)}" for name in fields)
        return list(self._open_pulls(repository, f" AND ({anywhere})"))

    def updated_pulls(self, repository: str, since: datetime) -> list[PullRequest]:
        start = since.isoformat(timespec="seconds")
        return list(self._open_pulls(repository, f" AND updated_on >= {start}"))

    def comments(self, pull: PullRequest) -> list[PullComment]:
        found = sorted(self._on(pull).pages("/comments"), key=lambda data: data["id"])
        firsts: dict[int, Any] = {}
        for data in found:
            firsts[data["id"]] = firsts.get((data.get("parent") or {}).get("id", 0), data)
        return in_order(
            (data["created_on"], self._read_comment(data, firsts[data["id"]]))
            for data in found
            if not (data["deleted"] or data.get("pending"))
        )

    def add_comment(self, pull: PullRequest, body: str, **place: object) -> None:
        self._on(pull).send("POST", "/comments", {"content": {"raw": body}, **place})

    def edit_comment(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        self._on(pull).send("PUT", f"/comments/{comment.id}", {"content": {"raw": body}})

    def delete_comment(self, pull: PullRequest, comment: PullComment) -> None:
        self._on(pull).send("DELETE", f"/comments/{comment.id}")

    def reply(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        self.add_comment(pull, body, parent={"id": int(comment.thread or comment.id)})

    def resolve(self, pull: PullRequest, comment: PullComment) -> bool:
        if comment.thread:
            with suppress(Conflict):  # done already
                self._on(pull).send("POST", f"/comments/{comment.thread}/resolve", {})
        return comment.thread is not None

    def set_status(
        self, pull: PullRequest, state: StatusState, description: str, url: str | None
    ) -> None:
        build = build_status(state, description, url or pull.url)
        build["refname"] = pull.head_branch  # ties it to the pull request
        self._repo(pull.ref.repository).send("POST", f"/commit/{pull.head}/statuses/build", build)

    def ci(self, pull: PullRequest) -> CiResult:
        builds = self._repo(pull.ref.repository).pages(f"/commit/{pull.head}/statuses")
        return build_result(builds)

    def opinions(self, pull: PullRequest) -> list[Opinion]:
        data = self._on(pull).get()
        return [
            Opinion(_name(user), each["state"] == "approved", None, user["uuid"])
            for each in data["participants"]
            if each["state"]
            and not _is_bot(user := each["user"])
            and not self._is_me(user["uuid"])
            and user["uuid"] != data["author"]["uuid"]
        ]

    def _usual_api(self) -> str:
        return self.url.replace("://", "://api.", 1) + "/2.0"

    def _page(self, page: Any, answer: httpx2.Response, query: Query) -> Page:
        return page["values"], query_of(page.get("next"))

    def _authorization(self) -> str | None:
        if self._email and self._token:
            return basic(self._email, self._token)
        return super()._authorization()

    def _ask_login(self) -> str:
        try:
            return _identity(self._api.needing('"Account: read"').get("/user"))
        except LoginFailed as error:
            if self._email or self._anonymous:
                raise
            raise Forbidden(str(error)) from error  # so it may answer a good access token

    def _default_branch(self, repository: str) -> str:
        return str((self._repo(repository).get()["mainbranch"] or {"name": "main"})["name"])

    def _open_pulls(self, repository: str, condition: str = "") -> Iterator[PullRequest]:
        wanted = f'state = "OPEN"{condition}'  # beside `q`, the parameter `state` is ignored
        for data in self._repo(repository).pages("/pullrequests", q=wanted, sort="-updated_on"):
            with suppress(Forbidden, NotFound):  # from a fork that we may not read
                yield self._read_pull(repository, data)

    def _new_pull(self, repository: str, branch: str, base: str, title: str, body: str) -> Json:
        return {
            "title": title,
            "description": body,
            "source": {"branch": {"name": branch}},
            "destination": {"branch": {"name": base}},
        }

    def _read_commit(self, data: Any) -> Commit:
        account = data["author"].get("user") or {}
        author = signed_by(data["author"]["raw"], account.get("uuid"))
        return Commit(author, data["message"], data["parents"])

    def _read_pull(self, repository: str, data: Any) -> PullRequest:
        ref, source = self._ref(repository, data["id"]), data["source"]
        if not (source["repository"] and source["commit"]):
            raise NotFound(f"The source of {ref.label} was deleted. Open a new pull request.")
        origin = source["repository"]["full_name"]
        head = self._full_hash(origin, source["commit"]["hash"])
        compared = data["destination"].get("commit") or {}
        return PullRequest(
            ref=ref,
            url=data["links"]["html"]["href"],
            title=data["title"],
            body=data.get("description") or "",
            author=_name(data["author"]),
            author_id=_identity(data["author"]),
            state=STATES.get(data["state"], "closed"),
            draft=data.get("draft", False),
            head=head,
            head_branch=source["branch"]["name"],
            base_branch=data["destination"]["branch"]["name"],
            last_base=None if data["state"] == "OPEN" else compared.get("hash"),
            fork=None if origin == data["destination"]["repository"]["full_name"] else origin,
            updated_at=data["updated_on"],
            file_url=f"{self.url}/{origin}/src/{head}/{{path}}#lines-{{line}}",
        )

    def _full_hash(self, repository: str, short: str) -> str:
        if (key := (repository, short)) not in self._hashes:
            self._hashes[key] = self._repo(repository).get(f"/commit/{short}")["hash"]
        return self._hashes[key]

    def _read_comment(self, data: Any, first: Any) -> PullComment:
        user, body, place = data["user"], data["content"]["raw"], first.get("inline") or {}
        comment = PullComment(
            id=str(data["id"]),
            kind="inline" if place else "conversation",
            author=_name(user),
            mine=self._is_me(_identity(user)),
            body=body,
            path=place.get("path"),
            line=place.get("to") or place.get("from"),
            thread=str(first["id"]) if place else None,
            resolved=first.get("resolution") is not None,
            bot=_is_bot(user),
            author_id=_identity(user),
        )
        resolved_at = (data.get("resolution") or {}).get("created_on")
        return with_date(comment, data["created_on"], data.get("updated_on"), resolved_at)

    def _add_inline(self, pull: PullRequest, comment: InlineComment) -> None:
        side = "from" if comment.side == "base" else "to"
        place = {"path": comment.path, side: comment.line}
        if comment.start_line and comment.start_line < comment.line:
            place[f"start_{side}"] = comment.start_line
        self.add_comment(pull, comment.body, inline=place)

    def _take_stance(self, pull: PullRequest, stance: Stance) -> None:
        api = self._on(pull)
        if self._is_me(pull.author_id or pull.author):
            stance = "comment"
        for other in _STANCES.keys() - {stance}:
            with suppress(NotFound):  # there was none to withdraw
                api.send("DELETE", _STANCES[other])
        if stance in _STANCES:
            with suppress(Conflict):  # done already
                api.send("POST", _STANCES[stance], {})

    def _retarget(self, pull: PullRequest, base: str) -> None:
        api = self._on(pull)
        data = api.get()  # an update drops what it does not repeat, such as the reviewers
        names = ("title", "description", "reviewers", "close_source_branch", "draft")
        kept = {name: data[name] for name in names if name in data}
        api.send("PUT", "", kept | {"destination": {"branch": {"name": base}}})

    def _merge(self, pull: PullRequest, method: MergeMethod) -> None:
        # It takes no expected commit, so the look at the head just before is the only guard.
        wanted = {"type": "pullrequest", "merge_strategy": _STRATEGIES[method]}
        if self._on(pull).request("POST", "/merge", {}, wanted).status_code == 202:
            raise Unavailable(f"Bitbucket is still merging {pull.ref.label}.", MERGING_SECONDS)


def build_status(state: StatusState, description: str, url: str) -> dict[str, str]:
    """The bot's status as a build, which Cloud and Data Center take alike."""
    return {
        "key": STATUS_NAME,
        "name": STATUS_NAME,
        "state": {"pending": "INPROGRESS", "success": "SUCCESSFUL"}.get(state, "FAILED"),
        "description": cut(description, MAX_DESCRIPTION),
        "url": url,
    }


def build_result(builds: Iterable[Any]) -> CiResult:
    checks = ((each.get("name") or each["key"], each["state"]) for each in builds)
    return ci_result(
        checks, {"SUCCESSFUL": "passed", "INPROGRESS": "pending", "UNKNOWN": "pending"}
    )


def _is_bot(user: Any) -> bool:
    return bool(user and user.get("type") == "app_user")


def _name(user: Any) -> str:
    return str(user.get("nickname") or user["display_name"]) if user else "former user"


def _identity(user: Any) -> str:
    """Any person can take any nickname, so a person is known by UUID."""
    return str(user["uuid"]) if user and not _is_bot(user) else _name(user)
