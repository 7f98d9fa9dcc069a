"""The calls of one conversation, and the mending of each slip that one more call can mend."""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from council_bot.domain.model_call import Message, Prompt, Reply, Usage
from council_bot.domain.run import Exchange, Run
from council_bot.errors import CouncilError, LoginFailed, Refused, ServerFault, TooLong, Unavailable
from council_bot.llm.budget import DENSE_BYTES_PER_TOKEN, Budget, prompt_tokens
from council_bot.llm.parsing import nested_within
from council_bot.llm.timer import Timer, timer_stopped
from council_bot.members.prices import fallback_of, takes_effort, window_of
from council_bot.retry import SHORT_WAIT, Retry

PAUSES = [0.5, 1, 2]
LONGEST_WAIT = 600  # seconds in all that one call waits for a rate limit
CACHE_WAIT_SECONDS = 20
REPLY_TIMEOUTS = 5  # how many times the timeout one reply may take
LONGEST_REPLY = 600  # seconds, unless the timeout itself is longer
SLIPS = 3  # in a row
MOST_REPLY_TOKENS = 64_000  # every listed model can write as many
MAX_NESTING = 32  # a report has six levels; a turn with hundreds could not be archived
SHORT_RESULT = 200  # characters; to cut such a result would gain nothing
CUT = "\n[Cut for length.]"
LEFT_OUT = "[The ticket has images, which could not be shown to you. Do not guess what they show.]"


class NoAnswer(CouncilError):
    """The model spoke, but said nothing that can be used."""


@dataclass(frozen=True)
class RunCalls:
    """What all calls of one run share."""

    run: Run
    context_tokens: int
    budget: Budget
    progress: Callable[[str], None]
    # By model and prefix. Each is set once the cache can be read, which is when a reply begins.
    first_calls: dict[tuple[str, str], asyncio.Event] = field(default_factory=dict)


class Caller:
    """What mended a slip stays in `prompt`, so it holds for the later calls too."""

    def __init__(self, calls: RunCalls, exchange: Exchange, prompt: Prompt, seconds: float) -> None:
        self.prompt = replace(prompt, turns=exchange.turns)
        self.timer = Timer()
        self.reply_seconds = max(seconds, min(seconds * REPLY_TIMEOUTS, LONGEST_REPLY))
        self.calls, self._exchange = calls, exchange
        self._cache_wait = min(CACHE_WAIT_SECONDS, seconds / 4)
        self._counted = 0  # the tokens of the conversation, as the API last gave them
        self._refusal = ""  # what the first model said, once another has taken over

    @property
    def room(self) -> int:
        """The tokens that the model's window still has for tool results."""
        prompt = self.prompt
        counted = self._counted or prompt_tokens(prompt, DENSE_BYTES_PER_TOKEN)
        used = max(counted, prompt_tokens(prompt))  # some local servers count only what is new
        return window_of(prompt.model, self.calls.context_tokens) - prompt.max_tokens - used

    async def reply(self) -> Reply:
        """The next reply that can be used. Raises `TimeoutError` if one takes too long."""
        slips, used = 0, self.timer.used
        while True:
            try:
                reply = await self._with_or_without_images()
            except TooLong:
                if _shorten(self._exchange.turns):
                    continue
                raise
            except Refused as error:
                if not self._refusal:
                    raise
                why = f"No usable answer: {self._refusal}, and {self.prompt.model} failed. {error}"
                raise Refused(why) from None
            self._counted = reply.usage.prompt_tokens + reply.usage.output_tokens
            if not nested_within(reply.message, MAX_NESTING):
                reply = replace(reply, problem="the reply was nested too deeply")
            if not reply.problem:
                return reply
            if (slips := slips + 1) > SLIPS or not self._mend(reply):
                raise NoAnswer(f"No usable answer: {reply.problem}. Try again.")
            self.timer.set_back(used)  # a reply that runs into its limit takes minutes

    def _mend(self, reply: Reply) -> bool:
        """False if there is nothing left to try."""
        prompt, seconds = self.prompt, self.reply_seconds
        match reply.slip:
            case "length":
                room = self.room + reply.usage.output_tokens  # that reply is not sent back
                more = min(prompt.max_tokens, MOST_REPLY_TOKENS - prompt.max_tokens, room)
                self.prompt = replace(prompt, max_tokens=prompt.max_tokens + max(0, more))
                self.reply_seconds += max(0, min(seconds, LONGEST_REPLY - seconds))
                return prompt.max_tokens < MOST_REPLY_TOKENS
            case "window" if not _shorten(self._exchange.turns):
                raise TooLong(f"No usable answer: {reply.problem}. Lower `limits.context_tokens`.")
            case "refusal":
                if self._refusal or not (other := fallback_of(prompt.model)):
                    return False
                effort = prompt.effort if takes_effort(other) else None
                self.prompt = replace(prompt, model=other, effort=effort)
                self._refusal = reply.problem or ""
                role = self._exchange.role
                self._exchange.notes += [f"{prompt.model} refused as {role}, so {other} answered."]
        return True

    async def _with_or_without_images(self) -> Reply:
        prompt = self.prompt
        try:
            return await self._with_retries(prompt)
        except (LoginFailed, TooLong):
            raise
        except (Refused, ServerFault):  # some local servers answer an image with status 500
            if not prompt.images or self._counted:
                raise
        plain = replace(prompt, images=(), shared=f"{LEFT_OUT}\n\n{prompt.shared}")
        reply = await self._with_retries(plain)
        self.prompt = plain  # only this answer shows that the images were the cause
        names = ", ".join(image.name for image in prompt.images)
        note = f"Not read from the ticket: {names} ({prompt.model} did not accept the images)."
        self._exchange.notes.append(note)
        return reply

    async def _with_retries(self, prompt: Prompt) -> Reply:
        exchange, waited = self._exchange, 0.0
        prefix = repr(replace(prompt, model="", effort=None, max_tokens=0, turns=()))
        digest = hashlib.sha256(prefix.encode()).hexdigest()[:16]
        if exchange.prefix != digest:
            exchange.prefix, exchange.turns[:] = digest, map(_without_thinking, exchange.turns)

        async def wait(seconds: float) -> None:
            nonlocal waited
            waited += seconds
            if seconds > SHORT_WAIT:
                self.calls.progress(f"{exchange.role} waits {seconds:g} s, as the model API asks")
            with timer_stopped():
                await asyncio.sleep(seconds)

        retry = Retry(PAUSES, longest=lambda: LONGEST_WAIT - waited, obeys_server=True)
        async with self.timer.limit(self.reply_seconds):
            return await retry.run(lambda: self._call(prompt), wait)

    async def _call(self, prompt: Prompt) -> Reply:
        """One call writes a prefix to the cache while the others wait, so that they can read it."""
        firsts, prefix = self.calls.first_calls, (prompt.model, prompt.shared)
        with timer_stopped(), suppress(TimeoutError):
            async with asyncio.timeout(self._cache_wait):
                while (first := firsts.get(prefix)) and not first.is_set():
                    await first.wait()
        first = firsts.setdefault(prefix, asyncio.Event())
        try:
            return await self.calls.budget.send(prompt, first.set, self._book)
        except Unavailable:
            if not first.is_set():
                del firsts[prefix]  # the next call takes its place
            raise
        finally:
            first.set()

    def _book(self, usage: Usage) -> None:
        self._exchange.usage += usage
        self.calls.run.usage += usage


def _shorten(turns: list[Message]) -> bool:
    """Cut the latest tool results, or else the earlier ones. False if all are short already."""
    for start in (-1, 0):
        blocks = (b for t in turns[start:] for b in t["content"] if b["type"] == "tool_result")
        results = [block for block in blocks if len(block["content"]) > SHORT_RESULT]
        size = max((len(result["content"]) for result in results), default=0) // 4
        for result in (each for each in results if len(each["content"]) > size):
            result["content"] = result["content"][:size] + CUT
        if results:
            turns[start:] = map(_without_thinking, turns[start:])
            return True
    return False


def _without_thinking(turn: Message) -> Message:
    """The API refuses a thinking block once anything before it has changed."""
    kept = [b for b in turn["content"] if b["type"] not in ("thinking", "redacted_thinking")]
    return turn | {"content": kept or [{"type": "text", "text": "(no reply)"}]}
