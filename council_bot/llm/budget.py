"""Model calls under the money caps: the most that a call can cost is reserved before it is made."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from council_bot.config.operator import Price
from council_bot.domain.model_call import Prompt, Reply, Usage
from council_bot.errors import CutShort, OverBudget, Refused, Unavailable
from council_bot.llm.timer import timer_stopped
from council_bot.members.prices import cost, price_of
from council_bot.ports import Clock, Model, Reservation, SpendTracker

BYTES_PER_TOKEN = 3  # for sharing out a context window
DENSE_BYTES_PER_TOKEN = 2  # for what must fit into a window, as code can be dense
USUAL_BYTES_PER_TOKEN = 2.5  # for an estimate of the cost
FRAMING_TOKENS = 500  # what the API adds around tools and turns
IMAGE_TOKENS = 4_900  # the API scales an image down to at most 4,784; the rest is for its name
CALLS_AT_ONCE = 32
SHORT_ANSWER_TOKENS = 4_000
MOST_TOKENS_A_SECOND = 400  # more than any hosted model is known to write


def tokens_in(text: str) -> int:
    return int(len(text.encode(errors="replace")) / USUAL_BYTES_PER_TOKEN) + 1


def prompt_tokens(prompt: Prompt, bytes_per_token: int = BYTES_PER_TOKEN) -> int:
    rest = [[vars(tool) for tool in prompt.tools], prompt.turns]
    opening = (prompt.system, prompt.shared, prompt.guide, prompt.role)
    texts = (*opening, json.dumps(rest, ensure_ascii=False))
    written = sum(len(text.encode(errors="replace")) // bytes_per_token + 1 for text in texts)
    return written + len(prompt.images) * IMAGE_TOKENS + FRAMING_TOKENS


def most_it_can_cost(prompt: Prompt, prices: Mapping[str, Price], counted: int = 0) -> float:
    """No text has more tokens than bytes. `counted` is the API's count of a prompt like it."""
    tokens = prompt_tokens(prompt, 1)
    if counted:
        beside_shared = prompt_tokens(replace(prompt, shared=""), 1)
        # Some local servers count only what is new.
        tokens = min(tokens, max(counted + beside_shared, prompt_tokens(prompt)))
    price = price_of(prompt.model, prices, tokens)
    return max(
        cost(Usage(cache_write_tokens=tokens, output_tokens=prompt.max_tokens), price),
        cost(Usage(input_tokens=tokens, output_tokens=prompt.max_tokens), price),
    )


@dataclass
class Budget:
    model: Model
    spending: SpendTracker
    clock: Clock
    prices: Mapping[str, Price]
    account: str
    caps: tuple[float, float]  # for the account, and for the day
    before_a_call: Callable[[], None]
    run_id: str

    def __post_init__(self) -> None:
        self._turnstile = asyncio.Lock()  # first come, first served, so the riskiest part is first
        self._waiting = 0
        self._in_flight: list[Reservation] = []
        self._landed = asyncio.Event()
        self._counted: dict[tuple[str, str], int] = {}  # tokens, by model and shared text

    async def send(
        self, prompt: Prompt, on_start: Callable[[], None], on_spent: Callable[[Usage], None]
    ) -> Reply:
        try:
            reservation = await self._reserve(prompt)
        except OverBudget:
            if not prompt.turns or prompt.max_tokens <= SHORT_ANSWER_TOKENS:
                raise
            # A short answer saves what was paid for so far.
            prompt = replace(prompt, max_tokens=SHORT_ANSWER_TOKENS)
            reservation = await self._reserve(prompt)
        # A call that is abandoned is still billed, for an amount that we never learn.
        spent = Usage(cost_usd=reservation.usd, interrupted_calls=1)
        began = asyncio.get_running_loop().time()
        try:
            reply = await self.model.send(prompt, on_start)
            spent = self._priced(prompt, reply.usage)
            self._counted.setdefault((prompt.model, prompt.shared), reply.usage.prompt_tokens)
            return reply
        except CutShort as error:
            if error.tokens:  # the input is known, and the time bounds the output
                seconds = asyncio.get_running_loop().time() - began
                most = min(prompt.max_tokens, seconds * MOST_TOKENS_A_SECOND)
                unseen = Usage(output_tokens=int(most), interrupted_calls=1)
                spent = self._priced(prompt, Usage(**error.tokens) + unseen)
            raise
        except (Refused, Unavailable):
            spent = Usage()
            raise
        finally:
            self._in_flight.remove(reservation)
            self._landed.set()
            on_spent(spent)
            with suppress(Unavailable):  # then it stays booked, which errs on the safe side
                self.spending.settle(reservation, spent.cost_usd)

    def nearly_reached(self, prompt: Prompt) -> str | None:
        """The name of a limit that may pay for no more than an answer in each open conversation.

        Calls can wait for each other, so only two need their whole reservation: this one, and
        one that follows the answers, such as the verifier's.
        """
        usual = Usage(cache_read_tokens=prompt_tokens(prompt), output_tokens=SHORT_ANSWER_TOKENS)
        others = self._priced(prompt, usual).cost_usd * (self._waiting + len(self._in_flight))
        reserved = sum(reservation.usd for reservation in self._in_flight)
        needed = 2 * self._most(prompt) + others - reserved
        for_the_account, for_the_day = self.caps
        with suppress(Unavailable):
            if for_the_account - self.spending.spent_on(self.account) < needed:
                return "usd_per_run" if self.account == self.run_id else "usd_per_build"
            if for_the_day - self.spending.spent(self.clock().date()) < needed:
                return "usd_per_day"
        return None

    def _most(self, prompt: Prompt) -> float:
        counted = self._counted.get((prompt.model, prompt.shared), 0)
        return most_it_can_cost(prompt, self.prices, counted)

    def _priced(self, prompt: Prompt, used: Usage) -> Usage:
        price = price_of(prompt.model, self.prices, used.prompt_tokens)
        return used.model_copy(update={"cost_usd": cost(used, price)})

    async def _reserve(self, prompt: Prompt) -> Reservation:
        self._waiting += 1
        try:
            with timer_stopped():
                async with self._turnstile:
                    while not (reservation := self._try(self._most(prompt))):
                        self._landed.clear()
                        await self._landed.wait()
        finally:
            self._waiting -= 1
        self._in_flight.append(reservation)
        return reservation

    def _try(self, usd: float) -> Reservation | None:
        if len(self._in_flight) >= CALLS_AT_ONCE:
            return None
        self.before_a_call()
        reservation = Reservation(self.account, self.clock().date(), usd, self.run_id)
        try:
            self.spending.reserve(reservation, *self.caps)
        except OverBudget:
            # Calls in flight hold more than they will cost, so wait before giving up.
            if self._in_flight:
                return None
            raise
        return reservation
