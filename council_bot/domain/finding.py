"""The one finding type that members, analyzers and every report share."""

import hashlib
import re
from typing import Literal

from pydantic import BaseModel, computed_field

from council_bot.domain.member import Scope
from council_bot.domain.rule import Rule

CANNOT_START = (126, 127)  # the shell's codes for a command that it cannot run or find
Severity = Literal["critical", "warning", "info"]
FindingType = Literal["concern", "observation", "approval", "question"]
Side = Literal["head", "base"]
Evidence = Literal["reproduced", "verified", "unverified", "unproven"]  # strongest first
DropCause = Literal[
    "malformed",
    "ungrounded",  # its file or its quote is on neither side of the change
    "unexplained",  # a vote for changes that named no concern
    "unreadable",  # a changed file that no member can read
    "criterion",  # an acceptance criterion that is not shown to be met
    "doubt",  # an approval that its member was not sure of
    "withdrawn",
    "unsure",
    "outvoted",
    "capped",
    "refuted",
    "contested",  # a veto that the verifier answered with nothing but the accused lines
    "late",  # a nit about lines that an earlier review let pass
    "dismissed",
    "silenced",  # by a remembered rule
    "fixed",
]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")

FINDING_ID = re.compile(r"\bF-[0-9a-f]{6}\b")
SECRETS_SCANNER = "secrets-scanner"
SARIF = "sarif:"  # begins the member's name for a tool whose results were read from SARIF
FAILED_ANALYZER = "failed-analyzer"  # the category of a finding that stands for a missing scan
UNLISTED = "unlisted"  # the category of a finding that counts those past the analyzers' limit
VETO_CONFIDENCE = 0.8
MECHANICAL_CATEGORIES = frozenset({"format", "imports", "types", "null-check"})


class Execution(BaseModel, frozen=True):
    """How a command ended."""

    code: int | None  # None: a limit stopped it, or it could not start
    output: str  # bounded, and with secrets masked

    @property
    def result(self) -> Literal["passed", "failed", "did not run"]:
        if self.code is None or self.code in CANNOT_START:
            return "did not run"
        return "failed" if self.code else "passed"


class Proof(BaseModel):
    """The command exits with a code other than 0 where the fault is present."""

    command: str
    files: dict[str, str] = {}
    head: Execution | None = None
    base: Execution | None = None
    new_code: bool = False  # the base lacks the accused code, so only the head counts
    unfixed: bool = False  # the change claims to fix the fault, so the base fails too

    @property
    def shows_a_fault(self) -> bool:
        if not (self.head and self.head.result == "failed"):
            return False
        expected = ("passed", "failed") if self.unfixed else ("passed",)
        return self.new_code or (self.base is not None and self.base.result in expected)


def finding_id(*identity: object) -> str:
    return "F-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:6]


class Claim(BaseModel):
    """What one member said itself, kept whatever a merge makes of it."""

    id: str
    member: str
    type: FindingType = "concern"
    severity: Severity
    category: str
    confidence: float
    content: str
    scope: Scope = "quality"  # the member's own, which a category that is not listed costs
    analyzer: bool = False
    veto: bool = False  # its author holds a veto over this category
    unquoted: bool = False  # it was a concern, and became a question because it quotes no code
    echo: bool = False  # its author raised it only after reading the others' entries
    source: str = ""  # where an analyzer read it, if not in the code: a SARIF file, for example
    place: str = ""  # set where it was folded into another concern with the same cause
    raised_by: str = ""  # the id of the remembered rule that its author says is broken
    silenced_by: str = ""  # and of the one that its author says excuses it


class Position(BaseModel):
    member: str
    stance: Literal["endorse", "dispute"]
    explanation: str = ""
    cites_code: bool = True  # an endorsement that cites none does not count towards a consensus


class Finding(BaseModel):
    id: str
    type: FindingType = "concern"
    severity: Severity
    category: str
    file: str | None = None
    side: Side = "head"  # on "base", the lines and the quote are of code that the change removed
    line_start: int | None = None
    line_end: int | None = None
    quote: str = ""
    content: str
    suggestion: str = ""
    replacement: str | None = None  # new text for those whole lines; empty deletes them
    confidence: float
    members: list[str]  # who is behind it: those who raised it, then those who endorsed it
    claims: list[Claim] = []
    positions: list[Position] = []
    consensus: bool = False
    analyzer: bool = False
    verified: bool = False  # the verifier found support for it
    unproven: bool = False  # the verifier could neither show it nor refute it
    reproduced: bool = False  # its proof shows the fault, and the verifier agrees
    can_wait: bool = False  # the verifier found it true, but no reason to hold this change
    same_as: str = ""  # the id of a concern in which the verifier saw the same cause
    verifier_confidence: float | None = None
    proof: Proof | None = None
    verifier_note: str = ""
    excerpt: list[tuple[int, str]] = []  # numbered lines around it, with secrets masked
    carried: bool = False  # raised on an earlier commit, and still open
    recheck_due: bool = False  # it is carried, and the verifier has not ruled on this commit
    rule: Rule | None = None  # the remembered rule that raised it or, if it is silenced, did that

    @computed_field  # type: ignore[prop-decorator]
    @property
    def evidence(self) -> Evidence:
        if self.verified:
            return "reproduced" if self.reproduced else "verified"
        return "unproven" if self.unproven else "unverified"

    @property
    def serious(self) -> bool:
        return self.type == "concern" and self.severity != "info"

    @property
    def critical(self) -> bool:
        """Whether anyone raised it as a critical concern, whatever a merge made of it."""
        return (self.type, self.severity) == ("concern", "critical") or any(
            claim.severity == "critical" and (claim.type == "concern" or claim.unquoted)
            for claim in self.claims
        )

    @property
    def gravity(self) -> tuple[bool, bool, bool, int]:
        """A milder entry never covers a graver one, even if the same words gave both one id."""
        return bool(self.veto_claims), self.critical, self.serious, -SEVERITIES.index(self.severity)

    @property
    def statements(self) -> list[str]:
        """Its own words, and then each other thing that its members claim."""
        return list(dict.fromkeys([self.content, *(claim.content for claim in self.claims)]))

    @property
    def needs_verifying(self) -> bool:
        return self.serious or self.critical

    @property
    def was_checked(self) -> bool:
        """Whether the verifier has ruled on it, or has no say over it."""
        ruled = self.verified or self.unproven or bool(self.verifier_note)
        return self.analyzer or (ruled and not self.recheck_due)

    @property
    def is_open(self) -> bool:
        """Whether it holds approval back while it stands. An analyzer's warning does not."""
        settled = self.analyzer or self.unproven or self.can_wait
        return self.critical or (self.serious and not settled)

    @property
    def stands_for_a_hold(self) -> bool:
        """Whether no reviewer raised it: it only gives a hold an id that can be dismissed."""
        return not self.members

    @property
    def counts_others(self) -> bool:
        return self.analyzer and self.category == UNLISTED

    @property
    def vetoes(self) -> list[Claim]:
        """An unproven concern cannot veto, but no model has a say over the secret scanner."""
        return [c for c in self.veto_claims if not self.unproven or c.member == SECRETS_SCANNER]

    @property
    def veto_claims(self) -> list[Claim]:
        """The claims that were raised as vetoes, whatever the verifier made of them."""
        return [claim for claim in self.meant_as_vetoes if not claim.unquoted]

    @property
    def meant_as_vetoes(self) -> list[Claim]:
        """With those that quote no code. They cannot veto, but are no easier to refute."""
        return [
            claim
            for claim in self.claims
            if (claim.veto or claim.member == SECRETS_SCANNER)
            and (claim.type == "concern" or claim.unquoted)
            and claim.severity == "critical"
            and claim.confidence >= VETO_CONFIDENCE
        ]

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line_start}" if self.line_start else self.file or ""

    def lines_in(self, path: str) -> set[int]:
        """The numbers of its lines in that file of the head."""
        if self.file != path or self.side != "head" or not self.line_start:
            return set()
        return set(range(self.line_start, (self.line_end or self.line_start) + 1))

    def dropped(self, cause: DropCause, why: str) -> "Dropped":
        return Dropped(**dict(self) | {"cause": cause, "why": why})

    def stays_dismissed(self, dismissed: "Finding") -> bool:
        """Whether the dismissal of an entry with its id holds for it too."""
        return self.analyzer or dismissed.gravity >= self.gravity

    def overlaps(self, other: "Finding") -> bool:
        """Whether the two accuse the same lines. One without a line may mean any."""
        if not (self.line_start and other.line_start):
            return True
        first_end = min(self.line_end or self.line_start, other.line_end or other.line_start)
        same_file = (self.file, self.side) == (other.file, other.side)
        return same_file and max(self.line_start, other.line_start) <= first_end


class Dropped(Finding):
    """A finding that does not stand. It is marked and kept, so that a person can check why."""

    cause: DropCause
    why: str
    # Of a fixed one whose own code is still there: the paths and the code that mend it.
    mend: list[tuple[str, str]] = []

    @property
    def unusable(self) -> bool:
        """Whether it is an objection that could be neither checked nor shown at its place."""
        return self.serious and self.cause in ("malformed", "ungrounded", "unexplained")
