"""GitHub and GitHub Enterprise, with a token or as an App."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlsplit

from council_bot.config.operator import ForgeSettings
from council_bot.domain.pull_request import (
    CiResult,
    CiState,
    Dialect,
    InlineComment,
    MergeMethod,
    Opinion,
    PullComment,
    PullRequest,
    QueueEntry,
    Remote,
    RemoteRef,
    Stance,
    StatusState,
)
from council_bot.errors import ConfigError, LoginFailed, NotFound, Refused, Unavailable
from council_bot.retry import Retry
from integrations.forges import github_graph as graph
from integrations.forges.base import (
    REPOSITORY,
    STATUS_NAME,
    WITHDRAWN,
    Signature,
    basic,
    ci_result,
    head_moved,
    post_each,
    segment,
    unchangeable,
)
from integrations.forges.client import Api, Conflict, Forbidden, Json, Rejected
from integrations.forges.github_compatible import GitHubCompatibleForge, author_of, by_bot

ID_VARIABLE = "GITHUB_APP_ID"
KEY_VARIABLE = "GITHUB_APP_PRIVATE_KEY"
TOKEN_SECONDS = 30 * 60  # of the hour that it lasts, so that git never gets one about to expire
DRIFT_SECONDS = 30
MERGE_PAUSES = (0.5, 1, 2, 4, 8)  # seconds between the looks at a merge in the background
_CI: dict[str, CiState] = {
    "success": "passed",
    "pending": "pending",
    "neutral": "none",
    "skipped": "none",
}
_STANDING = ("APPROVED", "CHANGES_REQUESTED")
_QUEUE_REFS = "heads/gh-readonly-queue/"  # then the target branch, and "/pr-NUMBER-COMMIT"


class GitHub(GitHubCompatibleForge):
    variables = ("GITHUB_TOKEN", ID_VARIABLE, KEY_VARIABLE)
    webhook = Signature("X-Hub-Signature-256")
    dialect = Dialect(max_chars=65_000, html=True, suggestions="github", ranges=True)
    pull_path = f"{REPOSITORY}/pull"
    git_user = "x-access-token"
    file_path = "blob"
    polling_limits: ClassVar = {"github.com": 2_500}  # of 5,000
    most_commits = 250
    api_path = "/api/v3"
    newest_first: ClassVar = {"sort": "updated", "direction": "desc"}
    stale_merge = "base branch was modified"
    read_permission = '"Contents: read" and "Pull requests: read"'
    write_permission = '"Pull requests: write"'
    bypass = "an admin on GitHub can bypass the branch's rules in the merge box, or change them"
    status_permission = '"Commit statuses: write"'

    def __init__(self, settings: ForgeSettings, environ: Mapping[str, str]) -> None:
        super().__init__(settings, environ)
        self._app = None
        app_id, key = (environ.get(name, "").strip() for name in (ID_VARIABLE, KEY_VARIABLE))
        if (app_id or key) and not settings.token_env:
            self._api = replace(self._api, variable=f"{ID_VARIABLE} and {KEY_VARIABLE}")
            self._app = App(self._api, app_id, key)

    def repositories(self, owner: str) -> list[str]:
        if self._app:
            found = self._app.repositories(segment(owner))
        else:
            try:
                found = list(self._api.pages(f"/orgs/{segment(owner)}/repos"))
            except NotFound:  # a person's own list leaves out the private repositories
                found = list(self._api.pages("/user/repos"))
        return [
            data["full_name"]
            for data in found
            if data["owner"]["login"].lower() == owner.lower() and not data["archived"]
        ]

    def full_name(self, repository: str, login: str) -> str:
        return str(self._signed_in(repository).get(f"/users/{segment(login)}")["name"] or "")

    def remote(self, repository: str) -> Remote:
        remote = super().remote(repository)
        if self._app is None:
            return remote
        return Remote(remote.url, basic(self.git_user, self._app.token(repository)))

    def head_ref(self, pull: PullRequest) -> RemoteRef:
        return RemoteRef(self.remote(pull.ref.repository), self.pull_ref.format(pull.ref.number))

    def edit_comment(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        if comment.kind == "review":
            self._on(pull).send("PUT", f"/reviews/{comment.id}", {"body": body})
        else:
            self._comment(pull, comment).send("PATCH", "", {"body": body})

    def delete_comment(self, pull: PullRequest, comment: PullComment) -> None:
        if comment.kind == "review":
            raise unchangeable(comment)
        self._comment(pull, comment).send("DELETE", "")

    def submit_review(
        self, pull: PullRequest, stance: Stance, body: str, inline: Sequence[InlineComment]
    ) -> list[InlineComment]:
        if self._is_me(pull.author):
            stance = "comment"
        if stance == "comment":
            self._withdraw(pull)
        api = self._on(pull)
        review = {"commit_id": pull.head, "event": stance.upper(), "body": body}
        try:
            api.send("POST", "/reviews", review | {"comments": [_place(each) for each in inline]})
        except Rejected as error:
            barred = "own pull request" in error.detail or "not permitted to" in error.detail
            if barred and stance != "comment":
                return self.submit_review(pull, "comment", body, inline)
            if not inline:
                raise
            # One bad line sinks the review, and the answer does not say which it was.
            at_head = {"commit_id": pull.head}
            refused = post_each(
                inline, lambda c: api.send("POST", "/comments", _place(c) | at_head)
            )
            self.submit_review(pull, stance, body, ())
            return refused
        return []

    def reply(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        if comment.thread is None:
            self.add_comment(pull, body)
        else:
            self._on(pull).send("POST", f"/comments/{comment.thread}/replies", {"body": body})

    def resolve(self, pull: PullRequest, comment: PullComment) -> bool:
        if comment.thread is None:
            return False
        first = self._repo(pull.ref.repository).get(f"/pulls/comments/{comment.thread}")
        api = self._signed_in(pull.ref.repository)
        try:
            if thread := graph.threads(api, pull.ref).get(first["node_id"]):
                graph.ask(api, graph.RESOLVE, id=thread.id)
        except Forbidden:  # it takes "Contents: write", which a reviewer need not have
            return False
        return thread is not None

    def ci(self, pull: PullRequest) -> CiResult:
        needed = '"Commit statuses: read", and "Checks: read" or "Actions: read"'
        api, head = self._repo(pull.ref.repository).needing(needed), pull.head
        statuses = api.inside("statuses").pages(f"/commits/{head}/status")
        checks = [(status["context"], status["state"]) for status in statuses]
        try:
            runs = _current_checks(api, head)
        except Forbidden:  # a fine-grained token has no permission for checks
            runs = _latest_workflows(_workflows(api, head))
            # The merge state covers all checks, so it says nothing while the council's is open.
            settled = dict(checks).get(STATUS_NAME, "success") == "success"
            if settled and self._on(pull).get()["mergeable_state"] in ("unstable", "unknown"):
                checks.append(("other checks", "pending"))
        checks += [(run["name"], run["conclusion"] or "pending") for run in runs]
        return ci_result(checks, _CI)

    def access_problems(self, repository: str) -> list[str]:
        if self._app or not self._token.startswith("github_pat_"):
            return []
        return [
            "A fine-grained token cannot read checks, so ship cannot tell another app's failed "
            "check from a running one, and waits. If other apps run your checks, use a GitHub App."
        ]

    def queued_branches(self, repository: str) -> list[str]:
        if self._anonymous:
            return []
        try:
            refs = self._repo(repository).get(f"/git/matching-refs/{_QUEUE_REFS}")
        except Conflict:  # the repository is empty
            return []
        names = (each["ref"].removeprefix(f"refs/{_QUEUE_REFS}") for each in refs)
        return sorted({name.rpartition("/")[0] for name in names})

    def merge_queue(self, repository: str, branch: str) -> list[QueueEntry] | None:
        return graph.merge_queue(self._signed_in(repository), self.url, repository, branch)

    def enqueue(self, pull: PullRequest) -> None:
        self._reread(pull)
        api, data = self._signed_in(pull.ref.repository), self._on(pull).get()
        try:
            if data.get("stack"):  # the queue refuses a merge method
                self._merge_from_stack(pull, data["stack"], merge_action="merge_queue")
            else:
                graph.ask(api, graph.ENQUEUE, id=data["node_id"], head=pull.head)
        except Refused:
            self._reread(pull)  # the reason may be a new head
            raise

    def dequeue(self, pull: PullRequest) -> None:
        node = self._on(pull).get()["node_id"]
        graph.ask(self._signed_in(pull.ref.repository), graph.DEQUEUE, id=node)

    def set_queue_status(
        self, repository: str, commit: str, state: StatusState, description: str
    ) -> None:
        self._post_status(repository, commit, state, description, f"{self.url}/{repository}/pulls")

    def opinions(self, pull: PullRequest) -> list[Opinion]:
        latest = {author_of(r): r for r in self._reviews(pull) if r["state"] != "COMMENTED"}
        return [
            Opinion(author, review["state"] == "APPROVED", review["commit_id"])
            for author, review in latest.items()
            if review["state"] in _STANDING
            and not (by_bot(review) or self._wrote(review))
            and self._may_write(pull.ref.repository, author)
        ]

    @property
    def _anonymous(self) -> bool:
        return not (self._token or self._app)

    def _usual_api(self) -> str:
        host = urlsplit(self.url).netloc.lower()
        hosted = host == "github.com" or host.endswith(".ghe.com")
        return f"https://api.{host}" if hosted else super()._usual_api()

    def _ask_login(self) -> str:
        if self._app:
            return self._app.login()
        try:
            return str(self._api.get("/user")["login"])
        except Forbidden as refusal:  # as the Actions token is
            with suppress(Forbidden, NotFound):
                return str(graph.ask(self._api, "query { viewer { login } }")["viewer"]["login"])
            raise refusal

    def _signed_in(self, repository: str) -> Api:
        if (app := self._app) is None:
            return self._api
        return replace(self._api, authorize=lambda: f"Bearer {app.token(repository)}")

    def _repo(self, repository: str) -> Api:
        return self._signed_in(repository).under(self._path(repository))

    def _comment(self, pull: PullRequest, comment: PullComment) -> Api:
        family = "pulls" if comment.kind == "inline" else "issues"
        return self._repo(pull.ref.repository).under(f"/{family}/comments/{comment.id}")

    def _inline(self, pull: PullRequest, reviews: list[Any]) -> Iterator[tuple[Any, Json]]:
        found = list(self._on(pull).pages("/comments"))
        threads = {}
        if found and not self._anonymous:  # GraphQL has no anonymous access
            threads = graph.threads(self._signed_in(pull.ref.repository), pull.ref)
        resolved = {c["id"] for c in found if (t := threads.get(c["node_id"])) and t.resolved}
        for data in found:
            first = data.get("in_reply_to_id") or data["id"]
            line = data.get("line") or data.get("original_line")
            yield data, {"line": line, "thread": str(first), "resolved": first in resolved}

    def _withdraw(self, pull: PullRequest) -> None:
        for review in self._reviews(pull):
            if review["state"] in _STANDING and self._wrote(review):
                path = f"/reviews/{review['id']}/dismissals"
                with suppress(Forbidden, Rejected):  # a branch rule may reserve this for admins
                    self._on(pull).send("PUT", path, {"message": WITHDRAWN})

    def _may_write(self, repository: str, login: str) -> bool:
        """Anyone can approve a pull request of a public repository, so ask who it was."""
        try:
            return not self._anonymous and self.rights(repository, login) != "read"
        except Forbidden:
            return False

    def _merge(self, pull: PullRequest, method: MergeMethod) -> None:
        api = self._on(pull).needing('"Contents: write"')
        if stack := self._on(pull).get().get("stack"):
            self._merge_from_stack(pull, stack, merge_action="direct_merge", merge_method=method)
            return
        try:
            api.send("PUT", "/merge", {"sha": pull.head, "merge_method": method})
        except Conflict as error:
            raise head_moved(pull) from error

    def _merge_from_stack(self, pull: PullRequest, stack: Any, **how: str) -> None:
        """In a stack that it manages, GitHub merges in the background, and with all below."""
        if pull.base_branch != stack["base"]["ref"]:
            raise Refused(
                f"GitHub would merge {pull.ref.label} together with the pull requests below it in "
                "its stack. Merge those first."
            )
        api = self._on(pull).needing('"Contents: write"').under("/merge-async")
        under_way = Unavailable(f"GitHub is still merging {pull.ref.label}. Try again.")
        try:
            started = api.send("PUT", "", {"sha": pull.head, **how})
        except Conflict as error:
            raise under_way from error

        def require_done() -> None:
            waits = started["status"] == "pending"
            result = api.get(f"/{segment(started['details']['uuid'])}") if waits else started
            if result["status"] == "pending":
                raise under_way
            if result["status"] == "failed":
                self._reread(pull)  # the reason may be a new head
                raise Refused(f"GitHub said: {result['details']['message']}")

        Retry(MERGE_PAUSES, longest=lambda: max(MERGE_PAUSES)).call(require_done, time.sleep)

    def _retarget(self, pull: PullRequest, base: str) -> None:
        stack = self._on(pull).get().get("stack")
        if stack and stack["base"]["ref"] == base:  # GitHub does that itself, and lets nobody else
            raise Unavailable(f"GitHub has not yet changed the target of {pull.ref.label}.")
        super()._retarget(pull, base)


class App:
    """Signs in as a GitHub App, which has a token of its own for each repository."""

    def __init__(self, api: Api, app_id: str, key: str) -> None:
        self._api = replace(api, authorize=self._sign, before_write=lambda: None)
        self._id = app_id
        self._key = key.replace("\\n", "\n")  # as a one-line variable holds it
        self._tokens: dict[str, tuple[str, float]] = {}

    def login(self) -> str:
        return f"{self._get('/app')['slug']}[bot]"

    def token(self, repository: str) -> str:
        token, renew_at = self._tokens.get(repository, ("", 0))
        if renew_at <= time.time():
            try:
                installation = self._get(f"/repos/{repository}/installation")["id"]
            except NotFound:
                raise NotFound(
                    f"The GitHub App in {ID_VARIABLE} cannot see {repository}. Install it there."
                ) from None
            token = self._new_token(installation, repositories=[repository.partition("/")[2]])
            self._tokens[repository] = (token, time.time() + TOKEN_SECONDS)
        return token

    def repositories(self, owner: str) -> list[Any]:
        """The owner's repositories on which the App is installed."""
        try:
            installation = self._get(f"/orgs/{owner}/installation")["id"]
        except NotFound:
            installation = self._get(f"/users/{owner}/installation")["id"]
        token = self._new_token(installation, permissions={"metadata": "read"})
        api = replace(self._api, authorize=lambda: f"Bearer {token}")
        return list(api.inside("repositories").pages("/installation/repositories"))

    def _new_token(self, installation: int, **only: object) -> str:
        path = f"/app/installations/{installation}/access_tokens"
        return str(self._api.send("POST", path, only)["token"])

    def _get(self, path: str) -> Any:
        """GitHub refuses a signature dated by a wrong clock, and its refusal tells the time."""
        assumed = self._api.pool.ahead
        try:
            return self._api.get(path)
        except LoginFailed:
            if abs(self._api.pool.ahead - assumed) < DRIFT_SECONDS:
                raise
            return self._api.get(path)

    def _sign(self) -> str:
        import jwt  # loads the cryptography library, which a plain token does not need

        if not (self._id and self._key):
            raise ConfigError(f"A GitHub App needs both {ID_VARIABLE} and {KEY_VARIABLE}.")
        now = int(self._api.pool.forge_time())
        claims = {"iss": self._id, "iat": now - 60, "exp": now + 8 * 60}  # room for clock drift
        try:
            return "Bearer " + jwt.encode(claims, self._key, "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ConfigError(
                f"{KEY_VARIABLE} is not an RSA private key. Set it to the text of the App's "
                ".pem file, not to its path."
            ) from None


def _current_checks(api: Api, head: str) -> list[Any]:
    """Without those that were superseded. GitHub leaves them out only within one check suite."""
    runs = list(api.inside("check_runs").pages(f"/commits/{head}/check-runs"))
    jobs = [run for run in runs if _app(run) == "github-actions"]
    others = _latest((run for run in runs if _app(run) != "github-actions"), _app_and_name)
    if not jobs:
        return others
    # Two workflows may have jobs of the same name, so a name does not tell what replaced what.
    with suppress(Forbidden, NotFound):
        workflows = _workflows(api, head)
        latest = _latest_workflows(workflows)
        replaced = {w["check_suite_id"] for w in workflows} - {w["check_suite_id"] for w in latest}
        unfinished = [workflow for workflow in latest if not workflow["conclusion"]]
        return others + unfinished + [j for j in jobs if j["check_suite"]["id"] not in replaced]
    newest = {job["id"] for job in _latest(jobs, _app_and_name)}
    return others + [j for j in jobs if j["id"] in newest or j["conclusion"] != "cancelled"]


def _workflows(api: Api, head: str) -> list[Any]:
    return list(api.inside("workflow_runs").pages("/actions/runs", head_sha=head))


def _latest_workflows(runs: list[Any]) -> list[Any]:
    return _latest(runs, lambda run: (run["workflow_id"], run["event"]))


def _latest(runs: Iterable[Any], key: Callable[[Any], Hashable]) -> list[Any]:
    """A skipped run has tested nothing, so it replaces no other."""
    ordered = sorted(runs, key=lambda run: (run["conclusion"] != "skipped", run["id"]))
    return list({key(run): run for run in ordered}.values())


def _app(run: Any) -> str:
    return str((run["app"] or {}).get("slug"))


def _app_and_name(run: Any) -> Hashable:
    return _app(run), run["name"]


def _place(comment: InlineComment) -> dict[str, Any]:
    side = "LEFT" if comment.side == "base" else "RIGHT"
    place = {"path": comment.path, "line": comment.line, "side": side, "body": comment.body}
    if comment.start_line and comment.start_line < comment.line:
        place |= {"start_line": comment.start_line, "start_side": side}
    return place
