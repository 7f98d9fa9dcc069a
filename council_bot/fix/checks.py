"""The repository's checks, before and after: what passed before must pass after."""

import glob
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress

from council_bot.change.text import decoded, origin_of
from council_bot.council.verifier import execute
from council_bot.domain.finding import Execution, Proof
from council_bot.domain.shipment import Edit
from council_bot.errors import Refused, TooLarge
from council_bot.fix.draft import Changes, Draft
from council_bot.fix.tests import CheckResult, Outcomes, is_broken
from council_bot.llm.tool import Runner
from council_bot.work.copies import Ended, SandboxFailed, SetupFailed
from council_bot.work.ecosystems import REPORT, runner_for, script_for
from council_bot.work.outcomes import read_report, with_reports
from council_bot.work.review_input import ReviewInput

FILES = "{files}"
OUTPUT_CHARS = 4_000
SETUP_OUTPUT_CHARS = 500
NO_CHECKS = "no checks are configured. List them under council.auto_fix.checks"


class Checks:
    """Runs the repository's commands on a draft, and remembers each result."""

    def __init__(self, draft: Draft, commands: Sequence[str], formatter: str | None = None) -> None:
        """More checks join `commands` once the files that call for them are edited."""
        self.draft, self._copies, self._mask = draft, draft.copies, draft.mask
        self._commands = list(commands)
        self._formatter = formatter
        self._formatter_failure: CheckResult | None = None
        self._formatted: list[tuple[Changes, Changes]] = []
        self._known: list[tuple[Changes, list[CheckResult]]] = []
        self._reports: dict[object, Outcomes] = {}

    async def set_up(self) -> None:
        """The setup has the network, so it never sees the draft's edits."""
        try:
            await self._copies.set_up()
        except (SetupFailed, SandboxFailed) as failure:
            output = self._mask(failure.output).strip()
            ending = output[-SETUP_OUTPUT_CHARS:] or "(no output)"
            raise SetupFailed(output, f"{failure} Its output ended with: {ending}") from None

    async def before(self) -> list[CheckResult]:
        """On the untouched commit."""
        if self.draft.changes or not self._commands:
            needed = self.draft.council.auto_fix.checks_for(self.draft.changes)
            self._commands += [command for command in needed if command not in self._commands]
        await self.set_up()
        return await self._results({})

    async def now(self) -> list[CheckResult]:
        """With the draft's edits, formatted."""
        return await self.at(self.draft.changes)

    async def at(self, changes: Changes) -> list[CheckResult]:
        """With those changes in place of the draft's own, and formatted."""
        return await self._results(await self._format(changes))

    async def trial(self, command: str, files: Mapping[str, bytes]) -> CheckResult:
        """One check, with some of the edited files replaced for as long as it runs."""
        return await self._run(command, {**self.draft.changes, **files})

    async def tests_in(self, path: str, changes: Changes) -> Outcomes:
        """One file's tests, with those changes. Empty if no known runner can load the file."""
        key, found = (path, frozenset(changes.items())), runner_for(self.draft, path)
        if found and key not in self._reports:
            ended = await self._with_report(script_for(*found, path), changes)
            tests = read_report(decoded(ended.files.get(REPORT, b"")), path, found[1].report)
            self._reports[key] = {self._mask(f"{path}::{name}"): tests[name] for name in tests}
        return self._reports.get(key, {})

    async def broken(self, since: Changes | None = None) -> list[CheckResult]:
        """The checks in which something fails now that passed on the commit, or at `since`."""
        results = await self.now()
        earlier = [known for state, known in self._known if state in ({}, since)]
        return [
            result
            for place, result in enumerate(results)
            if any(is_broken(known[place], result) for known in earlier if place < len(known))
        ]

    async def summary(self) -> list[str]:
        """One line for each check, and one for a formatter that failed."""
        lines = [
            f"{result.command}: {'passed' if result.passed else 'fails, as it did before'}"
            for result in await self.now()
        ]
        if failed := self._formatter_failure:
            lines.append(f"auto_fix.format, as {failure_text(failed, 200).rstrip('.')}")
        return lines

    async def format(self) -> None:
        """Make the draft what the checks have seen. Call it last: stored edits do not fit it."""
        self.draft.changes = await self._format(self.draft.changes)

    async def format_by_edits(self, command: str) -> dict[str, Edit]:
        """Format the draft, for work that goes on afterwards and so must store the result."""
        await self.before()
        own, edits = self.draft.changes, {}
        formatted = await self._run_formatter(command, own)
        for path in (path for path in own if formatted.read(path) != own[path]):
            edit = Edit(path=path, new=self._mask(decoded(formatted.read(path) or b"")))
            with suppress(Refused):  # it would move a secret
                self.draft.apply(edit)
                edits[f"format {path}"] = edit
        return edits

    async def _run_formatter(self, command: str, own: Changes) -> Draft:
        """Only what it does to the edited files is kept."""
        draft, self._formatter_failure = self.draft.with_changes(own), None
        edited = sorted(path for path, content in own.items() if content is not None)
        if not edited:
            return draft
        command = command.replace(FILES, shlex.join(f"./{path}" for path in edited))
        collect = [glob.escape(path) for path in edited]
        ended = await self._copies.run(command, "head", own, collect=collect, check=True)
        for path in (path for path in edited if path in ended.files):
            with suppress(Refused, TooLarge):  # such as a rewrite of a protected test
                draft.put(path, ended.files[path])
        # Some formatters exit with an error code to say that they changed a file.
        if ended.code != 0 and draft.changes == own:
            self._formatter_failure = self._result(command, ended)
        return draft

    async def _format(self, changes: Changes) -> Changes:
        await self.before()
        if not self._formatter:
            return changes
        if known := next((pair for pair in self._formatted if changes in pair), None):
            return known[1]
        formatted = (await self._run_formatter(self._formatter, changes)).changes
        self._formatted.append((changes, formatted))
        return formatted

    async def _results(self, changes: Changes) -> list[CheckResult]:
        """One for each command. No command runs twice on the same files."""
        results = next((known for state, known in self._known if state == changes), None)
        if results is None:
            self._known.append((changes, results := []))
        results += [await self._run(each, changes) for each in self._commands[len(results) :]]
        return list(results)

    async def _run(self, command: str, changes: Changes) -> CheckResult:
        return self._result(command, await self._with_report(with_reports(command), changes))

    async def _with_report(self, script: str, changes: Changes) -> Ended:
        return await self._copies.run(script, "head", changes, collect=[REPORT], check=True)

    def _result(self, command: str, ended: Ended) -> CheckResult:
        output = "\n".join([ended.output, *(ended.notes if ended.code else ())])
        report = decoded(ended.files.get(REPORT, b""))
        tests = {self._mask(name): outcome for name, outcome in read_report(report).items()}
        return CheckResult(command, ended.code == 0, self._mask(output), tests if report else None)


def why_no_checks(inputs: ReviewInput) -> str | None:
    """Why a fix cannot be tested, or None if it can."""
    if not inputs.council.auto_fix.all_checks:
        return f"The fix is untested, because {NO_CHECKS}."
    return inputs.services.sandbox.unusable()


def failure_text(result: CheckResult, size: int = OUTPUT_CHARS) -> str:
    """The command, and the end of its output."""
    return f"`{result.command}` failed: {result.output.strip()[-size:] or 'it printed nothing'}"


async def run_on(changes: Changes, proof: Proof, runner: Runner | None) -> Execution:
    """Run a proof or a test on a copy of the head that has these changes."""
    try:
        edited = {path: new.decode() for path, new in changes.items() if new is not None}
    except UnicodeDecodeError:
        return Execution(code=None, output="An edited file is not UTF-8, so nothing can be run.")
    deleted = [path for path, content in changes.items() if content is None]
    modes = [
        f"[ ! -x {shlex.quote(f'./{origin}')} ] || chmod +x {shlex.quote(f'./{path}')}"
        for path in edited
        if (origin := origin_of(path, changes[path])) != path
    ]
    command = "\n".join([*modes, shlex.join(["rm", "-f", "--", *deleted]), proof.command])
    return await execute(Proof(command=command, files=edited | proof.files), runner, "head")
