"""Turns YAML nodes into settings. An error names the file, the line and the key.

Scalars stay text until the models convert them, so that the project `NO` is not a boolean.
"""

import json
import re
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic import ValidationError
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from council_bot.config.council import Council
from council_bot.config.operator import Config
from council_bot.config.values import Section, nearest
from council_bot.errors import ConfigError

MAX_BYTES = 256 * 1024  # room for hundreds of projects
MAX_DEPTH = 20  # the deepest setting lies at 7
MAX_VALUES = 20_000  # with every alias spelled out, as a few lines of them can stand for billions

YAML_TAG = "tag:yaml.org,2002:"
QUOTE_IT = "Put a value that starts with *, !, @ or %, or that holds ': ', in quotes."
BAD_ESCAPE = "a backslash in double quotes starts an escape that is not text. Use single quotes."
Key = tuple[str, ...]
MAX_SHOWN = 60  # characters of a wrong word that a message repeats


def parse(content: bytes, name: str) -> yaml.Node | None:
    """None for a file that holds only comments."""
    if len(content) > MAX_BYTES:
        raise ConfigError(
            f"{name}: the file is over the limit of {MAX_BYTES // 1024} KB. Shorten it."
        )
    try:
        loader = _BoundedLoader(content, name)
        return loader.get_single_node()
    except (ValueError, OverflowError):  # PyYAML lets these through for an escape past U+10FFFF
        raise ConfigError(f"{name}, line {loader.line + 1}: {BAD_ESCAPE}") from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise ConfigError(
            f"{name}, line {line}: this is not plain text ({error.reason}). Save the file as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_message(error, name)) from None


def _syntax_message(error: yaml.MarkedYAMLError, name: str) -> str:
    """Only the line's key is repeated, as its value could be a token pasted by mistake."""
    mark = error.problem_mark
    assert mark is not None
    line = mark.get_snippet(max_length=400) or ""
    key = re.match(r"[\s-]*(\w[\w-]*):", line)
    place = f"{name}, line {mark.line + 1}: " + (f"{key[1]}: " if key else "")
    if "'\\t'" in (error.problem or ""):
        return place + "YAML allows no tab here. Use spaces."
    # The parser may stumble only on a line after the one that holds it.
    text = str(mark.buffer)
    if odd := re.search(r"(?m)(^ *|:)\N{NO-BREAK SPACE}", text):
        number = text.count("\n", 0, odd.end()) + 1
        return f"{name}, line {number}: this line holds a no-break space. Type a plain space."
    start = error.context_mark
    context = f"{error.context} from line {start.line + 1}, " if start else ""
    return f"{place}not valid YAML: {context}{error.problem}. Check the indentation. {QUOTE_IT}"


class _BoundedLoader(yaml.SafeLoader):
    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self._file = name
        self._depth = 0
        self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        place = f"{self._file}, line {event.start_mark.line + 1}"
        if self._depth >= MAX_DEPTH:
            raise ConfigError(f"{place}: nested over the limit of {MAX_DEPTH} levels. Flatten it.")
        before = self._values
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            # An alias inside its own anchor has no size yet, and no end.
            self._values += self._sizes.get(node, MAX_VALUES)
        else:
            self._values += 1
            self._sizes[node] = self._values - before
        if self._values > MAX_VALUES:
            raise ConfigError(
                f"{place}: over the limit of {MAX_VALUES:,} values, with aliases expanded. "
                "Shorten the lists, or use fewer aliases."
            )
        if not node.tag.startswith(YAML_TAG):
            raise ConfigError(f"{place}: YAML reads a leading ! as a tag. {QUOTE_IT}")
        if isinstance(node, yaml.ScalarNode) and re.search(r"[\0\ud800-\udfff]", node.value):
            raise ConfigError(f"{place}: {BAD_ESCAPE}")
        return node


class Reader:
    """Reads one file, and remembers the line of each key."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lines: dict[Key, int] = {}

    def message(self, key: Key, problem: str) -> str:
        """A key that the file lacks gets the line of the nearest section that it has."""
        sections = (_folded(key[:length]) for length in range(len(key), 0, -1))
        line = next((self._lines[part] for part in sections if part in self._lines), 1)
        path = ".".join(map(_shown, key))
        return f"{self._name}, line {line}: {path + ': ' if path else ''}{problem}"

    def error(self, key: Key, problem: str) -> ConfigError:
        return ConfigError(self.message(key, problem))

    def config(self, entries: Mapping[str, Node]) -> Config:
        try:
            return Config.model_validate(self._section(entries, Config, ()))
        except ValidationError as invalid:
            error = invalid.errors()[0]
            key = tuple(str(part) for part in error["loc"] if part != "[key]")
            problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
            if error["type"] == "missing":
                problem = "this key is required. Add it"
            if error["type"] == "too_short":
                problem = "the list is empty. Give at least one entry"
            problem = problem.partition(", unable to")[0]
            raise self.error(key, problem if problem[-1] in ".?" else problem + ".") from None

    def entries(self, node: Node | None, key: Key = ()) -> dict[str, Node]:
        if node is None or _is_blank(node):
            return {}
        if not isinstance(node, MappingNode):
            raise self.error(key, "expected `key: value` lines, with a space after each colon.")
        entries: dict[str, tuple[str, Node]] = {}
        for name, value in node.value:
            if name.tag == YAML_TAG + "merge":
                sources = value.value if isinstance(value, SequenceNode) else [value]
                for source in reversed(sources):
                    entries |= {n.lower(): (n, v) for n, v in self.entries(source, key).items()}
        own: dict[str, int] = {}
        for name, value in node.value:
            if not isinstance(name, ScalarNode):
                raise self.error(key, "a key must be a plain word. Put {{...}} in quotes.")
            if name.tag == YAML_TAG + "merge":
                continue
            here, folded = (*key, name.value), name.value.lower()
            self._lines[_folded(here)] = name.start_mark.line + 1
            if folded in own:
                raise self.error(here, f"this key is already on line {own[folded]}. Keep one.")
            own[folded] = name.start_mark.line + 1
            entries[folded] = (name.value, value)
        return dict(entries.values())

    def _section(
        self, entries: Mapping[str, Node], model: type[Section], key: Key
    ) -> dict[str, object]:
        values = {}
        for name, node in entries.items():
            field = model.model_fields.get(name.lower())
            if field is None:
                raise self.error((*key, name), f"unknown key. {_right_key(name, model)}")
            if not _is_blank(node):
                values[name.lower()] = self._value(node, field.annotation, (*key, name))
        return values

    def _value(self, node: Node, annotation: Any, key: Key) -> object:
        kind, *others = _alternatives(annotation)
        if others and isinstance(node, SequenceNode):
            kind = others[0]
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is tuple:
            return self._items(node, arguments[0], key)
        if origin is dict:
            named = self.entries(node, key).items()
            return {name: self._value(value, arguments[1], (*key, name)) for name, value in named}
        if origin is None and issubclass(kind, Section):
            return self._section(self.entries(node, key), kind, key)
        if not isinstance(node, ScalarNode):
            raise self.error(key, "expected one value. If it holds ': ' or brackets, quote it.")
        if origin is not Literal:
            return node.value.replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page
        if (choice := node.value.strip().lower()) in arguments:
            return choice
        advice = nearest(choice[:MAX_SHOWN], arguments) + (" Or give a list." if others else "")
        raise self.error(key, f'"{_shown(node.value)}" is not a choice. {advice}')

    def _items(self, node: Node, annotation: Any, key: Key) -> list[object]:
        items = node.value if isinstance(node, SequenceNode) else [node]
        values: list[object] = []
        for item in items:
            if not _is_blank(item):
                here = (*key, str(len(values)))
                self._lines[_folded(here)] = item.start_mark.line + 1
                values.append(self._value(item, annotation, here))
        return values


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for part in get_args(annotation) for kind in _alternatives(part)]
    return [] if annotation is NoneType else [annotation]


def _right_key(name: str, model: type[Section]) -> str:
    if model is Config and name.lower() in Council.model_fields:
        return "Indent it under `council:`."
    if model is Council and name.lower() in Config.model_fields:
        return "It belongs outside `council:`, in the operator's file."
    for key, field in model.model_fields.items():
        for inner in type(field.default).model_fields if isinstance(field.default, Section) else ():
            if f"_{inner}".endswith(f"_{name.lower()}"):
                return f'Did you mean "{inner}", under `{key}:`?'
    return nearest(name[:MAX_SHOWN], model.model_fields)


def _is_blank(node: Node) -> bool:
    return node.tag == YAML_TAG + "null"


def _folded(key: Key) -> Key:
    return tuple(part.lower() for part in key)


def _shown(word: str) -> str:
    """Short, with control characters and look-alike letters spelled out."""
    return json.dumps(word[:MAX_SHOWN])[1:-1]
