"""The linters that run in every review, on copies of the changed files.

Each file here names its class as `ANALYZER`.
"""

import os
import pkgutil
import shutil
import subprocess
import sysconfig
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.examination import Examination, some_of, with_old_marks_only
from council_bot.change.repository import Repository
from council_bot.ports import Analyzer
from integrations.analyzers import (
    SYNTAX_ERROR,
    SYNTAX_RATING,
    Hit,
    Rating,
    changed_text,
    findings,
    is_added,
    lines_of,
    quoted,
)

TIMEOUT_SECONDS = 60  # for one linter and the whole change
MAX_REPORT_BYTES = 32 * 1024 * 1024  # some 70,000 results, each kept in memory until the verdict

CopyName = Callable[[str, Repository], str | None]


@dataclass(frozen=True)
class Copy:
    file: ChangedFile
    lines: list[str]
    content: bytes  # what the linter reads: the lines without their new marks


class Problem(NamedTuple):
    copy: str  # the name under which the linter read the file
    rule: str
    start: int
    end: int
    message: str
    suggestion: str = ""


class _Failed(Exception):
    """The text says how, and continues a sentence that begins with "It"."""


def copies_of(
    change: Change, files: Repository, read: Collection[str], copy_name: CopyName
) -> dict[str, Copy]:
    """The changed files that a linter reads, under names of ours that mean nothing to it."""
    copies: dict[str, Copy] = {}
    for file in (file for file in change.files if file.path in read):
        name = file.kind == "text" and file.added and copy_name(file.path, files)
        if name and (text := changed_text(file, files)):
            lines = lines_of(text)
            content = "\n".join(with_old_marks_only(change, file.path, lines)).encode()
            copies[f"{len(copies)}/{name}"] = Copy(file, lines, content)
    return copies


@contextmanager
def folder_with(copies: Mapping[str, Copy], linter: str) -> Iterator[Path]:
    """A temporary folder that holds only the copies, so that no config of the change is read."""
    with tempfile.TemporaryDirectory(prefix=f"council-{linter}-") as folder:
        for name, copy in copies.items():
            Path(folder, name).parent.mkdir(parents=True)
            Path(folder, name).write_bytes(copy.content)
        yield Path(folder)


class OptionalLinter(ABC):
    """A linter that may not be installed. What it cannot check gets a note."""

    name: str  # of the program, and of the member that its findings come from
    how_to_install: str
    ratings: Mapping[str, Rating]  # the rules that count
    exit_codes: tuple[int, ...] = (0, 1)  # those of a finished check

    @abstractmethod
    def copy_name(self, path: str, files: Repository) -> str | None:
        """What to call the copy of a file, or None if the linter does not read that kind."""

    @abstractmethod
    def arguments(self, folder: Path) -> list[str]:
        """The options that go before the names of the copies, which are in `folder`."""

    @abstractmethod
    def problems(self, report: bytes, copies: Mapping[str, Copy]) -> Iterator[Problem]:
        """Read what the linter printed."""

    def program(self) -> str | None:
        """An extra installs next to the bot, and that folder need not be on PATH."""
        beside = shutil.which(self.name, path=sysconfig.get_path("scripts"))
        found = beside or shutil.which(self.name)
        return found and str(Path(found).absolute())

    def analyze(self, change: Change, files: Repository, read: Collection[str]) -> Examination:
        copies = copies_of(change, files, read, self.copy_name)
        if not copies:
            return Examination([])
        if not (program := self.program()):
            paths = [copy.file.path for copy in copies.values()]
            note = f"{self.name} is not installed, so it did not check {some_of(paths)}."
            unchecked = [(self.name, path) for path in paths]
            return Examination([], [f"{note} {self.how_to_install}"], unchecked)
        problems, failures = self._check(program, copies)
        hits, unparsed = self._hits(problems, copies)
        notes = [
            f"{self.name} could not check {some_of(paths)}. It {how}. "
            f"Run {self.name} on the same files to see why."
            for how, paths in failures.items()
        ]
        if unparsed:
            notes.append(
                f"{self.name} could not check {some_of(unparsed)}. "
                "It found a syntax error outside the changed lines."
            )
        left = [copies[p.copy].file.path for p in problems if p.rule == SYNTAX_ERROR]
        left += [path for paths in failures.values() for path in paths]
        return Examination(findings(self.name, hits), notes, [(self.name, path) for path in left])

    def _check(
        self, program: str, copies: Mapping[str, Copy]
    ) -> tuple[list[Problem], dict[str, list[str]]]:
        """The problems, and the paths that each kind of failure left unchecked."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        if len(copies) > 1:
            with suppress(_Failed):
                return self._run(program, copies, deadline), {}
        # One file that the linter cannot take must not hide the faults of the others.
        problems: list[Problem] = []
        failures: dict[str, list[str]] = {}
        for name, copy in copies.items():
            try:
                problems += self._run(program, {name: copy}, deadline)
            except _Failed as failure:
                failures.setdefault(str(failure), []).append(copy.file.path)
        return problems, failures

    def _run(self, program: str, copies: Mapping[str, Copy], deadline: float) -> list[Problem]:
        too_slow = _Failed(f"did not finish within {TIMEOUT_SECONDS} seconds")
        if (seconds := deadline - time.monotonic()) <= 0:
            raise too_slow
        with folder_with(copies, self.name) as folder:
            report = folder / "report"
            try:
                with report.open("wb") as output:
                    code = subprocess.run(
                        [program, *self.arguments(folder), *copies],
                        cwd=folder,
                        # A linter from npm starts through `node`, which it finds on PATH.
                        env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C.UTF-8"},
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=subprocess.DEVNULL,
                        timeout=seconds,
                    ).returncode
            except subprocess.TimeoutExpired:
                raise too_slow from None
            except OSError as error:
                raise _Failed(f"could not be started ({error.strerror})") from None
            if code not in self.exit_codes:
                raise _Failed(f"stopped with exit code {code}")
            if report.stat().st_size > MAX_REPORT_BYTES:
                raise _Failed(f"printed more than the limit of {MAX_REPORT_BYTES >> 20} MB")
            try:
                return list(self.problems(report.read_bytes(), copies))
            except (ValueError, LookupError, TypeError):
                raise _Failed("printed no report that the bot can read") from None

    def _hits(
        self, problems: Sequence[Problem], copies: Mapping[str, Copy]
    ) -> tuple[list[Hit], list[str]]:
        """The hits on added lines, and the files that an older syntax error kept unchecked."""
        hits: list[Hit] = []
        broken: dict[str, bool] = {}  # whether a hit tells of it
        for name, rule, first, end, message, suggestion in problems:
            file, lines = copies[name].file, copies[name].lines
            last = max(1, len(lines) - (not lines[-1]))  # an error at the very end has no line
            start, end = min(first, last), min(max(first, end), last)
            added, rating = is_added(file, start, end), self.ratings.get(rule)
            if rule == SYNTAX_ERROR and not broken.get(file.path):
                broken[file.path], rating = added, SYNTAX_RATING
            if added and rating:
                quote, content = quoted(lines, start, end), f"{message.rstrip('. ')} ({rule})."
                hits.append(Hit(rule, file.path, start, end, quote, *rating, content, suggestion))
        return hits, [path for path, told in broken.items() if not told]


def linters() -> list[Analyzer]:
    """One for each file of this folder."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [import_module(f"{__name__}.{name}").ANALYZER() for name in names]
