"""Which changed files a member need not, or cannot, read."""

import re

from council_bot.change.diff import ChangedFile
from council_bot.change.source import Source
from council_bot.patterns import matches

LOCK_FILES = (
    "*.lock",
    "*.lockb",
    "*.lockfile",
    "*-lock.json",
    "*-lock.yaml",
    "*.lock.json",
    "*.lock.hcl",
    "npm-shrinkwrap.json",
    "go.sum",
    "Package.resolved",
)
GENERATED = (
    "*.min.js",
    "*.min.css",
    "*.js.map",
    "*.css.map",
    "*.pb.go",
    "*.pb.cc",
    "*.pb.h",
    "*_pb2.py",
    "*_pb2.pyi",
    "*_pb2_grpc.py",
    "*.g.dart",
    "*.designer.cs",
    "*.generated.*",
    "__generated__/",
)
_GENERATED_HEADER = re.compile(r"@generated\b|generated\b.{0,120}\bdo not edit", re.IGNORECASE)
_HEADER_LINES = 5
# One NUL byte in a comment makes a program "binary", and must not get it past the council.
_PROGRAM = re.compile(
    r"\.(py|[cm]?[jt]sx?|rb|php|pl|lua|sh|bash|ps1|go|rs|java|kt|cs|c|cc|cpp|h|swift|sql|ya?ml)$",
    re.IGNORECASE,
)


def is_generated(path: str, before: Source | None) -> bool:
    """The header counts only as it stood before the change, which could otherwise add one."""
    header = ((before.lines(path) if before else None) or [])[:_HEADER_LINES]
    return matches(path, GENERATED) or any(map(_GENERATED_HEADER.search, header))


def why_skipped(file: ChangedFile, exclude: tuple[str, ...], before: Source | None) -> str | None:
    if matches(file.path, exclude):
        return "excluded"
    if matches(file.path, LOCK_FILES):
        return "lock file"
    if file.kind == "binary":
        return None if _PROGRAM.search(file.path) and file.status != "deleted" else "binary"
    if file.status == "renamed" and not (file.added or file.deleted or file.mode_change):
        return "pure rename"
    if is_generated(file.path, None if file.status == "added" else before):
        return "generated"
    return None


def why_unreadable(file: ChangedFile) -> str | None:
    if file.kind == "binary":
        return "a program with NUL bytes in it, which cannot be read as text"
    return file.too_large
