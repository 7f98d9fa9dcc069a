"""Making a round's fixes. One that fails goes back to the fixer once, and is then left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from council_bot.change.repository import Repository
from council_bot.council.material import quoted
from council_bot.domain.finding import Proof
from council_bot.domain.run import Run
from council_bot.domain.shipment import Edit
from council_bot.domain.verdict import Failure, Fix
from council_bot.errors import Refused, TooLarge
from council_bot.fix import prompts
from council_bot.fix.checks import OUTPUT_CHARS, Checks, failure_text, run_on
from council_bot.fix.draft import Changes, Draft
from council_bot.fix.editor import Done, Editor
from council_bot.fix.evidence import Evidence, files_of_tests, what_failed
from council_bot.fix.prompts import Background, material
from council_bot.fix.report import as_sentence, on_changed_tests
from council_bot.fix.tasks import POSTPONED, Task
from council_bot.work.copies import SetupFailed
from council_bot.work.review_input import ReviewInput
from council_bot.work.runners import copies_of
from council_bot.work.running import Owner, postpone_if_blocked

NO_TEST = "The project's tests have none that fails without this fix."
MAX_FIXER_TASKS = 20
POSTED_CHARS = 250  # of a failed check, in a comment
DIFF_CHARS = 20_000  # of its first try, for the fixer


@dataclass(frozen=True)
class Step:
    """One of a round's fixes, with the draft before and after it."""

    fix: Fix
    before: Changes
    after: Changes
    proof: Proof | None = None


@dataclass(frozen=True)
class Fault:
    """Why a step cannot stay."""

    step: Step
    what: str
    output: str = ""

    def text(self, size: int = OUTPUT_CHARS) -> str:
        return f"{self.what} {self.output.strip()[-size:]}".strip()


@dataclass
class FixRunner:
    """Outcomes and edits go to the run's `patch`, from which a resumed round goes on."""

    owner: Owner
    inputs: ReviewInput
    run: Run
    files: Repository  # to be edited
    tested: bool  # or else the fixes are made with no checks
    background: Background

    def __post_init__(self) -> None:
        inputs, services = self.inputs, self.inputs.services
        checks = checks_for(inputs, self.files)
        self.patch, self.draft = self.run.patch, checks.draft
        self.checks = checks if self.tested else None
        self.commands = inputs.workspace.runner  # runs proofs
        self.editor: Editor | None = None
        if services.model:
            conversations = services.conversations(self.run, self.owner.guard)
            shared, images = material(inputs, self.background), self.background.requirement.images
            self.editor = Editor(
                self.draft, conversations, shared, images, inputs.before, self.commands
            )

    async def fix(self, tasks: Sequence[Task]) -> list[str]:
        """Make the fixes. Returns the reasons, if any, why they must not be pushed or written."""
        self._tasks = {task.id: task for task in tasks}
        updating = any(task.kind == "requirement" for task in tasks)
        self.draft.protection.may_change_tests = updating or bool(self.background.instruction)
        ready = {task.id: task.edit for task in tasks if task.edit}
        obstacles = await self._set_up() if ready or self.editor else []
        await self._resume()
        finished = {fix.finding for fix in self.patch.fixes}
        self._replace({name: edit for name, edit in ready.items() if name not in finished})
        for place, task in enumerate(task for task in tasks if not task.edit):
            if task.id not in finished:
                await self._make(task, place)
        await self._settle()
        await self._ask_for_tests()
        if self.checks and self.draft.changes:
            await self.checks.format()
            self.patch.checks = await self.checks.summary()
            obstacles += filter(None, [await Evidence(self.checks).doubt()])
        self.patch.diff = self.draft.diff()
        self.patch.on_tests = on_changed_tests(self.draft)
        return obstacles

    def hold_back(self) -> None:
        """Mark the fixes as only planned, because they were not pushed or written."""
        for fix in self.patch.fixes:
            fix.state = "planned" if fix.state == "applied" else fix.state

    async def _set_up(self) -> list[str]:
        """If it fails, no model is paid. Fixes that cost nothing are still offered."""
        try:
            if self.checks:
                await self.checks.before()
        except SetupFailed as error:
            if self.editor and not all(task.edit for task in self._tasks.values()):
                raise
            self.checks = None
            return [str(error)]
        return []

    async def _resume(self) -> None:
        """Replay the finished fixes. An unfinished one is replayed when its task runs."""
        for fix in self.patch.fixes:
            fix.state = "applied" if fix.state == "planned" else fix.state
        for step in self._replay():
            if _second_key(step.fix) in self.patch.edits:
                await self._second_try(step)

    def _replay(self) -> list[Step]:
        """Put the fixes that still stand in the draft, in the order in which they were made."""
        self.draft.changes = {}
        standing = {fix.finding: fix for fix in self.patch.fixes if fix.state == "applied"}
        steps = []
        for fix in [standing[name] for name in self.patch.edits if name in standing]:
            before, task = self.draft.changes, self._tasks.get(fix.finding)
            try:
                self.draft.replay([self.patch.edits[fix.finding]])
            except (Refused, TooLarge):
                self.draft.changes = before
                _postpone(fix, "it builds on a fix that failed")
                del self.patch.edits[fix.finding]
            else:
                steps.append(Step(fix, before, self.draft.changes, task.proof if task else None))
        return steps

    def _replace(self, edits: Mapping[str, Edit]) -> None:
        owners = _owners(edits)
        # From the bottom up, so that no edit moves the lines of the next.
        order = sorted(dict.fromkeys(owners.values()), key=lambda name: -edits[name].lines.start)
        outcomes = {name: self._apply(name, edits[name]) for name in order}
        for name, owner in owners.items():
            fix = outcomes[owner].model_copy(update={"finding": name})
            if edits[name] != edits[owner]:
                _postpone(fix, f"it is on the same lines as {owner}")
            self.patch.fixes.append(fix)

    def _apply(self, name: str, edit: Edit) -> Fix:
        before = self.draft.changes
        try:
            self.draft.apply(edit)
        except (Refused, TooLarge) as error:
            return Fix(finding=name, state="skipped", why=str(error))
        if why := self.draft.why_unparsable(before):
            self.draft.changes = before
            return Fix(finding=name, state="skipped", why=why)
        self.patch.edits[name] = {name: edit}
        return Fix(finding=name, state="applied", why=f"Edited {edit.path}:{edit.line}.")

    async def _make(self, task: Task, place: int) -> None:
        fix, before = Fix(finding=task.id, state="skipped", kind=task.kind), self.draft.changes
        if self.editor is None:
            fix.why = "Fixing it needs a model."
        elif place >= MAX_FIXER_TASKS:
            _postpone(fix, f"one round makes at most {MAX_FIXER_TASKS} fixes")
        elif task.kind == "ci" and self.checks is None:
            fix.why = "The checks cannot be run here, so they do not reproduce it."
        elif task.kind == "ci" and not await self._failures_before():
            fix.why = "The checks pass here, so they do not reproduce it."
        else:
            await self._first_try(fix, task, before)
        self.patch.fixes.append(fix)
        if fix.state == "applied" and (why := self.draft.why_unparsable(before)):
            # At once, so that the next fix does not begin from a broken file.
            await self._handle(Fault(Step(fix, before, self.draft.changes), why))
        self._save()

    async def _failures_before(self) -> str:
        results = await self.checks.before() if self.checks else []
        return "\n".join(quoted(failure_text(result)) for result in results if not result.passed)

    async def _first_try(self, fix: Fix, task: Task, before: Changes) -> None:
        answer = await self._ask(task.id, task)
        if isinstance(answer, Failure):
            fix.state, fix.why = "fix-failed", answer.why
        elif self.draft.changes == before:
            fix.why = self._about(fix) + (answer.summary or "The fixer changed nothing.")
        else:
            fix.state = "applied"
            self._describe(fix, answer)
            return
        self.draft.changes = before
        del self.patch.edits[task.id]

    async def _ask(self, key: str, task: Task, *more: str) -> Done | Failure:
        assert self.editor
        self.draft.replay([self.patch.edits.get(key, {})])  # what a dead worker had begun
        text = await self._failures_before() if task.kind == "ci" else task.text
        instruction = self.background.instruction
        steering = f"{prompts.INSTRUCTION}\n{quoted(instruction)}" if instruction else ""
        # The checks run once for all fixes, so a fixer that can run one test does not get them.
        checks = self.checks if task.kind == "ci" or not self.commands else None
        words = "\n".join(filter(None, [prompts.FIX, text, steering, *more]))
        answer = await self.editor.work(key, "fixer", words, checks)
        if isinstance(answer, Failure):
            postpone_if_blocked(self.owner, self.run)
        return answer

    async def _settle(self) -> None:
        """Leave in the draft only fixes that pass the checks and their proofs together."""
        self._passed: list[Changes] = []
        while fault := await self._first_fault(self._replay()):
            await self._handle(fault)

    async def _first_fault(self, steps: Sequence[Step]) -> Fault | None:
        """The first step that breaks a check or fails its proof. A failed check is bisected."""
        if not steps:
            return None
        fault = await self._failed_check(steps[-1])
        if fault is None:
            return await self._failed_proof(steps)
        good = max((n for n, step in enumerate(steps) if step.after in self._passed), default=-1)
        bad = len(steps) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            if earlier := await self._failed_check(steps[middle]):
                bad, fault = middle, earlier
            else:
                good = middle
        return fault

    async def _failed_check(self, step: Step) -> Fault | None:
        if self.checks is None:
            return None
        self.draft.changes = step.after
        results = await (self.checks.now() if step.fix.kind == "ci" else self.checks.broken())
        if failed := next((result for result in results if not result.passed), None):
            output = failed.output.strip() or "it printed nothing"
            return Fault(step, f"{await what_failed(self.checks, failed)}:", output)
        self._passed.append(step.after)
        return None

    async def _failed_proof(self, steps: Sequence[Step]) -> Fault | None:
        """One that cannot run here is no fault. The next review runs it again, and decides."""
        for step in steps:
            ran = step.proof and await run_on(steps[-1].after, step.proof, self.commands)
            if ran and ran.result == "failed":
                return Fault(step, "The proof of this finding still fails:", ran.output)
        return None

    async def _ask_for_tests(self) -> None:
        """A reproduced bug should get a test in the project's suite. The fix stands without it."""
        while step := await self._first_without_a_test():
            if step.fix.sent_back:
                step.fix.not_done = [*(step.fix.not_done or ()), NO_TEST]
            else:
                await self._handle(Fault(step, NO_TEST, "Keep the fix, and add such a test."))
                await self._settle()

    async def _first_without_a_test(self) -> Step | None:
        for step in self._replay() if self.editor else ():
            is_due = step.proof and NO_TEST not in (step.fix.not_done or ())
            if not (is_due and self.checks and files_of_tests(self.draft)):
                continue
            if not await Evidence(self.checks).shows_a_fault(step.before, step.after):
                return step
        return None

    async def _handle(self, fault: Fault) -> None:
        fix, task = fault.step.fix, self._tasks.get(fault.step.fix.finding)
        if fix.sent_back or self.editor is None or task is None or task.edit:
            return self._undo(fault)
        # Saved, since a check words its failure a little differently each time that it runs.
        fix.sent_back, self.patch.edits[_second_key(fix)] = fault.text(), {}
        self._save()
        return await self._second_try(fault.step)

    async def _second_try(self, step: Step) -> None:
        """The fixer sees the code as it left it. Later fixes are made again on top of that."""
        fix, key, task = step.fix, _second_key(step.fix), self._tasks.get(step.fix.finding)
        self.draft.changes = step.after
        mine = quoted(self.draft.diff(step.before)[:DIFF_CHARS])
        more = (prompts.SECOND_TRY, mine, "The failure:", quoted(fix.sent_back))
        answer = await self._ask(key, task, *more) if task and self.editor else None
        edits = self.patch.edits.pop(key)
        if not isinstance(answer, Done):
            self.draft.changes = step.after
        elif self.draft.changes == step.before:  # it gave up, and took its edits back
            fix.explanation = answer.summary
            self.draft.changes = step.after
        else:
            self.patch.edits[fix.finding] |= {f"{name}-2": edit for name, edit in edits.items()}
            self._describe(fix, answer)
        if why := self.draft.why_unparsable(step.before):
            self._undo(Fault(replace(step, after=self.draft.changes), why))
        self._replay()
        self._save()

    def _undo(self, fault: Fault) -> None:
        fix = fault.step.fix
        fix.diff = self.draft.with_changes(fault.step.after).diff(fault.step.before)
        edit = self.patch.edits.pop(fix.finding).get(fix.finding)
        alike = {name for name, task in self._tasks.items() if edit and task.edit == edit}
        why = self._about(fix) + fault.text(POSTED_CHARS)
        for each in self.patch.fixes:
            if each is fix or each.finding in alike:
                each.state, each.why = "fix-failed", why
        self._replay()
        self._save()

    def _describe(self, fix: Fix, answer: Done) -> None:
        fix.title, fix.explanation = " ".join(answer.title.split()) or fix.title, answer.summary
        sentence = as_sentence(fix.title or answer.summary.partition(". ")[0])
        fix.why = self._about(fix) + sentence
        if answer.not_done is not None:
            fix.not_done = list(answer.not_done)

    def _save(self) -> None:
        self.inputs.services.save(self.run, self.owner.guard)

    def _about(self, fix: Fix) -> str:
        task = self._tasks.get(fix.finding)
        return f"{task.title}. " if task and task.title else ""


def checks_for(inputs: ReviewInput, files: Repository) -> Checks:
    """A new draft on these files, with the checks that the change calls for.

    A review of whole files has no base, so all of its tests count as the base branch's.
    """
    services, council, settings = inputs.services, inputs.council, inputs.council.auto_fix
    base, changed = inputs.unmasked.merge_base, inputs.unmasked.change.by_path

    def on_base(path: str) -> bytes | None:
        if base and path in changed:
            return base.read(changed[path].old_path or path)
        return files.read(path)

    copies, excluded = copies_of(services, inputs.unmasked, inputs.pull), inputs.checkout.excluded
    draft = Draft(services, council, files, copies, excluded, on_base if base else None)
    return Checks(draft, settings.checks_for(changed), settings.format)


def _second_key(fix: Fix) -> str:
    """`patch.edits` has this key only while the second try is under way."""
    return f"{fix.finding}, second try"


def _postpone(fix: Fix, cause: str) -> None:
    fix.state, fix.why, fix.postponed = "skipped", f"{POSTPONED}, as {cause}.", True


def _owners(edits: Mapping[str, Edit]) -> dict[str, str]:
    """For each edit, the one that has its lines: itself, unless an earlier one touches them."""
    taken: dict[tuple[str, int], str] = {}
    owners = {}
    for name, edit in edits.items():
        lines = [(edit.path, number) for number in edit.lines]
        owners[name] = next((taken[line] for line in lines if line in taken), name)
        if owners[name] == name:
            taken |= dict.fromkeys(lines, name)
    return owners
