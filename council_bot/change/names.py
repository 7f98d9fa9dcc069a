r"""File names as text. Git's are bytes; a byte that is not UTF-8 is spelt like `\xe9`."""

import re

from council_bot.errors import Refused

_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")


def path_text(raw: bytes) -> str:
    # Escaping what only looks like an escape keeps two files from sharing one spelling.
    return _ESCAPE.sub(rb"\\x5cx\1", raw).decode("utf-8", "backslashreplace")


def path_bytes(path: str) -> bytes:
    return _ESCAPE.sub(lambda code: bytes([int(code[1], 16)]), path.encode("utf-8", "replace"))


def is_inside(path: str) -> bool:
    """Whether it is the one plain spelling of a file in the work tree, and not of git's own."""
    raw = path_bytes(path)
    if b"\0" in raw or path_text(raw) != path:
        return False
    # macOS and Windows drop invisible characters, or final dots and spaces, from a name.
    plain = "".join(filter(str.isprintable, path)).lower()
    if any(part.rstrip(". ") in (".git", "git~1") for part in re.split(r"[/\\]", plain)):
        return False
    return not {"", ".", ".."} & set(path.split("/"))


def require_inside(path: str) -> None:
    if not is_inside(path):
        raise Refused(
            f"{path!r} is not a file of the repository. "
            "Give a path from its root, without '..' and outside .git."
        )


def is_under(path: str, folder_or_file: str) -> bool:
    return not folder_or_file or f"{path}/".startswith(f"{folder_or_file}/")
