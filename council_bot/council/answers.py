"""The tools with which a council answers, and the reading of their calls. No finding is lost."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from council_bot.domain.finding import (
    SEVERITIES,
    UNLISTED,
    Claim,
    Execution,
    Finding,
    FindingType,
    Proof,
    Severity,
    Side,
    finding_id,
)
from council_bot.domain.member import Member
from council_bot.domain.model_call import Tool, ToolCall
from council_bot.domain.pull_request import Stance
from council_bot.domain.rule import RULE_ID
from council_bot.errors import Refused
from council_bot.llm.parsing import MAX_ITEMS, MAX_TEXT, Items, Text, Word, plain_word, unwrapped
from council_bot.members.deductions import is_a_bug

MAX_PROOF_FILES = 5
MAX_PROOF_CHARS = 20_000
# Words that can mean only one of ours. Others, such as "major", go back to the model.
_SYNONYMS = {
    **dict.fromkeys(["high", "blocker", "blocking"], "critical"),
    **dict.fromkeys(["medium", "moderate", "warn"], "warning"),
    **dict.fromkeys(["low", "nit", "note"], "info"),
    **dict.fromkeys(["request changes", "request-changes", "changes_requested"], "request_changes"),
    "approved": "approve",
}
TEXT = {"type": "string"}


def _synonym(value: Any) -> Any:
    word = plain_word(value)
    return _SYNONYMS.get(word, word) if isinstance(word, str) else word


def _share(value: Any) -> Any:
    """A 5 could be out of 5, 10 or 100, but a 90 is a percentage."""
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip().removesuffix("%")) / 100
    return value / 100 if isinstance(value, int | float) and 10 < value <= 100 else value


Confidence = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]


class _WrittenProof(BaseModel):
    command: str = Field(min_length=1, max_length=MAX_TEXT)
    files: dict[str, Annotated[str, Field(max_length=MAX_PROOF_CHARS)]] = Field(
        default={}, max_length=MAX_PROOF_FILES
    )
    unfixed: bool = False


def _proof(value: Any) -> Proof | None:
    """Only the command and the files: what a model says about the result counts for nothing."""
    if not value:
        return None
    try:
        return Proof(**dict(_WrittenProof.model_validate(unwrapped(value))))
    except ValueError:
        why = (
            f"The proof could not be read. It needs a `command`, and at most {MAX_PROOF_FILES} "
            f"`files` of {MAX_PROOF_CHARS:,} characters each."
        )
        return Proof(command="", head=Execution(code=None, output=why))


class Entry(BaseModel):
    """A finding as a model wrote it."""

    type: Word[FindingType] = "concern"
    severity: Annotated[Severity, BeforeValidator(_synonym)]
    category: Word[Text] = ""
    file: Text | None = None
    side: Word[Side] = "head"
    line_start: int | None = None
    line_end: int | None = None
    quote: Text = ""
    content: Text = Field(min_length=1)
    suggestion: Text = ""
    replacement: str | None = None
    confidence: Confidence
    proof: Annotated[Proof | None, BeforeValidator(_proof)] = None
    rule: Text = ""
    silenced_by: Text = ""
    fault: Text = ""  # why it is malformed; the other fields then hold what could be read

    @model_validator(mode="before")
    @classmethod
    def _read_lines(cls, fields: Any) -> Any:
        """Reads "3-4" and "L3". The quote places a finding, so other text counts as no line."""
        if not isinstance(fields, dict):
            return fields
        fields = {name: value for name, value in fields.items() if value is not None}
        for name in ("line_end", "line_start"):
            if isinstance(fields.get(name), str | list):
                numbers = re.findall(r"\d{1,9}", str(fields.pop(name)))
                if numbers and name == "line_start":
                    fields = {"line_end": numbers[-1], **fields, name: numbers[0]}
                elif numbers:
                    fields[name] = numbers[-1]
        return fields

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
            veto=member.veto == "any" or (member.veto == "bug" and is_a_bug(category)),
            raised_by=" ".join(RULE_ID.findall(self.rule or self.content)),
            silenced_by=" ".join(RULE_ID.findall(self.silenced_by)),
        )
        fields = dict(self) | {
            "category": category,
            "rule": None,
            "file": self.file or None,
            "line_end": self.line_end or self.line_start,
        }
        return Finding(**fields, id=claim.id, members=[member.name], claims=[claim])


def _entry(item: Any) -> Entry:
    """Of a malformed item, the fields that are sound. In doubt it is a concern that matters."""
    try:
        return Entry.model_validate(item)
    except ValidationError as error:
        faults = {str(next(iter(f["loc"]), "finding")): f["msg"] for f in error.errors()}
    fields = item if isinstance(item, dict) else {}
    sound = {name: v for name, v in fields.items() if name not in faults and v is not None}
    text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, default=str)
    fault = " ".join(f"`{name}`: {message}." for name, message in faults.items())
    guesses = {"severity": "warning", "confidence": 1, "content": text}
    return Entry.model_validate(guesses | sound | {"fault": fault})


def _entries(value: Any) -> list[Entry]:
    """Past the limit the gravest are kept, and one more entry counts the rest."""
    try:
        items = unwrapped(value)
    except ValueError:
        items = value.strip()
    entries = [_entry(item) for item in (items if isinstance(items, list) else [items]) if item]
    counts = [entry for entry in entries[-1:] if entry.category == UNLISTED and entry.fault]
    if len(entries) - len(counts) <= MAX_ITEMS:
        return entries
    entries.sort(key=lambda entry: (entry.type != "concern", SEVERITIES.index(entry.severity)))
    cut = entries[MAX_ITEMS:]
    count = Entry(
        type=cut[0].type,
        severity=cut[0].severity,
        category=UNLISTED,
        content=f"A reviewer sent {len(entries):,} findings. The {MAX_ITEMS} most severe were "
        f"kept, and {len(cut):,} {'was' if len(cut) == 1 else 'were'} cut.",
        confidence=1,
        fault=f"One answer may hold at most {MAX_ITEMS} findings.",
    )
    return [*entries[:MAX_ITEMS], count]


class PositionEntry(BaseModel):
    id: Text
    stance: Word[Literal["endorse", "dispute"]]
    explanation: Text = ""


class Ballot(BaseModel):
    decision: Annotated[Stance, BeforeValidator(_synonym)]
    confidence: Confidence


class Judgement(BaseModel):
    number: int
    state: Word[Literal["met", "unmet", "unclear"]]
    explanation: Text = ""
    file: Text = ""
    quote: Text = ""
    proof: Annotated[Proof | None, BeforeValidator(_proof)] = None


class EarlierReport(BaseModel):
    """What is kept of a `report` call that was sent back, or that another call followed."""

    findings: Annotated[list[Entry], BeforeValidator(_entries)] = []
    criteria: Items[Judgement] = []


class Remarks(BaseModel):
    """A report from one who has no vote, such as a hat or the blue team."""

    findings: Annotated[list[Entry], BeforeValidator(_entries)] = []
    positions: Items[PositionEntry] = []
    summary: Text = ""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        """Any object at all would otherwise pass for a report that found nothing."""
        if not self.model_fields_set:
            raise ValueError("give `findings` and `summary`")
        return self


def _or_nothing(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


class Report(Remarks):
    overview: Annotated[Text | None, WrapValidator(_or_nothing)] = None
    vote: Annotated[Ballot, BeforeValidator(unwrapped)]
    criteria: Items[Judgement] = []
    earlier_tries: Items[EarlierReport] = []

    def add_tried_files(self, runs: Sequence[ToolCall]) -> None:
        """A proof with no files gets those of the last `run` of its command."""
        tried = {str(run.input.get("command")): run.input for run in runs if run.input.get("files")}
        proving: list[Entry | Judgement] = [*self.findings, *self.criteria]
        for each in [*proving, *(entry for old in self.earlier_tries for entry in old.findings)]:
            if each.proof and not each.proof.files and each.proof.command in tried:
                each.proof = _proof(tried[each.proof.command] | {"unfixed": each.proof.unfixed})


class ConsultReport(Remarks):
    """A report in a consultation, where no vote is counted."""

    vote: Annotated[Ballot | None, BeforeValidator(unwrapped)] = None


class Ruling(BaseModel):
    id: Text
    stands: bool
    unproven: bool = False
    can_wait: bool = False
    proof_holds: bool = True
    same_as: Text = ""
    unshown: Items[int] = []  # the numbers of its claims that do not hold
    confidence: Annotated[Confidence | None, WrapValidator(_or_nothing)] = None
    explanation: Text = ""
    file: Text = ""
    quote: Text = ""

    @model_validator(mode="before")
    @classmethod
    def _stands_unless_refuted(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        given = {name: value for name, value in fields.items() if value is not None}
        return {"stands": True} | given if given.get("unproven") or given.get("can_wait") else given


class Rulings(BaseModel):
    verdicts: Items[Ruling]


class WrittenAnswer(BaseModel):
    text: Text = Field(pattern=r"\S")


def fields(optional: tuple[str, ...] = (), /, **properties: Any) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def listing(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


_PROOF = fields(
    ("files", "unfixed"),
    files={"type": "object", "additionalProperties": TEXT},
    command=TEXT,
    unfixed={"type": "boolean"},
)
_PLAIN: dict[type, dict[str, Any]] = {
    str: TEXT,
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    Proof: _PROOF,
}


def _schema(kind: Any) -> dict[str, Any]:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Literal:
        return {"type": "string", "enum": list(inner)}
    if origin is list:
        return listing(_schema(inner[0]))
    return _schema(inner[0]) if origin else _PLAIN[kind]


def _asked(model: type[BaseModel], *optional: str, **special: Any) -> dict[str, Any]:
    """The schema of what is asked for. Pydantic's own would show every slip that is forgiven."""
    properties = {name: _schema(field.annotation) for name, field in model.model_fields.items()}
    properties.pop("fault", None)  # the bot fills it in
    return fields(optional, **properties | special)


_PLACE = ("file", "side", "line_start", "line_end", "quote")
_EXTRAS = ("replacement", "proof", "rule", "silenced_by")
_FINDING = _asked(Entry, *_PLACE, *_EXTRAS, replacement={"type": ["string", "null"]})
REPORT = Tool(
    "report",
    "A member's answer. Call it once, last.",
    fields(
        ("positions", "criteria", "overview"),
        findings=listing(_FINDING),
        positions=listing(_asked(PositionEntry)),
        criteria=listing(_asked(Judgement, "file", "quote", "proof")),
        vote=_asked(Ballot),
        summary=TEXT,
        overview=TEXT,
    ),
)
_RULING = _asked(Ruling, "unproven", "can_wait", "proof_holds", "same_as", "unshown")
VERIFY = Tool(
    "verify", "The verifier's answer. Call it once, last.", fields(verdicts=listing(_RULING))
)
ANSWER = Tool("answer", "The answerer's answer. Call it once, last.", fields(text=TEXT))


def text_argument(call: ToolCall, name: str, default: str | None = None) -> str:
    value = call.input.get(name)
    value = default if value is None else value
    if not isinstance(value, str) or "\0" in value:
        raise Refused(f"`{name}` must be text.")
    return value
