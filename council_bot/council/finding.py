"""The one finding type that members, analyzers and every report share."""

import hashlib
from typing import Literal

from pydantic import BaseModel

Severity = Literal["critical", "warning", "info"]
FindingType = Literal["concern", "observation", "approval", "question"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")

SECRETS_SCANNER = "secrets-scanner"
MECHANICAL_CATEGORIES = frozenset({"format", "imports", "types", "null-check"})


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


class Position(BaseModel):
    member: str
    stance: Literal["endorse", "dispute"]
    explanation: str = ""


class Finding(BaseModel):
    id: str
    type: FindingType = "concern"
    severity: Severity
    category: str
    file: str | None = None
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
    verified: bool = False
    verifier_note: str = ""
    excerpt: list[tuple[int, str]] = []  # numbered lines around it, with secrets masked
    carried: bool = False  # raised on an earlier commit, and still open

    @property
    def serious(self) -> bool:
        return self.type == "concern" and self.severity != "info"

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line_start}" if self.line_start else self.file or ""


class Dropped(Finding):
    """A finding that does not stand. It is marked and kept, so that a person can check why."""

    cause: Literal["ungrounded", "unsure", "outvoted", "refuted", "late", "dismissed", "fixed"]
    why: str
