"""The document that a run is saved in, after each step and each answer."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from council_bot.domain.finding import Dropped, Finding, Severity
from council_bot.domain.member import Depth, FailOn, Member, OutputMode, ProtocolName, Scoring
from council_bot.domain.model_call import Message, ToolCall, Usage
from council_bot.domain.pull_request import PullRef, PullRequest
from council_bot.domain.shipment import Edit, Shipment
from council_bot.domain.verdict import Decision, Failure, Fix, FixState, Verdict

# What became of the finding that a person disputed.
Outcome = Literal[
    "withdrawn",
    "stands",
    "needs_a_lead",  # the verifier agrees with the person, but the finding is a veto
    "reproduced",  # its proof fails, which no argument changes
    "analyzer",  # no model has a say over an analyzer
    "outdated",  # the pull request has changed since its review
    "unchecked",  # the verifier gave no ruling
]
Reads = Literal["work tree", "staged", "committed"]
RUN_FORMAT = 3
LEAD_FACTOR = 1.2

RunKind = Literal["review", "consult", "iterate", "ship", "answer"]
RunState = Literal["running", "waiting", "done", "failed", "superseded", "cancelled", "interrupted"]
UNDER_WAY = ("running", "waiting")


class Citation(BaseModel, frozen=True):
    path: str
    line: int


class Answer(BaseModel):
    """The body of a run that answers a person's question."""

    asked_by: str
    question: str
    background: str = ""  # what the bot had said there, kept so that a resumed run asks the same
    review: str | None = None  # the id of the run that `finding` is from
    finding: Finding | None = None  # the open finding that the question is about, as it was then
    outcome: Outcome | None = None  # None: nobody disputed a finding
    why: str = ""  # the verifier's reason for the outcome
    text: str = ""
    citations: list[Citation] = []  # each is a line that exists


class Uncommitted(BaseModel):
    """A changed file that the head commit does not hold in this form."""

    mode: str
    blob: str
    text: str | None = None  # with secrets masked; git may never store the blob


class Reading(BaseModel):
    key: str  # the same for all reviews of one branch, paths and base in one folder
    root: str
    reads: Reads
    tree: str
    description: str  # what was read, against which base
    notes: list[str] = []  # on what was left out
    uncommitted: dict[str, Uncommitted | None] = {}  # None: it was deleted


class Plan(BaseModel):
    """Who sits, how they talk, and the bar that the verdict is held to."""

    preset: str
    protocol: ProtocolName
    why: str = ""  # how `auto` chose
    members: list[Member]  # empty in a run with no model
    abstained: list[str] = []
    lead: str | None = None
    deliberate: bool = True
    timeout: float
    depth: Depth = "standard"
    model: str | None = None  # None in a run with no model
    threshold: float = 0.75
    scoring: Scoring = "weighted"
    min_confidence: float = 0.5
    require_security_approval: bool = True
    fail_on: FailOn = "reviewed"
    output: OutputMode = "both"
    max_inline_comments: int = 20
    own: bool = True  # False where a command chose other members or another bar than the config

    def is_lighter_than(self, other: "Plan") -> bool:
        return (
            not set(other.weights) <= set(self.weights)
            or self.threshold < other.threshold
            or other.scoring not in ("weighted", self.scoring)
        )

    @property
    def weights(self) -> dict[str, float]:
        return {
            member.name: member.weight * (LEAD_FACTOR if member.name == self.lead else 1)
            for member in self.members
        }


class Exchange(BaseModel):
    """One conversation with a model. Its turns are kept only until it has an answer."""

    role: str
    stage: str
    started_at: datetime
    finished_at: datetime | None = None
    about: list[str] = []  # the ids of the findings that the verifier was asked about
    opening: str = ""  # a digest of the first turn, which `turns` follow from
    prefix: str = ""  # a digest of all that was sent before `turns`; their thinking is bound to it
    turns: list[Message] = []
    notes: list[str] = []  # for the reader of the run, on what made its answer weaker
    calls: list[ToolCall] = []  # what it looked at, so that a later round need not look again
    answer: dict[str, Any] | None = None
    failure: Failure | None = None
    usage: Usage = Usage()


class Advice(BaseModel):
    """One member's answer to a consultation."""

    member: str
    risk: Literal["high", "medium", "low", "none"] | None  # None: it gave no answer
    concern: str
    recommendation: str = ""


class Consultation(BaseModel):
    """The body of a run that puts one question to the members, or to the judge."""

    question: str
    advice: list[Advice] = []


RISKS: dict[Severity, Literal["high", "medium", "low"]] = {
    "critical": "high",
    "warning": "medium",
    "info": "low",
}


class Patch(BaseModel):
    """The code that a run wrote: a round of fixes, a build, or a review's own --auto-fix."""

    fixes: list[Fix] = []
    edits: dict[str, dict[str, Edit]] = {}  # by task, in the order in which they were made
    diff: str = ""  # with secrets masked
    checks: list[str] = []  # how each check ended
    on_tests: str = ""  # says which existing tests it changes, if any
    refused: list[str] = []  # why each edit of a protected file was refused
    commit: str | None = None  # what was pushed
    dry_run: bool = False  # only the switch for writing kept the fixes back

    def has(self, state: FixState) -> bool:
        return any(fix.state == state for fix in self.fixes)


class Dismissal(BaseModel):
    finding: Finding
    who: str
    reason: str
    at: datetime

    @property
    def why(self) -> str:
        return f"Dismissed by {self.who}: {self.reason}"


class Override(BaseModel):
    """A lead's decision to pass one commit for one target branch. It is no approval."""

    who: str
    reason: str
    at: datetime
    url: str  # the ticket or pull request on which it was given
    head: str
    base_branch: str


class Summary(BaseModel):
    """A run's row in a list. One that cannot be read is made again from its run."""

    format: int = 1
    id: str
    kind: RunKind
    state: RunState
    created_at: datetime
    finished_at: datetime | None
    target: str
    ticket: str | None
    project: str | None
    question: str | None
    decision: Decision | None
    score: float | None
    findings: int
    cost_usd: float
    shadow: bool
    overridden_by: str | None = None
    pull_ref: PullRef | None = None
    title: str = ""  # the pull request's
    fix_states: list[FixState]
    included_usd: float = 0  # beside `cost_usd`: of the runs that ship started, with their own rows
    cost_is_bound: bool = False  # a call was interrupted, so the real cost may be lower
    past: bool = False
    seconds: float  # of work
    earlier_tries: list[Decision] = []
    decision_as_given: Decision | None = None
    request_id: str | None = None


class Run(BaseModel):
    format: int = RUN_FORMAT
    id: str
    kind: RunKind = "review"
    state: RunState = "running"
    created_at: datetime
    finished_at: datetime | None = None
    target: str  # a path, a pull request's URL or a ticket's key
    ticket: str | None = None
    ticket_id: str | None = None  # Jira's number for it, which names its record
    ticket_title: str = ""
    ticket_url: str | None = None
    other_tickets: list[str] = []  # the keys of the pull request's other tickets
    project: str | None = None
    comment_key: str | None = None  # the marker of the ticket comment that it was made for
    request_id: str | None = None  # the request that last worked on it, in the service
    shadow: bool = False  # until it is posted after all
    was_shadow: bool = False  # it was posted after all, and its findings can still be marked
    posted_at: datetime | None = None  # when a verdict, or ship's progress, was last posted
    past: bool = False  # a review of a commit or a closed pull request, as it stood then
    pull: PullRequest | None = None
    head: str | None = None
    base: str | None = None
    content: str = ""  # a digest of a work tree's change, which no commit names
    reading: Reading | None = None  # of a local review
    fingerprint: str = ""  # of the config, model and prompts; empty if not known
    requirement: str = ""  # a digest of what its tickets asked for; empty without one
    siblings: dict[str, str] = {}  # the heads of the ticket's other pull requests, as it saw them
    names_siblings: bool = True  # False: the ticket may have had others that are not named
    earlier: str | None = None  # the run that this one re-reviews
    earlier_head: str | None = None
    options: dict[str, Any] = {}  # what a resumed command needs to find its way back
    plan: Plan | None = None
    exchanges: dict[str, Exchange] = {}
    verdict: Verdict | None = None
    earlier_tries: list[Decision] = []  # what it had decided each time that it was run again
    decision_as_given: Decision | None = None  # set when a later event changes the verdict
    dismissals: list[Dismissal] = []
    fixed: list[Dropped] = []  # in this review or an earlier one; a revert opens them again
    override: Override | None = None
    after_fixes: Literal["unfixed", "suggested"] | None = None  # how the bot left these findings
    patch: Patch = Patch()
    shipment: Shipment | None = None
    consultation: Consultation | None = None
    answer: Answer | None = None
    conversation: str = ""  # what people had said, kept so that a resumed run asks the same
    notes: list[str] = []  # warnings for the reader, such as an ignored config key
    waiting_cause: str | None = None  # why it was interrupted, while its state is `waiting`
    next_try_at: datetime | None = None  # when the service tries again after an outage
    error: str | None = None
    usage: Usage = Usage()

    @property
    def question(self) -> str | None:
        body = self.answer or self.consultation
        return body.question if body else None

    @property
    def tickets(self) -> list[str]:
        """Their keys. A review that no ticket asked for has only `other_tickets`."""
        return [key for key in (self.ticket, *self.other_tickets) if key]

    @property
    def advice(self) -> list[Advice]:
        return self.consultation.advice if self.consultation else []

    @property
    def the_shipment(self) -> Shipment:
        """The body of a run that is known to be a ship run."""
        assert self.shipment
        return self.shipment

    @property
    def passed_by(self) -> Override | None:
        """The override, unless the run has since been taken over for another target branch."""
        override, pull = self.override, self.pull
        return override if override and pull and override.base_branch == pull.base_branch else None

    @property
    def cost_is_bound(self) -> bool:
        """Whether its cost, or that of a run that it started, includes an interrupted call."""
        return bool(self.usage.interrupted_calls or (self.shipment and self.shipment.interrupted))

    @property
    def replaced_decision(self) -> Decision | None:
        """What the review decided, if a later event has made something else of it."""
        given = self.decision_as_given
        return given if self.verdict and given != self.verdict.decision else None

    def keep_decision(self) -> None:
        """Call this before a later event changes the verdict, so that the trends stay true."""
        if self.verdict and not self.decision_as_given:
            self.decision_as_given = self.verdict.decision

    def begin_try(self) -> None:
        """Forget how the last try ended, except for what it decided."""
        if self.verdict and self.state == "done":
            self.earlier_tries.append(self.decision_as_given or self.verdict.decision)
        self.state, self.decision_as_given = "running", None
        self.error = self.finished_at = None

    def end(self, state: RunState, at: datetime, error: str | None = None) -> None:
        self.state, self.finished_at, self.error = state, at, error

    def summary(self) -> Summary:
        verdict, shared = self.verdict, Summary.model_fields.keys() & Run.model_fields.keys()
        return Summary(
            **{name: getattr(self, name) for name in shared - {"format"}},
            question=self.question,
            decision=verdict.decision if verdict else None,
            score=verdict.score if verdict else None,
            findings=len(verdict.findings) if verdict else 0,
            cost_usd=self.usage.cost_usd,
            overridden_by=self.override.who if self.override else None,
            pull_ref=self.pull.ref if self.pull else None,
            title=self.pull.title if self.pull else "",
            fix_states=[fix.state for fix in self.patch.fixes],
            included_usd=sum(self.shipment.costs.values()) if self.shipment else 0,
            cost_is_bound=self.cost_is_bound,
            seconds=self.usage.seconds,
        )
