"""Each case is reviewed with each preset, and then judged. What is finished is not asked again."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import date
from itertools import zip_longest
from typing import Literal

from council_bot.backtest.judge import judge
from council_bot.backtest.report import outcome
from council_bot.backtest.results import Backtest, Result, Trial
from council_bot.backtest.tracing import Case
from council_bot.domain.run import Run
from council_bot.domain.verdict import Failure
from council_bot.errors import CouncilError, OverBudget, TooLarge, Unavailable
from council_bot.ports import Reservation, SpendTracker
from council_bot.reports import words
from council_bot.reports.words import dollars
from council_bot.review.change import review_change
from council_bot.review.coverage import estimate
from council_bot.work.guard import Guard, together
from council_bot.work.review_input import ReviewInput
from council_bot.work.running import Standalone, running
from council_bot.work.services import Services

REVIEWS_AT_ONCE = 4
ESTIMATED_CASES = 3
OUT_OF_MONEY = ("run_budget", "day_budget")

# It is given a case, but passes on only the two commits of its change.
Prepare = Callable[[Services, Case, str], ReviewInput]


@dataclass(frozen=True)
class Allowance:
    ceiling: float  # the cost that the result may reach, with the judge
    reduced: bool  # the backtest's cap leaves less than a review's own limit


class Allowances:
    """One cap for all the reviews of a backtest.

    A review sets its whole limit aside before it starts. So reviews that run side by side cannot
    pass the cap together, and none is cut short by what another has only reserved.
    """

    def __init__(self, backtest: Backtest) -> None:
        self._backtest = backtest
        self._running: dict[int, tuple[Result, float]] = {}  # each with the cost that it may reach
        self._turnstile = asyncio.Lock()  # first come, first served
        self._ended = asyncio.Event()

    @asynccontextmanager
    async def of(self, result: Result) -> AsyncIterator[Allowance]:
        """Wait for a turn and for money. It is reduced only for a review that runs alone."""
        full = self._backtest.usd_per_run
        async with self._turnstile:
            while self._running and (len(self._running) >= REVIEWS_AT_ONCE or self._free() < full):
                self._ended.clear()
                await self._ended.wait()
            allowed = max(0, min(full, self._free()))
            self._running[id(result)] = (result, result.cost_usd + allowed)
        try:
            yield Allowance(result.cost_usd + allowed, allowed < full)
        finally:
            del self._running[id(result)]
            self._ended.set()

    def _free(self) -> float:
        set_aside = sum(most - result.cost_usd for result, most in self._running.values())
        return self._backtest.max_usd - self._backtest.cost_usd - set_aside


@dataclass
class Metered:
    """A `SpendTracker` that tells of each booking at once, so that a crash forgets no call."""

    spending: SpendTracker
    book: Callable[[float], None]
    max_usd: float | None  # set where the backtest's cap is nearer than the run's own limit

    def reserve(self, wanted: Reservation, account_cap: float, day_cap: float) -> None:
        try:
            self.spending.reserve(wanted, account_cap, day_cap)
        except OverBudget as refusal:
            if refusal.daily or self.max_usd is None:
                raise
            why = f"The next model call could pass the cap of {dollars(self.max_usd)}."
            raise OverBudget(f"{why} Raise --max-usd.", daily=False) from None
        self.book(wanted.usd)

    def settle(self, reservation: Reservation, usd: float) -> None:
        self.spending.settle(reservation, usd)
        self.book(usd - reservation.usd)

    def spent(self, day: date) -> float:
        return self.spending.spent(day)

    def spent_on(self, account: str) -> float:
        return self.spending.spent_on(account)


@dataclass
class Backtester:
    backtest: Backtest
    services: Services  # with an archive for backtests alone
    prepare: Prepare
    save: Callable[[], None]
    stopped: str = ""  # why no further review starts

    async def run(self) -> None:
        """Review and judge all that is pending, until a spending limit stops it."""
        self.backtest.stopped_at = None
        self.backtest.interruptions += 1  # counted first, as a crash cannot count itself
        allowances = Allowances(self.backtest)
        pending, ended = _in_turns(self.backtest.pending), 0
        spent = self.backtest.cost_usd  # without what the running reviews have reserved

        async def one(trial: Trial, result: Result) -> None:
            nonlocal ended, spent
            before = result.cost_usd
            async with allowances.of(result) as allowed:
                if self.stopped:
                    return
                await self._try(trial, result, allowed)
            ended, spent = ended + 1, spent + result.cost_usd - before
            self.services.progress(
                f"[{ended}/{len(pending)}] {trial.case.kind} "
                f"{words.short(trial.case.change.commit)}, {result.preset}: "
                f"{outcome(trial, result).text.lower()}. "
                f"Spent so far: {words.dollars(spent)}. {result.problem}".strip()
            )

        await together(*(one(*each) for each in pending))
        self.backtest.interruptions -= 1
        self.save()

    def first_round_usd(self) -> float | None:
        """An estimate for the average review, from a few cases of different sizes."""
        cases = sorted((trial.case for trial in self.backtest.trials), key=lambda c: c.lines)
        count = min(ESTIMATED_CASES, len(cases))
        sample = [cases[len(cases) * (2 * n + 1) // (2 * count)] for n in range(count)]
        try:
            usd = sum(
                estimate(self.prepare(self.services, case, preset)).first_round_usd
                for case in sample
                for preset in self.backtest.presets
            )
        except (TooLarge, Unavailable):
            return None
        return usd / (count * len(self.backtest.presets)) if count else None

    async def _try(self, trial: Trial, result: Result, allowed: Allowance) -> None:
        result.problem, result.failed = "It was stopped before its end.", False
        try:
            answered = await self._review(trial, result, allowed)
            if trial.case.fix and result.decision != "incomplete":
                answered &= await self._judge(trial, result, allowed)
            result.finished = answered or bool(result.judged_caught)
        except CouncilError as error:
            result.problem, result.failed = self.services.masker.mask(str(error)), True
            result.finished = isinstance(error, TooLarge)
        self.save()

    async def _review(self, trial: Trial, result: Result, allowed: Allowance) -> bool:
        """Whether every member answered."""
        services = self._paying(result, "review_usd", allowed)
        inputs = await asyncio.to_thread(self.prepare, services, trial.case, result.preset)
        run = services.sound_run(result.run) if result.run else None
        if run and run.plan and not inputs.fits(run, resuming=True):
            run.exchanges, run.state = {}, "running"  # the settings have changed
        if run is None:
            run = services.new_run(target=f"{self.backtest.name} at {trial.case.change.commit}")
            result.run = run.id = result.run or run.id  # its spending is booked under this id
            self.save()
        if run.state != "done" or _failures(run):
            for exchange in run.exchanges.values():
                exchange.failure = None  # this try may not come to the same question
            await review_change(Standalone(services), inputs, run)
        verdict, failures = words.verdict_of(run), _failures(run)
        result.decision, result.seconds = verdict.decision, run.usage.seconds
        result.reason, result.fail_on = verdict.reason, inputs.plan.fail_on
        result.findings = [f for f in verdict.findings if f.type != "approval"]
        result.notes = [*run.notes, *filter(None, [verdict.not_run])]
        unread = [f"{f.path} was not read: {f.why}" for f in verdict.files if f.state == "unread"]
        result.problem = unread[0] if unread else ""
        if result.decision == "incomplete":
            result.problem = verdict.reason
        if failures:
            self._give_up(result, failures[0], allowed)
        return not failures

    async def _judge(self, trial: Trial, result: Result, allowed: Allowance) -> bool:
        """Whether it has a ruling."""
        services, caught = self._paying(result, "judge_usd", allowed), False
        if result.findings:
            name = f"{result.run}-judge"
            run = services.sound_run(name) or Run(
                id=name, kind="consult", created_at=services.clock(), target=str(result.run)
            )
            model = services.config.council.model
            with running(Standalone(services), run):
                talk = services.conversations(run, Guard())
                ruling = await judge(talk, model, trial, result.findings)
            if isinstance(ruling, Failure):
                self._give_up(result, ruling, allowed)
                return False
            caught, result.finding = ruling.caught, ruling.finding
            result.explanation = ruling.explanation
        if caught or not result.problem:  # else the part that is missing might have caught it
            result.judged_caught, result.problem, result.failed = caught, "", False
        return True

    def _give_up(self, result: Result, failure: Failure, allowed: Allowance) -> None:
        result.problem = f"The {failure.member} gave no answer. {failure.why}"
        result.failed = failure.cause not in OUT_OF_MONEY
        at_the_cap = failure.cause == "run_budget" and allowed.reduced
        if at_the_cap or failure.cause == "day_budget":
            self.stopped = failure.why
            self.backtest.stopped_at = "cap" if at_the_cap else "day"

    def _paying(
        self, result: Result, account: Literal["review_usd", "judge_usd"], allowed: Allowance
    ) -> Services:
        """Services for one run, which cannot take the result's cost past its allowance."""

        def book(usd: float) -> None:
            setattr(result, account, round(getattr(result, account) + usd, 9))
            self.save()

        backtest, config = self.backtest, self.services.config
        cap = getattr(result, account) + allowed.ceiling - result.cost_usd
        limits = config.limits.model_copy(update={"usd_per_run": min(backtest.usd_per_run, cap)})
        nearer = backtest.max_usd if allowed.reduced else None
        return replace(
            self.services,
            config=config.model_copy(update={"limits": limits}),
            spending=Metered(self.services.spending, book, nearer),
            progress=lambda message, run_id=None: None,
        )


def _failures(run: Run) -> list[Failure]:
    """Silent members, and any other step that the money did not reach."""
    others = (exchange.failure for exchange in run.exchanges.values())
    unpaid = [failure for failure in others if failure and failure.cause in OUT_OF_MONEY]
    return [*unpaid, *words.verdict_of(run).failed_members]


def _in_turns(pending: list[tuple[Trial, Result]]) -> list[tuple[Trial, Result]]:
    """A fault, then a control, each with all its presets: a cap then leaves a fair sample."""
    kinds: dict[str, dict[int, list[tuple[Trial, Result]]]] = {}
    for trial, result in pending:
        kinds.setdefault(trial.case.kind, {}).setdefault(id(trial), []).append((trial, result))
    turns = zip_longest(*(cases.values() for cases in kinds.values()))
    return [each for turn in turns for case in turn for each in case or ()]
