"""Another tool's results, from a SARIF file or from what an operator's command printed."""

import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import from_json

from council_bot.change.diff import Change, ChangedFile
from council_bot.change.examination import (
    MARK,
    Examination,
    changed_settings,
    new_marks,
    some_of,
    without_mark,
)
from council_bot.change.repository import Repository
from council_bot.domain.finding import SARIF, Severity
from council_bot.errors import ConfigError, TooLarge
from council_bot.work.copies import Analyzed, Ended
from integrations.analyzers import Hit, Rating, changed_text, findings, is_added, lines_of, quoted

MAX_BYTES = 32 * 1024 * 1024  # it is parsed whole, which takes over ten times that in memory
MAX_DEPTH = 200  # pydantic's JSON parser sets and enforces this

Level = Literal["error", "warning", "note", "none"]
MAX_MESSAGE = 2_000  # characters; some tools paste their manual into each result
MAX_PATH = 4_096  # as on Linux
MAX_BASES = 8  # base folders that refer to one another; tools use one or two
SEVERITY: dict[str, Severity] = {"error": "critical", "warning": "warning", "note": "info"}
CONFIDENCE = 0.8  # SARIF has no field for it


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


_P = TypeVar("_P", bound=_Part)


class Message(_Part):
    text: str | None = None
    id: str = ""
    arguments: tuple[str, ...] = ()


class ArtifactLocation(_Part):
    uri: str | None = None
    uri_base_id: str | None = None
    index: int = -1


class Artifact(_Part):
    location: ArtifactLocation = ArtifactLocation()


class Region(_Part):
    start_line: int = 0
    end_line: int = 0


class PhysicalLocation(_Part):
    artifact_location: ArtifactLocation = ArtifactLocation()
    region: Region = Region()


class Location(_Part):
    physical_location: PhysicalLocation = PhysicalLocation()


class Configuration(_Part):
    level: Level = "warning"


class Properties(_Part):
    tags: tuple[str, ...] = ()
    security_severity: object = Field(default=None, alias="security-severity")


class Rule(_Part):
    id: str = ""
    default_configuration: Configuration = Configuration()
    message_strings: dict[str, Message] = Field(default_factory=dict)
    properties: Properties = Properties()


class Suppression(_Part):
    kind: str = "inSource"
    status: str = "accepted"


_NO_RULE = Rule()


class Result(_Part):
    rule_id: str | None = None
    rule_index: int = -1
    rule: Rule = Field(default_factory=lambda: _NO_RULE)  # a plain default is copied each time
    kind: str = "fail"
    level: Level | None = None
    message: Message
    locations: tuple[Location, ...] | None = None
    suppressions: tuple[Suppression, ...] | None = None
    baseline_state: str | None = None


class Component(_Part):
    name: str
    rules: tuple[Rule, ...] | None = None


class Tool(_Part):
    driver: Component
    extensions: tuple[Component, ...] = ()


class Invocation(_Part):
    execution_successful: bool = True


class Automation(_Part):
    id: str = ""  # a category, a slash, and the name of this one run


class Run(_Part):
    tool: Tool
    automation_details: Automation = Automation()
    results: tuple[Result, ...] | None = None
    artifacts: tuple[Artifact, ...] = ()
    invocations: tuple[Invocation, ...] = ()
    original_uri_base_ids: dict[str, ArtifactLocation] = Field(default_factory=dict)

    @property
    def succeeded(self) -> bool:
        return all(call.execution_successful for call in self.invocations)


class _Outline(_Part):
    version: Literal["2.1.0"]
    runs: tuple[dict[str, Any], ...]


class SarifFile:
    """`root` is the folder of the repository that the tool scanned, where that is known.

    `source` names a command whose output this is. A file is known by its path.
    """

    def __init__(self, content: bytes, name: str, root: Path | None, source: str = "") -> None:
        self.runs: list[tuple[Run, list[_Standing]]] = []
        self.has_results = False
        for number, fields in enumerate(_checked(_Outline, _parsed(content, name), name).runs):
            # They are checked one by one, as all at once can take gigabytes.
            results = fields.pop("results") if isinstance(fields.get("results"), list) else []
            run = _checked(Run, fields, name, "runs", number)
            # No results from a tool that broke off must not read as a clean scan.
            if not results and not run.succeeded:
                raise ConfigError(f"{name} says that its tool failed. Run the tool again.")
            self.has_results |= bool(results)
            self.runs.append((run, list(_standing(run, _results(results, name, number)))))
        self._name, self._is_file = name, not source
        self._roots = [root.absolute().as_posix(), root.resolve().as_posix()] if root else []
        self._likely = _folders_around(Path(name), root.resolve()) if root else []
        path, inside = Path(name).resolve().as_posix(), f"{self._roots[1]}/" if root else ""
        self._source = source or path.removeprefix(inside)

    def analyze(self, change: Change, files: Repository, read: Collection[str]) -> Examination:
        @cache
        def lines_in(path: str) -> list[str]:
            text = changed_text(change.by_path[path], files) if path in read else None
            return lines_of(text) if text else []

        marks_in = cache(lambda path: new_marks(change, path, lines_in(path)))
        places = Places(files.paths(), self._roots, self._likely)
        hits: defaultdict[str, list[Hit]] = defaultdict(list)
        unknown, unclear, doubted = set(), set(), set[str]()
        unchecked, scans = set[tuple[str, str]](), set()
        for run, results in self.runs:
            member, category = _member(run), run.automation_details.id.rpartition("/")[0]
            source = f"{self._source} ({category[:100]})" if category else self._source
            settings = changed_settings(change, run.tool.driver.name)
            listed = (_path(artifact.location, run) for artifact in run.artifacts)
            meant = places.of([*(result.path for result in results), *listed])
            for result in results:
                found = meant[result.path]
                if not found:
                    unknown.add(result.path)
                elif len(found) > 1 and any(path in read for path in found):
                    unclear.add(result.path)
                    unchecked.update((member, path) for path in found)
                elif hit := _hit(result, change.by_path.get(found[0]), lines_in(found[0]), source):
                    marks = marks_in(hit.path) if change.base else None
                    if not _is_excused(result, lines_in(hit.path), marks, bool(settings)):
                        hits[member].append(hit)
            if run.succeeded:
                scans.add((member, source))
            if self._is_file:  # its tool has obeyed the change, and may have left results out
                marked = [path for path in read if marks_in(path)]
                doubted.update(settings, marked)
                unchecked.update((member, path) for path in (read if settings else marked))
        notes = [
            f"Some results in {self._name} were left out, because these paths match {what}: "
            f"{some_of(sorted(paths))}. Run the tool from the root of the repository."
            for what, paths in (("no file", unknown), ("more than one file", unclear))
            if paths
        ]
        if doubted:
            notes.append(
                f"{self._name} may lack results, because this change edits settings or adds "
                f"comments that can switch a check off: {some_of(sorted(doubted))}."
            )
        reported = [each for member in hits for each in findings(member, hits[member])]
        return Examination(reported, notes, unchecked, scans)


def read_output(ended: Ended, root: Path, command: str) -> Analyzed:
    """What an operator's command gave. `root` is where it saw the repository."""
    if ended.code is None:
        return Analyzed(ended, problem="It did not finish within `checks.timeout`.")
    status = f"It ended with exit code {ended.code}"
    if not ended.document.strip():
        return Analyzed(ended, problem=f"{status} and printed no SARIF.")
    source = f"a command of `checks.analyzers` ({sha256(command.encode()).hexdigest()[:6]})"
    try:
        sarif = SarifFile(ended.document, "its output", root, source)
    except (ConfigError, TooLarge) as error:
        return Analyzed(ended, problem=f"{status}, and {error}")
    if not sarif.runs:
        return Analyzed(ended, problem=f"{status}, and its SARIF describes no scan.")
    if not all(run.succeeded for run, _ in sarif.runs):
        return Analyzed(ended, sarif, f"{status}, and its SARIF says that the scan failed.")
    # Many linters exit with a code other than 0 because they found something.
    if ended.code and not sarif.has_results:
        return Analyzed(ended, problem=f"{status} and reported no results.")
    return Analyzed(ended, sarif)


class Places:
    """A tool writes paths from the folder that it ran in, and seldom says which that was.

    `roots` are the full paths of the repository. `likely` are folders in it where the tool may
    have run, the likeliest first, each with a slash at its end.
    """

    def __init__(self, files: Collection[str], roots: Sequence[str], likely: Sequence[str]) -> None:
        self._files, self._roots, self._likely = set(files), roots, [*likely, ""]
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        for file in files:
            self._by_name[posixpath.basename(file)].append(file)

    def of(self, written: Iterable[str]) -> dict[str, list[str]]:
        """For each path of one run: its file, no file, or the several that fit equally well."""
        options = {path: self._options(path) for path in set(written)}
        votes = Counter(folder for found in options.values() for folder in found)

        def merit(folder: str) -> tuple[int, int]:
            order = self._likely.index(folder) if folder in self._likely else len(self._likely)
            return votes[folder], -order

        places = {}
        for path, found in options.items():
            if path.startswith("../"):
                joined = {f: posixpath.normpath(f + path) for f in (*votes, *self._likely)}
                found = {folder: file for folder, file in joined.items() if file in self._files}
            best = max(map(merit, found), default=None)
            places[path] = sorted({file for f, file in found.items() if merit(f) == best})
        return places

    def _options(self, path: str) -> dict[str, str]:
        """The file that the path means, for each folder that the tool could have run in."""
        for root in self._roots:
            if path.startswith(root + "/"):
                file = path.removeprefix(root + "/")
                return {"": file} if file in self._files else {}
        if not re.match(r"/|\w:/", path):
            return self._ending_in(path)
        # The tool ran elsewhere, as in a container: take the longest ending that fits a file here.
        for slash in re.finditer("/", path):
            ending = path[slash.end() :]
            # A bare name such as index.js would fit a file of any package.
            if (found := self._ending_in(ending)) and ("/" in ending or "" in found):
                return found if "/" in ending else {"": ending}
        return {}

    def _ending_in(self, path: str) -> dict[str, str]:
        named = self._by_name.get(posixpath.basename(path), ())
        return {file.removesuffix(path): file for file in named if f"/{file}".endswith(f"/{path}")}


def _member(run: Run) -> str:
    """The prefix keeps a tool from passing as a member, whatever it calls itself."""
    tool = "-".join(re.findall(r"[a-z0-9]+", run.tool.driver.name.lower()))[:40]
    return f"{SARIF}{tool or 'tool'}"


class _Standing(NamedTuple):
    path: str
    start: int
    end: int
    content: str
    rule: Rule
    severity: Severity
    suppressed_by: Collection[str]  # the kinds of its accepted suppressions


def _folders_around(log: Path, root: Path) -> list[str]:
    """A tool mostly runs in the folder where it saves its log, or in one above that."""
    folders = (folder for folder in log.resolve().parents if folder.is_relative_to(root))
    return [f"{folder.relative_to(root).as_posix()}/" for folder in folders if folder != root]


def _standing(run: Run, results: Iterable[Result]) -> Iterator[_Standing]:
    components = (run.tool.driver, *run.tool.extensions)
    rules = {rule.id: rule for component in components for rule in component.rules or ()}
    for result in results:
        rule = _rule(result, run, rules)
        severity = SEVERITY.get(result.level or rule.default_configuration.level)
        stands = result.kind == "fail" and result.baseline_state != "absent"
        if stands and result.locations and severity:
            place = result.locations[0].physical_location
            if (path := _path(place.artifact_location, run)) != ".":
                start, end = place.region.start_line, place.region.end_line
                kinds = {s.kind for s in result.suppressions or () if s.status == "accepted"}
                yield _Standing(path, start, end, _content(result, rule), rule, severity, kinds)


def _hit(result: _Standing, file: ChangedFile | None, lines: list[str], source: str) -> Hit | None:
    """None unless the result is on a line that the change adds."""
    start, end = result.start, min(max(result.start, result.end), len(lines))
    if not (file and 1 <= start <= end and is_added(file, start, end)):
        return None
    rule, quote = result.rule, quoted(lines, start, end)
    tagged = any(tag.lower() == "security" for tag in rule.properties.tags)
    category = "security" if tagged or rule.properties.security_severity else "bug"
    rating = Rating(result.severity, category, CONFIDENCE)
    return Hit(rule.id, file.path, start, end, quote, *rating, result.content, source=source)


def _is_excused(result: _Standing, lines: list[str], new: set[int] | None, settings: bool) -> bool:
    """Whether the base had what suppresses it. `new` are the new marks, or None with no base."""
    if new is None or not result.suppressed_by:
        return bool(result.suppressed_by)
    if "inSource" not in result.suppressed_by:
        return not settings
    # Tools seldom say which mark they obeyed, so take the nearest one that can reach the result.
    for number in range(min(max(result.start, result.end), len(lines)), 0, -1):
        line = lines[number - 1]
        if MARK.search(line) and (number >= result.start or not without_mark(line).strip()):
            return number not in new
    return False


def _rule(result: Result, run: Run, rules: dict[str, Rule]) -> Rule:
    if name := result.rule_id or result.rule.id:
        return rules.get(name) or rules.setdefault(name, Rule(id=name))
    listed = run.tool.driver.rules or ()
    return listed[result.rule_index] if 0 <= result.rule_index < len(listed) else _NO_RULE


def _path(location: ArtifactLocation, run: Run) -> str:
    if location.uri is None and 0 <= location.index < len(run.artifacts):
        location = run.artifacts[location.index].location
    path = ""
    for _ in range(MAX_BASES):
        part = unquote(re.sub(r"^file:(//[^/]*)?", "", (location.uri or "")[:MAX_PATH]))
        part = part.replace("\\", "/")
        path = posixpath.join(part, path) if path else part
        if location.uri_base_id not in run.original_uri_base_ids:
            break
        location = run.original_uri_base_ids[location.uri_base_id]
    return posixpath.normpath(path)


def _content(result: Result, rule: Rule) -> str:
    message = result.message
    template = message.text or rule.message_strings.get(message.id, message).text or "Rule broken"
    arguments = {f"{{{n}}}": text[:MAX_MESSAGE] for n, text in enumerate(message.arguments)}
    text = re.sub(r"\{\d+\}", lambda slot: arguments.get(slot[0], slot[0]), template[:MAX_MESSAGE])
    # Cut between words, as half of a token would get past the masking.
    if max(len(template), len(text)) >= MAX_MESSAGE:
        text = text[:MAX_MESSAGE].rpartition(" ")[0] + " ..."
    return f"{text} ({rule.id[:200]})" if rule.id else text


def _results(parsed: list[object], name: str, run: int) -> Iterator[Result]:
    for number, fields in enumerate(parsed):
        parsed[number] = None  # frees its memory
        yield _checked(Result, fields, name, "runs", run, "results", number)


def _parsed(content: bytes, name: str) -> object:
    if len(content) > MAX_BYTES:
        raise TooLarge(f"{name} is over the limit of {MAX_BYTES >> 20} MB. Scan fewer files.")
    try:
        return from_json(content.decode(json.detect_encoding(content), "replace"))
    except ValueError as error:
        if "recursion limit" in str(error):
            raise TooLarge(
                f"{name} is nested over the limit of {MAX_DEPTH} levels. Give a tool's own output."
            ) from None
        raise _not_sarif(name, f"Invalid JSON: {error}") from None


def _checked(part: type[_P], fields: object, name: str, *place: str | int) -> _P:
    try:
        return part.model_validate(fields)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        where = ".".join(map(str, (*place, *error["loc"])))
        why = "Input should be an object" if error["type"] == "model_type" else error["msg"]
        raise _not_sarif(name, f"{where}: {why}" if where else why) from None


def _not_sarif(name: str, problem: str) -> ConfigError:
    return ConfigError(f"{name} is not SARIF 2.1.0 ({problem}). Have the tool write that format.")
