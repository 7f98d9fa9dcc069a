"""A forge with real git behind it. A subclass adds one vendor's API."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from council_bot.config.operator import ForgeSettings
from council_bot.domain.finding import Side
from integrations.fakes.repositories import (
    SERVICES,
    SIGN_IN,
    BareRepository,
    Files,
    is_push,
    token_of,
)
from integrations.fakes.server import Answer, Call, DemoServer, Handler


def now() -> datetime:
    return datetime.now(UTC)


@dataclass
class Comment:
    id: int
    author: str
    body: str
    path: str | None = None
    line: int | None = None
    start_line: int | None = None
    parent: int | None = None
    resolved: bool = False
    edits: int = 0
    created_at: datetime = field(default_factory=now)
    side: Side = "head"
    edited_at: datetime | None = None
    review: int | None = None  # the id of the review that it was written in

    @property
    def updated_at(self) -> datetime:
        return self.edited_at or self.created_at


@dataclass
class Review:
    id: int
    author: str
    state: str  # APPROVED, CHANGES_REQUESTED, COMMENTED or DISMISSED
    body: str
    commit: str
    created_at: datetime = field(default_factory=now)


@dataclass(frozen=True)
class Status:
    state: str  # in the vendor's own word
    description: str = ""
    url: str | None = None


@dataclass
class Pull:
    repository: str
    number: int
    url: str
    title: str
    body: str
    branch: str
    author: str = "author"
    base: str = "main"
    draft: bool = False
    head: str = ""
    closed: bool = False
    merged: bool = False
    updated_at: datetime = field(default_factory=now)
    comments: list[Comment] = field(default_factory=list)
    inline: list[Comment] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return not (self.closed or self.merged)


@dataclass
class Hosted:
    """A repository. `tips` mirrors its branches, so that answering a call needs no git."""

    name: str
    git: BareRepository
    private: bool = True
    tips: dict[str, str] = field(default_factory=dict)
    pulls: dict[int, Pull] = field(default_factory=dict)
    statuses: dict[str, dict[str, Status]] = field(default_factory=dict)


class DemoForge(DemoServer):
    """Whoever has the token may do everything, and everybody else nothing."""

    kind: ClassVar[str]
    pull_path: ClassVar[str]
    pull_ref: ClassVar[str | None]
    repository_route: ClassVar[str]  # a pattern whose group names the repository
    not_found: ClassVar[Answer]
    pull_type: ClassVar[type[Pull]] = Pull
    git_type: ClassVar[type[BareRepository]] = BareRepository

    def __init__(self, folder: Path, git_path: str = r"/(.+)\.git") -> None:
        super().__init__()
        self.token = secrets.token_hex(16)
        self.login = "council-bot"
        # Called with repository, branch and commit, whichever way the push came.
        self.on_push: Callable[[str, str, str], object] = lambda name, branch, sha: None
        self._folder = Path(folder).absolute()
        self._hosted: dict[str, Hosted] = {}
        self._ids = count(1)
        for method in ("GET", "POST"):
            self.route(method, f"{git_path}/{SERVICES}", self._serve_git, locked=False)

    def settings(self) -> ForgeSettings:
        return ForgeSettings(kind=self.kind, url=self.url)

    def add_repository(self, name: str, files: Files) -> str:
        """Return the first commit of its `main`."""
        with self.lock:
            git = self.git_type(self._folder / f"{name}.git")
            self._hosted[name.lower()] = Hosted(name, git)
            return self.push(name, "main", files, "Start the project")

    def push(self, name: str, branch: str, files: Files, message: str = "Change files") -> str:
        """Add a commit. A new branch begins at `main`."""
        with self.lock:
            hosted = self.hosted(name)
            parent = hosted.tips.get(branch) or hosted.tips.get("main")
            sha = hosted.git.commit(branch, parent, files, message)
            self._moved(hosted, branch, sha)
            return sha

    def open_pull(self, name: str, branch: str, title: str, body: str = "", **fields: Any) -> Pull:
        with self.lock:
            hosted = self.hosted(name)
            number = len(hosted.pulls) + 1
            url = self.url + self.pull_path.format(*name.rsplit("/", 1), number)
            pull = self.pull_type(hosted.name, number, url, title, body, branch, **fields)
            self._follow(hosted, pull)
            hosted.pulls[number] = pull
            return pull

    def hosted(self, name: str) -> Hosted:
        return self._hosted[name.lower()]

    def set_status(self, name: str, sha: str, context: str, *fields: Any) -> None:
        """With the fields of a `Status`."""
        with self.lock:
            self.hosted(name).statuses.setdefault(sha, {})[context] = Status(*fields)

    def review(self, pull: Pull, person: str, state: str, body: str = "") -> Review:
        review = Review(next(self._ids), person, state, body, pull.head, now())
        pull.reviews.append(review)
        self._touch(pull)
        return review

    def comment(self, pull: Pull, person: str, body: str, **place: Any) -> Comment:
        comment = Comment(next(self._ids), person, body, created_at=now(), **place)
        (pull.inline if comment.path else pull.comments).append(comment)
        self._touch(pull)
        return comment

    def reply(self, pull: Pull, person: str, to: Comment, body: str) -> Comment:
        place = {"path": to.path, "line": to.line, "side": to.side}
        return self.comment(pull, person, body, parent=to.parent or to.id, **place)

    def edit(self, pull: Pull, comment: Comment, body: str) -> None:
        comment.body, comment.edits, comment.edited_at = body, comment.edits + 1, now()
        self._touch(pull)

    def admit(self, call: Call) -> Answer | None:
        if token_of(call) != self.token:
            return Answer(401, {"message": "Bad credentials"}, SIGN_IN.headers)
        return None

    def _touch(self, pull: Pull) -> None:
        """What a comment does to the pull request's date."""
        pull.updated_at = now()

    def _visible(self, call: Call, name: str) -> Hosted | None:
        return self._hosted.get(name.lower())

    def _on_repository(self, method: str, pattern: str, handler: Handler) -> None:
        """The handler gets the call, the repository and the pattern's groups."""

        def find(call: Call, name: str, *groups: str) -> Answer:
            hosted = self._visible(call, name)
            return handler(call, hosted, *groups) if hosted else self.not_found

        self.route(method, self.repository_route + pattern, find)

    def _on_pull(self, method: str, pattern: str, handler: Handler) -> None:
        """The pattern's first group is a number, for which the handler gets the pull request."""

        def find(call: Call, hosted: Hosted, number: str, *groups: str) -> Answer:
            pull = hosted.pulls.get(int(number))
            return handler(call, pull, *groups) if pull else self.not_found

        self._on_repository(method, pattern, find)

    def _follow(self, hosted: Hosted, pull: Pull) -> None:
        head = hosted.tips[pull.branch]
        if self.pull_ref:
            hosted.git.point(self.pull_ref.format(pull.number), head)
        pull.head, pull.updated_at = head, now()

    def _moved(self, hosted: Hosted, branch: str, sha: str) -> None:
        hosted.tips[branch] = sha
        for pull in hosted.pulls.values():
            if pull.branch == branch and pull.is_open:
                self._follow(hosted, pull)
        self.on_push(hosted.name, branch, sha)

    def _serve_git(self, call: Call, name: str, service: str) -> Answer:
        if not (hosted := self._visible(call, name)):
            return Answer(404)
        if not is_push(call) or call.method == "GET":
            return hosted.git.serve(call, service)
        with self.lock:
            answer = hosted.git.serve(call, service)
            before, hosted.tips = hosted.tips, hosted.git.branches()
            for branch, sha in hosted.tips.items() - before.items():
                self._moved(hosted, branch, sha)
            return answer
