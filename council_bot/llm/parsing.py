"""Field types for what a model writes, which forgive its usual slips."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

MAX_TEXT = 4_000  # several times what a useful finding needs
MAX_ITEMS = 200

_T = TypeVar("_T")


def plain_word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _text(value: Any) -> Any:
    return "" if value is None else value[:MAX_TEXT] if isinstance(value, str) else value


def unwrapped(value: Any) -> Any:
    """Models sometimes send a list or an object as a string of JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def _sound_items(value: Any, validate: ValidatorFunctionWrapHandler) -> list[Any]:
    items = unwrapped(value)
    if not isinstance(items, list | None):
        raise ValueError("must be a list")
    sound = []
    for item in (items or [])[:MAX_ITEMS]:
        with suppress(ValidationError):
            sound += validate([item])
    return sound


Word = Annotated[_T, BeforeValidator(plain_word)]
Items = Annotated[list[_T], WrapValidator(_sound_items)]
Text = Annotated[str, BeforeValidator(_text)]


def nested_within(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(nested_within(item, levels - 1) for item in items)


def cleaned(value: Any, clean: Callable[[str, str], str], key: str = "") -> Any:
    """A JSON value with `clean(key, text)` applied to every string in it."""
    if isinstance(value, dict):
        return {name: cleaned(item, clean, name) for name, item in value.items()}
    if isinstance(value, list):
        return [cleaned(item, clean, key) for item in value]
    return clean(key, value) if isinstance(value, str) else value


def valid_unicode(key: str, text: str) -> str:
    return text.encode(errors="replace").decode()
