"""What to tell someone who mistyped a setting."""

from collections.abc import Iterable
from difflib import get_close_matches

from council_bot.errors import ConfigError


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
