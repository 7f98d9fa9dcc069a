"""Fixing a user's work tree. Checks run on a copy, so a failed fix never touches their files."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from council_bot.council.history import History
from council_bot.council.run import Run
from council_bot.errors import Refused
from council_bot.fixing.checks import NO_CHECKS
from council_bot.fixing.draft import Draft
from council_bot.fixing.rounds import MAX_ROUNDS, given_up, is_settled, resolved_something
from council_bot.fixing.tasks import Task, for_finding
from council_bot.flows.guard import Guard
from council_bot.flows.iterate.workshop import workshop_for
from council_bot.flows.review.change import review_in_place
from council_bot.flows.review.subject import Subject
from council_bot.ports import Sandbox, WorkTree
from council_bot.reports import fixing


@dataclass(frozen=True)
class Workplace:
    """A work tree, with its change as it stood when it was read."""

    subject: Subject
    tree: WorkTree
    copy: Callable[[], AbstractContextManager[WorkTree]]


@dataclass
class LocalIteration:
    """The work tree is edited, and nothing is committed."""

    read: Callable[[], Workplace]
    sandbox: Sandbox
    target: str
    options: dict[str, Any]
    write: bool
    rounds: list[Run] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)
    reviews: list[Run] = field(default_factory=list)

    async def run(self, resumed: Run | None = None) -> Run:
        """Returns the last review."""
        review = None
        resumed = resumed if resumed and resumed.state != "done" else None
        while True:
            place = self.read()
            review = await self._review(place.subject, review, resumed)
            tasks = self._tasks(place.subject, review)
            if not (tasks and self._goes_on(review)):
                return review
            run = await self._round(place, review, tasks, resumed)
            if not any(fix.state == "applied" for fix in run.fixes):
                return review
            resumed = None

    async def _review(self, subject: Subject, earlier: Run | None, resumed: Run | None) -> Run:
        services = subject.services
        run = services.archive.load(resumed.earlier) if resumed and resumed.earlier else None
        run = run or services.new_run(target=self.target, options=self.options)
        history = History(subject.checkout.change, subject.source, earlier)
        await review_in_place(subject, run, history)
        self.reviews.append(run)
        return run

    def _tasks(self, subject: Subject, review: Run) -> list[Task]:
        assert review.verdict
        tried = given_up(self.rounds)
        concerns = (f for f in review.verdict.findings if f.type == "concern")
        return [for_finding(f, subject.source) for f in concerns if f.id not in tried]

    def _goes_on(self, review: Run) -> bool:
        assert review.verdict
        if not self.rounds:
            return True
        if is_settled(review.verdict.decision):
            return False
        if not resolved_something(self.rounds[-1], review.verdict):
            self.stops.append(fixing.no_progress("the work tree"))
        elif len(self.rounds) == MAX_ROUNDS:
            self.stops.append(fixing.out_of_rounds("The work tree"))
        return not self.stops

    async def _round(
        self, place: Workplace, review: Run, tasks: Sequence[Task], resumed: Run | None
    ) -> Run:
        services = place.subject.services
        run = resumed or services.new_run(
            kind="iterate", target=self.target, head=review.head, earlier=review.id
        )
        run.state, run.options = "running", self.options
        services.save(run, Guard())
        services.progress(f"Run {run.id}: fixing the work tree", run.id)
        try:
            await fix_in_place(place, run, tasks, self.sandbox, write=self.write)
        except asyncio.CancelledError:
            run.state = "cancelled"
            services.save(run, Guard())
            raise
        services.finish(run, Guard())
        self.rounds.append(run)
        return run


async def fix_in_place(
    place: Workplace, run: Run, tasks: Sequence[Task], sandbox: Sandbox | None, *, write: bool
) -> None:
    """With no sandbox, no check is run."""
    subject = place.subject
    settings = subject.council.auto_fix
    unusable = sandbox.unusable() if sandbox and settings.checks else None
    usable = sandbox if settings.checks and not unusable else None
    with place.copy() as copy:
        draft = Draft(place.tree.files, copy, subject.services.masker, settings)
        workshop = workshop_for(subject, run, draft, usable, Guard())
        obstacles = [*filter(None, [unusable]), *await workshop.fix(tasks)]
    if not draft.changes:
        return
    if write and not obstacles:
        obstacles = _write(draft, place.tree)
    if obstacles or not write:
        run.notes += [f"No file was changed. {obstacle}" for obstacle in obstacles]
        workshop.hold_back()
    elif not settings.checks:
        run.notes.append(f"The fixes are untested, as {NO_CHECKS}.")


def _write(draft: Draft, tree: WorkTree) -> list[str]:
    """Every file or none. Returns why none."""
    written = []
    try:
        for path, content in draft.changes.items():
            if tree.files.read(path) != draft.originals[path]:
                raise Refused(f"{path} was edited meanwhile. Run the command again.")
            tree.write(path, content)
            written.append(path)
    except Refused as error:
        for path in written:
            tree.write(path, draft.originals[path])
        return [str(error)]
    return []
