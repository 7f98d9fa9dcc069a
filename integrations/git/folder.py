"""Files on disk that a fix may change, reached without ever following a symlink."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from council_bot.change.diff import MAX_FILE_BYTES
from council_bot.change.repository import Grep, Log
from council_bot.change.text import is_under, origin_of, path_bytes, require_inside
from council_bot.errors import Refused, TooLarge
from integrations.disk import raise_if_full
from integrations.git.store import file_too_large


class Folder:
    """Shows a commit's files and those written since: not ignored ones, nor a check's litter."""

    def __init__(
        self,
        root: Path,
        listed: Callable[[], Collection[str]],
        *,
        scratch: bool,
        filtered: Callable[[], Collection[str]] = tuple,
        log: Log | None = None,
    ) -> None:
        self._log = log
        self._filtered = filtered
        self._root = root
        self._listed = listed
        self._scratch = scratch
        self._written: frozenset[str] = frozenset()

    @property
    def files(self) -> Self:
        return self

    def paths(self) -> Collection[str]:
        return [path for path, mode in self._modes() if stat.S_ISREG(mode)]

    def read(self, path: str) -> bytes | None:
        if path in self._filtered():
            raise Refused(
                f"Git stores {path} through a filter, which may encrypt it. Edit it by hand."
            )
        with suppress(FileNotFoundError, NotADirectoryError), self._place(path) as (parent, name):
            if not stat.S_ISREG(_mode(parent, name)) or not self._knows(path):
                return None
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(name, flags, dir_fd=parent), "rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                    raise file_too_large(path)
                return file.read()
        return None

    def holds(self, text: str) -> bool:
        return bool(text) and any(self.grep(Grep((text,))))

    def grep(self, wanted: Grep) -> Iterator[tuple[str, str]]:
        for path, _ in self._modes(wanted.under):
            with suppress(Refused, TooLarge):
                yield from wanted.lines_in(path, self.read(path))

    def log(self) -> Log | None:
        return self._log

    def write(self, path: str, content: bytes | None) -> None:
        try:
            with self._place(path, create=content is not None) as (parent, name):
                mode = _mode(parent, name)
                if mode and not self._scratch and not self._knows(path):
                    raise Refused(f"{path} is ignored by git, so it is left alone.")
                if content is None:
                    os.unlink(name, dir_fd=parent)
                else:
                    _replace(parent, name, content, mode or self._mode_of(origin_of(path, content)))
                    self._written |= {path}
        except (FileNotFoundError, NotADirectoryError):
            if content is not None:
                raise Refused(f"A file stands where {path} needs a folder. Move it.") from None

    def _mode_of(self, path: str) -> int:
        with suppress(FileNotFoundError, NotADirectoryError), self._place(path) as (parent, name):
            return _mode(parent, name)
        return 0

    def _knows(self, path: str) -> bool:
        return path in self._written or path in self._listed()

    def _modes(self, under: str = "") -> Iterator[tuple[str, int]]:
        for path in sorted({*self._listed(), *self._written}):
            if is_under(path, under):
                with suppress(OSError, Refused), self._place(path) as (parent, name):
                    yield path, os.lstat(name, dir_fd=parent).st_mode

    @contextmanager
    def _place(self, path: str, *, create: bool = False) -> Iterator[tuple[int, bytes]]:
        """The file's open folder and its name there. A running check cannot swap either."""
        require_inside(path)
        *folders, name = path_bytes(path).split(b"/")
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        parent = os.open(self._root, flags)
        try:
            for folder in folders:
                if not _mode(parent, folder) and create:
                    os.mkdir(folder, dir_fd=parent)
                outer, parent = parent, os.open(folder, flags, dir_fd=parent)
                os.close(outer)
            yield parent, name
        except (FileNotFoundError, NotADirectoryError):
            raise
        except OSError as error:
            raise_if_full(error, path)
            reason = "it is reached by a symlink" if error.errno == errno.ELOOP else error.strerror
            raise Refused(f"{path} cannot be used: {reason}. Choose another file.") from None
        finally:
            os.close(parent)


def _mode(parent: int, name: bytes) -> int:
    """0 if there is nothing of that name."""
    try:
        mode = os.lstat(name, dir_fd=parent).st_mode
    except FileNotFoundError:
        return 0
    if stat.S_ISLNK(mode):
        raise OSError(errno.ELOOP, "symlink")
    return mode


def _replace(parent: int, name: bytes, content: bytes, mode: int) -> None:
    """By renaming, so that no crash leaves half a file and no hard link is written through."""
    draft = f".council-{secrets.token_hex(8)}"
    opened = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent)
    try:
        with os.fdopen(opened, "wb") as file:
            file.write(content)
            if mode:
                os.fchmod(opened, mode & 0o777)
        os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=parent)


def remove(folder: Path) -> None:
    """Some tools leave folders that even their owner may not empty."""
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
