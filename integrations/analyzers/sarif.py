"""Another tool's results, from its SARIF file."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from council_bot.change.diff import Change
from council_bot.change.examination import Examination, some_of
from council_bot.change.repository import Repository
from council_bot.domain.finding import SARIF, Finding, Severity
from integrations.analyzers.findings import Hit, changed_text, findings, is_added, lines_of, quoted
from integrations.analyzers.sarif_log import ArtifactLocation, Result, Rule, Run, read_runs
from integrations.analyzers.sarif_paths import Places

MAX_MESSAGE = 2_000  # characters; some tools paste their manual into each result
MAX_PATH = 4_096  # as on Linux
MAX_BASES = 8  # base folders that refer to one another; tools use one or two
SEVERITY: dict[str, Severity] = {"error": "critical", "warning": "warning", "note": "info"}
CONFIDENCE = 0.8  # SARIF has no field for it
_UNKNOWN_RULE = Rule()


class SarifFile:
    """`root` is the folder of the repository that the tool scanned, where that is known."""

    def __init__(self, content: bytes, name: str, root: Path | None) -> None:
        runs = read_runs(content, name)
        self._runs = [(run, list(_standing(run, results))) for run, results in runs]
        self._name = name
        self._roots = [root.absolute().as_posix(), root.resolve().as_posix()] if root else []
        self._likely = _folders_around(Path(name), root.resolve()) if root else []

    def tools(self) -> list[str]:
        return [_member(run) for run, _ in self._runs]

    def analyze(self, change: Change, files: Repository) -> list[Finding]:
        return self.examine(change, files).findings

    def examine(self, change: Change, files: Repository) -> Examination:
        places = Places(files.paths(), self._roots, self._likely)
        by_member: dict[str, list[Hit]] = {}
        unknown, unclear = set(), set()
        for run, results in self._runs:
            listed = (_path(artifact.location, run) for artifact in run.artifacts)
            meant = places.of([*(result.path for result in results), *listed])
            placed = []
            for result in results:
                found = meant[result.path]
                if len(found) == 1:
                    placed.append(result._replace(path=found[0]))
                elif not found:
                    unknown.add(result.path)
                elif any(path in change.by_path for path in found):
                    unclear.add(result.path)
            hits = by_member.setdefault(_member(run), [])
            hits += _hits(placed, change, files)
        notes = [
            f"Some results in {self._name} were left out, because these paths match {what}: "
            f"{some_of(sorted(paths))}. Run the tool from the root of the repository."
            for what, paths in (("no file", unknown), ("more than one file", unclear))
            if paths
        ]
        reported = [each for member, hits in by_member.items() for each in findings(member, hits)]
        return Examination(reported, notes)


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
        if result.stands and result.locations and severity:
            place = result.locations[0].physical_location
            if (path := _path(place.artifact_location, run)) != ".":
                start, end = place.region.start_line, place.region.end_line
                yield _Standing(path, start, end, _content(result, rule), rule, severity)


def _hits(results: Iterable[_Standing], change: Change, files: Repository) -> Iterator[Hit]:
    @cache
    def lines_in(path: str) -> list[str]:
        text = changed_text(change.by_path[path], files) if path in change.by_path else None
        return lines_of(text) if text else []

    for path, start, last, content, rule, severity in results:
        lines = lines_in(path)
        end = min(max(start, last), len(lines))
        if 1 <= start <= end and is_added(change.by_path[path], start, end):
            yield Hit(
                rule=rule.id,
                path=path,
                start=start,
                end=end,
                quote=quoted(lines, start, end),
                severity=severity,
                category=_category(rule),
                confidence=CONFIDENCE,
                content=content,
            )


def _rule(result: Result, run: Run, rules: dict[str, Rule]) -> Rule:
    if name := result.rule_id or result.rule.id:
        return rules.get(name) or rules.setdefault(name, Rule(id=name))
    listed = run.tool.driver.rules or ()
    return listed[result.rule_index] if 0 <= result.rule_index < len(listed) else _UNKNOWN_RULE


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


def _category(rule: Rule) -> str:
    tagged = any(tag.lower() == "security" for tag in rule.properties.tags)
    return "security" if tagged or rule.properties.security_severity else "bug"


def _content(result: Result, rule: Rule) -> str:
    message = result.message
    template = message.text or rule.message_strings.get(message.id, message).text or "Rule broken"
    arguments = {f"{{{n}}}": text[:MAX_MESSAGE] for n, text in enumerate(message.arguments)}
    text = re.sub(r"\{\d+\}", lambda slot: arguments.get(slot[0], slot[0]), template[:MAX_MESSAGE])
    # Cut between words, as half of a token would get past the masking.
    if max(len(template), len(text)) >= MAX_MESSAGE:
        text = text[:MAX_MESSAGE].rpartition(" ")[0] + " ..."
    return f"{text} ({rule.id[:200]})" if rule.id else text
