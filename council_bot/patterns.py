"""Path patterns, which are written as in .gitignore wherever a user gives them."""

from functools import lru_cache

from pathspec import GitIgnoreSpec


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(pattern.lower() for pattern in patterns)


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    """Letter case is ignored, so `Tests/` is as protected as `tests/`."""
    return _compiled(patterns).match_file(path.lower())
