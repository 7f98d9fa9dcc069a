"""The `Syntax` port: what a file defines, and whether an edit has left it unparsable."""

import json
import tomllib
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from council_bot.change.definitions import Kind, Span
from council_bot.change.text import decoded

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_SUFFIXES = {
    "bash": ".sh .bash",
    "c": ".c",
    "cpp": ".cc .cpp .cxx .h .hh .hpp",
    "csharp": ".cs",
    "css": ".css",
    "dart": ".dart",
    "elixir": ".ex .exs",
    "go": ".go",
    "haskell": ".hs",
    "hcl": ".hcl .tf",
    "java": ".java",
    "javascript": ".js .jsx .cjs .mjs",
    "json": ".json .jsonc .ipynb",
    "kotlin": ".kt .kts",
    "lua": ".lua",
    "nix": ".nix",
    "php": ".php",
    "python": ".py .pyi",
    "ruby": ".rb",
    "rust": ".rs",
    "scala": ".scala",
    "solidity": ".sol",
    "swift": ".swift",
    "tsx": ".tsx",
    "typescript": ".ts .cts .mts",
    "yaml": ".yaml .yml",
}
LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


MAX_PARSED_CHARS = 1_000_000  # a parse cannot be stopped, and larger files are generated


def _kinds(functions: str, types: str, values: str = "") -> dict[str, Kind]:
    listed: dict[Kind, str] = {"function": functions, "type": types, "value": values}
    return {node: kind for kind, nodes in listed.items() for node in nodes.split()}


_CALLBACKS = "arrow_function function_expression generator_function"
_SCRIPT = _kinds(
    f"function_declaration generator_function_declaration method_definition {_CALLBACKS}",
    "class_declaration",
    "variable_declarator assignment_expression pair",
)
_TYPESCRIPT = _SCRIPT | _kinds(
    "method_signature abstract_method_signature function_signature",
    "abstract_class_declaration interface_declaration type_alias_declaration enum_declaration "
    "internal_module",
    "public_field_definition",
)
_C = _kinds(
    "function_definition preproc_function_def",
    "struct_specifier union_specifier enum_specifier type_definition",
    "preproc_def init_declarator",
)
KINDS = {
    "c": _C,
    "cpp": _C | _kinds("", "class_specifier namespace_definition alias_declaration"),
    "csharp": _kinds(
        "method_declaration constructor_declaration property_declaration local_function_statement",
        "class_declaration struct_declaration interface_declaration enum_declaration "
        "record_declaration delegate_declaration",
        "variable_declarator",
    ),
    "go": _kinds(
        "function_declaration method_declaration method_elem func_literal",
        "type_spec type_alias",
        "const_spec var_spec",
    ),
    "java": _kinds(
        "method_declaration constructor_declaration",
        "class_declaration interface_declaration enum_declaration record_declaration "
        "annotation_type_declaration",
        "variable_declarator",
    ),
    "javascript": _SCRIPT | _kinds("", "", "field_definition"),
    "kotlin": _kinds(
        "function_declaration",
        "class_declaration object_declaration type_alias",
        "property_declaration",
    ),
    "php": _kinds(
        "function_definition method_declaration",
        "class_declaration interface_declaration trait_declaration enum_declaration",
        "const_element",
    ),
    "python": _kinds("function_definition", "class_definition", "assignment"),
    "ruby": _kinds("method singleton_method", "class module", "assignment"),
    "rust": _kinds(
        "function_item function_signature_item macro_definition",
        "struct_item enum_item union_item trait_item impl_item type_item mod_item",
        "const_item static_item",
    ),
    "tsx": _TYPESCRIPT,
    "typescript": _TYPESCRIPT,
}
_NAME_FIELDS = ("name", "declarator", "left", "key", "property")
_NAME_KINDS = ("simple_identifier", "type_identifier", "variable_declaration", "name")
_WRAPPERS = ("reference_declarator", "parenthesized_declarator")


def _compile(text: str) -> None:
    """Compiled and never run. Parsing alone would accept a `return` outside its function."""
    with warnings.catch_warnings(action="ignore"):
        compile(text, "", "exec", dont_inherit=True)


# These are asked first, as a grammar of ast-grep forgives some faults, such as a wrong indent.
_EXACT: dict[str, Callable[[str], object]] = {
    ".py": _compile,
    ".pyi": _compile,
    ".json": json.loads,
    ".ipynb": json.loads,
    ".toml": tomllib.loads,
}


class Parsers:
    @staticmethod
    @lru_cache(maxsize=128)
    def spans(path: str, text: str) -> tuple[Span, ...] | None:
        kinds = KINDS.get(_language_of(path) or "")
        root = tree_of(path, text) if kinds and len(text) <= MAX_PARSED_CHARS else None
        if root is None or kinds is None:
            return None
        spans: list[Span] = []
        ends: list[int] = []  # of the definitions around the node
        for node in root.find_all(any=[{"kind": kind} for kind in kinds]):
            place = node.range()
            while ends and ends[-1] <= place.start.index:
                ends.pop()
            if node.is_named() and (span := _span(node, kinds[node.kind()], len(ends))):
                spans.append(span)
                ends.append(place.end.index)
        return tuple(spans)

    def new_error(self, path: str, old: bytes, new: bytes) -> str | None:
        """The first parser that accepts the old file decides."""
        exact = _EXACT.get(PurePosixPath(path).suffix.lower())
        if exact and _exact_error(exact, decoded(old)) is None:
            return _exact_error(exact, decoded(new))
        return None if _grammar_error(path, decoded(old)) else _grammar_error(path, decoded(new))


def _exact_error(parse: Callable[[str], object], text: str) -> str | None:
    try:
        parse(text)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):
        return "it is nested too deeply"
    return None


def _grammar_error(path: str, text: str) -> str | None:
    root = tree_of(path, text)
    if root is None or not text.strip():
        return None
    # The parser makes up a token that is missing, and gives it no text.
    fault = root.find(any=[{"kind": "ERROR"}, {"regex": r"\A\z"}])
    return f"a syntax error near line {fault.range().start.line + 1}" if fault else None


def _language_of(path: str) -> str | None:
    return LANGUAGES.get(PurePosixPath(path).suffix.lower())


def tree_of(path: str, text: str) -> "SgNode | None":
    """The syntax tree from ast-grep, or None if it has no grammar for such a file."""
    language = _language_of(path)
    if language is None:
        return None
    from ast_grep_py import SgRoot  # here, as most commands parse nothing

    return SgRoot(text, language).root()


def _span(node: "SgNode", kind: Kind, depth: int) -> Span | None:
    sort = node.kind()
    value = node.field("value") or node.field("right")
    if kind == "value" and value and value.kind() in _CALLBACKS.split():
        kind = "function"
    elif sort in ("pair", "assignment_expression") or (
        sort.endswith("_specifier") and not node.field("body")  # it only names the type
    ):
        return None
    name, place = _name(node), node.range()
    first, last = place.start.line + 1, place.end.line + bool(place.end.column)
    if sort.endswith("_definition") and (before := node.prev()) and before.kind() == "decorator":
        first = (node.parent() or node).range().start.line + 1
    if name is None:
        return Span("", kind, first, last, first, depth)
    return Span(name.text(), kind, first, last, name.range().start.line + 1, depth)


def _name(node: "SgNode") -> "SgNode | None":
    """In C, the name lies inside a declarator for each pointer and each list of parameters."""
    if node.kind() == "impl_item":
        named = node.field("type")
        return named and (named.field("type") or named)
    name = _part(node) or next((c for c in node.children() if c.kind() in _NAME_KINDS), None)
    while name and (inner := name.children()[1] if name.kind() in _WRAPPERS else _part(name)):
        name = inner
    return name.child(0) if name and name.kind() == "variable_declaration" else name


def _part(node: "SgNode") -> "SgNode | None":
    return next(filter(None, map(node.field, _NAME_FIELDS)), None)
