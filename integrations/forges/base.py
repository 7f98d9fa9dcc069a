"""What the adapters do alike, whichever vendor is behind them."""

import re
from abc import abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import httpx2

from council_bot.config.operator import ForgeSettings
from council_bot.domain.pull_request import (
    Author,
    CiResult,
    CiState,
    InlineComment,
    MergeMethod,
    PullComment,
    PullRef,
    PullRequest,
    PullUpdate,
    Remote,
    RemoteRef,
    RepositoryInfo,
    Stance,
    StatusState,
)
from council_bot.errors import ConfigError, HeadMoved, NotFound, Refused, Unavailable
from council_bot.ports import Forge
from integrations.forges.client import Api, Forbidden, Json, Page, Query, Rejected, query_of

STATUS_NAME = "council"
WITHDRAWN = "Replaced by a newer review."
SAME_MOMENT = timedelta(seconds=1)  # some forges count whole seconds
NAME = r"(?!\.\.?(?:/|$))[\w.~-]+"  # one part of a path, and never a step out of it
REPOSITORY = f"/(?P<repository>{NAME}/{NAME})"
_NUMBER = r"/(?P<number>[1-9]\d{0,11})(?:/.*|\.diff|\.patch)?"
_CO_AUTHOR = re.compile(r"^co-authored-by:(.*)$", re.IGNORECASE | re.MULTILINE)
MAX_DESCRIPTION = 255  # of a commit status


class Signature(NamedTuple):
    header: str = "X-Hub-Signature"  # Atlassian's products all use this one
    prefix: str = "sha256="
    signed: bool = True  # the header holds the body's HMAC-SHA256 in hex, and not the secret


class Commit(NamedTuple):
    author: Author
    message: str
    parents: Sized


class HttpForge(Forge):
    """A `Forge` without what differs by vendor, and without merge queues."""

    variables: ClassVar[tuple[str, ...]]  # the first holds the token
    webhook: ClassVar[Signature] = Signature()
    pull_path: ClassVar[str]  # a pattern for what precedes the number, with a group `repository`
    pull_ref: ClassVar[str]
    git_user: str
    api_path: ClassVar[str]  # under the forge's own address
    repository_path: ClassVar[str] = "/repos/{}/{}"  # in the API, with the owner and the name
    pulls_path: ClassVar[str]  # under a repository in the API
    branches_path: ClassVar[str] = "/branches"
    read_permission: ClassVar[str]  # in the vendor's words, for messages
    write_permission: ClassVar[str]
    bypass = "an admin of the repository can stop requiring the status"
    page_size: ClassVar[Query] = {"per_page": 100}
    repository_pattern: ClassVar[str] = f"{NAME}/{NAME}"
    most_commits: ClassVar[int | None] = None  # that it lists for a pull request
    stale_merge: ClassVar[str | None] = None  # its words for a merge that may be tried again
    # For so long after a pull request's date, a comment may leave that date as it is.
    date_lag: ClassVar[timedelta] = SAME_MOMENT
    # By the host of a hosted service: the part of its hourly limit that polling may use.
    polling_limits: ClassVar[Mapping[str, int]] = {}

    def __init__(self, settings: ForgeSettings, environ: Mapping[str, str]) -> None:
        self.url = settings.url
        usual_limit = self.polling_limits.get(urlsplit(self.url).netloc.lower())
        self.polling_limit = settings.poll_requests_per_hour or usual_limit
        self._named_login = settings.login
        self._variable = settings.token_env or self.variables[0]
        self._token = environ.get(self._variable, "").strip()
        if not re.fullmatch(r"[!-~]*", self._token):
            raise ConfigError(
                f"{self._variable} holds a space or another character that no token has. "
                "Copy the token again."
            )
        self._api = Api(
            settings.api_url or self._usual_api(),
            self._variable,
            self._authorization,
            self.read_permission,
            self.write_permission,
            self._page,
            self.page_size,
            before_write=self._require_login,
        )

    @abstractmethod
    def _read_pull(self, repository: str, data: Any) -> PullRequest: ...

    @abstractmethod
    def _read_commit(self, data: Any) -> Commit: ...

    @abstractmethod
    def _ask_login(self) -> str: ...

    @abstractmethod
    def _open_pulls(self, repository: str) -> Iterator[PullRequest]:
        """The most recently updated first."""

    @abstractmethod
    def _new_pull(self, repository: str, branch: str, base: str, title: str, body: str) -> Json:
        """What to send to open a pull request."""

    @abstractmethod
    def _merge(self, pull: PullRequest, method: MergeMethod) -> None: ...

    @abstractmethod
    def _retarget(self, pull: PullRequest, base: str) -> None: ...

    def parse_url(self, url: str) -> PullRef | None:
        try:
            theirs = urlsplit(url.strip())
        except ValueError:
            return None
        ours = urlsplit(self.url)
        if theirs.scheme not in ("http", "https") or theirs.netloc.lower() != ours.netloc.lower():
            return None
        pattern = re.escape(ours.path) + self.pull_path + _NUMBER
        match = re.fullmatch(pattern, unquote(theirs.path), re.ASCII | re.IGNORECASE)
        return self._ref(self._repository_in(match), int(match["number"])) if match else None

    def whoami(self) -> str:
        try:
            return self._ask_login()
        except Forbidden as error:
            if self._named_login:
                return self._named_login
            raise Forbidden(
                f"The bot writes nothing to {self.url} until it knows its own account, because it "
                f"could not tell its comments from a person's. {error} "
                "Or name the account as `login` in `forges`."
            ) from error

    def time(self) -> datetime | None:
        return self._api.pool.answered_at

    def requests_sent(self) -> int:
        return self._api.pool.sent

    def mentions(self) -> list[str]:
        name = (self._login or "").removesuffix("[bot]")
        return [f"@{name}[bot]", f"@{name}", f'@"{name}"'] if name else []

    def repository(self, repository: str) -> RepositoryInfo:
        return RepositoryInfo(self._default_branch(repository), self._can_push(repository))

    def is_protected(self, repository: str, branch: str) -> bool:
        try:
            data = self._repo(repository).get(f"{self.branches_path}/{segment(branch)}")
        except NotFound:
            return False
        return bool(data["protected"])

    def enqueue(self, pull: PullRequest) -> None:
        raise Refused(f"{self.url} has no merge queues.")

    def dequeue(self, pull: PullRequest) -> None:
        raise Refused(f"{self.url} has no merge queues.")

    def set_queue_status(
        self, repository: str, commit: str, state: StatusState, description: str
    ) -> None:
        raise Refused(f"{self.url} has no merge queues.")

    def remote(self, repository: str) -> Remote:
        authorization = basic(self.git_user, self._token) if self._token else None
        return Remote(f"{self.url}/{self._checked(repository)}.git", authorization)

    def head_ref(self, pull: PullRequest) -> RemoteRef:
        # Most forges move the pull request's own ref some time after the branch.
        on_branch = pull.state == "open" and not pull.fork and pull.head_branch[:5] != "refs/"
        own = self.pull_ref.format(pull.ref.number)
        ref = f"refs/heads/{pull.head_branch}" if on_branch else own
        return RemoteRef(self.remote(pull.ref.repository), ref)

    def pull(self, ref: PullRef) -> PullRequest:
        data = self._repo(ref.repository).get(f"{self.pulls_path}/{ref.number}")
        return self._read_pull(ref.repository, data)

    def commit_authors(self, pull: PullRequest) -> list[Author]:
        commits = list(self._on(pull).pages("/commits"))
        if len(commits) == self.most_commits:
            raise Refused(f"{self.url} lists only its first {len(commits)} commits. Squash some.")
        return [
            author
            for commit in map(self._read_commit, commits)
            if len(commit.parents) < 2  # whoever only merges a branch in has not written the change
            for author in (commit.author, *map(signed_by, _CO_AUTHOR.findall(commit.message)))
        ]

    def search(self, repository: str, key: str) -> list[PullRequest]:
        # The forges' own searches lag behind a new pull request, and skip branch names.
        return [
            pull
            for pull in self._open_pulls(repository)
            if key.lower() in f"{pull.title} {pull.body} {pull.head_branch}".lower()
        ]

    def updated_pulls(self, repository: str, since: datetime) -> list[PullRequest]:
        start = since.replace(microsecond=0)  # forges count whole seconds
        return list(takewhile(lambda pull: pull.updated_at >= start, self._open_pulls(repository)))

    def pull_updates(self, repository: str, since: datetime) -> list[PullUpdate]:
        pulls = self.updated_pulls(repository, since)
        settled = (self.time() or since) - self.date_lag
        return [PullUpdate(p, str(p.updated_at) if p.updated_at < settled else None) for p in pulls]

    def open_pull(
        self, repository: str, branch: str, base: str, title: str, body: str
    ) -> PullRequest:
        for pull in self.search(repository, branch):
            if pull.head_branch == branch and not pull.fork:
                return pull
        wanted = self._new_pull(repository, branch, base, title, body)
        created = self._repo(repository).send("POST", self.pulls_path, wanted)
        return self._read_pull(repository, created)

    def merge(self, pull: PullRequest, method: MergeMethod) -> None:
        if self._reread(pull).state == "merged":
            return
        try:
            self._merge(pull, method)
        except Rejected as error:
            if self.stale_merge and self.stale_merge in error.detail:
                raise Unavailable(str(error)) from error
            self._reread(pull)  # the same status may stand for a conflict or for a new head
            raise

    def retarget(self, pull: PullRequest, base: str) -> None:
        # A forge that deletes a merged branch moves its pull requests too, at any moment.
        if self.pull(pull.ref).base_branch == base:
            return
        try:
            self._retarget(self._reread(pull), base)
        except (Rejected, HeadMoved):
            if self.pull(pull.ref).base_branch != base:
                raise

    def _can_push(self, repository: str) -> bool:
        """Take the first step of a push, which weighs the account's role and the token's scope."""
        remote = self.remote(repository)
        git = replace(self._api, url=remote.url, authorize=lambda: remote.authorization)
        try:
            answer = git.read("/info/refs", {"service": "git-receive-pack"})
        except Refused:
            return False
        return b"ERR " not in answer.content[:64]

    def _reread(self, pull: PullRequest) -> PullRequest:
        return unmoved(pull, self.pull(pull.ref))

    def _usual_api(self) -> str:
        return self.url + self.api_path

    def _authorization(self) -> str | None:
        return f"Bearer {self._token}" if self._token else None

    def _page(self, page: Any, answer: httpx2.Response, query: Query) -> Page:
        """The forge's `Pager`."""
        return page, query_of(answer.links.get("next", {}).get("url"))

    def _path(self, repository: str) -> str:
        return self.repository_path.format(*self._checked(repository).split("/"))

    def _repo(self, repository: str) -> Api:
        return self._api.under(self._path(repository))

    def _on(self, pull: PullRequest) -> Api:
        return self._repo(pull.ref.repository).under(f"{self.pulls_path}/{pull.ref.number}")

    def _default_branch(self, repository: str) -> str:
        return str(self._repo(repository).get()["default_branch"])

    def _repository_in(self, match: re.Match[str]) -> str:
        return match["repository"]

    def _ref(self, repository: str, number: int) -> PullRef:
        return PullRef(forge=self.url, repository=repository, number=number)

    def _checked(self, repository: str) -> str:
        if not re.fullmatch(self.repository_pattern, repository, re.ASCII):
            raise ConfigError(f"{repository!r} is no repository on {self.url}. Write owner/name.")
        return repository

    @property
    def _anonymous(self) -> bool:
        return not self._token

    @cached_property
    def _login(self) -> str | None:
        if self._named_login or self._anonymous:
            return self._named_login
        try:
            return self._ask_login()
        except Forbidden:
            return None

    def _is_me(self, author: str) -> bool:
        return self._login is not None and author.lower() == self._login.lower()

    def _require_login(self) -> None:
        if self._login is None:
            self._login = self.whoami()


class CommentBasedReviewForge(HttpForge):
    """One with no call for a whole review, which is then comments, a stance and a last comment."""

    @abstractmethod
    def _add_inline(self, pull: PullRequest, comment: InlineComment) -> None: ...

    @abstractmethod
    def _take_stance(self, pull: PullRequest, stance: Stance) -> None: ...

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

    def keep_approval(self, pull: PullRequest) -> bool:
        if not self._is_me(pull.author):
            self._reread(pull)
            self._take_stance(pull, "approve")
        return True


def signed_by(signature: str, login: str | None = None) -> Author:
    """From git's form, "Name <address>"."""
    name, _, address = signature.partition("<")
    return Author(name.strip(), address.partition(">")[0].strip(), login)


def basic(user: str, password: str) -> str:
    """The Authorization header of a login with a password."""
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def segment(name: str) -> str:
    """The name as one part of a path."""
    return quote(name, safe="")


def head_moved(pull: PullRequest) -> HeadMoved:
    return HeadMoved(f"{pull.ref.label} has moved on from {pull.head[:12]}. Review it again.")


def unmoved(pull: PullRequest, current: PullRequest) -> PullRequest:
    """Return `current`, or raise `HeadMoved` if its head or its target is not that of `pull`."""
    if current.head != pull.head:
        raise head_moved(pull)
    if current.base_branch != pull.base_branch:
        raise HeadMoved(f"{pull.ref.label} no longer targets {pull.base_branch}. Review it again.")
    return current


def unchangeable(comment: PullComment) -> Refused:
    return Refused(f"This forge keeps {comment.kind} {comment.id} as it is. Add a comment instead.")


def post_each(
    inline: Iterable[InlineComment], post: Callable[[InlineComment], object]
) -> list[InlineComment]:
    """Return those that the forge rejected: one bad line does not stop the rest."""
    refused = []
    for comment in inline:
        try:
            post(comment)
        except Rejected:
            refused.append(comment)
    return refused


def with_date(
    comment: PullComment, shown: str, changed: str | None, *touched: str | None
) -> PullComment:
    """With its date. It was edited if it changed later, and not because it was `touched`."""
    moments = [datetime.fromisoformat(each) for each in (shown, *touched) if each]
    edited = changed is not None and datetime.fromisoformat(changed) - max(moments) > SAME_MOMENT
    return replace(comment, created_at=moments[0], edited=edited)


def in_order(dated: Iterable[tuple[str, PullComment]]) -> list[PullComment]:
    """Oldest first. Comments of the same second keep the order they came in."""
    return [pair[1] for pair in sorted(dated, key=lambda pair: datetime.fromisoformat(pair[0]))]


def ci_result(checks: Iterable[tuple[str, str]], meanings: Mapping[str, CiState]) -> CiResult:
    """From each check's name and state. A state that `meanings` lacks is a failure."""
    states = [
        (name, meanings.get(state, "failed")) for name, state in checks if name != STATUS_NAME
    ]
    if failed := sorted({name for name, state in states if state == "failed"}):
        return CiResult("failed", tuple(failed))
    seen = {state for _, state in states}
    return CiResult("pending" if "pending" in seen else "passed" if "passed" in seen else "none")
