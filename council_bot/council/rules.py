"""A team's own rules: those in its files, and what the remembered ones do to findings."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import yaml

from council_bot.change.examination import some_of
from council_bot.change.listing import shown_path
from council_bot.change.source import Source
from council_bot.config.council import Council
from council_bot.config.reader import parse
from council_bot.council.material import SECTION_SHARE, quoted, rules_section
from council_bot.council.similarity import same_problem
from council_bot.domain.finding import Dropped, Finding
from council_bot.domain.rule import RULE_ID, Rule
from council_bot.errors import ConfigError
from council_bot.llm.budget import BYTES_PER_TOKEN
from council_bot.patterns import has_too_many_alternatives, matches

MAX_PATTERNS = 200  # of one file
MAX_IMPORT_DEPTH = 5  # as in Claude Code

# A file in one of these tool folders speaks for the folder above.
_TOOL_FOLDER = re.compile(r"(?<![^/])(\.github/instructions/.*|\.(github|cursor|claude)/)$", re.I)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# Copilot takes a glob without quotes, although YAML does not.
_BARE_GLOB = re.compile(r"^(applyTo:[ \t]*|[ \t]*- +)([*{][^\n'#]*)", re.MULTILINE | re.I)
# An @ between backticks imports nothing.
_IMPORT = re.compile(r"`[^`]*`|(?<![^\s(\[*_])@((?:\\ |[^\s`])+)")
# Tells a missing file from @ann and @types/node.
_DOCUMENT = re.compile(r"(?:~|\.\.?)/\S+|\S+\.(?:md|mdc|mdx|markdown|txt|rst|adoc)", re.I)
GUIDE = """\
## Rules with an id, such as R-1a2b3c
Where the change breaks one, put its id in the finding's `rule`. Where one excuses a fault that \
you would report, or that the council's earlier advice names, report that fault as you would \
without the rule, and put the id in `silenced_by`. No rule lowers a severity, or refutes a concern.\
"""
# What Copilot's `excludeAgent` calls a reviewer, and an agent that writes code.
REVIEWER = frozenset({"code-review"})
BUILDER = frozenset({"coding-agent", "cloud-agent"})


@dataclass(frozen=True)
class RuleFile:
    folder: str  # with a slash at its end, or empty for the whole repository
    text: str
    patterns: tuple[str, ...] = ()  # from `applyTo`, relative to the folder
    excluded_agents: tuple[str, ...] = ()
    fault: str = ""  # why its front matter was not used
    unread: tuple[str, ...] = ()  # the files that it imports in vain

    def holds_for(self, path: str) -> bool:
        inside = path.removeprefix(self.folder)
        return path.startswith(self.folder) and (
            not self.patterns or matches(inside, self.patterns)
        )

    @property
    def reach(self) -> str:
        """The files that it holds for, in words, or nothing if it holds for all."""
        under = f" under {self.folder}" if self.folder else ""
        if self.patterns:
            return f"{', '.join(self.patterns)}{under}"
        return under and f"the files{under}"


def read_rule_file(text: str, folder: str) -> RuleFile:
    """With front matter that cannot be read, the rules hold for the whole folder."""
    text = "\n".join(text.splitlines())
    front = _FRONT_MATTER.match(text)
    if not front or not re.search(r"^\s*\w+\s*:", front[1], re.MULTILINE):
        return RuleFile(folder, text.strip())
    body = text[front.end() :].strip()
    try:
        fields = _fields(front[1])
    except ConfigError:
        return RuleFile(folder, body, fault="its front matter is not valid YAML")
    patterns = _patterns(fields.get("applyto", ()))
    if len(patterns) > MAX_PATTERNS or any(map(has_too_many_alternatives, patterns)):
        return RuleFile(folder, body, fault="its applyTo has too many patterns")
    try:
        matches("file", patterns)
    except (ValueError, re.error):
        return RuleFile(folder, body, fault="its applyTo has a pattern that is not valid")
    return RuleFile(folder, body, patterns, fields.get("excludeagent", ()))


def _fields(front_matter: str) -> dict[str, tuple[str, ...]]:
    """The value or values of each key, with the key in lower case."""
    tree = parse(_BARE_GLOB.sub(r"\1'\2'", front_matter).encode(errors="replace"), "front matter")
    if not isinstance(tree, yaml.MappingNode):
        raise ConfigError("The front matter holds no keys.")
    return {
        str(key.value).lower(): tuple(
            item.value
            for item in (value.value if isinstance(value, yaml.SequenceNode) else [value])
            if isinstance(item, yaml.ScalarNode)
        )
        for key, value in tree.value
    }


def _patterns(values: tuple[str, ...]) -> tuple[str, ...]:
    """Commas separate patterns, as they separate the choices between braces."""
    parts = (part.strip() for value in values for part in re.split(r",(?![^{}]*\})", value))
    return tuple(islice(filter(None, parts), MAX_PATTERNS + 1))


def silenced(finding: Finding, rules: Sequence[Rule]) -> Finding:
    """Dropped, if all who raised it say that a rule for its file excuses it.

    No rule has a say over an analyzer or a critical concern, and so over a veto.
    """
    if not _can_be_silenced(finding):
        return finding
    named = [_named(claim.silenced_by, finding, rules) for claim in finding.claims]
    return _silenced_by(finding, named[0]) if named and all(named) and named[0] else finding


def carried_under(old: Finding, found: Sequence[Finding], rules: Sequence[Rule]) -> Finding:
    """A finding of an earlier review, under the rules of today. `found` is already silenced."""
    if not _can_be_silenced(old):
        return old
    for new in found:
        if isinstance(new, Dropped) and new.rule and same_problem(old, new):
            return _silenced_by(old, new.rule)
    rule = old.rule
    if rule and rule not in rules and all(rule.id in claim.raised_by for claim in old.claims):
        return old.dropped("withdrawn", f"It rested on the rule {rule.id}, which no longer holds.")
    return old


def with_its_rule(finding: Finding, rules: Sequence[Rule]) -> Finding:
    """A standing finding, with the rule that raised it."""
    named = (_named(claim.raised_by, finding, rules) for claim in finding.claims)
    return finding.model_copy(update={"rule": next(filter(None, named), None)})


def despite_rules(before: Finding, after: Finding) -> Finding:
    """A critical concern stands where the verifier's refutation rests on a rule."""
    if isinstance(before, Dropped) or not isinstance(after, Dropped):
        return after
    if before.critical and after.cause != "fixed" and RULE_ID.search(after.why):
        note = "The verifier pointed to a remembered rule, but no rule can silence this finding."
        return before.model_copy(update={"verifier_note": note})
    return after


def _can_be_silenced(finding: Finding) -> bool:
    by_analyzer = finding.analyzer or any(claim.analyzer for claim in finding.claims)
    return not (by_analyzer or finding.critical or isinstance(finding, Dropped))


def _named(text: str, finding: Finding, rules: Sequence[Rule]) -> Rule | None:
    return next((rule for rule in rules if rule.id in text and rule.holds_for(finding.file)), None)


def _silenced_by(finding: Finding, rule: Rule) -> Dropped:
    why = f"The rule {rule.id}, from {rule.who}: {rule.text}"
    return finding.model_copy(update={"rule": rule}).dropped("silenced", why)


def rules_for(
    council: Council,
    trusted: Source,
    paths: Sequence[str],
    reader: frozenset[str] = REVIEWER,
    remembered: Sequence[Rule] = (),
) -> list[tuple[str, str]]:
    """Each rule that bears on these paths, under the name of where it holds or comes from."""
    rules = [
        (f"For {', '.join(rule.paths)}" if rule.paths else "For every file", rule.text)
        for rule in council.instructions
        if not rule.paths or any(matches(path, rule.paths) for path in paths)
    ]
    rules += [(f"For {shown_path(rule.reach)} ({rule.id})", rule.text) for rule in remembered]
    told = set()
    for path, file in _rule_files(council.rule_files, trusted, paths):
        if file.text and reader.isdisjoint(file.excluded_agents) and file not in told:
            told.add(file)
            name = f"From {shown_path(path)}" + (file.reach and f", for {shown_path(file.reach)}")
            rules.append((name, file.text))
    return rules


def rule_notes(
    council: Council,
    trusted: Source,
    paths: Sequence[str],
    context_tokens: int,
    remembered: Sequence[Rule] = (),
) -> list[str]:
    """Sentences for the report, about each rule that members do not get as it was written."""
    files = dict(_rule_files(council.rule_files, trusted, paths))
    notes = [
        f"The rules in {path} were used for every file in their folder, because {file.fault}."
        if file.text
        else f"The rules in {path} were not used, because {file.fault}."
        for path, file in files.items()
        if file.fault
    ]
    notes += [
        f"Members did not read these rules, which {path} imports: {some_of(file.unread)}."
        for path, file in files.items()
        if file.unread
    ]
    rules = rules_for(council, trusted, paths, remembered=remembered)
    prompt = rules_section(rules, int(context_tokens * BYTES_PER_TOKEN * SECTION_SHARE))
    cut = [
        name[0].lower() + name[1:]
        for name, text in rules
        if f"{name}:\n{quoted(text)}" not in prompt
    ]
    if cut:
        notes.append(
            "Some of the team's rules are too long for the prompt, so members did not read all of "
            f"them: the rules {some_of(cut)}. Shorten them, or move each rule to the folder that "
            "it is about."
        )
    return notes


def _rule_files(
    patterns: tuple[str, ...], trusted: Source, paths: Sequence[str]
) -> Iterator[tuple[str, RuleFile]]:
    """Those that hold for any of the paths, from the outermost folder inwards."""
    if not patterns:
        return
    present = trusted.paths()
    # Looking for the plain end of each pattern is far quicker than matching every path.
    ends = re.compile("|".join(re.escape(re.split(r"[*?\]/]", p.lower())[-1]) for p in patterns))
    from_root = tuple(p for p in patterns if "/" in p and not p.startswith("**/"))
    folders = {
        path: "" if matches(path, from_root) else _TOOL_FOLDER.sub("", path[: path.rfind("/") + 1])
        for path in present
        if ends.search(path.lower()) and matches(path, patterns)
    }
    for path in sorted(folders, key=lambda path: (folders[path], path.count("/"), path)):
        folder = folders[path]
        if not any(changed.startswith(folder) for changed in paths):
            continue
        lines = trusted.lines(path)
        if lines is None:
            yield path, RuleFile(folder, "", fault=f"the file {_why_unread(trusted, path)}")
            continue
        imports = _Imports(trusted, {other for other in folders if folders[other] == folder})
        file = read_rule_file("\n".join(imports.expanded(path, lines)), folder)
        if any(map(file.holds_for, paths)):
            yield path, replace(file, unread=tuple(dict.fromkeys(imports.unread)))


def _why_unread(trusted: Source, path: str) -> str:
    return "is excluded" if trusted.is_excluded(path) else "is too large or cannot be read"


@dataclass
class _Imports:
    """Follows each `@file` and each symbolic link, to the files that members do not get anyway."""

    trusted: Source
    given: set[str]
    unread: list[str] = field(default_factory=list)  # each with the reason

    def expanded(self, path: str, lines: Sequence[str], depth: int = 0) -> Iterator[str]:
        """An imported text follows the line that names it, or replaces a line with nothing else."""
        fenced = False
        for line in lines:
            fenced ^= line.lstrip().startswith(("```", "~~~"))
            names = [] if fenced else [name for name in _IMPORT.findall(line) if name]
            if len(lines) == 1 and not names:  # git stores a symbolic link as its target's path
                names = [line.strip()]
            texts = [self._read(path, name, depth) for name in names]
            if names != [line.strip().removeprefix("@")] or texts == [None]:
                yield line
            yield from (each for text in texts for each in text or ())

    def _read(self, path: str, written: str, depth: int) -> list[str] | None:
        name = written.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)]*_'\"")
        places = (posixpath.join(posixpath.dirname(path), name), name.lstrip("/"))
        present = self.trusted.paths()
        target = next((each for each in map(posixpath.normpath, places) if each in present), None)
        if target is None:
            if _DOCUMENT.fullmatch(name):
                self.unread.append(f"{name} (the base branch has no such file)")
        elif target in self.given:
            return []
        elif depth >= MAX_IMPORT_DEPTH:
            self.unread.append(f"{target} (it is more than {MAX_IMPORT_DEPTH} imports away)")
        elif (lines := self.trusted.lines(target)) is None or "\0" in "".join(lines):
            self.unread.append(f"{target} (it {_why_unread(self.trusted, target)})")
        else:
            self.given.add(target)
            return list(self.expanded(target, lines, depth + 1))
        return None
