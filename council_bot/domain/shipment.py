"""The saved state of a ship run, which takes a ticket to a merged pull request."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from council_bot.domain.model_call import Usage
from council_bot.domain.pull_request import PullRef, PullRequest

Phase = Literal["preflight", "plan", "schema", "build", "pre-done", "pull", "ci", "review", "merge"]
# These values are stored. `ship.report` has the words that people read.
Awaited = Literal[
    "an answer",
    "a yes on the plan",
    "CI",
    "a person's approval",
    "the branch to rest",
    "the forge to merge",
    "the merge queue",
]
FOR_A_REPLY: tuple[Awaited, ...] = ("an answer", "a yes on the plan")


class Edit(BaseModel, frozen=True):
    """Runs store edits, not files, as a file may hold a secret."""

    path: str
    old: str | None = None  # None: the whole file
    new: str | None  # None deletes the file
    line: int | None = None  # set, `old` is whole lines that start there

    @property
    def lines(self) -> range:
        assert self.line and self.old is not None
        return range(self.line, self.line + self.old.count("\n") + 1)


class Risk(BaseModel):
    """A risk that a member raised at a checkpoint."""

    member: str
    phase: Phase
    level: Literal["high", "medium", "low"]
    concern: str
    recommendation: str
    resolved: bool = False  # only for a high risk: its member has confirmed the fix


class Account(BaseModel):
    """What the Builder says about its work in one repository."""

    title: str = ""  # for the subject of the commit
    built: list[str] = []  # the summary of each step
    not_done: list[str] = []
    on_tests: str = ""  # says which existing tests it changes, if any
    last_words: str = ""  # its latest summary, which explains a build that fails


class Part(BaseModel):
    """The finished work in one repository."""

    repository: str  # its URL
    base_branch: str
    base: str
    edits: dict[str, dict[str, Edit]] = {}
    diff: str = ""
    plan: str = ""
    account: Account = Account()
    risks: list[Risk] = []
    checks: list[str] = []
    branch: str | None = None
    commit: str | None = None  # once it is pushed
    pull: PullRequest | None = None


class Shipment(BaseModel):
    phase: Phase = "preflight"
    markers: list[str] = []  # the comment key of each request for it, oldest first
    ticket_digest: str = ""  # a build is kept only while the ticket asks for the same
    built_for: str = ""  # the digest of the whole requirement that the code was written for
    # A digest of each of its lines. The text is not kept, as a comment may be restricted later.
    built_lines: list[str] = []
    built_with: list[str] = []  # the instructions that the build followed
    may_update: bool = False  # a command has come, and the ticket is not yet compared with those
    unread: list[str] = []  # what was not read from the ticket, and why
    repository: str | None = None  # the URL of the one that the Builder works in
    base_branch: str = ""
    branch: str | None = None
    parts: list[Part] = []
    upcoming: dict[str, str] = {}  # the target branch of each repository that is not begun, by URL
    instructions: list[str] = []  # what people wrote after the command

    step: int = 0  # numbers the Builder's current conversation and its consultation
    tries: int = 0  # attempts to resolve this phase's high risks
    mends: int = 0  # attempts to fix failing checks in this phase
    feedback: str = ""  # what the Builder must fix next
    plan: str = ""
    plan_shown: bool = False  # it waits for a person's yes
    account: Account = Account()
    answers: list[str] = []  # questions, each with what people replied
    risks: list[Risk] = []

    waiting_for: Awaited | None = None
    waiting_since: datetime | None = None
    deadline: datetime | None = None
    questions: list[str] = []
    comments_seen: list[str] = []  # so that only a later comment counts as the answer
    heads: dict[str, str] = {}  # by pull request key
    seen: list[PullRef] = []  # its pull requests so far, as a search finds no merged one
    early_approvers: list[str] = []  # where a forge does not say which commit they approved
    handed_over: bool = False  # these heads have their verdict, and the ticket has been moved
    merge_tries: int = 0
    enqueued: list[str] = []  # what this request put in a merge queue: key, head and target
    dequeued: list[str] = []  # the labels of those that the bot has taken out of a merge queue
    new_targets: dict[str, str] = {}  # the last change of target that was handled, by label
    held: bool = False  # it ended on a verdict that is no approval
    merged_pulls: list[str] = []  # their keys
    merged: bool = False  # all of them
    closed: bool = False  # its pull request was closed, so the next request starts a new run
    log: list[str] = []  # what happened; an event's further lines are its details
    costs: dict[str, float] = {}  # of its consultations, reviews and fixes, by run
    interrupted: list[str] = []  # those runs whose cost includes an interrupted call

    def book(self, run_id: str, usage: Usage) -> None:
        self.costs[run_id] = usage.cost_usd
        if usage.interrupted_calls and run_id not in self.interrupted:
            self.interrupted.append(run_id)

    @property
    def building(self) -> bool:
        return self.phase in ("plan", "schema", "build", "pre-done", "pull")

    @property
    def open_risks(self) -> list[Risk]:
        return [risk for risk in self.risks if risk.level == "high" and not risk.resolved]

    @property
    def repositories(self) -> list[str]:
        """The URLs of all that the ticket is built in, in order."""
        urls = [*(part.repository for part in self.parts), self.repository, *self.upcoming]
        return list(dict.fromkeys(filter(None, urls)))

    @property
    def pulls(self) -> list[PullRequest]:
        """Those that this run has opened, as they were then."""
        return [part.pull for part in self.parts if part.pull]

    def has_merged(self, pull_key: str) -> bool:
        return pull_key in self.merged_pulls or (self.merged and pull_key in self.heads)

    def begin_repository(self, url: str) -> None:
        self.repository, self.base_branch = url, self.upcoming.pop(url)
        self.phase, self.plan, self.account = "plan", "", Account()

    def instruct(self, text: str) -> None:
        """Keep the words after a command. A step that has begun is taken again with them."""
        if not text or text in self.instructions:
            return
        self.instructions.append(text)
        if self.building and self.phase != "pull":
            self.step, self.plan_shown = self.step + 1, False
            self.feedback = f"{self.feedback}\nFollow the new instructions.".strip()

    def begin_request(self, marker: str) -> None:
        """Reset the attempts and the wait for a new request, which gets its own comment."""
        self.markers.append(marker)
        self.may_update, self.enqueued = True, []
        self.tries = self.mends = self.merge_tries = 0
        self.waiting_for, self.handed_over = None, False

    def note(self, event: str) -> None:
        if event not in self.log:
            self.log.append(event)


class Waiting(Exception):
    """Pauses the ship workflow. The next `advance` continues from the saved state."""

    def __init__(self, awaited: Awaited) -> None:
        super().__init__(awaited)
        self.awaited = awaited
