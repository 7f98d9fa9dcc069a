"""Reading the `report` and `verify` calls. A malformed item costs that item alone."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from council_bot.council.finding import Claim, Finding, FindingType, Severity, finding_id
from council_bot.members.member import Member
from council_bot.pulls import Stance

MAX_TEXT = 4_000  # several times what a useful finding needs
MAX_ITEMS = 200

_T = TypeVar("_T")


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _text(value: Any) -> Any:
    return "" if value is None else value[:MAX_TEXT] if isinstance(value, str) else value


def _unwrapped(value: Any) -> Any:
    """Models sometimes send a list or an object as a string of JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def _sound_items(value: Any, validate: ValidatorFunctionWrapHandler) -> list[Any]:
    items = _unwrapped(value)
    if not isinstance(items, list | None):
        raise ValueError("must be a list")
    sound = []
    for item in (items or [])[:MAX_ITEMS]:
        try:
            sound += validate([item])
        except ValidationError:
            continue
    return sound


Word = Annotated[_T, BeforeValidator(_word)]
Items = Annotated[list[_T], WrapValidator(_sound_items)]
Text = Annotated[str, BeforeValidator(_text)]
Confidence = Annotated[float, Field(ge=0, le=1)]


class Entry(BaseModel):
    type: Word[FindingType] = "concern"
    severity: Word[Severity]
    category: Word[Text] = ""
    file: Text | None = None
    line_start: int | None = None
    line_end: int | None = None
    quote: Text = ""
    content: Text = Field(min_length=1)
    suggestion: Text = ""
    replacement: str | None = None
    confidence: Confidence

    def finding(self, member: Member) -> Finding:
        category = self.category[:40] or "general"
        claim = Claim(
            id=finding_id(member.name, self.file, self.line_start, self.quote, self.content),
            member=member.name,
            type=self.type,
            severity=self.severity,
            category=category,
            confidence=self.confidence,
            content=self.content,
            scope=member.scopes[0],
            veto=member.veto == "any" or member.veto == category == "bug",
        )
        fields = dict(self) | {
            "category": category,
            "file": self.file or None,
            "line_end": self.line_end or self.line_start,
        }
        return Finding(**fields, id=claim.id, members=[member.name], claims=[claim])


class Stand(BaseModel):
    id: Text
    stance: Word[Literal["endorse", "dispute"]]
    explanation: Text = ""


class Ballot(BaseModel):
    decision: Word[Stance]
    confidence: Confidence


class Judgement(BaseModel):
    number: int
    state: Word[Literal["met", "unmet", "unclear"]]
    explanation: Text = ""
    file: Text = ""
    quote: Text = ""


class Remarks(BaseModel):
    """A report from one who has no vote, such as a hat or the blue team."""

    findings: Items[Entry] = []
    positions: Items[Stand] = []
    summary: Text = ""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        """Any object at all would otherwise pass for a report that found nothing."""
        if not self.model_fields_set:
            raise ValueError("give `findings` and `summary`")
        return self


class Report(Remarks):
    vote: Annotated[Ballot, BeforeValidator(_unwrapped)]
    criteria: Items[Judgement] = []


class Counsel(Remarks):
    """A report in a consultation, where no vote is counted."""

    vote: Annotated[Ballot | None, BeforeValidator(_unwrapped)] = None


class Ruling(BaseModel):
    id: Text
    stands: bool
    explanation: Text = ""
    file: Text = ""
    quote: Text = ""


class Rulings(BaseModel):
    verdicts: Items[Ruling]


def nested_within(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(nested_within(item, levels - 1) for item in items)


def cleaned(value: Any, clean: Callable[[str, str], str], key: str = "") -> Any:
    """A JSON value with `clean(key, text)` applied to every string in it."""
    if isinstance(value, dict):
        return {name: cleaned(item, clean, name) for name, item in value.items()}
    if isinstance(value, list):
        return [cleaned(item, clean, key) for item in value]
    return clean(key, value) if isinstance(value, str) else value
