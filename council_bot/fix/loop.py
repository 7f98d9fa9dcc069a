"""The fix loop: review, fix and review again, until it is approved or stops getting better."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from council_bot.domain.run import Run
from council_bot.fix import report
from council_bot.fix.tasks import Task, for_finding, given_up, is_settled, resolved_something
from council_bot.reports.words import verdict_of
from council_bot.review.publishing import ReviewResult
from council_bot.work.command_words import IterateWords, as_id
from council_bot.work.review_input import ReviewInput

_Input = TypeVar("_Input", bound=ReviewInput)


@dataclass
class FixLoop(ABC, Generic[_Input]):
    """A subclass says where the code is: in pull requests, or in a work tree."""

    words: IterateWords = field(default_factory=IterateWords, kw_only=True)  # after the command
    stops: list[str] = field(default_factory=list, init=False)  # why it ended without approval
    notes: list[str] = field(default_factory=list, init=False)  # what it left alone on purpose

    async def run(self) -> ReviewResult:
        result = await self.review()
        while await self.fix(result):
            result = await self.review()
        return result

    async def fix(self, result: ReviewResult) -> bool:
        """One round for each review that needs one. True if any code was changed."""
        self.stops, self.notes, changed = [], [], False
        for review in result.outcome.runs:
            if not (review.verdict and (inputs := self.inputs_of(result, review))):
                continue
            rounds = self.applied_rounds(inputs)
            tasks = [task for task in self.tasks(inputs, review) if task.id not in given_up(rounds)]
            last = next((run for run in rounds if run.patch.commit in (None, review.head)), None)
            if not tasks or (last and is_settled(review.verdict.decision)):
                continue
            if last and not resolved_something(last, review.verdict):
                where = review.pull.ref.label if review.pull else "the work tree"
                self.stops.append(report.no_progress(where))
            else:
                changed |= await self.round(inputs, tasks)
        return changed

    def tasks(self, inputs: _Input, review: Run) -> list[Task]:
        findings = verdict_of(review).findings
        if ids := set(map(as_id, self.words.ids)):
            return [for_finding(each, inputs.source) for each in findings if each.id in ids]
        # An analyzer's finding with no file is about the analyzer, which no edit can fix.
        fixable = (f for f in findings if f.type == "concern" and (f.file or not f.analyzer))
        return [for_finding(finding, inputs.source) for finding in fixable]

    @abstractmethod
    async def review(self) -> ReviewResult: ...

    @abstractmethod
    def inputs_of(self, result: ReviewResult, review: Run) -> _Input | None:
        """The change that the review read. None if it could not be fetched."""

    @abstractmethod
    def applied_rounds(self, inputs: _Input) -> list[Run]:
        """This request's rounds that changed the reviewed code, newest first."""

    @abstractmethod
    async def round(self, inputs: _Input, tasks: Sequence[Task]) -> bool:
        """Make the fixes, unless the rounds are used up. True if the code was changed."""
