"""How a repository's dependencies are installed and its tests are run, worked out from its files.

The commands are data, in `members/data/ecosystems.yaml`.
"""

import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import Literal

import bracex
from pathspec import GitIgnoreSpec
from pydantic import BaseModel

from council_bot.change.kinds import is_test
from council_bot.change.repository import Repository
from council_bot.members.packaged import DATA, load
from council_bot.work.copies import Setup
from council_bot.work.python_requirements import text_of, variables

REPORT = ".council-report"  # in the root of a copy
DEEPEST = 2  # folders below the root, as in services/api
MOST_PROJECTS = 20
SAMPLED_TESTS = 300  # enough to meet each runner of a repository
SAMPLES = {"test", "tests", "testdata", "fixtures", "examples", "docs", "vendor", "node_modules"}

ReportForm = Literal["JUnit", "TAP"] | tuple[str, str]  # the pair names two fields in JSON


class Installer(BaseModel, frozen=True, extra="forbid"):
    name: str
    language: str
    program: str
    files: tuple[str, ...]
    fetch: str
    build: str = ""


class TestRunner(BaseModel, frozen=True, extra="forbid"):
    name: str
    tests: tuple[str, ...]
    manifests: tuple[str, ...]
    mention: str = ""
    usage: str
    command: str
    report: ReportForm = "JUnit"


class Ecosystems(BaseModel, frozen=True):
    programs: tuple[str, ...]
    installers: tuple[Installer, ...]
    runners: tuple[TestRunner, ...]


@cache
def ecosystems() -> Ecosystems:
    return Ecosystems.model_validate(load(DATA / "ecosystems.yaml"))


def worked_out_setup(files: Repository) -> Setup:
    """Empty for a repository with no manifest. A build that fails leaves what was fetched."""
    fetches, builds = [], []
    for folder, installer in projects_in(files):
        values = variables(files, folder) if installer.language == "Python" else {}
        used = [f"{n}={shlex.quote(v)}" for n, v in values.items() if f"${n}" in installer.fetch]
        enter = f"command -v {installer.program} >/dev/null || exit 0; cd {_quoted(folder)}"
        fetches.append("\n".join(["(", enter, *used, installer.fetch, ")"]))
        if installer.build:
            builds.append(f"(\n{enter}\n{installer.build}\n) || true")
    fetch = "\n".join(["set -e", *fetches]) if fetches else ""
    return Setup(fetch, "\n".join(builds), optional=True)


def projects_in(files: Repository) -> list[tuple[PurePosixPath, Installer]]:
    """Each folder that has dependencies of its own, outermost first."""
    shallow = (PurePosixPath(path) for path in files.paths() if path.count("/") <= DEEPEST)
    names: dict[PurePosixPath, list[str]] = {}
    for path in shallow:
        if SAMPLES.isdisjoint(path.parts) and str(path).isprintable():
            names.setdefault(path.parent, []).append(path.name)
    found: list[tuple[PurePosixPath, Installer]] = []
    for folder in sorted(names, key=lambda folder: (len(folder.parts), folder)):
        for installer in ecosystems().installers:
            # A workspace installs the packages below it.
            above = (other.language for place, other in found if folder.is_relative_to(place))
            named = (fnmatchcase(name, each) for name in names[folder] for each in installer.files)
            if installer.language not in above and any(named):
                found.append((folder, installer))
    return found[:MOST_PROJECTS]


def runner_for(files: Repository, path: str) -> tuple[PurePosixPath, TestRunner] | None:
    """What runs that test file, and in which folder. None for any other file."""
    for runner in ecosystems().runners:
        if _compiled(runner.tests).match_file(path):
            manifests = list(_manifests_above(files, path, runner))
            if not runner.mention or any(runner.mention in text_of(files, m) for m in manifests):
                return manifests[0].parent if manifests else PurePosixPath(), runner
    return None


def runners_in(files: Repository) -> list[tuple[PurePosixPath, TestRunner]]:
    """Each runner that the repository's tests need, with the outermost folder where it does."""
    tests = sorted(filter(is_test, files.paths()))
    sample = (runner_for(files, path) for path in tests[:: len(tests) // SAMPLED_TESTS + 1])
    outermost_last = sorted(filter(None, sample), key=lambda found: -len(found[0].parts))
    return list({found[1].name: found for found in outermost_last}.values())


def script_for(folder: PurePosixPath, runner: TestRunner, path: str) -> str:
    """Runs one test file, and leaves the runner's report in `REPORT`."""
    file = _quoted(PurePosixPath(path).relative_to(folder))
    return (
        f'export FILE={file} REPORT="$PWD/{REPORT}"; rm -f "$REPORT"\n'
        f"cd {_quoted(folder)} || exit\n{runner.command}"
    )


def _manifests_above(files: Repository, path: str, runner: TestRunner) -> Iterator[PurePosixPath]:
    """The nearest comes first. One among the tests themselves marks no project."""
    paths = files.paths()
    for folder in (f for f in PurePosixPath(path).parents if f.name not in ("test", "tests")):
        yield from (folder / name for name in runner.manifests if str(folder / name) in paths)


def _quoted(path: PurePosixPath) -> str:
    """With ./ in front, so that no program takes it for an option."""
    return shlex.quote(f"./{path}")


@lru_cache
def _compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    """Letter case counts, as OrderTest.php is a test and latest.php is none."""
    return GitIgnoreSpec.from_lines(line for each in patterns for line in bracex.expand(each))
