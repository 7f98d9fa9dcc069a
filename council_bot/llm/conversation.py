"""A tool loop with a model, journalled in the run so that no finished call is ever repeated."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from council_bot.domain.model_call import Message, Prompt, ToolCall, calls_in
from council_bot.domain.run import Exchange, Run
from council_bot.domain.verdict import Failure
from council_bot.errors import OverBudget, Refused, TooLarge, TooLong, Unavailable
from council_bot.llm.budget import DENSE_BYTES_PER_TOKEN, Budget
from council_bot.llm.caller import CUT, MAX_NESTING, Caller, NoAnswer, RunCalls
from council_bot.llm.parsing import cleaned, nested_within, valid_unicode
from council_bot.ports import Clock

RESULT_CHARS = 40_000
CALLS_PER_TURN = 20
CLOSING_TOKENS = 1_000  # kept free in the window for the turns that end a conversation
QUICK_TOOL = 5  # seconds that a tool gets even when the time is over
REMINDER = "Nothing was recorded."
CUT_SHORT = "The work was cut short: the model had to answer before it had finished looking, as {}."

AnswerT = TypeVar("AnswerT", bound=BaseModel)


@dataclass(frozen=True)
class Question(Generic[AnswerT]):
    key: str  # the same on every replay of the run
    role: str
    stage: str
    prompt: Prompt
    ending: str  # the tool that carries the answer
    answer: type[AnswerT]
    run_tool: Callable[[ToolCall], Awaitable[str]]
    tool_turns: int
    seconds: float  # for looking; then the model is told to answer
    objection: Callable[[AnswerT], str] = lambda answer: ""  # what to mend; it is sent back once
    about: Sequence[str] = ()  # the ids of the findings that it asks about
    remembers_calls: bool = False
    repair: str = "Mend what that result names, and call the same tool again."


class Unfinished(Failure):
    """A failure, with the calls that the model made to answer but that could not be used."""

    tries: list[dict[str, Any]]


@dataclass(frozen=True)
class Journal:
    """Where conversations are written down, and who hears of them."""

    run: Run
    save: Callable[[Run], None]
    clock: Clock
    progress: Callable[[str], None]
    clean: Callable[[str, str], str]  # applied to each field of an answer before it is kept


class Conversations:
    def __init__(self, budget: Budget, journal: Journal, context_tokens: int) -> None:
        self.journal = journal
        self._calls = RunCalls(journal.run, context_tokens, budget, journal.progress)
        self._told: set[str] = set()  # a wrong key fails every member, and is said once

    async def ask(self, question: Question[AnswerT]) -> AnswerT | Failure:
        journal = self.journal
        exchange = self._exchange(question)
        if exchange.answer is not None:
            self._note(exchange)
            return question.answer.model_validate(exchange.answer)
        caller = Caller(self._calls, exchange, question.prompt, question.seconds)
        outcome = await _Talk(question, exchange, caller, journal).outcome()
        exchange.finished_at = journal.clock()
        if isinstance(outcome, Failure):
            outcome.why = journal.clean("why", outcome.why)
            exchange.failure = Failure(**dict(outcome))
            why = "" if outcome.why in self._told else f": {outcome.why}"
            self._told.add(outcome.why)
            news = f"gave no answer ({question.stage}){why}"
        else:
            exchange.calls = [
                replace(call, input=cleaned(cleaned(call.input, valid_unicode), journal.clean))
                for turn in exchange.turns[::2]
                for call in calls_in(turn)[:CALLS_PER_TURN]
                if call.name != question.ending and question.remembers_calls
            ]
            exchange.answer, exchange.failure, exchange.turns = outcome.model_dump(), None, []
            self._note(exchange)
            news = f"answered ({question.stage})"
        journal.save(journal.run)  # first, so that an answer that was announced is never lost
        journal.progress(f"{question.role} {news}")
        return outcome

    def _note(self, exchange: Exchange) -> None:
        notes = self.journal.run.notes
        notes += [note for note in dict.fromkeys(exchange.notes) if note not in notes]

    def _exchange(self, question: Question[AnswerT]) -> Exchange:
        exchange = self.journal.run.exchanges.setdefault(
            question.key,
            Exchange(role=question.role, stage=question.stage, started_at=self.journal.clock()),
        )
        exchange.about = list(question.about)
        first_turn = question.prompt.shared + question.prompt.role
        opening = hashlib.sha256(first_turn.encode()).hexdigest()[:16]
        if exchange.opening != opening:
            exchange.opening, exchange.turns = opening, []
        if not exchange.turns and exchange.answer is None:
            exchange.notes = []
        return exchange


@dataclass(frozen=True)
class _Talk(Generic[AnswerT]):
    """One question, from where its exchange stands to an answer or a failure."""

    question: Question[AnswerT]
    exchange: Exchange
    caller: Caller
    journal: Journal

    async def outcome(self) -> AnswerT | Failure:
        """An answer that was sent back still counts if no better one came."""
        failed = partial(Unfinished, member=self.question.role, tries=[])
        try:
            return await self._converse()
        except TimeoutError:
            seconds = self.caller.reply_seconds
            why = f"No answer within {seconds:g} s. Try again, or raise the timeout."
            failure = failed(why=why, cause="timeout")
        except OverBudget as error:
            cause, usd = ("day_budget", error.usd) if error.daily else ("run_budget", 0)
            failure = failed(why=str(error), cause=cause, usd=usd)
        except Unavailable as error:
            failure = failed(why=str(error), cause="outage", retry_after=error.retry_after)
        except NoAnswer as error:
            failure = failed(why=str(error), cause="answer")
        except Refused as error:
            failure = failed(
                why=str(error), cause="too_long" if isinstance(error, TooLong) else "refused"
            )
        tries = self._tries(self.exchange.turns)
        if failure.cause in ("answer", "too_long"):
            self.exchange.turns = []
        for end in range(len(tries), 0, -1):
            if (answer := self._read(tries[:end])) is not None:
                return answer
        failure.tries = cleaned(tries, self.journal.clean)
        return failure

    async def _converse(self) -> AnswerT:
        turns = self.exchange.turns
        while True:
            if turns and turns[-1]["role"] == "assistant":
                turns.append({"role": "user", "content": await self._respond()})
            reply = await self.caller.reply()
            if (answer := self._answer_in([*turns, reply.message])) is not None:
                was_sent_back = any(self._answer_in([turn]) is not None for turn in turns)
                if was_sent_back or not self.question.objection(answer):
                    return answer
            turns.append(reply.message)
            self.journal.save(self.journal.run)

    def _answer_in(self, turns: Sequence[Message]) -> AnswerT | None:
        """The answer in the last turn."""
        return self._read(self._tries(turns)) if self._tries(turns[-1:]) else None

    def _tries(self, turns: Sequence[Message]) -> list[dict[str, Any]]:
        """The input of each call that was meant as the answer."""
        found: list[Any] = []
        for turn in (turn for turn in turns if turn["role"] == "assistant"):
            calls = calls_in(turn)
            found += [call.input for call in calls if call.name == self.question.ending]
            # Local models often write the call out as text.
            text = "".join(block.get("text", "") for block in turn["content"]).strip()
            with suppress(ValueError, RecursionError):
                found += (
                    [] if calls else [json.loads(text.removeprefix("```json").removesuffix("```"))]
                )
        usable = (f for f in found if isinstance(f, dict) and f and nested_within(f, MAX_NESTING))
        return [cleaned(fields, valid_unicode) for fields in usable]

    def _read(self, tries: Sequence[dict[str, Any]]) -> AnswerT | None:
        """The last try. An answer with the field `earlier_tries` gets the ones before it too."""
        kind, fields = self.question.answer, dict(tries[-1])
        if "earlier_tries" in kind.model_fields:
            fields["earlier_tries"] = list(tries[:-1])
        with suppress(ValueError, RecursionError):
            answer = kind.model_validate(fields)
            return kind.model_validate(cleaned(answer.model_dump(), self.journal.clean))
        return None

    async def _respond(self) -> list[dict[str, Any]]:
        """What follows a reply with no final answer: tool results, a repair or a reminder.

        Instructions stand beside the results, as a model distrusts those that stand in one.
        """
        question, turns = self.question, self.exchange.turns
        calls = calls_in(turns[-1])
        if (answer := self._answer_in(turns)) is not None:
            faults = question.objection(answer) or REMINDER
            errors = [_result(call, faults, True) for call in calls]
            return [*(errors or [_text(faults)]), _text(question.repair)]
        last = f"That was your last tool turn. Call `{question.ending}` now, with what you have."
        turns_left = question.tool_turns - len(turns) // 2
        may_look = turns_left > 0 and not self._was_told(last)
        if not (calls and may_look) or any(call.name == question.ending for call in calls):
            return self._reminder(calls)
        room = self.caller.room - CLOSING_TOKENS
        chars = max(0, min(RESULT_CHARS, room * DENSE_BYTES_PER_TOKEN // len(calls)))
        blocks = [await self._run(call, chars) for call in calls[:CALLS_PER_TURN]]
        blocks += [_result(call, "Too many calls at once.", True) for call in calls[len(blocks) :]]
        if turns_left > 1:
            if not (shortage := self._shortage()):
                return blocks
            self.exchange.notes.append(CUT_SHORT.format(shortage))
        return [*blocks, _text(last)]

    def _shortage(self) -> str | None:
        """What there is too little of for one more tool turn, and the remedy."""
        caller = self.caller
        if limit := caller.calls.budget.nearly_reached(caller.prompt):
            return f"the money was nearly spent. To give it more, raise limits.{limit}"
        if caller.room <= CLOSING_TOKENS:
            return "its context window was full"
        usual_turn = caller.timer.used / (len(caller.prompt.turns) // 2 + 1)
        if caller.timer.used + usual_turn >= self.question.seconds:
            return "its time was over"
        return None

    async def _run(self, call: ToolCall, size: int) -> dict[str, Any]:
        timer = self.caller.timer
        try:
            async with timer.limit(max(self.question.seconds - timer.used, QUICK_TOOL)):
                output = (await self.question.run_tool(call)).encode(errors="replace")
        except TimeoutError:
            return _result(call, "It was stopped, as your time is nearly over.", True)
        except (Refused, TooLarge) as error:
            return _result(call, str(error), True)
        cut = CUT if len(output) > size else ""
        return _result(call, output[:size].decode(errors="ignore") + cut, False)

    def _was_told(self, text: str) -> bool:
        return any(_text(text) in t["content"] for t in self.exchange.turns if t["role"] == "user")

    def _reminder(self, calls: Sequence[ToolCall]) -> list[dict[str, Any]]:
        ending = self.question.ending
        text = f"{REMINDER} Call `{ending}` now, with every field that it requires."
        if self._was_told(text):
            raise NoAnswer(
                f"The model did not hand in its result (the tool `{ending}`), even when reminded. "
                "Try again, or use a model that can call tools."
            )
        return [*(_result(call, self._fault(call), True) for call in calls), _text(text)]

    def _fault(self, call: ToolCall) -> str:
        if call.name == self.question.ending:
            try:
                self.question.answer.model_validate(call.input)
            except ValidationError as error:
                return "; ".join(f"{fault['loc']}: {fault['msg']}" for fault in error.errors())
        return "Not run."


def _result(call: ToolCall, content: str, failed: bool) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": failed}


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
