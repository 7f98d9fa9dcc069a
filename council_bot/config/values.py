"""What every setting shares: its section, the kinds of text that it holds, and help with typos."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

from council_bot.errors import ConfigError
from council_bot.patterns import MAX_ALTERNATIVES, has_too_many_alternatives, matches, spellings


class BadValue(ConfigError):
    """A wrong value, with its key below `council:`, so that a reader can add file and line."""

    def __init__(self, key: tuple[str, ...], problem: str) -> None:
        super().__init__(f"{'.'.join(key)}: {problem}" if key else problem)
        self.key = key
        self.problem = problem


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the closest choice, or all of them if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f'Did you mean "{by_lower[close[0]]}"?'
    if not by_lower:
        return "There is nothing to choose from."
    return f"Choose from: {', '.join(by_lower.values())}."


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def _must_match(pattern: str, problem: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(problem)
        return text

    return AfterValidator(check)


def _url(text: str) -> str:
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s?#]", text):
        raise ValueError("must be an address like https://host/prefix, with no space, ? or #")
    if "@" in url.netloc:
        raise ValueError("must hold no user or password. Tokens come from the environment")
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"


def _time_zone(text: str) -> str:
    zones = {zone.lower(): zone for zone in sorted(available_timezones())}
    if text.lower() in zones:
        return zones[text.lower()]
    advice = nearest(text, zones.values())
    if not advice.endswith("?"):  # there are too many to list
        advice = 'Give a name like "Europe/Berlin" or "UTC".'
    raise ValueError(f"unknown time zone. {advice}")


# What people write that could never match a file of the repository.
_NO_PATTERNS = {
    r"^!?(~\w*/|[A-Za-z]:/|\w+:/|\$\{?[A-Z_]+\}?/|%\w+%)|(^!?|/)\.\.(/|$)": (
        "leads out of the repository. Write the path from its top folder, like docs/generated/"
    ),
    r"^\^|\$$|^\.\*/\.\w+$|^\.\*/.+/\.\*$|[\w/]\|[\w.*/]": (
        "looks like a regular expression. Write it as in .gitignore, like vendor/ or *.min.js"
    ),
    r"[/*][,;]|\.\w+;|/ +\S|,\s*\*|\.\w+, |\*\.\w+ +\*|\n.": (
        'holds several patterns. Write a list, like ["vendor/", "*.lock"]'
    ),
    r"^!?#": "is a comment in .gitignore. Remove it, or write \\# for a name that starts with #",
    r"^!?\s*$": "is empty. Remove it, or write a path as in .gitignore, like vendor/",
    r"(?<!\\)(\[[^\]]*|\{[^}]*)$|^[^{]*(?<!\\)\}|\.\{\w*\}": (
        "has a bracket without its partner, or braces without a choice. "
        "Write it like *.[ch], *.{js,ts} or *.js"
    ),
    r"^!?[\"'`]|[\u200b-\u200f\u2018-\u201d\ufeff]": (
        "holds a quotation mark or an invisible character. Type it again, like vendor/"
    ),
}


def _pattern(text: str) -> str:
    if has_too_many_alternatives(text):
        raise ValueError(f"has braces that stand for over {MAX_ALTERNATIVES} patterns. Use *")
    for mistake, problem in _NO_PATTERNS.items():
        if any(re.search(mistake, line) for line in spellings(text)):
            raise ValueError(problem)
    try:
        matches("file", (text,))
    except (ValueError, re.error):
        raise ValueError(
            "is not a pattern that .gitignore would take. Use / between folders"
        ) from None
    return text


Pattern = Annotated[str, AfterValidator(_pattern)]
_Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
ProjectKey = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True)]
Url = Annotated[_Trimmed, AfterValidator(_url)]
TimeZone = Annotated[_Trimmed, AfterValidator(_time_zone)]
Label = Annotated[
    _Trimmed,
    _must_match(r"\S{1,255}", "a Jira label has 1 to 255 characters and no space. Use a hyphen"),
]
Variable = Annotated[
    _Trimmed,
    _must_match(
        r"[A-Z_][A-Z0-9_]*", "must name a variable, like FORGE_TOKEN, and not be the token"
    ),
]
SandboxVariable = Annotated[
    _Trimmed,
    _must_match(r"[A-Za-z_][A-Za-z0-9_]*", "must be the name of a variable, like NPM_TOKEN"),
    _must_match(
        r"(?!(PATH|HOME)$).*",
        "the sandbox sets PATH and HOME itself. To add programs, use checks.read_only",
    ),
]
VariableValue = Annotated[str, _must_match(r"[^\x00]*", "must not hold a null character")]
Author = Annotated[
    _Trimmed,
    _must_match(
        r"[^<>\x00-\x1f]*[^<>\s] <[^<>\s@]+@[^<>\s@]+>",
        'must be a name and an address, like "Council Bot <bot@example.com>"',
    ),
]
BranchName = Annotated[
    _Trimmed,
    _must_match(
        r"(?!.*(\.lock(/|$)|[/.]{2}|[/.]$))(?=.*\{key\})(?![-/.])([\w/.-]|\{key\}|\{summary\})+",
        'must be a branch name that has {key}, and perhaps {summary}, like "feature/{key}"',
    ),
]
Host = Annotated[
    str,
    _must_match(
        r"[\w.*:-]+", "must be a host with no scheme or path, like packages.example.com:8443"
    ),
]
Folder = Annotated[str, _must_match(r"/.*", "must be a full path that starts with /")]
Cron = Annotated[
    _Trimmed, _must_match(r"\S+(\s+\S+){4}", 'must have five fields, like "0 9 * * mon-fri"')
]
