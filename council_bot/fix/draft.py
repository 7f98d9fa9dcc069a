"""Edits on top of a commit. They are kept in memory, and laid over a copy for each check."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff

from council_bot.change.diff import MAX_FILE_BYTES
from council_bot.change.repository import Grep, Log, Repository
from council_bot.change.source import MASK, Source, no_path
from council_bot.change.text import Moved, decoded, is_under
from council_bot.config.council import Council
from council_bot.domain.shipment import Edit
from council_bot.errors import Refused, TooLarge
from council_bot.fix.protection import Protection
from council_bot.fix.tests import ChangedTest
from council_bot.work.copies import Copies
from council_bot.work.edits import applied
from council_bot.work.services import Services

RENAMED = 0.5

Changes = dict[str, bytes | None]


@dataclass(eq=False)
class Draft:
    """A `Repository` too, so that tools read what has been edited so far."""

    services: Services
    council: Council
    base: Repository
    copies: Copies  # of `base`
    excluded: Callable[[str], bool] = no_path
    on_base: Callable[[str], bytes | None] | None = None  # see `Protection`
    building: bool = False

    def __post_init__(self) -> None:
        self.changes: Changes = {}  # each edit makes a new one, so an earlier one can be put back
        self.originals: Changes = {}
        self.mask = self.services.masker.mask
        self.before = Source(self.base, self.services.masker, self.excluded)
        syntax = None if self.building else self.services.syntax
        self.protection = Protection(self.before, self.council, self.building, self.on_base, syntax)

    def with_changes(self, changes: Changes) -> "Draft":
        """A copy in another state that this draft has had."""
        other = copy(self)
        other.changes = changes
        return other

    def paths(self) -> Collection[str]:
        deleted = {path for path, content in self.changes.items() if content is None}
        return {*self.base.paths(), *self.changes} - deleted

    def read(self, path: str) -> bytes | None:
        return self.changes[path] if path in self.changes else self.base.read(path)

    def holds(self, text: str) -> bool:
        return bool(text) and any(self.grep(Grep((text,))))

    def grep(self, wanted: Grep) -> Iterator[tuple[str, str]]:
        for path, content in self.changes.items():
            if is_under(path, wanted.under):
                yield from wanted.lines_in(path, content)
        yield from (found for found in self.base.grep(wanted) if found[0] not in self.changes)

    def log(self) -> Log | None:
        return self.base.log()

    def source(self) -> Source:
        """The draft as a model may read it, with secrets masked."""
        return Source(self, self.services.masker, self.excluded)

    def apply(self, edit: Edit) -> None:
        """Make a model's or an analyzer's edit. Raises `Refused` for one that is not allowed."""
        path, mask = edit.path, self.mask
        if any(part in ("", ".", "..") for part in path.split("/")):
            raise Refused(f"{path} is not a plain path inside the repository.")
        if self.excluded(path):  # first, as even a failed edit tells what is in a file
            raise Refused(f"{path} may not be edited: it is excluded.")
        original = self.originals.setdefault(path, self.base.read(path))
        current = self.read(path)
        if current is None and edit.old is None:
            current = original  # a file that is deleted and written anew keeps its encoding
        content = applied(edit, current, mask)
        writes_mask = decoded(content or b"").count(MASK) > decoded(current or b"").count(MASK)
        if writes_mask or mask(edit.new or "") != (edit.new or ""):
            raise Refused("A secret cannot be written, kept in an edited line, or moved.")
        self.put(path, content)

    def put(self, path: str, content: bytes | None) -> None:
        """Give new content to a file that `apply` has seen."""
        original, current = self.originals[path], self.read(path)
        if current is None:
            current = original
        if len(content or b"") > MAX_FILE_BYTES:
            raise TooLarge(f"{path} would be larger than {MAX_FILE_BYTES:,} bytes.")
        if current and content and self._exposes_secret(current, content):
            raise Refused("That would leave part of a secret behind. Remove all of it.")
        self.protection.check(path, original, content)
        self.copies.check_paths(changes := self.changes | {path: content})
        self.changes = changes
        if content == original:
            del self.changes[path]
        self._mark_renames()

    def _mark_renames(self) -> None:
        """As in git, a new file is a deleted one under another name if half of it is the same."""
        gone = {p: self.originals[p] or b"" for p, new in self.changes.items() if new is None}
        for path, new in self.changes.items():
            if gone and new is not None and self.originals[path] is None:
                words = new.split()
                likeness = {p: SequenceMatcher(None, gone[p].split(), words).ratio() for p in gone}
                origin = max(likeness, key=likeness.__getitem__)
                self.changes[path] = moved = Moved(new)
                moved.origin = origin if likeness[origin] >= RENAMED else path

    def replay(self, tasks: Iterable[Mapping[str, Edit]]) -> None:
        """Make a run's edits again."""
        for edits in tasks:
            for edit in edits.values():
                self.apply(edit)

    def changed_tests(self) -> list[ChangedTest]:
        """The tests that were there before, and that the edits change."""
        return sorted(
            test._replace(name=self.mask(test.name))
            for path, new in self.changes.items()
            for test in self.protection.changed_tests(path, self.originals[path], new)
        )

    def why_unparsable(self, since: Changes) -> str | None:
        """Names a file that parsed on the commit or at that earlier state, and does not now."""
        for path, new in self.changes.items():
            if new is None or new == since.get(path):
                continue
            for old in (self.originals[path], since.get(path)):
                if old is not None and (fault := self.services.syntax.new_error(path, old, new)):
                    return self.mask(f"{path} would no longer parse ({fault}).")
        return None

    def _exposes_secret(self, old: bytes, new: bytes) -> bool:
        """Whether the edit unmasks lines of a key, which only the lines around them identify."""
        before, after = decoded(old), decoded(new)
        hidden = set(before.splitlines()) - set(self.mask(before).splitlines())
        return bool(hidden) and not hidden.isdisjoint(self.mask(after).splitlines())

    def diff(self, since: Changes | None = None) -> str:
        """For people and models to read, with secrets masked."""
        earlier = self.with_changes(since or {})
        before, after = earlier.source(), self.source()
        lines: list[str] = []
        for path in sorted({*self.changes, *earlier.changes}):
            old, new = before.lines(path) or [], after.lines(path) or []
            lines += unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm="")
        return "\n".join(lines)
