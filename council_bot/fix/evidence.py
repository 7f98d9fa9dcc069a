"""Whether passing checks say anything about a draft.

They do if the same tests ran as before, nothing new fails, and they notice a broken file.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from council_bot.change.examination import some_of
from council_bot.change.kinds import is_prose, is_test
from council_bot.change.text import as_utf8, decoded, encoded_like
from council_bot.errors import Refused, TooLarge
from council_bot.fix.checks import Checks
from council_bot.fix.draft import Changes, Draft
from council_bot.fix.protection import MIGRATIONS
from council_bot.fix.tests import (
    CheckResult,
    Outcomes,
    failing,
    fails_differently,
    is_broken,
    is_code,
    lost,
)
from council_bot.patterns import matches
from council_bot.work.ecosystems import runner_for

# Each is valid code that fails when it is loaded. It prints its mark in capitals, which a linter
# that only quotes the line does not.
_ON_LOAD = {
    ".py": '\n\nraise RuntimeError("{}".upper())\n',
    ".rb": "\nraise '{}'.upcase\n",
    **dict.fromkeys(
        (".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts"),
        '\nthrow new Error("{}".toUpperCase());\n',
    ),
}
_NONSENSE = "\n) ] } broken on purpose {{{\n"
PATHS_SHOWN = 3
MAX_TEST_FILES = 20  # that are run one by one
# Steps that cannot be a test, as they only prepare one or look at a file.
_PREPARES = ("cd", "export", "set", "source", ".", "echo", "mkdir")
_RUNS_NO_CODE = (*_PREPARES, "grep", "test", "[", "git", "diff")


class Evidence:
    """Tries the checks on broken and partial copies of a draft, to learn what they notice."""

    def __init__(self, checks: Checks) -> None:
        self.checks, self.draft = checks, checks.draft
        self._accepted: Changes | None = None

    async def doubt(self) -> str | None:
        """Why the checks prove too little, if so. Call it for all edits, with no check broken."""
        if self.draft.changes == self._accepted:
            return None
        doubt = (
            await self._changed_results()
            or await self._relies_on_its_tests()
            or await self._untested_files()
        )
        if doubt is None:
            self._accepted = self.draft.changes
        return doubt

    async def shows_a_fault(self, before: Changes, after: Changes) -> bool:
        """Whether the step between the two brings a test that fails without its other edits."""
        tests = {p: new for p, new in after.items() if is_test(p) and new != before.get(p)}
        for path in tests:
            ran = await self.checks.tests_in(path, before | tests)
            # Where no runner reports on the file, the test cannot be judged.
            if not ran or failing(ran) - failing(await self.checks.tests_in(path, before)):
                return True
        return False

    async def _changed_results(self) -> str | None:
        draft, results = self.draft, await self.checks.now()
        for before, after in zip(await self.checks.before(), results, strict=True):
            unclear = after.may_have_stopped and len(files_of_tests(draft)) > MAX_TEST_FILES
            if unclear or fails_differently(before, after, _text(draft.changes)):
                return (
                    f"The check `{after.command}` fails without the fix too, and its output does "
                    "not show that the fix broke nothing else. Make that check pass first."
                )
        if not any(map(self._is_informative, results)):
            return (
                "The fix is untested, as every check fails without it too. "
                "Fix the checks, or checks.setup."
            )
        if names := await self._lost({}, draft.changes, renaming=bool(draft.changed_tests())):
            return (
                f"With the edits, these tests fail or no longer run: {_named(names)}. "
                "No test may be removed or switched off."
            )
        return None

    async def _relies_on_its_tests(self) -> str | None:
        """The old tests run on the new code. Any file beside the code may steer the checks too."""
        draft, code = self.draft, _without_tests(self.draft)
        if not code or code == draft.changes or not await self._is_worse({}, code):
            return None
        changed = {test.path for test in draft.changed_tests()}
        tests = {path: draft.changes[path] for path in draft.changes if is_test(path)}
        if not changed or await self._is_worse({}, code | tests, renaming=True):
            beside = _named([path for path in draft.changes if path not in code])
            return (
                f"The checks accept the edited code only together with {beside}. "
                "Make sure that this does not change what is tested."
            )
        # The Builder may have to prepare a test in a new way, which suits the old code too.
        needed = [] if draft.building else await self._lost({}, code)
        on_old_code = await self._outcomes(tests)
        weak = [name for name in needed if on_old_code.get(name) == "passed"]
        if weak or not await self._is_worse({}, tests, renaming=True):
            return (
                f"These changed tests pass on the old code too: {_named(weak or [*changed])}. "
                "Make them expect the new behaviour, as no test may be made weaker."
            )
        if (on_base := draft.on_base) and not draft.protection.may_change_tests:
            base: Changes = {path: old for path in changed if (old := on_base(path))}
            if base and await self._is_worse(base, base | code):
                return f"The fix fails the base branch's tests in {_named([*base])}."
        return None

    async def _is_worse(self, old: Changes, new: Changes, *, renaming: bool = False) -> bool:
        pairs = zip(await self.checks.at(old), await self.checks.at(new), strict=True)
        return any(
            is_broken(*pair) or fails_differently(*pair, _text(new)) for pair in pairs
        ) or bool(await self._lost(old, new, renaming=renaming))

    async def _lost(self, old: Changes, new: Changes, *, renaming: bool = False) -> list[str]:
        return lost(await self._outcomes(old), await self._outcomes(new), renaming=renaming)

    async def _outcomes(self, changes: Changes) -> Outcomes:
        """What the checks report, and the runner's own report on each file that they leave open."""
        reports = [result.tests or {} for result in await self.checks.at(changes)]
        reports += [await self.checks.tests_in(path, changes) for path in await self._unreported()]
        return {name: outcome for report in reports for name, outcome in report.items()}

    async def _unreported(self) -> list[str]:
        """The files of tests whose runner wrote no report, or that the edits concern by name.

        Those that the draft edits come first, and then those that name an edited file.
        """
        files, results = files_of_tests(self.draft), await self.checks.now()
        if any(result.may_have_stopped for result in results):
            return files
        reported = " ".join(name for result in results for name in result.tests or ())
        stems = {PurePosixPath(path).stem.lower() for path in self.draft.changes}
        named = [p for p in files if any(stem in PurePosixPath(p).name.lower() for stem in stems)]
        named.sort(key=lambda path: path not in self.draft.changes)
        left = dict.fromkeys(path for path in files if PurePosixPath(path).stem not in reported)
        runners = {path: runner_for(self.draft, path) for path in files}
        reporting = {runners[path] for path in files if path not in left}
        silent = [path for path in left if runners[path] not in reporting]
        silent.sort(key=lambda p: not any(stem in self._text_of(p) for stem in stems))
        return [path for path in dict.fromkeys([*named, *silent]) if path in left][:MAX_TEST_FILES]

    def _text_of(self, path: str) -> str:
        with suppress(Refused, TooLarge):
            return decoded(self.draft.read(path) or b"").lower()
        return ""

    def _is_informative(self, result: CheckResult) -> bool:
        """A failing check counts if it went through its work: a test passed, or it names a file."""
        if result.passed or result.tests is not None:
            return result.passed or "passed" in (result.tests or {}).values()
        return any(path in result.output for path in self.draft.paths())

    async def _untested_files(self) -> str | None:
        results = await self.checks.now()
        changes = self.draft.changes.items()
        edited = {p: new for p, new in changes if new is not None and self._must_be_noticed(p)}
        scripts = {path: edited[path] for path in edited if _can_fail_on_load(path)}
        others = {path: edited[path] for path in edited if path not in scripts}
        scripts = await self._not_loaded(scripts)
        unseen = list(scripts)
        if scripts and not await self._runs_tests():
            # These may all be linters. But one that misses the break may be a test of another copy.
            steps = [step for result in results for step in _steps(result)]
            unseen = [path for step in steps for path in await self._not_read(step, scripts)]
        for result in results:
            others = {path: others[path] for path in await self._not_read(result, others)}
        if not (unseen := [*unseen, *others]):
            return None
        return (
            f"The checks do not test {_named(unseen)}: a fault that was put there on purpose went "
            "unnoticed. Add a test that loads this code. If there is one, make it use the work "
            "tree and not an installed copy, for example with `pip install -e .` in checks.setup."
        )

    async def _runs_tests(self) -> bool:
        """Whether a check reports on tests, or loads a file of them."""
        if any(result.tests for result in await self.checks.now()):
            return True
        paths = [path for path in files_of_tests(self.draft) if _can_fail_on_load(path)]
        files = {path: self.draft.read(path) or b"" for path in paths[:MAX_TEST_FILES]}
        return await self._not_loaded(files) != files

    def _must_be_noticed(self, path: str) -> bool:
        if is_prose(path) or is_test(path) or matches(path, MIGRATIONS):
            return False
        # A whole feature changes more than a fix, such as a style sheet.
        return is_code(path) or not self.draft.building

    async def _not_loaded(self, files: dict[str, bytes]) -> dict[str, bytes]:
        """One failure can hide the next, so those that did not show are broken again."""
        results = filter(self._is_informative, await self.checks.now())
        for usual in sorted(results, key=lambda result: not result.tests):
            while files:
                broken = {path: _failing_on_load(path, files[path]) for path in files}
                result = await self.checks.trial(usual.command, broken)
                left = {path: files[path] for path in files if _mark(path) not in result.output}
                if result.passed or left == files:
                    break
                files = left
        return files

    async def _not_read(self, usual: CheckResult, files: dict[str, bytes]) -> list[str]:
        """Those in which the check does not notice a syntax error."""
        if not files:
            return []
        broken = {path: _ending_in(content, _NONSENSE) for path, content in files.items()}
        result = await self.checks.trial(usual.command, broken)
        if not (is_broken(usual, result) or fails_differently(usual, result)):
            return list(files)
        named = _places(result) - _places(usual) if len(files) > 1 else set(files)
        unnamed = ({path: files[path]} for path in files if path not in named)
        return [path for file in unnamed for path in await self._not_read(usual, file)]


def files_of_tests(draft: Draft) -> list[str]:
    """Those that a known runner runs."""
    return [path for path in sorted(draft.paths()) if is_test(path) and runner_for(draft, path)]


async def what_failed(checks: Checks, failed: CheckResult) -> str:
    """The end of its output may show only a test that failed without the edits too."""
    before = next(each for each in await checks.before() if each.command == failed.command)
    names = sorted(failing(failed.tests) - failing(before.tests))
    return f"The check `{failed.command}` failed" + (f" in {_named(names)}" if names else "")


def _steps(result: CheckResult) -> list[CheckResult]:
    """For each step of `a && b`, the check changed so that this step alone gives the exit code."""
    steps = result.command.split("&&")
    return [result] + [
        replace(result, command=";".join(steps[:count]))
        for count, step in enumerate(steps, 1)
        if len(steps) > 1 and step.lstrip(" (!").partition(" ")[0] not in _RUNS_NO_CODE
    ]


def _places(result: CheckResult) -> set[str]:
    """Its words, of which some are paths, without the line numbers that may follow them."""
    return {word.partition(":")[0].removeprefix("./") for word in result.output.split()}


def _text(changes: Changes) -> str:
    return "\n".join(decoded(content or b"") for content in changes.values())


def _without_tests(draft: Draft) -> Changes:
    """Also without the new files that hold no code, unless the other edits name them."""
    rest = {path: content for path, content in draft.changes.items() if not is_test(path)}
    text = _text(rest)
    return {
        path: content
        for path, content in rest.items()
        if draft.originals[path] is not None
        or is_code(path)
        or is_prose(path)
        or matches(path, MIGRATIONS)
        or PurePosixPath(path).name in text
    }


def _can_fail_on_load(path: str) -> bool:
    return _suffix(path) in _ON_LOAD and not path.endswith(".d.ts")


def _failing_on_load(path: str, content: bytes) -> bytes:
    return _ending_in(content, _ON_LOAD[_suffix(path)].format(_mark(path).lower()))


def _mark(path: str) -> str:
    """What the file prints once `_failing_on_load` has been applied to it and it is loaded."""
    return f"PROBE-{hashlib.sha256(path.encode(errors='replace')).hexdigest()[:8].upper()}"


def _ending_in(content: bytes, text: str) -> bytes:
    utf8 = as_utf8(content)
    added = text.replace("\n", "\r\n") if b"\r\n" in utf8 else text
    return encoded_like(content, utf8 + added.encode())


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def _named(paths: Sequence[str]) -> str:
    return some_of(sorted(set(paths)), PATHS_SHOWN)
