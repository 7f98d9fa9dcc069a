"""Fixing a user's work tree. Checks run on a copy, so a failed fix never touches their files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from council_bot.council.history import History
from council_bot.domain.run import Run
from council_bot.errors import Refused
from council_bot.fix import report
from council_bot.fix.checks import NO_CHECKS, why_no_checks
from council_bot.fix.draft import Draft
from council_bot.fix.loop import FixLoop
from council_bot.fix.prompts import Background
from council_bot.fix.runner import FixRunner, checks_for
from council_bot.fix.tasks import MAX_ROUNDS, Task, for_instruction
from council_bot.ports import WorkTree
from council_bot.reports.layout import single_outcome
from council_bot.review.change import review_in_place
from council_bot.review.publishing import ReviewResult
from council_bot.work.command_words import find_finding, ids_in
from council_bot.work.review_input import ReviewInput
from council_bot.work.running import Standalone, running


@dataclass(frozen=True)
class LocalTarget:
    """A work tree, with its change as it stood when it was read."""

    inputs: ReviewInput
    tree: WorkTree


@dataclass
class LocalIteration(FixLoop[ReviewInput]):
    """The work tree is edited, and nothing is committed."""

    read: Callable[[], LocalTarget]
    target: str
    options: dict[str, Any]
    write: bool
    resumed: Run | None = None  # an unfinished round
    rounds: list[Run] = field(default_factory=list)
    reviews: list[Run] = field(default_factory=list)

    async def review(self) -> ReviewResult:
        self._local = self.read()
        inputs, services = self._local.inputs, self._local.inputs.services
        sets_up = services.model and services.config.checks.setup
        if sets_up and not (self.reviews or self.resumed or why_no_checks(inputs)):
            # A setup that fails does so now, rather than after a review has been paid for.
            await checks_for(inputs, self._local.tree.files).set_up()
        earlier = self.resumed and self.resumed.earlier
        run = services.sound_run(earlier) if earlier else None
        run = run or services.new_run(target=self.target, options=self.options)
        last = self.reviews[-1] if self.reviews else None
        await review_in_place(inputs, run, History(inputs.checkout.change, inputs.source, last))
        self.reviews.append(run)
        return ReviewResult(single_outcome(run), [])

    def tasks(self, inputs: ReviewInput, review: Run) -> list[Task]:
        ids, instruction = self.words.ids, self.words.instruction
        for name in () if self.rounds else (*ids, *ids_in(instruction)):
            find_finding([review], name)
        asked = [for_instruction()] if instruction and not (ids or self.rounds) else []
        return super().tasks(inputs, review) + asked

    def inputs_of(self, result: ReviewResult, review: Run) -> ReviewInput:
        return self._local.inputs

    def applied_rounds(self, inputs: ReviewInput) -> list[Run]:
        return self.rounds[::-1]

    async def round(self, inputs: ReviewInput, tasks: Sequence[Task]) -> bool:
        if len(self.rounds) == MAX_ROUNDS:
            self.stops.append(report.out_of_rounds("The work tree"))
            return False
        services, review = inputs.services, self.reviews[-1]
        run = self.resumed or services.new_run(
            kind="iterate", target=self.target, head=review.head, earlier=review.id
        )
        self.resumed, run.options = None, self.options
        with running(Standalone(services), run):
            services.progress(f"Run {run.id}: fixing the work tree", run.id)
            instruction = self.words.instruction
            await fix_in_place(self._local, run, tasks, write=self.write, instruction=instruction)
        self.rounds.append(run)
        return run.patch.has("applied")


async def fix_in_place(
    local: LocalTarget,
    run: Run,
    tasks: Sequence[Task],
    *,
    write: bool,
    tested: bool = True,
    instruction: str = "",
) -> None:
    """Unless the fixes are to be `tested`, no check is run."""
    inputs, settings = local.inputs, local.inputs.council.auto_fix
    tested = tested and bool(settings.all_checks)
    unusable = inputs.services.sandbox.unusable() if tested else None
    owner, background = Standalone(inputs.services), Background(instruction)
    runner = FixRunner(owner, inputs, run, local.tree.files, tested and not unusable, background)
    obstacles = [*filter(None, [unusable]), *await runner.fix(tasks)]
    if not runner.draft.changes:
        return
    run.patch.dry_run = not (write or obstacles)
    if write and not obstacles:
        obstacles = _write(runner.draft, local.tree)
    if obstacles or not write:
        run.notes += [f"No file was changed. {obstacle}" for obstacle in obstacles]
        runner.hold_back()
    elif not settings.all_checks:
        run.notes.append(f"The fixes are untested, because {NO_CHECKS}.")


def _write(draft: Draft, tree: WorkTree) -> list[str]:
    """Write every changed file, or write none and return the reason."""
    written = []
    try:
        # Deletions come last, as a renamed file takes its mode from the old one.
        for path, content in sorted(draft.changes.items(), key=lambda item: item[1] is None):
            if tree.files.read(path) != draft.originals[path]:
                raise Refused(f"{path} was edited during the run. Run the command again.")
            tree.write(path, content)
            written.append(path)
    except Refused as error:
        for path in written:
            tree.write(path, draft.originals[path])
        return [str(error)]
    return []
