"""All that the core asks of the outside world.

Adapters raise only the errors of `council_bot.errors`. They never repeat a write: after
`Unavailable` the caller looks for its marker first.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple, Protocol

from council_bot.change.definitions import Outliner
from council_bot.change.diff import Change
from council_bot.change.examination import Examination
from council_bot.change.repository import Repository
from council_bot.change.source import no_path
from council_bot.config.operator import Commits
from council_bot.domain.model_call import Prompt, Reply
from council_bot.domain.pull_request import (
    Author,
    CiResult,
    Dialect,
    InlineComment,
    MergeMethod,
    Opinion,
    PullComment,
    PullRef,
    PullRequest,
    PullUpdate,
    QueueEntry,
    Remote,
    RemoteRef,
    RepositoryInfo,
    Rights,
    Stance,
    StatusState,
)
from council_bot.domain.request import Health, OpenRequest, Request
from council_bot.domain.ticket import (
    Activity,
    Attachment,
    Links,
    Person,
    Status,
    Ticket,
    TicketComment,
)

Clock = Callable[[], datetime]


class Progress(Protocol):
    def __call__(self, message: str, run_id: str | None = None) -> None: ...


class Tracker(Protocol):
    def whoami(self) -> Person:
        """Ask afresh, so that an expired token shows."""

    def time(self) -> datetime | None:
        """By Jira's own clock, asked afresh."""

    def projects(self) -> dict[str, str]:
        """Names by key."""

    def statuses(self, project: str) -> list[Status]: ...

    def missing_permissions(self, project: str) -> list[str]: ...

    def link_problems(self, project: str) -> list[str]:
        """What keeps `links` from reading all of a ticket's links."""

    def group_problem(self, project: str) -> str | None:
        """What keeps `groups` from working."""

    def activity(self, projects: Collection[str], since: datetime, now: datetime) -> list[Activity]:
        """Tickets updated since then, each with all its status changes and comments since then."""

    def in_status(self, project: str, status: Status) -> list[Ticket]: ...

    def bugs(self, projects: Collection[str], since: datetime, now: datetime) -> list[Ticket]:
        """The tickets of the type Bug that were updated since then, oldest first."""

    def ticket(self, key_or_id: str) -> Ticket: ...

    def links(self, ticket: Ticket) -> Links: ...

    def groups(self, person: Person) -> set[str]: ...

    def assignees(self, ticket: Ticket) -> set[Person]:
        """Everyone who is or has ever been its assignee."""

    def comments(self, ticket: Ticket) -> list[TicketComment]:
        """All of them, oldest first."""

    def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """From the tracker's own address alone. Raises `TooLarge` past `max_bytes`."""

    def add_comment(self, ticket: Ticket, body: str) -> str: ...

    def edit_comment(
        self, ticket: Ticket, comment_id: str, body: str, *, notify: bool = False
    ) -> None:
        """Like a change of labels, it notifies nobody where Jira allows that."""

    def delete_comment(self, ticket: Ticket, comment_id: str) -> None: ...

    def relabel(self, ticket: Ticket, add: Collection[str], remove: Collection[str]) -> None: ...

    def transition(self, ticket: Ticket, target: Status) -> None:
        """Do nothing if it is there already; raise `Refused` if no transition leads there."""


class Forge(Protocol):
    """A method with a body is about something that only some forges have."""

    url: str
    dialect: Dialect
    bypass: str  # how to merge without the status; completes "In an emergency, ..."
    polling_limit: int | None  # the requests an hour that polling may use

    def requests_sent(self) -> int:
        """By this object, so far."""

    def mentions(self) -> list[str]:
        """The ways in which a comment can name the bot's account, such as "@council"."""

    def parse_url(self, url: str) -> PullRef | None:
        """None unless it is a pull request on this forge. Makes no request."""

    def whoami(self) -> str:
        """`Refused` if the bot cannot know its login. So is every write, then."""

    def time(self) -> datetime | None:
        """The time of its latest answer, by its own clock."""

    def repository(self, repository: str) -> RepositoryInfo: ...

    def repositories(self, owner: str) -> list[str]:
        """The full names of an owner's repositories, without the archived ones."""

    def remote(self, repository: str) -> Remote: ...

    def head_ref(self, pull: PullRequest) -> RemoteRef:
        """Where git can fetch the head from, for a fork too."""

    def is_private(self, repository: str) -> bool:
        """Whether only people who were given access can read it."""

    def is_protected(self, repository: str, branch: str) -> bool: ...

    def rights(self, repository: str, login: str) -> Rights:
        """What that person may do there. `Refused`, with the remedy, if the token may not ask."""

    def full_name(self, repository: str, login: str) -> str:
        """The name in that person's profile, which may be empty."""

    def commit_authors(self, pull: PullRequest) -> list[Author]:
        """The authors and co-authors of its commits as they are now, without those of merges."""

    def access_problems(self, repository: str) -> list[str]:
        """What this token cannot do there although it may push, each with the remedy."""
        return []

    def login_problem(self, login: str) -> str | None:
        """Why this cannot name a person here. Makes no request."""
        return None

    def pull(self, ref: PullRef) -> PullRequest: ...

    def search(self, repository: str, key: str) -> list[PullRequest]:
        """Open ones that may have the key in title, body or branch. The caller matches again."""

    def pull_updates(self, repository: str, since: datetime) -> list[PullUpdate]:
        """Open ones that changed or may have got a comment since then. One request if none did."""

    def comments(self, pull: PullRequest) -> list[PullComment]:
        """Every page of every kind, oldest first."""

    def add_comment(self, pull: PullRequest, body: str) -> None: ...

    def edit_comment(self, pull: PullRequest, comment: PullComment, body: str) -> None: ...

    def delete_comment(self, pull: PullRequest, comment: PullComment) -> None: ...

    def keep_approval(self, pull: PullRequest) -> bool:
        """Renew the bot's approval if a push has reset it. False if that takes a new review."""

    def submit_review(
        self, pull: PullRequest, stance: Stance, body: str, inline: Sequence[InlineComment]
    ) -> list[InlineComment]:
        """Review `pull.head`, and return the inline comments that the forge refused.

        On the bot's own pull request every stance is a comment, and a comment withdraws the
        bot's earlier approval or objection. `body` is stored last, so its presence among
        `comments` shows that the rest is done.
        """

    def reply(self, pull: PullRequest, comment: PullComment, body: str) -> None:
        """In the comment's thread, or in the conversation if it has none."""

    def resolve(self, pull: PullRequest, comment: PullComment) -> bool:
        """False where the forge has no way to."""
        return False

    def set_status(
        self, pull: PullRequest, state: StatusState, description: str, url: str | None
    ) -> None:
        """Set the `council` status of `pull.head`. Safe to repeat."""

    def keep_blocked(self, pull: PullRequest, comments: Sequence[PullComment]) -> None:
        """Where one of these comments holds the merge and a person has resolved it, undo that."""
        return

    def ci(self, pull: PullRequest) -> CiResult:
        """All statuses and checks of `pull.head` but our own."""

    def opinions(self, pull: PullRequest) -> list[Opinion]: ...

    def open_pull(
        self, repository: str, branch: str, base: str, title: str, body: str
    ) -> PullRequest:
        """Open one, or return the one that is open for that branch."""

    def retarget(self, pull: PullRequest, base: str) -> None:
        """Change the target branch and nothing else. Does nothing if it is `base` already.

        `HeadMoved` if the pull request no longer has the head and the target of `pull`.
        """

    def merge(self, pull: PullRequest, method: MergeMethod) -> None:
        """Merge `pull.head` and nothing else: `HeadMoved` if that is no longer the head."""

    def queued_branches(self, repository: str) -> list[str]:
        """The branches whose merge queue is testing something, in at most one request."""
        return []

    def merge_queue(self, repository: str, branch: str) -> list[QueueEntry] | None:
        """The next to merge comes first. None if the branch has no merge queue."""
        return None

    def enqueue(self, pull: PullRequest) -> None:
        """Add `pull.head` to the merge queue: `HeadMoved` if that is no longer the head."""

    def dequeue(self, pull: PullRequest) -> None:
        """Take it out of the merge queue that it is in."""

    def set_queue_status(
        self, repository: str, commit: str, state: StatusState, description: str
    ) -> None:
        """Set the `council` status of a merge queue's commit. Safe to repeat."""


class Version(NamedTuple):
    """A file as one commit wrote it."""

    commit: str
    path: str
    content: bytes | None  # None if it is past the limit on file size, or not in the clone


@dataclass(frozen=True)
class Checkout:
    """A change with the files around it."""

    change: Change
    head: Repository
    merge_base: Repository | None
    trusted: Repository  # the base branch's tip, which config and team rules come from
    earlier_versions: Callable[[], Iterable[Version]] = tuple  # that the head no longer has
    notes: tuple[str, ...] = ()
    past: bool = False  # it is read as it stood then, so nothing later may reach a reviewer
    excluded: Callable[[str], bool] = no_path  # no model reads such a file, and no copy has it
    tip: str | None = None  # the commit of `trusted`, unless the change is from the past


class WorkTree(Protocol):
    """Files that a fix may change. Paths outside it, in .git or through a symlink are `Refused`."""

    @property
    def files(self) -> Repository: ...

    def write(self, path: str, content: bytes | None) -> None:
        """None deletes the file."""


class Git(Protocol):
    def checkout(
        self, base: RemoteRef, head: RemoteRef, commit: str, tip: str | None = None
    ) -> Checkout:
        """Fetch both. `HeadMoved` if `head` is not at `commit`.

        `tip` is where `base` was a moment ago. With it, a commit that is here is not fetched again.
        """

    def diff(
        self, remote: Remote, old: str, new: str, paths: Collection[str] | None
    ) -> Change | None:
        """Between two commits, for those paths or for all. None if `old` can no longer be had."""

    def tip(self, remote: Remote, branch: str) -> str | None:
        """Fetch the branch, and return its commit if it exists."""

    def files(self, remote: Remote, commit: str) -> Repository: ...

    def message(self, remote: Remote, commit: str) -> str: ...

    def conflicts(self, remote: Remote, ours: str, theirs: str) -> list[str]:
        """The paths that would conflict in a merge."""

    def commit(
        self,
        remote: Remote,
        parent: str,
        edits: Mapping[str, bytes | None],
        message: str,
        at: datetime,
        settings: Commits | None = None,
    ) -> str:
        """Make a commit from the edits alone, never from a tree that checks ran in.

        The same arguments give the same hash on any machine, unless the commit is signed.
        """

    def push(self, remote: Remote, commit: str, branch: str, expected: str | None) -> None:
        """Fast-forward the branch from `expected` (None: create it), or raise `HeadMoved`.

        Does nothing if the branch is at `commit` already.
        """


class Model(Protocol):
    async def send(self, prompt: Prompt, on_start: Callable[[], None]) -> Reply:
        """Make one attempt, and call `on_start` when the reply begins."""


class Analyzer(Protocol):
    def analyze(self, change: Change, files: Repository, read: Collection[str]) -> Examination:
        """Findings on the change's added lines, with ids that do not depend on line numbers.

        `read` are the paths that members read. Only a secret counts in any other file.
        """


@dataclass(frozen=True)
class Document:
    """A stored text, with what its lists and the search need to know of it."""

    key: str
    at: float  # in seconds since 1970; the lists are in this order, and retention goes by it
    body: bytes
    summary: str = ""  # what a list gives in place of the body
    labels: Collection[str] = ()  # the lists that it is in, beside that of its whole kind
    line: str = ""  # what a search reads


class Row(NamedTuple):
    """A document in a list."""

    key: str
    at: float
    text: bytes


# From the bodies that are stored under some keys to the documents that are to be stored.
Revision = Callable[[list[bytes | None]], Iterable[Document]]


class Documents(Protocol):
    """Storage by kind and key. Lists are newest first, and then by when a key was first stored."""

    def get(self, kind: str, key: str) -> bytes | None: ...

    def put(self, kind: str, document: Document) -> None: ...

    def change(self, kind: str, keys: Sequence[str], revise: Revision) -> None:
        """Read and write in one atomic step, exactly once. `revise` may be called again."""

    def delete(self, kind: str, key: str) -> None: ...

    def prune(self, kind: str, before: float) -> None: ...

    def listed(
        self,
        kind: str,
        labels: Sequence[str] = ("",),
        *,
        since: float = 0,
        limit: int | None = None,
        whole: bool = False,
    ) -> list[Row]:
        """Those with any of the labels; all have the empty one. `whole` asks for their bodies."""

    def search(
        self, kind: str, terms: Sequence[str], limit: int, offset: int
    ) -> tuple[list[Row], int]:
        """One page of those whose line holds every term, and their number. No term has * ? or [."""

    def labels(self, kind: str, prefix: str) -> list[str]:
        """The labels in use that begin so, in order."""


@dataclass(frozen=True)
class Reservation:
    account: str
    day: date
    usd: float
    run_id: str | None = None  # where runs share the account, it is booked for its run as well


class SpendTracker(Protocol):
    def reserve(self, wanted: Reservation, account_cap: float, day_cap: float) -> None:
        """Book it against both caps in one atomic step, or raise `OverBudget`.

        A reservation that is never settled stays booked, as its call may have been billed.
        """

    def settle(self, reservation: Reservation, usd: float) -> None: ...

    def spent(self, day: date) -> float: ...

    def spent_on(self, account: str) -> float: ...


class Lease(Protocol):
    def check(self) -> None:
        """Ask the server, and raise `LeaseLost` unless it is still ours."""


class StateStore(Protocol):
    """Leases and small documents: the part of the ledger that a one-off command has too."""

    def lease(self, name: str) -> AbstractContextManager[Lease]:
        """Hold and renew it for the block, or raise `Busy`."""

    def upgrade(self, archive: Documents) -> None:
        """Move what an earlier release kept here about subjects into their records, once."""

    def recall(self, key: str) -> str | None: ...

    def remember(self, key: str, value: str | None) -> None:
        """None forgets it. So does `retention.run_days` without another write."""


class Ledger(StateStore, Protocol):
    def record(self, request: Request) -> bool:
        """Record and queue it in one atomic step. False if its id was seen before."""

    def discard(self, key: str) -> None:
        """Forget a remembered value that is damaged, and name it in the log."""

    def wake(self, request_id: str) -> None:
        """Queue a waiting request now."""

    def open_requests(self, ticket_id: str | None = None) -> list[OpenRequest]: ...

    def count(self, key: str, event_id: str, seconds: int) -> int:
        """Add the event to a window that long, and return its place there, from 1.

        The same event keeps its place.
        """

    def health(self) -> Health: ...

    def report_health(self, health: Health) -> None: ...

    def wake_poller(self) -> None: ...

    def poller_woken(self) -> bool:
        """True once, however many calls to `wake_poller` came since it last was."""


class Syntax(Outliner, Protocol):
    def new_error(self, path: str, old: bytes, new: bytes) -> str | None:
        """Why `new` does not parse although `old` does. None too for an unknown language."""
