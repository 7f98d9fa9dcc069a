"""A repository's conventions for commit messages and pull requests, and text that follows them."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from council_bot.change.kinds import without_comments
from council_bot.change.repository import Repository
from council_bot.change.text import cut, decoded
from council_bot.domain.member import CommitStyle
from council_bot.errors import Refused, TooLarge

_COMMITLINT_FILE = re.compile(
    r"(?:\.commitlintrc|commitlint\.config)(?:\.(?:json|ya?ml|[cm]?[jt]s))?"
)
# The same in JSON, YAML and JavaScript: a name, the level "error", a condition and a value.
_COMMITLINT_RULE = re.compile(
    r"""\b([a-z]{1,10}-[a-z-]{1,20})["']?:[\s\[-]*(?:2|\w+\.Error)\W+(always|never)\b"""
    r"""(.{0,4000}?)(?=[\]}]|[\w-]+["']?:|\Z)""",
    re.DOTALL,
)
# A word without quotes is a variable there, whose value is not known.
_VALUE_IN_A_PROGRAM = r"""(?<=["'`])\w[\w/-]*(?=["'`])|\b\d{1,4}\b"""
_Rules = dict[str, list[str] | None]  # the values that each requires; None if it says "never"

RUN_TRAILER = "Council-Run"
COMMITS_READ = 100
FEWEST_COMMITS = 3  # fewer show no habit
LINE_CHARS = 72
TYPES = ("feat", "fix", "docs", "style", "refactor", "perf", "test", "build", "ci", "chore")

_CONVENTIONAL = re.compile(rf"^({'|'.join(TYPES)})(?:\(([^()]*)\))?!?: +", re.IGNORECASE)
_KEY_PREFIX = re.compile(r"^([\[(]?)[A-Z][A-Z0-9_]+-\d+([\])]?(?::| -| \|)? ) *")
_NOT_TYPED = re.compile(r"Merged? |Revert |Bump |Initial commit")

_STANDARDS = "UTF|SHA|ISO|RFC|CVE|CWE|AES|PEP"  # spelt like ticket keys
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # A mention.
        (r"(?<![A-Za-z0-9@])@+(?=\S)", ""),
        # A reference, which a word such as "fixes" turns into an order to close it.
        (r"(?i)(?:[#!]|\bGH-)(?=\d)", " no. "),
        (r"(?i)/(issues?|pulls?|merge_requests|work_items|browse)/(?=\S*\d)", r"/\1 "),
        (rf"\b(?!(?:{_STANDARDS})-)([A-Z][A-Z0-9_]+)-(?=\d)", r"\1 "),
        # A command to Jira, such as #close.
        (r"#(?=\w)", " "),
        # An order to skip CI, or to fold the commit into another.
        (r"(?i)\[([^\[\]]*(?:skip|(?<![a-z])(?:no|ci)(?![a-z]))[^\[\]]*)\]", r"(\1)"),
        (r"(?i)\bNO_CI\b", "no CI"),
        (r"^(fixup|squash|amend)!", r"\1"),
        # Trailers that some tools find anywhere in a message.
        (r"(?i)\b(\w+-by|skip-checks|release-as|council-run|breaking[ -]changes?) ?:", r"\1 -"),
        (r"BREAKING[ -]CHANGE", "breaking change"),
        (r" {2,}", " "),
    )
]
_TRAILER = re.compile(r"^([\w-]+) ?:(?=\s|$)")

PARAGRAPHS = 30
PARAGRAPH_CHARS = 2_000
TITLE_CHARS = 200
_DANGLING = re.compile(r"(?: (?:an?|the|of|in|on|to|for|with|and|or|that|when|if))+$")

_FOLDERS = (".github/", ".gitea/", ".forgejo/", ".bitbucket/", "", "docs/")
_TEMPLATES = (
    *(f"{folder}pull_request_template{end}" for folder in _FOLDERS for end in (".md", ".txt", "")),
    ".gitlab/merge_request_templates/default.md",
)
_ONE_OF_SEVERAL = re.compile(
    r"(?:.gitlab/merge_request_templates|.github/pull_request_template)/.+\.md"
)
# Front matter, and the comments that tell an author what to write.
_HIDDEN = re.compile(r"\A---\n\w+:.*?\n---\n|<!--.*?(?:-->|\Z)", re.DOTALL)
_HEADING = re.compile(r"#{1,6} +\S.*|\*\*[^*]+\*\*:?")


def _commitlint_in(files: Repository) -> tuple[bool, _Rules]:
    """Whether a commitlint config asks for conventional commits, and its rules.

    The file may be a program, so it is read and never run.
    """
    for path in [*sorted(filter(_COMMITLINT_FILE.fullmatch, files.paths())), "package.json"]:
        with suppress(TooLarge):
            text = decoded(files.read(path) or b"")
            if path == "package.json":
                text = "".join(re.split(r'"commitlint"\s*:\s*\{', text, maxsplit=1)[1:])
            if text := without_comments(path, text).strip():
                value = _VALUE_IN_A_PROGRAM if path.endswith(("js", "ts")) else r"\w[\w/-]{0,99}"
                rules = {
                    name: re.findall(value, values) if when == "always" else None
                    for name, when, values in _COMMITLINT_RULE.findall(text)
                }
                return bool(re.search("conventional|angular|type-enum", text)), rules
    return False, {}


def _line_chars(rules: _Rules, name: str) -> int:
    limit = next((int(value) for value in rules.get(name) or () if value.isdecimal()), None)
    return min(LINE_CHARS, limit or LINE_CHARS)


@dataclass(frozen=True)
class Style:
    """How a repository writes the subjects of its commits."""

    conventional: bool = False
    key_prefix: str = ""  # such as "[{key}] ". Without one, the key goes in a trailer
    capital: bool = True
    all_lower: bool = False
    types: Sequence[str] = TYPES
    scopes: Sequence[str] = ()  # the most used first
    needs_scope: bool = False
    subject_chars: int = LINE_CHARS
    body_chars: int = LINE_CHARS


def style_of(files: Repository, setting: CommitStyle = "auto") -> Style:
    """The style that the log and a commitlint config show. `files` are the target branch's."""
    subjects, (lint_conventional, rules) = _recent_subjects(files), _commitlint_in(files)
    keys = [match for subject in subjects if (match := _KEY_PREFIX.match(subject))]
    bare = [_KEY_PREFIX.sub("", subject) for subject in subjects]
    typed = [match for subject in bare if (match := _CONVENTIONAL.match(subject))]
    firsts = [_CONVENTIONAL.sub("", subject)[:1] for subject in bare]

    def is_usual(count: int) -> bool:
        return len(subjects) >= FEWEST_COMMITS and 2 * count > len(subjects)

    if setting == "auto":
        conventional = lint_conventional or is_usual(len(typed))
        keyed = is_usual(len(keys)) or (len(subjects) < FEWEST_COMMITS and not conventional)
    else:
        conventional, keyed = setting == "conventional", setting == "ticket"
    forms = Counter(f"{match[1]}{{key}}{match[2]}" for match in keys)
    scopes = Counter(m[2] for m in typed if re.fullmatch(r"[a-z][a-z/_-]{0,29}", m[2] or ""))
    capitals, small = (is_usual(sum(map(test, firsts))) for test in (str.isupper, str.islower))
    capital, cases = capitals if conventional else not small, rules.get("subject-case")
    if lint_conventional and "subject-case" not in rules:
        capital = False  # the usual shared configs forbid it
    return Style(
        conventional=conventional,
        key_prefix=max(forms, key=forms.__getitem__, default="{key} ") if keyed else "",
        capital="sentence-case" in cases if cases else capital,
        all_lower=cases in (["lower-case"], ["lowercase"]),
        types=rules.get("type-enum") or TYPES,
        scopes=rules.get("scope-enum") or [scope for scope, _ in scopes.most_common()],
        needs_scope=rules.get("scope-empty", []) is None,
        subject_chars=_line_chars(rules, "header-max-length"),
        body_chars=max(20, _line_chars(rules, "body-max-line-length")),
    )


def _recent_subjects(files: Repository) -> list[str]:
    """Those that people wrote."""
    with suppress(Refused):
        if log := files.log():
            messages = (commit.message for commit in log.of_path("", COMMITS_READ))
            own = f"\n{RUN_TRAILER}: "
            return [m.partition("\n")[0] for m in messages if not (own in m or _NOT_TYPED.match(m))]
    return []


def inert(text: str) -> str:
    """Untrusted text as one line that closes no issue, skips no CI and mentions nobody.

    A commit message has no markup to escape with, so the text itself must change a little.
    """
    line = " ".join(text.split())
    line = "".join(char for char in line if not unicodedata.category(char).startswith("C"))
    before = None
    while line != before:  # one rewrite can put together what another looks for
        before = line
        for pattern, replacement in _REWRITES:
            line = pattern.sub(replacement, line).strip()
    return line


def _no_trailer(line: str) -> str:
    return _TRAILER.sub(r"\1 -", line)


@dataclass(frozen=True)
class Description:
    """What a commit does. Anyone may have written these words."""

    title: str
    paragraphs: Sequence[str] = ()
    type: str = "feat"  # for a conventional commit, unless the title names another


def message(
    style: Style, what: Description, key: str | None, paths: Collection[str], trailers: list[str]
) -> str:
    """A whole commit message in that style. `trailers` are the bot's own words."""
    prefix, title = _prefix(style, what, key, paths), _title(style, what)
    short = _subject(title, style.subject_chars - len(prefix))
    texts = [*([what.title] if short != title else []), *what.paragraphs]
    body = [_wrapped(text, style.body_chars) for text in dict.fromkeys(texts)]
    if len(body) > PARAGRAPHS:
        body[PARAGRAPHS:] = [f"The pull request lists {len(body) - PARAGRAPHS} more."]
    ticket = [f"Refs: {key}"] if key and not style.key_prefix else []
    parts = [prefix + short, *body, "\n".join([*ticket, *trailers])]
    return "\n\n".join(filter(None, parts)) + "\n"


def pull_title(style: Style, what: Description, key: str, paths: Collection[str]) -> str:
    """A squash merge makes it a subject. It always has the key, which links it to the ticket."""
    prefix, suffix = _prefix(style, what, key, paths) or f"{key} ", ""
    if style.conventional and not style.key_prefix:
        suffix = f" ({key})"
    room = style.subject_chars if style.conventional else TITLE_CHARS
    return prefix + _subject(_title(style, what), room - len(prefix + suffix)) + suffix


def type_of(title: str, otherwise: str) -> str:
    """The type that a conventional title names, such as "fix"."""
    match = _CONVENTIONAL.match(_KEY_PREFIX.sub("", title.strip()))
    return match[1].lower() if match else otherwise


def _prefix(style: Style, what: Description, key: str | None, paths: Collection[str]) -> str:
    ticket = style.key_prefix.format(key=key) if key else ""
    if not style.conventional:
        return ticket
    wanted = (type_of(what.title, what.type), what.type)
    allowed = (each for name in wanted for each in style.types if each.startswith(name))
    scope = _scope(style, paths)
    return f"{ticket}{next(allowed, style.types[0])}{scope and f'({scope})'}: "


def _scope(style: Style, paths: Collection[str]) -> str:
    """One of the repository's scopes that names a folder or a file of the change."""
    names = [re.split(r"[/.]", path.lower()) for path in sorted(paths)]
    touched = [scope for scope in style.scopes if any(scope.lower() in each for each in names)]
    if len(touched) == 1 or not style.needs_scope:
        return touched[0] if len(touched) == 1 else ""
    folders = (name for each in names for name in each if name.isalpha())
    return next(iter([*touched, *style.scopes, *folders]), "all")


def _title(style: Style, what: Description) -> str:
    text = _CONVENTIONAL.sub("", _KEY_PREFIX.sub("", what.title[:PARAGRAPH_CHARS].strip()))
    text = inert(text).lstrip("#!:/- ").rstrip(". ") or "Update the code"
    first = text.split()[0]
    if first.isalpha() and first[1:] == first[1:].lower():
        text = (text[0].upper() if style.capital else text[0].lower()) + text[1:]
    elif style.conventional and not style.capital and text[0].isupper():
        text = f"update {text}"  # a name such as API keeps its capitals
    return _no_trailer(inert(text.lower() if style.all_lower else text))


def _subject(text: str, room: int) -> str:
    start = cut(text, max(room, 10), mark="")
    return (text if start == text else _DANGLING.sub("", start)).rstrip(".,;: ")


def _wrapped(text: str, width: int) -> str:
    """Each item of a list keeps its own line."""
    items = re.split(r"\n\s*\n|\n(?=\s*(?:[-*]|\d+[.)]) )", text[:PARAGRAPH_CHARS])
    lines = [
        line
        for item in items
        for line in textwrap.wrap(inert(item), width - 1, break_on_hyphens=False)
    ]
    return "\n".join(map(_no_trailer, lines))


class Section(NamedTuple):
    """A part of a pull request's description."""

    title: str
    text: str  # Markdown
    fits: str = ""  # a pattern for the headings of a template that ask for this


def template_in(files: Repository, forge_kind: str) -> str:
    """The template for pull requests, or an empty text. Of a folder, only a single one is used."""
    paths = {path.lower(): path for path in files.paths()}
    several = list(filter(_ONE_OF_SEVERAL.fullmatch, paths))
    single = several if len(several) == 1 else []
    found = [place for place in _TEMPLATES if place in paths] or single
    for place in sorted(found, key=lambda place: not place.startswith(f".{forge_kind}/")):
        with suppress(TooLarge):
            text = decoded(files.read(paths[place]) or b"")
            return _HIDDEN.sub("", "\n".join(text.splitlines())).strip()
    return ""


def filled(template: str, sections: Sequence[Section]) -> str:
    """Each section goes under the first heading that asks for it, or else gets its own heading.

    The rest of the template stays as it is. No box is ticked, because that is a person's word.
    """
    left, lines, fenced = list(sections), [], False
    for line in template.split("\n"):
        lines.append(line)
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        if not fenced and _HEADING.fullmatch(line.strip()):
            asked = next((s for s in left if s.fits and re.search(s.fits, line.lower())), None)
            if asked:
                left.remove(asked)
                lines += ["", asked.text, ""]
    own = [f"### {section.title}\n\n{section.text}" for section in left]
    theirs = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
    return "\n\n".join(filter(None, [*own, theirs] if left == list(sections) else [theirs, *own]))
