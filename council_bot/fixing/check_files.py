"""The repository's own files that a check runs, as opposed to those that it examines."""

import posixpath
import re
from collections.abc import Iterator, Sequence

_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|pwsh")
_RUNNERS = {
    "make": ("Makefile", "GNUmakefile", "*.mk"),
    "just": ("justfile",),
    "rake": ("Rakefile",),
    "nox": ("noxfile.py",),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}


def run_by(commands: Sequence[str]) -> tuple[str, ...]:
    """As patterns that hold in any folder, since a check may change its own."""
    simple = (part for command in commands for part in re.split(r"[;&|()\n]", command))
    return tuple(name for part in simple for name in _run_by(re.findall(r"""[^\s'"]+""", part)))


def _run_by(words: list[str]) -> Iterator[str]:
    words = [word for word in words if word != "!" and "=" not in word]
    if words and "/" in words[0]:
        yield _anywhere(words[0])
    for place, word in enumerate(words):
        yield from _RUNNERS.get(word, ())
        rest = words[place + 1 :]
        if _INTERPRETER.fullmatch(posixpath.basename(word)) and not {"-m", "-c"} & set(rest[:2]):
            yield from [_anywhere(script) for script in rest if not script.startswith("-")][:1]


def _anywhere(path: str) -> str:
    return "**/" + re.sub(r"[\\\[\]]", "?", posixpath.normpath(path).lstrip("/"))
