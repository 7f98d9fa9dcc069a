"""How far a ticket has come on its way from a description to a merged pull request."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

Phase = Literal["preflight", "plan", "schema", "build", "pre-done", "pull", "ci", "review", "merge"]
Awaited = Literal["an answer", "CI", "a person's approval", "the branch to rest"]


class Risk(BaseModel):
    """What a member raised at a checkpoint."""

    member: str
    phase: Phase
    level: Literal["high", "medium", "low"]
    concern: str
    recommendation: str
    resolved: bool = False  # for a high one: its member has seen it so


class Shipment(BaseModel):
    phase: Phase = "preflight"
    markers: list[str] = []  # of each request that has carried it; the last one does now
    ticket_digest: str = ""  # a build is kept only while the ticket asks for the same
    repository: str | None = None  # its URL
    base_branch: str = ""
    branch: str | None = None
    pull_url: str | None = None

    step: int = 0  # names the Builder's present conversation and its consultation
    tries: int = 0  # at resolving this phase's high risks
    mends: int = 0  # of failing checks, in this phase
    feedback: str = ""  # what the Builder must see to next
    plan: str = ""
    answers: list[str] = []  # questions, each with what people replied
    risks: list[Risk] = []

    waiting_for: Awaited | None = None
    waiting_since: datetime | None = None
    questions: list[str] = []
    comments_seen: list[str] = []  # so that only a later comment counts as the answer
    heads: dict[str, str] = {}  # by pull request key
    early_approvers: list[str] = []  # where a forge does not say which commit they approved
    log: list[str] = []  # what happened, for the progress comment
    costs: dict[str, float] = {}  # of its consultations, reviews and fixes, by run

    @property
    def open_risks(self) -> list[Risk]:
        return [risk for risk in self.risks if risk.level == "high" and not risk.resolved]

    def note(self, event: str) -> None:
        if event not in self.log:
            self.log.append(event)


class Waiting(Exception):
    """Ends this visit. The run goes on from its saved state when it is next looked at."""

    def __init__(self, awaited: Awaited) -> None:
        super().__init__(awaited)
        self.awaited = awaited
