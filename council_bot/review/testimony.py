"""What the tests that a change touches say about it.

The old version of each runs on the new code, and the new version on the old code.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from council_bot.change.diff import ChangedFile
from council_bot.change.examination import some_of
from council_bot.change.kinds import is_test
from council_bot.change.repository import Repository
from council_bot.council import prompts
from council_bot.council.material import quoted
from council_bot.domain.finding import Side
from council_bot.domain.verdict import Testimony
from council_bot.errors import Refused, TooLarge
from council_bot.ports import Checkout
from council_bot.reports.text import clip
from council_bot.reports.words import counted
from council_bot.work.copies import Copies, SandboxFailed, SetupFailed
from council_bot.work.ecosystems import REPORT, ecosystems, runner_for, runners_in, script_for
from council_bot.work.guard import together
from council_bot.work.outcomes import Outcome, read_report
from council_bot.work.review_input import ReviewInput
from council_bot.work.runners import copies_of, last_words, setup_for

SIDES: tuple[Side, ...] = ("head", "base")
NAMES_TOLD, NAME_CHARS = 20, 200  # of each list, for the members
FILES_AT_ONCE = 2  # so that some files are finished when the time is up


async def testimony_of(inputs: ReviewInput, run_id: str) -> tuple[Testimony | None, list[str]]:
    """With notes on the files that gave no result. It is None where none gave any."""
    checkout, services = inputs.unmasked, inputs.services
    seconds, mask = services.config.checks.test_timeout, services.masker.mask
    files = [file for file in checkout.change.files if _has_other_tests(checkout, file)]
    # A local review with no model is what a commit hook runs, so it must stay quick and offline.
    wanted = files and seconds and (inputs.plan.model or inputs.pull)
    if not (wanted and checkout.merge_base and inputs.workspace.runner):
        return None, []
    services.progress(f"Running the tests in {counted(len(files), 'changed file')}", run_id)
    runs = _Runs(copies_of(services, checkout, inputs.pull), checkout, checkout.merge_base, seconds)
    await runs.run(files)
    notes = list(dict.fromkeys(note for side in SIDES for note in runs.lacks.get(side, ())))
    paths = [file.path for file in files]
    if late := [path for path in paths if path not in runs.shown and path not in runs.failed]:
        notes.append(
            f"The tests in {some_of(late)} did not finish within the {seconds:g} seconds of "
            "`checks.test_timeout`."
        )
    # Without dependencies, nobody expects the tests to run.
    if runs.failed and setup_for(services, checkout.head).fetch:
        said = last_words(runs.failed[min(runs.failed)], services.masker)
        notes.append(
            f"The tests in {some_of(sorted(runs.failed))} gave no result. "
            f"The output ended with: {said}"
        )
    if runs.unloaded:
        said = last_words(runs.unloaded[min(runs.unloaded)], services.masker)
        notes.append(
            f"The old version of {some_of(sorted(runs.unloaded))} does not load on the new code, "
            f"so all of its tests count as failing. The output ended with: {said}"
        )
    if found := Testimony.joined([runs.shown[path] for path in paths if path in runs.shown]):
        found = Testimony(**{key: list(map(mask, names)) for key, names in found})
    return found, list(map(mask, notes))


def told_of_running(inputs: ReviewInput, tests: Testimony | None, notes: list[str]) -> str:
    """For the members: what `run` has, what the tests showed, and why some showed nothing."""
    services, head = inputs.services, inputs.unmasked.head
    installed = setup_for(services, head).fetch
    programs = filter(services.sandbox.has_program, ecosystems().programs)
    lines = [
        prompts.WITH_DEPENDENCIES if installed else prompts.WITHOUT_DEPENDENCIES,
        f"Among the programs here: {', '.join(programs)}.",
        f"A command is stopped after {services.config.checks.run_timeout:g} seconds.",
        *(f"Tests run with `{each.usage}`, in {folder}/." for folder, each in runners_in(head)),
    ]
    for key, names in tests or ():
        if names:
            listed = some_of([clip(name, NAME_CHARS) for name in names], NAMES_TOLD)
            lines.append(f"{prompts.TESTIMONY[key]} (material):\n{quoted(listed)}")
    if notes:
        lines += [prompts.NOTES_ON_TESTS, *map(quoted, notes)]
    return services.masker.mask("\n".join(lines))


def _has_other_tests(checkout: Checkout, file: ChangedFile) -> bool:
    """Whether it is a test file whose content the change has edited."""
    edited = file.kind == "text" and bool(file.added or file.deleted)
    path = file.path
    return edited and not checkout.excluded(path) and bool(runner_for(checkout.head, path))


@dataclass
class _Runs:
    """The runs of one change's test files. Each side's tests bring their own fixtures along."""

    copies: Copies
    checkout: Checkout
    base: Repository
    seconds: float
    shown: dict[str, Testimony] = field(default_factory=dict)  # by path, as are the next two
    failed: dict[str, str] = field(default_factory=dict)  # the output; nothing here is masked
    unloaded: dict[str, str] = field(default_factory=dict)  # the same, of old tests on the new code
    lacks: dict[Side, tuple[str, ...]] = field(default_factory=dict)  # the notes on its copy

    async def run(self, files: list[ChangedFile]) -> None:
        """The time limit starts after the setup. A file that it stops gets no entry."""
        waiting = iter(files)

        async def work() -> None:
            for file in waiting:
                try:
                    self.shown[file.path] = await self._testimony(file)
                except (SetupFailed, SandboxFailed) as failure:
                    self.failed[file.path] = f"{failure.output}\n{failure}"
                except (Refused, TooLarge) as error:
                    self.failed[file.path] = str(error)

        # A failure comes again with the first command.
        await asyncio.gather(*map(self.copies.set_up, SIDES), return_exceptions=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(self.seconds):
                await together(*(work() for _ in range(FILES_AT_ONCE)))

    async def _testimony(self, file: ChangedFile) -> Testimony:
        """Only a test that passes with its own code counts, as any other may lack a service."""
        old_path = file.old_path or file.path
        (old, old_on_head), (new, output) = await together(
            self._run(old_path, tests="base", code="head"),
            self._run(file.path, tests="head", code="head"),
        )
        before = old
        if not old or "failed" in old.values():
            before, old_output = await self._run(old_path, tests="base", code="base")
            output = output or old_output
        loads = new or file.status == "deleted"
        if not (loads and "passed" in (*before.values(), *new.values())):
            raise Refused(output)
        added = [name for name in _named(new, "passed") if name not in before and name not in old]
        on_base, _ = await self._run(file.path, tests="head", code="base") if added else ({}, "")
        if len(set(self.lacks.values())) > 1:
            raise Refused("The head and the base cannot be compared, as a copy is incomplete.")
        # Where a file does not load, each of its tests fails.
        broken = [n for n in _named(before, "passed") if not old or old.get(n) == "failed"]
        if broken and not old and file.status != "deleted":
            self.unloaded[old_path] = old_on_head
        failing = [name for name in added if not on_base or on_base.get(name) == "failed"]
        return Testimony(
            broken=[f"{old_path}::{name}" for name in broken],
            new_failing_on_base=[f"{file.path}::{name}" for name in failing],
            new_passing_on_base=[f"{file.path}::{n}" for n in added if on_base.get(n) == "passed"],
        )

    async def _run(self, path: str, *, tests: Side, code: Side) -> tuple[dict[str, Outcome], str]:
        """The outcomes, and the output. There are none where that side has no such test file."""
        found = runner_for(self._files(code), path) or runner_for(self._files(tests), path)
        if not (found and path in self._files(tests).paths()):
            return {}, ""
        folder, runner = found
        laid = self._changed_test_paths if tests != code else []
        files = {each: self._files(tests).read(each) for each in laid}
        script = script_for(folder, runner, path)
        ended = await self.copies.run(script, code, files, collect=[REPORT], seconds=self.seconds)
        self.lacks[code] = ended.notes
        if ended.code is None:  # a limit stopped it, which says nothing about a test
            raise Refused(ended.output)
        report = ended.files.get(REPORT, b"").decode(errors="replace")
        return read_report(report, path, runner.report), ended.output

    def _files(self, side: Side) -> Repository:
        return self.checkout.head if side == "head" else self.base

    @cached_property
    def _changed_test_paths(self) -> list[str]:
        checkout = self.checkout
        plain = (file for file in checkout.change.files if file.kind in ("text", "binary"))
        paths = (path for file in plain for path in (file.path, file.old_path) if path)
        tests = (path for path in paths if is_test(path) or runner_for(checkout.head, path))
        return [path for path in tests if not checkout.excluded(path)]


def _named(outcomes: Mapping[str, Outcome], outcome: Outcome) -> list[str]:
    return [name for name, its in outcomes.items() if its == outcome]
