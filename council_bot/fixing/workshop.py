"""Making a round's fixes. Each one is proved by the checks, or taken back on its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from council_bot.council.material import quoted
from council_bot.council.run import Run
from council_bot.council.verdict import Failure, Fix, FixState
from council_bot.errors import Refused, TooLarge
from council_bot.fixing import prompts
from council_bot.fixing.checks import Checks, failure_text
from council_bot.fixing.draft import Changes, Draft
from council_bot.fixing.editor import Editor
from council_bot.fixing.tasks import RED_CI, Task

MAX_FIXER_TASKS = 20
WHY_CHARS = 300
_REPLACEMENTS = "replacements"


@dataclass(frozen=True)
class Workshop:
    """Outcomes go to `run.fixes` and edits to `run.edits`, from which a resumed round goes on."""

    run: Run
    draft: Draft
    checks: Checks | None
    editor: Editor | None  # None with no model
    save: Callable[[], None]
    on_failure: Callable[[], None]  # may raise, to put the round off through an outage

    async def fix(self, tasks: Sequence[Task]) -> None:
        self.draft.replay(self.run.edits.values())
        settled = {fix.finding for fix in self.run.fixes}
        waiting = [task for task in tasks if task.id not in settled]
        if ready := [task for task in waiting if task.edit]:
            await self._replace(ready)
        for_a_model = [task for task in tasks if not task.edit]
        for place, task in enumerate(for_a_model):
            if task not in waiting:
                continue
            if self.editor is None:
                self._settle(task, "skipped", "Fixing it needs a model.")
            elif place >= MAX_FIXER_TASKS:
                self._settle(task, "skipped", f"A round takes {MAX_FIXER_TASKS} fixes at most.")
            else:
                await self._have_fixed(task, self.editor)
        self.save()

    async def _replace(self, tasks: Sequence[Task]) -> None:
        """All at once, as the checks may be slow; one by one only if that breaks them."""
        apart, twins = self._apart(tasks)
        # From the bottom up, so that no edit moves the lines of the next.
        apart.sort(key=lambda task: -((task.edit and task.edit.line) or 0))
        start = dict(self.draft.changes)
        outcomes = {task.id: self._try(task) for task in apart}
        if len(apart) > 1 and await self._broken(start):
            self.draft.restore(start)
            for task in apart:
                before = dict(self.draft.changes)
                outcomes[task.id] = self._try(task)
                await self._prove(task, before, outcomes)
        elif apart:
            await self._prove(apart[0], start, outcomes)
        landed = [task for task in apart if outcomes[task.id].state == "applied"]
        self.run.edits[_REPLACEMENTS] = {task.id: task.edit for task in landed if task.edit}
        for task in tasks:
            twin = twins.get(task.id, task)
            outcome = outcomes[twin.id].model_copy(update={"finding": task.id})
            if twin.edit != task.edit:
                why = f"It is on the same lines as {twin.id}."
                outcome = Fix(finding=task.id, state="skipped", why=why)
            self.run.fixes.append(outcome)

    def _apart(self, tasks: Sequence[Task]) -> tuple[list[Task], dict[str, Task]]:
        """The tasks whose lines no weightier one touches, and for each other the one that does."""
        owners: dict[tuple[str, int], Task] = {}
        apart, twins = [], {}
        for task in tasks:
            edit = task.edit
            assert edit and edit.line and edit.old is not None
            lines = [(edit.path, edit.line + n) for n in range(edit.old.count("\n") + 1)]
            if owner := next((owners[line] for line in lines if line in owners), None):
                twins[task.id] = owner
            else:
                owners |= dict.fromkeys(lines, task)
                apart.append(task)
        return apart, twins

    def _try(self, task: Task) -> Fix:
        assert task.edit
        try:
            self.draft.apply(task.edit)
        except (Refused, TooLarge) as error:
            return Fix(finding=task.id, state="skipped", why=str(error))
        return Fix(finding=task.id, state="applied", why=task.title)

    async def _prove(self, task: Task, before: Changes, outcomes: dict[str, Fix]) -> None:
        if why := await self._broken(before):
            self.draft.restore(before)
            outcomes[task.id] = Fix(finding=task.id, state="fix-failed", why=why)

    async def _have_fixed(self, task: Task, editor: Editor) -> None:
        before = self._without(task)
        text = task.text
        if task.id == RED_CI and not (text := await self._reproduced()):
            return self._settle(
                task, "skipped", "The checks pass here, so they do not reproduce it."
            )
        answer = await editor.work(task.id, "fixer", f"{prompts.FIX}\n{text}")
        state: FixState
        if isinstance(answer, Failure):
            self.on_failure()
            state, why = "fix-failed", answer.why
        elif self.draft.changes == before:
            state, why = "skipped", answer.summary or "The fixer changed nothing."
        elif broken := await self._broken(before, all_must_pass=task.id == RED_CI):
            state, why = "fix-failed", broken
        else:
            return self._settle(task, "applied", answer.summary)
        self.draft.restore(before)
        self.run.edits.pop(task.id, None)
        return self._settle(task, state, why)

    def _without(self, task: Task) -> Changes:
        """The draft as it was before this task, which a dead worker may have left half done."""
        now = dict(self.draft.changes)
        if not self.run.edits.get(task.id):
            return now
        self.draft.restore({})
        self.draft.replay(edits for key, edits in self.run.edits.items() if key != task.id)
        before = dict(self.draft.changes)
        self.draft.restore(now)
        return before

    async def _reproduced(self) -> str:
        results = await self.checks.before() if self.checks else []
        return "\n".join(quoted(failure_text(result)) for result in results if not result.passed)

    async def _broken(self, since: Changes, *, all_must_pass: bool = False) -> str | None:
        if self.checks is None or self.draft.changes == since:
            return None
        broken = await self.checks.broken(since)
        if all_must_pass:
            broken = [result for result in await self.checks.now() if not result.passed]
        return f"Reverted, as {failure_text(broken[0], WHY_CHARS)}" if broken else None

    def _settle(self, task: Task, state: FixState, why: str) -> None:
        self.run.fixes.append(Fix(finding=task.id, state=state, why=why))
        self.save()
