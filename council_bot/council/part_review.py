"""The members at work on one part of a change: the moves that protocols are made of."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from council_bot.change.diff import ChangedFile
from council_bot.change.listing import Part, size, split
from council_bot.change.source import Source
from council_bot.config.operator import Config
from council_bot.council import prompts
from council_bot.council.answers import (
    ANSWER,
    REPORT,
    VERIFY,
    EarlierReport,
    Judgement,
    Remarks,
    Report,
    Rulings,
    WrittenAnswer,
)
from council_bot.council.board import Board
from council_bot.council.decide import VALUES
from council_bot.council.grounding import Code
from council_bot.council.material import Material, clipped, quoted
from council_bot.council.plan import covers, judge_of
from council_bot.domain.member import Depth, Member
from council_bot.domain.model_call import Image, Prompt, Tool, ToolCall, Usage
from council_bot.domain.run import Plan
from council_bot.domain.verdict import Failure, Section
from council_bot.errors import Refused, TooLarge
from council_bot.llm.budget import BYTES_PER_TOKEN
from council_bot.llm.conversation import AnswerT, Conversations, Question, Unfinished
from council_bot.llm.tool import Workspace, definitions, read_call
from council_bot.members.prices import cost, price_of, takes_effort

FIRST_ROUND = "first round"
LATER_ROUND_SHARE = 0.5
RUN = "run"
OVERVIEW = "In `overview`, say in one or two plain sentences what the whole change does."
RECALL_BYTES = 40_000
HALVINGS = 3  # of a part that is too long for a model
ROLE_SHARE = 0.15  # of the window, for a role with the board in it
_ENDINGS: dict[type, Tool] = {Rulings: VERIFY, WrittenAnswer: ANSWER}


class Effort(NamedTuple):
    level: str
    max_tokens: int
    tool_turns: int


EFFORTS: dict[Depth, Effort] = {
    "shallow": Effort("low", 8_000, 2),
    "standard": Effort("medium", 16_000, 12),
    "deep": Effort("high", 32_000, 24),
}


@dataclass(frozen=True)
class ModelSession:
    """What every conversation of one review shares."""

    plan: Plan
    config: Config
    source: Source
    conversations: Conversations
    files: Sequence[ChangedFile] = ()  # the whole change
    delta: Sequence[ChangedFile] = ()  # what changed since the last review
    criteria_faults: Callable[[Sequence[Judgement]], list[str]] = lambda judgements: []
    workspace: Workspace | None = None  # without one, the tools see `source` alone
    images: Sequence[Image] = ()
    more_tools: Sequence[Tool] = ()
    guide: str = prompts.MEMBERS  # for those who end with `report`
    _ran: dict[str, str] = field(default_factory=dict)  # the output of each `run`, by its call

    @property
    def _tools(self) -> Workspace:
        return self.workspace or Workspace(self.source)

    async def _run_tool(self, call: ToolCall) -> str:
        result = await read_call(self._tools, call).run_async(self._tools)
        if call.name == RUN:
            self._ran[_spelt(call)] = result
        return result

    async def looked_at(self, key: str) -> str:
        """What the tools gave in a finished conversation. Only its calls are stored."""
        results = []
        exchange = self.conversations.journal.run.exchanges.get(key)
        for call in exchange.calls if exchange else ():
            with suppress(Refused, TooLarge):
                result = self._ran.get(_spelt(call), "The output was not kept.")
                if call.name != RUN:  # running it again would be slow
                    result = await self._run_tool(call)
                results.append(quoted(f"{_spelt(call)}\n{result}"))
        text = "\n".join([prompts.RECALL, *dict.fromkeys(results)]) if results else ""
        return clipped(text, RECALL_BYTES)

    async def ask(
        self,
        key: str,
        stage: str,
        shared: str,
        role: str,
        answer: type[AnswerT],
        seconds: float,
        model: str | None = None,
        objection: Callable[[AnswerT], str] = lambda answer: "",
        *,
        name: str,
        about: Sequence[str] = (),
    ) -> AnswerT | Failure:
        model = model or self.plan.model
        assert model
        effort, window = EFFORTS[self.plan.depth], self.config.limits.context_tokens
        prompt = Prompt(
            model=model,
            effort=effort.level if takes_effort(model) else None,
            max_tokens=min(effort.max_tokens, window // 6),
            tools=(*definitions(self._tools), REPORT, VERIFY, *self.more_tools),
            system=prompts.SYSTEM,
            shared=shared,
            role=clipped(role, max(4_000, int(window * BYTES_PER_TOKEN * ROLE_SHARE))),
            images=self.images,
            guide="" if answer in _ENDINGS else self.guide,
        )
        ending = _ENDINGS.get(answer, REPORT).name
        return await self.conversations.ask(
            Question(
                f"{key}/{name}",
                name,
                stage,
                prompt,
                ending,
                answer,
                self._run_tool,
                effort.tool_turns,
                seconds,
                objection,
                about,
                remembers_calls=answer is Report,
                repair=prompts.REPAIR if answer is Report else Question.repair,
            )
        )


def _spelt(call: ToolCall) -> str:
    return f"{call.name} {json.dumps(call.input)}"


def _is_too_long(answer: object) -> bool:
    return isinstance(answer, Failure) and answer.cause == "too_long"


def _joined(answers: Sequence[Report | Failure]) -> Report | Failure:
    """One answer for all pieces of a part. As with parts, the worst vote counts."""
    reports = [answer for answer in answers if isinstance(answer, Report)]
    if failures := [answer for answer in answers if isinstance(answer, Failure)]:
        tries = [fields for f in failures if isinstance(f, Unfinished) for fields in f.tries]
        tries += [report.model_dump() for report in reports]
        return Unfinished(**failures[0].model_dump(exclude={"tries"}), tries=tries)
    worst = min(reports, key=lambda report: (VALUES[report.vote.decision], report.vote.confidence))
    lists = ("findings", "positions", "criteria", "earlier_tries")
    joined = {name: [item for each in reports for item in getattr(each, name)] for name in lists}
    # The last ruling on a criterion counts, and what is met in one piece is met.
    joined["criteria"].sort(key=lambda ruling: (ruling.state == "met", ruling.state == "unmet"))
    return worst.model_copy(update=joined)


class PartReview:
    def __init__(self, session: ModelSession, material: Material, part: Part, name: str) -> None:
        self.plan = session.plan
        self.part = part
        self.name = name  # empty when the change is in one part
        self.board = Board(session.plan, Code(session.source, session.files, session.delta))
        self.failures: list[Failure] = []
        self.sections: list[Section] = []
        self.members = [
            member for member in self.plan.members if any(covers(member, f.path) for f in part)
        ]
        self.session = session
        self._material = material
        self._whole = material.shared(part)
        self._views = {member.name: self._view(member) for member in self.members}

    @property
    def present(self) -> list[Member]:
        """Those who answered in the first round. The others were left behind."""
        return [member for member in self.members if member.name in self.board.votes]

    async def first_round(self, task: str, limit: int | None = None) -> None:
        seated = self.plan.members
        roles = {member: prompts.briefing(member, seated, task) for member in self.members}
        if writer := min(self.members, key=lambda member: bool(member.paths), default=None):
            roles[writer] += f"\n{OVERVIEW}"  # one member is enough, and each would be paid for
        self.failures = await self._round(FIRST_ROUND, roles, self.plan.timeout, limit)

    async def later_round(self, stage: str, tasks: Mapping[Member, str]) -> None:
        """Whoever gives no answer now keeps what it said before."""
        roles = {}
        for member, task in tasks.items():
            seen = await self.session.looked_at(f"{self.name}/{FIRST_ROUND}/{member.name}")
            vote = self.board.votes[member.name]
            # Later rounds go without the brief, which would be paid for again.
            who = f"Role: {member.name}\nYour field: {member.domain}."
            voted = f"Your last vote: {vote.decision}, at {vote.confidence:g}."
            roles[member] = "\n".join(filter(None, [who, voted, task, seen]))
        await self._round(stage, roles, self.plan.timeout * LATER_ROUND_SHARE)

    async def ask_guest(
        self, stage: str, role: str, task: str, share: float = LATER_ROUND_SHARE
    ) -> Remarks | Failure:
        """Ask a role that has no vote. `share` is its part of the preset's timeout."""
        return await self.ask(stage, stage, role, task, Remarks, share)

    async def ask(
        self,
        key: str,
        stage: str,
        role: str,
        task: str,
        answer: type[AnswerT],
        share: float = LATER_ROUND_SHARE,
        about: Sequence[str] = (),
        objection: Callable[[AnswerT], str] = lambda answer: "",
    ) -> AnswerT | Failure:
        text, seconds = f"Role: {role}\n{task}", self.plan.timeout * share
        key, stage = f"{self.name}/{key}", self._label(stage)
        # If the code does not fit beside its task, a guest reads what it needs with the tools.
        for shared in (self._whole, self._material.shared(())):
            said = await self.session.ask(
                key, stage, shared, text, answer, seconds, None, objection, name=role, about=about
            )
            if not _is_too_long(said):
                break
        return said

    def show(self, title: str, lines: Sequence[str]) -> None:
        if lines:
            self.sections.append(Section(title=self._label(title), lines=list(lines)))

    async def _round(
        self, stage: str, roles: Mapping[Member, str], seconds: float, limit: int | None = None
    ) -> list[Failure]:
        async def ask(
            member: Member, key: str, shared: str, files: Sequence[ChangedFile], halvings: int
        ) -> Report | Failure:
            answer = await self.session.ask(
                key,
                self._label(stage),
                shared,
                roles[member],
                Report,
                seconds,
                member.model,
                partial(self._objection, member),
                name=member.name,
            )
            exchanges = self.session.conversations.journal.run.exchanges
            if isinstance(answer, Report):
                calls = exchanges[f"{key}/{member.name}"].calls
                answer.add_tried_files([call for call in calls if call.name == RUN])
            if not (halvings and _is_too_long(answer)):
                return answer
            del exchanges[f"{key}/{member.name}"]
            own = [file for file in files if covers(member, file.path)]
            room = sum(map(size, own)) // 2 + max(size(replace(file, hunks=())) for file in own)
            pieces = (
                ask(member, f"{key}/{n}", self._material.shared(piece), piece, halvings - 1)
                for n, piece in enumerate(split(own, room), 1)
            )
            return _joined(await asyncio.gather(*pieces))

        key = f"{self.name}/{stage}"
        answers = await asyncio.gather(
            *(ask(member, key, self._views[member.name], self.part, HALVINGS) for member in roles)
        )
        # In seating order, not as they arrived, so that a resumed run builds the same board.
        for member, answer in zip(roles, answers, strict=True):
            if isinstance(answer, Report):
                self.board.post(member, answer, limit)
            for fields in answer.tries if isinstance(answer, Unfinished) else ():
                self.board.take_findings(member, EarlierReport(findings=fields.get("findings", [])))
        return [Failure(**dict(answer)) for answer in answers if isinstance(answer, Failure)]

    def _objection(self, member: Member, report: Report) -> str:
        faults = self.board.faults(member, report)
        if member.name == judge_of(self.plan) and member.name not in self.board.votes:
            faults += self.session.criteria_faults(report.criteria)
        return "\n".join(faults)

    def _view(self, member: Member) -> str:
        """Its own files alone, where writing those to the cache beats reading the whole from it."""
        own = [file for file in self.part if covers(member, file.path)]
        if len(own) == len(self.part):
            return self._whole
        narrow = self._material.shared(own)
        model = member.model or self.plan.model
        assert model
        if all(other.paths or (other.model or self.plan.model) != model for other in self.members):
            return narrow
        price = price_of(model, self.session.config.prices)
        alone = cost(Usage(cache_write_tokens=len(narrow)), price)
        together = cost(Usage(cache_read_tokens=len(self._whole)), price)
        return narrow if alone < together else self._whole

    def _label(self, text: str) -> str:
        return f"{text}, {self.name}" if self.name else text
