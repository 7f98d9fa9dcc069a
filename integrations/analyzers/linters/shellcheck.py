"""ShellCheck's bug rules, for sh, bash, dash and ksh scripts."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from council_bot.change.repository import Repository
from council_bot.change.text import decoded
from council_bot.errors import TooLarge
from integrations.analyzers import SYNTAX_ERROR, Rating, rated
from integrations.analyzers.linters import Copy, OptionalLinter, Problem

_SUFFIXES = (".sh", ".bash", ".dash", ".ksh")
_SHEBANG = re.compile(r"#![^\n]*[/ ](ba|da|k)?sh(\s|$)")
_PARSER_GAVE_UP = (1072, 1073)  # where it stopped, and where the broken part begins
_RULES = {
    # Fails when reached.
    Rating("warning", "bug", 0.9): (
        "SC1007 SC2104 SC2105 SC2107 SC2108 SC2109 SC2110 SC2168 SC2170 SC2218 SC2242 SC2281 "
        "SC2283 SC2284 SC3006 SC3010 SC3011 SC3030 SC3054"
    ),
    # Runs, and does something other than what it says.
    Rating("warning", "bug", 0.85): (
        "SC2050 SC2055 SC2056 SC2066 SC2070 SC2071 SC2072 SC2077 SC2078 SC2081 SC2144 SC2157 "
        "SC2193 SC2215 SC2216 SC2217 SC2221 SC2222 SC2252 SC2259 SC2261"
    ),
    # Can delete the wrong files.
    Rating("warning", "bug", 0.8): "SC2114 SC2115",
    # Goes wrong only with some input.
    Rating("info", "bug", 0.8): "SC2068 SC2076 SC2128 SC2145 SC2164",
}


class ShellCheck(OptionalLinter):
    name = "shellcheck"
    how_to_install = "To add it, install the system package `shellcheck` where the bot runs."
    ratings = rated(_RULES)

    def copy_name(self, path: str, files: Repository) -> str | None:
        suffix = PurePosixPath(path).suffix.lower()
        if suffix and suffix not in _SUFFIXES:
            return None
        try:
            start = decoded((files.read(path) or b"")[:256])
        except TooLarge:
            return None
        is_shell = _SHEBANG.match(start) if start.startswith("#!") else suffix
        return f"script{suffix}" if is_shell else None

    def arguments(self, folder: Path) -> list[str]:
        return ["--norc", "--format=json1"]

    def problems(self, report: bytes, copies: Mapping[str, Copy]) -> Iterator[Problem]:
        for found in json.loads(report)["comments"]:
            rule = SYNTAX_ERROR if found["code"] in _PARSER_GAVE_UP else f"SC{found['code']}"
            if (name := found["file"]) in copies:
                yield Problem(name, rule, found["line"], found["endLine"], found["message"])


ANALYZER = ShellCheck
