"""GitLab, hosted or self-managed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, ClassVar

import httpx2

from council_bot.change.text import cut
from council_bot.config.operator import ForgeSettings
from council_bot.domain.pull_request import (
    Author,
    CiResult,
    CiState,
    Dialect,
    InlineComment,
    MergeMethod,
    Opinion,
    PullComment,
    PullRef,
    PullRequest,
    Rights,
    Stance,
    StatusState,
)
from council_bot.errors import LoginFailed, NotFound, Refused, Unavailable
from council_bot.reports import markdown
from council_bot.reports.text import marker_of, stamp_markdown
from integrations.forges.base import (
    MAX_DESCRIPTION,
    NAME,
    STATUS_NAME,
    CommentBasedReviewForge,
    Commit,
    Signature,
    ci_result,
    head_moved,
    in_order,
    segment,
    with_date,
)
from integrations.forges.client import Api, Conflict, Forbidden, Json, Page, Query, Rejected

PREPARING_SECONDS = 5.0  # GitLab works out a merge request's diff some time after the push
DEVELOPER, MAINTAINER = 30, 40  # access levels

_STATES = {"opened": "open", "locked": "open", "merged": "merged", "closed": "closed"}
_BOT = re.compile(r"(project|group)_\d+_bot|service_account_")

_WAITING = "created waiting_for_resource preparing pending running scheduled manual"
_CI: dict[str, CiState] = {"success": "passed", "skipped": "none"}
_CI |= dict.fromkeys(_WAITING.split(), "pending")

# A status is a part of one pipeline, and the next one starts without it. So a thread holds the
# merge too, with one of these markers.
_HELD, _PASSED = "merge-held", "merge-passed"
_THREADS_BLOCK = "only_allow_merge_if_all_discussions_are_resolved"
_HOLDING = (
    "**The council has not passed this merge request.** {}\n\n"
    "The bot resolves this thread when the review passes, or when a lead comments "
    "`/jira:override REASON`. If anyone else resolves it, the bot opens it again."
)


class GitLab(CommentBasedReviewForge):
    variables = ("GITLAB_TOKEN",)
    webhook = Signature("X-Gitlab-Token", signed=False)
    dialect = Dialect(max_chars=65_000, html=True, suggestions="gitlab", ranges=True)
    repository_pattern = f"{NAME}(?:/(?!-/){NAME})+"
    pull_path = f"/(?P<repository>{repository_pattern}?)(?:/-)?/merge_requests"
    pull_ref = "refs/merge-requests/{}/head"
    git_user = "oauth2"
    api_path = "/api/v4"
    pulls_path = "/merge_requests"
    branches_path = "/repository/branches"
    read_permission = "the scope read_api"
    write_permission = "the scope api and the Developer role"
    bypass = "a Maintainer on GitLab can turn off the merge checks under Settings > Merge requests"
    date_lag = timedelta(seconds=61)  # comments move a merge request's date once a minute
    polling_limits: ClassVar = {"gitlab.com": 1_500}  # the Free plan allows 5,000, and 100 a minute

    def __init__(self, settings: ForgeSettings, environ: Mapping[str, str]) -> None:
        super().__init__(settings, environ)
        self._diff_refs: dict[tuple[str, str, str], dict[str, str]] = {}

    def repositories(self, owner: str) -> list[str]:
        only = {"archived": "false", "with_merge_requests_enabled": "true", "simple": "true"}
        group = {"include_subgroups": "true", "with_shared": "false"}
        try:
            found = list(self._api.pages(f"/groups/{segment(owner)}/projects", **only, **group))
        except NotFound:
            found = list(self._api.pages(f"/users/{segment(owner)}/projects", **only))
        return [data["path_with_namespace"] for data in found]

    def is_private(self, repository: str) -> bool:
        return bool(self._repo(repository).get().get("visibility") == "private")

    def rights(self, repository: str, login: str) -> Rights:
        members = self._repo(repository).pages("/members/all", query=login)  # inherited ones too
        theirs = (m for m in members if m["username"].lower() == login.lower())
        level = max((m["access_level"] for m in theirs if m["state"] == "active"), default=0)
        return "admin" if level >= MAINTAINER else "write" if level >= DEVELOPER else "read"

    def full_name(self, repository: str, login: str) -> str:
        return next((str(user["name"]) for user in self._api.get("/users", username=login)), "")

    def access_problems(self, repository: str) -> list[str]:
        if self._threads_block(repository):
            return []
        return [
            "The council cannot hold a merge here, because each new pipeline starts without its "
            'status. Turn on "All threads must be resolved" under Settings > Merge requests.'
        ]

    def comments(self, pull: PullRequest) -> list[PullComment]:
        return in_order(
            (note["created_at"], self._read_note(discussion, note))
            for discussion in self._on(pull).pages("/discussions")
            for note in discussion["notes"]
            if not note["system"]
        )

    def add_comment(self, pull: PullRequest, body: str) -> None:
        self._on(pull).send("POST", "/notes", {"body": body})

    def edit_comment(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        self._on(pull).send("PUT", f"/notes/{comment.id}", {"body": body})

    def delete_comment(self, pull: PullRequest, comment: PullComment) -> None:
        self._on(pull).send("DELETE", f"/notes/{comment.id}")

    def reply(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        within = f"/discussions/{comment.thread}" if comment.thread else ""
        self._on(pull).send("POST", f"{within}/notes", {"body": body})

    def resolve(self, pull: PullRequest, comment: PullComment) -> bool:
        if comment.thread:
            self._set_resolved(pull, comment, True)
        return comment.thread is not None

    def set_status(
        self, pull: PullRequest, state: StatusState, description: str, url: str | None
    ) -> None:
        pipeline = HeadPipeline(self._api, self._repo(pull.ref.repository), pull)
        if pipeline.is_for_latest_commit:  # the thread is the merge request's, and not a commit's
            self._update_thread(pull, state == "success", markdown.inline(description))
        pipeline.set_status(state, description, url or pull.url)

    def keep_blocked(self, pull: PullRequest, comments: Sequence[PullComment]) -> None:
        first = _status_thread(comments)
        if first and first.resolved and marker_of(first.body) == _HELD:
            self._set_resolved(pull, first, False)

    def ci(self, pull: PullRequest) -> CiResult:
        return HeadPipeline(self._api, self._repo(pull.ref.repository), pull).result()

    def opinions(self, pull: PullRequest) -> list[Opinion]:
        api = self._on(pull)
        approves = {
            reviewer["user"]["username"]: False
            for reviewer in api.get("/reviewers")
            if reviewer["state"] == "requested_changes"
        }
        approves |= {by["user"]["username"]: True for by in api.get("/approvals")["approved_by"]}
        return [
            Opinion(name, verdict, None)
            for name, verdict in approves.items()
            if not (self._is_me(name) or _BOT.match(name) or name == pull.author)
        ]

    def _page(self, page: Any, answer: httpx2.Response, query: Query) -> Page:
        following = answer.headers.get("X-Next-Page")
        return page, {**query, "page": following} if following else None

    def _ask_login(self) -> str:
        return str(self._api.get("/user")["username"])

    def _path(self, repository: str) -> str:
        return f"/projects/{segment(self._checked(repository))}"

    def _threads_block(self, repository: str) -> bool:
        return bool(self._repo(repository).get().get(_THREADS_BLOCK))

    def _set_resolved(self, pull: PullRequest, comment: PullComment, resolved: bool) -> None:
        self._on(pull).send("PUT", f"/discussions/{comment.thread}", {"resolved": resolved})

    def _update_thread(self, pull: PullRequest, passed: bool, why: str) -> None:
        """No thread is started where it would block nothing."""
        text, marker = (why, _PASSED) if passed else (_HOLDING.format(why), _HELD)
        body = stamp_markdown(text, marker, self.dialect)
        if first := _status_thread(self.comments(pull)):
            if first.body != body:  # first, so that `keep_blocked` does not undo a pass
                self.edit_comment(pull, first, body)
            if first.resolved != passed:
                self._set_resolved(pull, first, passed)
        elif not passed and self._threads_block(pull.ref.repository):
            self._on(pull).send("POST", "/discussions", {"body": body})

    def _open_pulls(self, repository: str) -> Iterator[PullRequest]:
        api = self._repo(repository)
        for data in api.pages("/merge_requests", state="opened", order_by="updated_at"):
            if data["sha"]:
                yield self._read_pull(repository, data)

    def _new_pull(self, repository: str, branch: str, base: str, title: str, body: str) -> Json:
        return {"source_branch": branch, "target_branch": base, "title": title, "description": body}

    def _read_commit(self, data: Any) -> Commit:
        author = Author(data["author_name"], data["author_email"])
        return Commit(author, data["message"], data.get("parent_ids") or ())

    def _read_pull(self, repository: str, data: Any) -> PullRequest:
        ref, source = self._ref(repository, data["iid"]), data["source_project_id"]
        if not data["sha"]:
            raise _preparing(ref)
        compared = data.get("diff_refs") or {}
        return PullRequest(
            ref=ref,
            url=data["web_url"],
            title=data["title"],
            body=data["description"] or "",
            author=data["author"]["username"],
            state=_STATES[data["state"]],
            draft=data["draft"],
            head=data["sha"],
            head_branch=data["source_branch"],
            base_branch=data["target_branch"],
            last_base=None if data["state"] == "opened" else compared.get("base_sha"),
            fork=None if source == data["target_project_id"] else f"project {source}",
            labels=data["labels"],
            updated_at=data["updated_at"],
            file_url=f"{self.url}/{repository}/-/blob/{data['sha']}/{{path}}#L{{line}}",
        )

    def _read_note(self, discussion: Any, note: Any) -> PullComment:
        first, author = discussion["notes"][0], note["author"]["username"]
        position = first.get("position") or {}
        comment = PullComment(
            id=str(note["id"]),
            kind="inline" if position else "conversation",
            author=author,
            mine=self._is_me(author),
            body=note["body"],
            path=position.get("new_path"),
            line=position.get("new_line") or position.get("old_line"),
            thread=None if discussion["individual_note"] else discussion["id"],
            resolved=bool(first.get("resolved")),
            bot=bool(_BOT.match(author)),
        )
        return with_date(
            comment, note["created_at"], note.get("updated_at"), note.get("resolved_at")
        )

    def _add_inline(self, pull: PullRequest, comment: InlineComment) -> None:
        # It sits on the last line of a range, from which a suggestion's fence reaches up.
        position: dict[str, str | int] = {
            **self._refs_of(pull),
            "position_type": "text",
            "old_path": comment.old_path or comment.path,
            "new_path": comment.path,
            "old_line" if comment.side == "base" else "new_line": comment.line,
        }
        if comment.old_line is not None:
            position["old_line"] = comment.old_line
        self._on(pull).send("POST", "/discussions", {"body": comment.body, "position": position})

    def _refs_of(self, pull: PullRequest) -> dict[str, str]:
        key = (pull.ref.key, pull.head, pull.base_branch)
        if key not in self._diff_refs:
            versions = self._on(pull).pages("/versions")
            version = next((v for v in versions if v["head_commit_sha"] == pull.head), None)
            if version is None:
                raise _preparing(pull.ref)
            ends = ("base", "start", "head")
            self._diff_refs[key] = {f"{end}_sha": version[f"{end}_commit_sha"] for end in ends}
        return self._diff_refs[key]

    def _take_stance(self, pull: PullRequest, stance: Stance) -> None:
        if stance == "approve":
            # 401 is its word for "approved already", and for "not one of the approvers".
            with suppress(LoginFailed):
                self._at_head(pull, "POST", "/approve", {})
        else:  # the REST API has no way to request changes
            with suppress(NotFound):  # there was no approval
                self._on(pull).send("POST", "/unapprove")

    def _retarget(self, pull: PullRequest, base: str) -> None:
        self._on(pull).send("PUT", "", {"target_branch": base})

    def _merge(self, pull: PullRequest, method: MergeMethod) -> None:
        try:
            self._at_head(pull, "PUT", "/merge", {"squash": method == "squash"})
        except LoginFailed as error:
            raise Forbidden(
                f"The account of {self._variable} may not merge into {pull.base_branch}. "
                'Add it to "Allowed to merge" for that branch.'
            ) from error

    def _at_head(self, pull: PullRequest, method: str, path: str, body: dict[str, Any]) -> None:
        try:
            self._on(pull).send(method, path, body | {"sha": pull.head})
        except Conflict as error:
            raise head_moved(pull) from error


class HeadPipeline:
    """The one pipeline that decides whether a merge request can merge."""

    def __init__(self, root: Api, project: Api, pull: PullRequest) -> None:
        self._project, self._pull = project, pull
        data = project.get(f"/merge_requests/{pull.ref.number}")
        self.is_for_latest_commit = (data["state"], data["sha"]) == ("opened", pull.head)
        self._pipeline = found = data.get("head_pipeline")
        in_fork = found and found["project_id"] != data["target_project_id"]
        self._home = root.under(f"/projects/{found['project_id']}") if in_fork else project
        self._is_current = bool(found) and self._tests_head(found)

    def set_status(self, state: StatusState, description: str, url: str) -> None:
        pull, pipeline = self._pull, self._pipeline
        status = {
            "name": STATUS_NAME,
            "state": "failed" if state in ("failure", "error") else state,
            "description": cut(description, MAX_DESCRIPTION),
            "target_url": url,
        }
        if self._is_current:
            joined = status | {"pipeline_id": pipeline["id"]}
            if self._home is self._project:
                return _post(self._home, pipeline["sha"], joined)
            with suppress(Forbidden, NotFound):  # few forks let the bot write
                return _post(self._home, pipeline["sha"], joined)
        elif pipeline and pipeline["source"] != "external" and status["state"] != "failed":
            # GitLab would make a pipeline of this status alone, and take it for the project's CI.
            raise Refused(
                f"{pull.ref.label} has no pipeline for {pull.head[:7]}, so the `{STATUS_NAME}` "
                "status was not set. Run a pipeline, and then ask for a review again."
            )
        return _post(self._project, pull.head, status | {"ref": pull.head_branch})

    def result(self) -> CiResult:
        # Not the pipeline's own state: our status is a part of that, or all of it.
        jobs = list(self._project.pages(f"/repository/commits/{self._pull.head}/statuses"))
        if self._is_current:
            sha = self._pipeline["sha"]
            if sha != self._pull.head or self._home is not self._project:
                jobs += self._home.pages(f"/repository/commits/{sha}/statuses")
        latest = {job["name"]: job for job in sorted(jobs, key=lambda job: job["id"])}
        required = (job for job in latest.values() if not job.get("allow_failure"))
        return ci_result(((job["name"], job["status"]) for job in required), _CI)

    def _tests_head(self, pipeline: Any) -> bool:
        """After a push, GitLab names the old pipeline until there is a new one."""
        if pipeline["sha"] == self._pull.head:
            return True
        if pipeline["ref"] != f"refs/merge-requests/{self._pull.ref.number}/merge":
            return False
        merged = self._home.get(f"/repository/commits/{pipeline['sha']}")
        return self._pull.head in merged["parent_ids"]


def _status_thread(comments: Sequence[PullComment]) -> PullComment | None:
    """Its first comment."""
    ours = (each for each in comments if each.mine and each.thread)
    return next((each for each in ours if marker_of(each.body) in (_HELD, _PASSED)), None)


def _post(project: Api, commit: str, status: dict[str, Any]) -> None:
    try:
        project.send("POST", f"/statuses/{commit}", status)
    except Conflict as error:  # another update of it is under way
        raise Unavailable(str(error)) from error
    except Rejected as error:
        if status["state"] != "pending" or "cannot transition" not in error.detail:
            raise


def _preparing(ref: PullRef) -> Unavailable:
    return Unavailable(f"GitLab is still preparing {ref.label}. Try again.", PREPARING_SECONDS)
