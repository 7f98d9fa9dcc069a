"""The document that a backtest is saved in, its figures, and a person's rulings on it."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import combinations
from math import comb, sqrt
from typing import Literal, NamedTuple

from pydantic import BaseModel

from council_bot.backtest.tracing import Case, LeftOut
from council_bot.domain.finding import Finding
from council_bot.domain.member import FailOn
from council_bot.domain.verdict import Decision
from council_bot.errors import ConfigError

Z = 1.96  # for an interval of 95%
SMALL_SAMPLE = 30
BY_CHANCE = 0.05

ANSWERS = {"caught": True, "missed": False, "undo": None}
_RULING = re.compile(r"([0-9a-f]{4,64})(?::([^=]+))?=(caught|missed|ignore|undo)")


class Result(BaseModel):
    """One preset's review of one case, and what the judge made of it."""

    preset: str
    run: str | None = None
    decision: Decision | None = None
    fail_on: FailOn = "reviewed"
    reason: str = ""
    findings: list[Finding] = []  # those that would have been published
    finished: bool = False  # trying again would change nothing
    problem: str = ""  # why it is not counted
    failed: bool = False  # the problem is an error, and not a spending limit
    judged_caught: bool | None = None
    finding: str | None = None  # the id of the one that describes the fault
    explanation: str = ""  # the judge's
    overruled: bool | None = None  # a person's answer, in place of the judge's
    review_usd: float = 0  # a call in flight counts with the most that it can cost
    judge_usd: float = 0
    seconds: float = 0
    notes: list[str] = []

    @property
    def caught(self) -> bool | None:
        return self.judged_caught if self.overruled is None else self.overruled

    @property
    def blocked(self) -> bool | None:
        """Whether the status would be red. None if what is missing might have changed that."""
        # One that ran out of money may block only because the verifier was never asked.
        if self.decision == "changes_requested" and (self.finished or self.failed):
            return True
        if self.decision == "reviewed" == self.fail_on:
            return True if self.finished else None
        return False if self.decision and not self.problem else None

    @property
    def cost_usd(self) -> float:
        return self.review_usd + self.judge_usd

    @property
    def catch(self) -> Finding | None:
        """The finding that describes the fault, if it was caught."""
        return next((f for f in self.findings if self.caught and f.id == self.finding), None)


class Trial(BaseModel):
    """A case with its reviews. All its text has secrets masked."""

    case: Case
    fix_diff: str = ""
    results: list[Result]  # one for each preset
    ignored: bool = False  # a person said that it is no fair case

    @property
    def is_overruled(self) -> bool:
        return self.ignored or any(result.overruled is not None for result in self.results)


class Backtest(BaseModel):
    """All that is known of one backtest. It is saved before and after each model call."""

    format: int = 1
    id: str
    created_at: datetime
    path: str
    name: str  # the repository's folder, for a report that is passed on
    since: datetime
    limit: int
    controls: int | None
    presets: list[str]
    max_usd: float
    usd_per_run: float
    usd_per_day: float | None = None
    first_round_usd: float | None = None  # of one review: an estimate, which only a dry run makes
    stopped_at: Literal["cap", "day"] | None = None  # the spending limit that ended its last run
    interruptions: int = 0  # runs that began and did not end
    trials: list[Trial]
    left_out: list[LeftOut] = []
    searched: int = 0
    notes: list[str] = []

    @property
    def results(self) -> list[Result]:
        return [result for trial in self.trials for result in trial.results]

    @property
    def cost_usd(self) -> float:
        return sum(result.cost_usd for result in self.results)

    @property
    def started(self) -> bool:
        return any(result.run for result in self.results)

    @property
    def most_usd(self) -> float:
        """The most that it can still cost."""
        return max(0, min(self.max_usd - self.cost_usd, len(self.pending) * self.usd_per_run))

    @property
    def first_rounds_usd(self) -> float | None:
        """An estimate for the reviews that are not finished."""
        return self.first_round_usd and self.first_round_usd * len(self.pending)

    @property
    def pending(self) -> list[tuple[Trial, Result]]:
        """The reviews that a further run would work on."""
        return [
            (trial, result)
            for trial in self.trials
            for result in trial.results
            if not (trial.ignored or result.finished or result.overruled is not None)
        ]

    def counted(self, kind: Literal["fault", "control"]) -> Iterator[Trial]:
        """The trials of that kind that no person has told it to ignore."""
        return (t for t in self.trials if t.case.kind == kind and not t.ignored)


class Share(NamedTuple):
    """Only reviews with a known outcome count."""

    hits: int
    total: int

    @classmethod
    def of(cls, outcomes: list[bool | None]) -> "Share":
        return cls(outcomes.count(True), len(outcomes) - outcomes.count(None))

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's, which stays honest for few cases and for a share of none or all."""
        if not self.total:
            return None
        middle = self.hits + Z**2 / 2
        spread = Z * sqrt(self.hits * (self.total - self.hits) / self.total + Z**2 / 4)
        weight = self.total + Z**2
        return max(0, (middle - spread) / weight), min(1, (middle + spread) / weight)


class Score(NamedTuple):
    """One preset's figures."""

    preset: str
    caught: Share
    blocked: Share
    not_counted: int
    cost_usd: float  # with the judge
    reviews: list[Result]  # those that count


class Comparison(NamedTuple):
    """Two presets, on the faults that have an outcome for both."""

    first: str
    second: str
    faults: int
    only_first: int
    only_second: int

    @property
    def may_be_chance(self) -> bool:
        """By a two-sided sign test."""
        differ, fewer = self.only_first + self.only_second, min(self.only_first, self.only_second)
        return bool(2 * sum(comb(differ, n) for n in range(fewer + 1)) / 2**differ > BY_CHANCE)


def scores(backtest: Backtest) -> list[Score]:
    """One for each preset, in their order."""
    return [_score(backtest, column) for column in range(len(backtest.presets))]


def _score(backtest: Backtest, column: int) -> Score:
    faults = [trial.results[column] for trial in backtest.counted("fault")]
    controls = [trial.results[column] for trial in backtest.counted("control")]
    known = [r for r in faults if r.caught is not None]
    known += [r for r in controls if r.blocked is not None]
    return Score(
        preset=backtest.presets[column],
        caught=Share.of([result.caught for result in faults]),
        blocked=Share.of([result.blocked for result in controls]),
        not_counted=len(faults) + len(controls) - len(known),
        cost_usd=sum(trial.results[column].cost_usd for trial in backtest.trials),
        reviews=[result for result in known if result.decision],
    )


def comparisons(backtest: Backtest) -> list[Comparison]:
    """Each pair of presets that have a fault's outcome in common."""
    found, faults = [], list(backtest.counted("fault"))
    for (one, first), (other, second) in combinations(enumerate(backtest.presets), 2):
        pairs = [(trial.results[one].caught, trial.results[other].caught) for trial in faults]
        if both := [pair for pair in pairs if None not in pair]:
            only = both.count((True, False)), both.count((False, True))
            found.append(Comparison(first, second, len(both), *only))
    return found


def overrule(backtest: Backtest, ruling: str) -> None:
    """Put a person's word on a case in place of the judge's.

    `ruling` is COMMIT=ANSWER for every preset, or COMMIT:PRESET=ANSWER for one.
    """
    if not (match := _RULING.fullmatch("".join(ruling.lower().split()))):
        raise ConfigError(
            f"--overrule {ruling} cannot be read. Write COMMIT=caught, COMMIT=missed, "
            "COMMIT=ignore or COMMIT=undo. For one preset, write COMMIT:PRESET=caught."
        )
    commit, preset, answer = match.groups()
    trials = [trial for trial in backtest.trials if trial.case.change.commit.startswith(commit)]
    if len({trial.case.change.commit for trial in trials}) != 1:
        raise ConfigError(
            f"{'Several cases have' if trials else 'No case has'} a commit that starts with "
            f"{commit}. Give the commit of the change, not of its fix, as the report shows it."
        )
    if preset and preset not in backtest.presets:
        raise ConfigError(
            f"This backtest has no preset {preset}. Name one of {', '.join(backtest.presets)}."
        )
    if preset and answer == "ignore":
        raise ConfigError(f"A case is ignored for all presets. Write {commit}=ignore.")
    for trial in trials:
        if trial.case.kind == "control" and answer in ("caught", "missed"):
            raise ConfigError(
                f"{commit} is a control, which has no known fault. "
                f"If it does have one, leave it out with {commit}=ignore."
            )
        trial.ignored = answer == "ignore"
        for result in trial.results:
            if answer in ANSWERS and preset in (None, result.preset):
                result.overruled = ANSWERS[answer]
