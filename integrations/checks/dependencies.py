"""Each side's tree, which is its code after the setup, kept on disk for all workers.

The fetch step is slow, so its result is kept with a list of its inputs: the files and folders that
it read, as their access times show. It serves only the commits that agree in all of them.
"""

import fcntl
import fnmatch
import hashlib
import json
import os
import re
import secrets
import shlex
import stat
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import IO

from council_bot.change.parse import SUBMODULE, SYMLINK
from council_bot.change.text import decoded, is_text, path_text
from council_bot.errors import TooLarge
from council_bot.work.copies import Ended, SandboxFailed, Setup, SetupFailed
from integrations.checks.export import Export
from integrations.checks.process import one_of, run_own, to_the_end
from integrations.checks.programs import PYTHON, SYSTEM_PATH
from integrations.checks.sandbox import Copy, Isolation
from integrations.git.store import CommitFiles
from integrations.storage.folders import try_lock

# These count as inputs even where they are missing, which no access time can show.
_NAMES = """
    *.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json *.patch .tool-versions makefile
    pyproject.toml setup.py setup.cfg pipfile pylock*.toml uv.toml tox.ini .python-version
    *requirements*.txt *requirements*.in *constraints*.txt environment.y*ml
    package.json npm-shrinkwrap.json pnpm-workspace.yaml .npmrc .yarnrc* .nvmrc deno.json*
    go.mod go.sum go.work go.work.sum cargo.toml rust-toolchain* gemfile *.gemspec composer.json
    pom.xml *.gradle *.gradle.kts gradle*.properties *.versions.toml binding.gyp build.rs
    *.csproj *.fsproj *.props packages.config nuget.config global.json
    conanfile.* vcpkg.json mix.exs pubspec.yaml package.swift package.resolved
"""
_LOCK_FILE = re.compile("|".join(map(fnmatch.translate, _NAMES.split())), re.IGNORECASE)
_DATA = (".json", ".lock", ".md", ".mod", ".rst", ".sum", ".toml", ".txt", ".xml", ".yaml", ".yml")
# Where package managers keep what they have downloaded, in $HOME.
_DOWNLOADS = """
    .npm/_cacache .cache/pip .cache/uv .cache/pypoetry/artifacts .cache/yarn .yarn/berry/cache
    .local/share/pnpm/store .cache/composer .cargo/registry .cargo/git go/pkg/mod .m2/repository
    .gradle/caches/modules-2
"""
_POINTERS = ("bin/*", ".bin/*", "*.pth", "*.egg-link", "__editable__*.py")
MAX_POINTER_BYTES = 1_000_000
SCRATCH, TREES, DEPENDENCIES, LOCKS = "scratch", "trees", "dependencies", "locks"
RECORD, CANARY = "record.json", ".council-canary"
FORMAT = 3  # in each key, so that what an earlier release kept is never used
KEPT = 8  # unused trees on a machine, and unused results of the fetch step for one base branch
COPYING_SECONDS = 60  # what another worker may need beyond the time limit of a step
_OWN = {"PATH": SYSTEM_PATH, "LC_ALL": "C"}  # for cp and rm
WITHOUT_CREDENTIALS = (
    "\nIt got no `checks.credentials`, because the change edits a file that it reads. "
    "Merge that edit first."
)

_Listing = dict[str, os.stat_result]


@dataclass(frozen=True)
class Version:
    """The files of one side, and their setup."""

    files: CommitFiles
    setup: Setup

    @cached_property
    def whole(self) -> str:
        return _digest(self.files.name, self.files.committed.name, self.files.replaced)

    @cached_property
    def manifests(self) -> str:
        """A digest of the lock files, the files that the command names, and all links."""
        words = re.split(r"""[\s;&|<>()='"]+""", self.setup.fetch)
        named = {word.removeprefix("./") for word in words}
        chosen = [
            (path, entry)
            for path, entry in self.files.entries.items()
            if path in named or entry.mode in (SYMLINK, SUBMODULE) or _is_lock_file(path)
        ]
        return _digest(self.setup.fetch, dict(self.setup.env), chosen)

    def digest(self, inputs: Collection[str] | None, words: Collection[str] = ()) -> str:
        """Of those files, the names in those folders, and the paths that end in one of the words.

        None stands for the whole commit.
        """
        if inputs is None:
            return _digest(self.manifests, self.whole)
        found = [(p, self.files.entries.get(p), sorted(self._names.get(p, ()))) for p in inputs]
        wanted = set(words)
        named = sorted((f, name) for f, names in self._names.items() for name in names & wanted)
        return _digest(self.manifests, found, named)

    def words_in_scripts(self, inputs: Collection[str]) -> list[str]:
        """A script may only test whether a file is there, which leaves no access time."""
        words: set[str] = set()
        for path in inputs:
            with suppress(TooLarge):
                content = b"" if path.lower().endswith(_DATA) else self.files.read(path) or b""
                words.update(re.findall(r"[\w.-]+", decoded(content)) if is_text(content) else ())
        return sorted(words)

    @cached_property
    def _names(self) -> dict[str, set[str]]:
        names = defaultdict(set)
        for path in self.files.entries:
            while path:
                path, _, name = path.rpartition("/")
                names[path].add(name)
        return names


@dataclass(frozen=True)
class Kept:
    """A folder that nothing changes any more, and its record."""

    folder: Path
    place: str  # where the setup saw its tree
    notes: list[str]
    # The rest is only for the result of a fetch step.
    added: Collection[str] = ()
    edited: Collection[str] = ()
    inputs: Collection[str] | None = None
    digest: str = ""
    words: Collection[str] = ()

    @property
    def tree(self) -> Path:
        return self.folder / "tree"


@dataclass(eq=False)
class Trees:
    """For one change. What it has used stays on disk for as long as it lives."""

    _folder: Path
    _isolation: Isolation
    _origin: str
    _excluded: Callable[[str], bool]
    _failures: dict[str, SetupFailed]  # only in memory, so that the next review tries again
    _held: list[IO[bytes]] = field(default_factory=list)

    def __del__(self) -> None:
        for record in self._held:
            record.close()

    async def of(self, side: Version, base: Version, *, distrusted: bool) -> Kept:
        """`base` is a commit of the base branch."""
        paths = await to_the_end(lambda: {*side.files.entries, *base.files.entries})
        hidden = await to_the_end(lambda: sorted(filter(self._excluded, paths)))
        checks, indexes = self._isolation.checks, self._isolation.indexes
        tools = (self._isolation.config.sandbox, self._isolation.programs.path, str(PYTHON))
        network = (checks.credentials, checks.hosts, indexes.variables, indexes.files)
        context = (FORMAT, self._origin, *tools, checks.env, *network)
        group = self._folder / DEPENDENCIES / _digest(context, hidden)
        source = base if distrusted else side
        key = _digest(group.name, side.whole, distrusted and base.whole, asdict(source.setup))
        async with self._alone(key, steps=3):
            if not (tree := self._open(self._folder / TREES / key)):
                fetched = await self._fetched(group, source, base) if source.setup.fetch else None
                tree = await self._build(key, side, source, base, fetched)
        return tree

    async def _build(
        self, key: str, side: Version, source: Version, base: Version, fetched: Kept | None
    ) -> Kept:
        setup = source.setup
        # A stranger's code must not get to read a private submodule.
        async with self._checked_out(side, base.files if source is side else None) as (copy, notes):
            place = self._isolation.place_of(copy)
            if fetched:
                notes += fetched.notes
                # Hard links are safe only where nothing will ever write to the files.
                link = not setup.build and fetched.place == place
                edited = fetched.edited if source is side else ()
                await _bring(fetched.tree, [*fetched.added, *edited], copy.tree, edited, link=link)
                await to_the_end(lambda: relocate(copy.tree, fetched.place, place))
            if setup.build:
                limits = self._isolation.limits
                self._note(key, await self._isolation.run(setup.build, copy, limits, setup.env))
            return await self._keep(copy, Kept(self._folder / TREES / key, place, notes))

    async def _fetched(self, group: Path, side: Version, base: Version) -> Kept:
        """The base comes first where it may serve this side too, as only it gets credentials."""
        of_base = None
        if found := await to_the_end(lambda: self._matching(group, side)):
            return found
        is_base = side.whole == base.whole or side.files.entries == base.files.entries
        helps = self._isolation.checks.credentials or side.manifests == base.manifests
        if not is_base and base.setup.fetch and helps:
            with suppress(SetupFailed):  # the change may be the one that mends a broken setup
                of_base = await self._fetched(group, base, base)
        async with self._alone(_digest(group.name, side.manifests, is_base or side.whole)):
            found = await to_the_end(lambda: self._matching(group, side))
            return found or await self._fetch(group, side, base, is_base, of_base)

    def _matching(self, group: Path, side: Version) -> Kept | None:
        for folder in group.glob("*"):
            if (kept := _read(folder)) and side.digest(kept.inputs, kept.words) == kept.digest:
                return self._open(folder)
        return None

    async def _fetch(
        self, group: Path, side: Version, base: Version, is_base: bool, of_base: Kept | None
    ) -> Kept:
        key, home = _digest(group.name, side.digest(None)), self._isolation.home
        if key in self._failures:
            raise self._failures[key]
        async with self._checked_out(side, base.files) as (copy, lacks):
            (copy.tree / home / CANARY).write_text("read")
            before = await to_the_end(lambda: _unread(copy.tree))
            if of_base:
                await _bring(of_base.tree, [f"{home}/{p}" for p in _DOWNLOADS.split()], copy.tree)
            script = f'cp "$HOME/{CANARY}" "$HOME/{CANARY}2"; sh -c {shlex.quote(side.setup.fetch)}'
            ended = await self._isolation.fetch(script, copy, side.setup.env, trusted=is_base)
            withheld = self._isolation.checks.credentials and not is_base
            self._note(key, ended, WITHOUT_CREDENTIALS if withheld else "")
            inputs = await to_the_end(lambda: _inputs(copy.tree, before, f"{home}/{CANARY}"))
            if lacks:  # another commit's copy may be complete
                inputs = None
            elif inputs is not None:
                # A change must not shape another's dependencies by the lack of a file either.
                inputs += sorted(base.files.entries.keys() - side.files.entries.keys())
            await to_the_end(lambda: self._isolation.clear(copy))
            added, edited = await to_the_end(lambda: _outputs(copy.tree, before))
            words = await to_the_end(lambda: side.words_in_scripts(inputs or ()))
            place, digest = self._isolation.place_of(copy), side.digest(inputs, words)
            notes = list(ended.notes)
            kept = Kept(group / digest, place, notes, added, edited, inputs, digest, words)
            return await self._keep(copy, kept)

    def _note(self, key: str, ended: Ended, advice: str = "") -> None:
        """Raises `SetupFailed` for a step that did not pass, and remembers it."""
        if ended.code != 0:
            self._failures[key] = SetupFailed("\n".join([ended.output, *ended.notes]) + advice)
            raise self._failures[key]

    @asynccontextmanager
    async def _alone(self, key: str, steps: int = 1) -> AsyncIterator[None]:
        """Past the wait the holder is frozen, and doing the work twice is harmless."""
        (self._folder / LOCKS).mkdir(exist_ok=True)
        patience = steps * (self._isolation.checks.timeout + COPYING_SECONDS)
        async with one_of([self._folder / LOCKS / key], patience):
            if key in self._failures:
                raise self._failures[key]
            yield

    @asynccontextmanager
    async def _checked_out(
        self, side: Version, trusted: CommitFiles | None
    ) -> AsyncIterator[tuple[Copy, list[str]]]:
        async with scratch_copy(self._folder) as copy:
            notes = await Export(copy.tree / "code", self._excluded).write(side.files, trusted)
            # Programs in there would come first on PATH, before the operator's analyzers.
            if os.path.lexists(home := copy.tree / self._isolation.home):
                raise SandboxFailed(f"The repository has its own {home.name}. Remove or rename it.")
            home.mkdir()
            for name in (".gitignore", ".ignore"):
                (home / name).write_text("*\n")
            yield copy, notes

    async def _keep(self, copy: Copy, kept: Kept) -> Kept:
        """It appears by one rename, so a crash leaves no half of it."""
        draft = copy.folder / "draft"
        draft.mkdir()
        copy.tree.rename(draft / "tree")
        with (draft / RECORD).open("w") as file:
            json.dump(asdict(kept) | {"folder": None}, file)
            file.flush()
            os.fsync(file.fileno())
        kept.folder.parent.mkdir(parents=True, exist_ok=True)
        if kept.folder.exists() and not _read(kept.folder):
            await to_the_end(lambda: discard(kept.folder))
        try:
            draft.rename(kept.folder)
        except OSError:
            if not kept.folder.exists():  # else another worker was first
                raise
        opened = self._open(kept.folder) or kept
        for folder in sorted(kept.folder.parent.glob("*"), key=last_use)[:-KEPT]:
            await to_the_end(lambda: evict(folder, self._folder))  # noqa: B023
        return opened

    def _open(self, folder: Path) -> Kept | None:
        """A shared lock on its record says that it is in use."""
        with suppress(FileNotFoundError):
            self._held.append(record := (folder / RECORD).open("rb"))
            fcntl.flock(record, fcntl.LOCK_SH)
            os.utime(folder)
        return _read(folder)


def last_use(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


def evict(kept: Path, folder: Path) -> None:
    """Remove it unless it is in use. It is renamed first, so that nobody finds half of it."""
    (folder / SCRATCH).mkdir(exist_ok=True)
    gone = folder / SCRATCH / secrets.token_hex(12)
    with suppress(FileNotFoundError), (kept / RECORD).open("ab") as record:
        if try_lock(record.fileno()):
            kept.rename(gone)
    discard(gone)


@asynccontextmanager
async def scratch_copy(folder: Path) -> AsyncIterator[Copy]:
    """An empty one, which is removed afterwards."""
    (folder / SCRATCH).mkdir(exist_ok=True)
    copy = Copy(Path(tempfile.mkdtemp(dir=folder / SCRATCH)).resolve())
    try:
        copy.tree.mkdir()
        yield copy
    finally:
        await to_the_end(lambda: discard(copy.folder))


def discard(folder: Path) -> None:
    """Remove it by `rm`, as a command can leave folders nested deeper than Python can follow."""
    script = 'rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }'
    command = ["/bin/sh", "-c", script, "sh", str(folder)]
    subprocess.run(command, env=_OWN, capture_output=True, check=False)


async def copy_whole(kept: Kept, copy: Copy, place: str) -> None:
    """For a sandbox without overlays."""
    await run_own('cp -a "$1/." .', copy.tree, _OWN, str(kept.tree))
    await to_the_end(lambda: relocate(copy.tree, kept.place, place))


async def _bring(
    source: Path,
    paths: Iterable[str],
    tree: Path,
    over: Collection[str] = (),
    *,
    link: bool = False,
) -> None:
    """Copy the paths, never through a symlink. The tree's own files win, except in `over`."""
    by_folder = defaultdict(list)
    for path in paths:
        parents = [root / parent for parent in PurePath(path).parents for root in (source, tree)]
        free = path in over or not os.path.lexists(tree / path)
        blocked = any(parent.is_symlink() or parent.is_file() for parent in parents)
        if free and not blocked and os.path.lexists(source / path):
            by_folder[(tree / path).parent].append(str(source / path))
    script = f'cp -af{"l" if link else ""} "$@" .'
    for folder, names in by_folder.items():
        folder.mkdir(parents=True, exist_ok=True)
        for start in range(0, len(names), 1000):
            await run_own(script, folder, _OWN, *names[start : start + 1000])


def relocate(tree: Path, old: str, new: str) -> None:
    """Mend the links and launchers in which the setup wrote the place of its tree."""
    for path in _walk(tree) if old != new else ():
        found = path.lstat()
        if stat.S_ISLNK(found.st_mode) and old in (target := str(path.readlink())):
            path.unlink()
            path.symlink_to(target.replace(old, new))
        elif stat.S_ISREG(found.st_mode) and found.st_size < MAX_POINTER_BYTES:
            content = path.read_bytes() if any(map(path.match, _POINTERS)) else b""
            if os.fsencode(old) in content and b"\0" not in content:
                path.write_bytes(content.replace(os.fsencode(old), os.fsencode(new)))


def _walk(tree: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(tree):
        yield from (Path(folder, name) for name in folders + files)


def _unread(tree: Path) -> _Listing:
    """Mark every file and folder as never read, and say how each stands."""
    found = {}
    for path in list(_walk(tree)):
        os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)
        found[str(path)[len(str(tree)) + 1 :]] = path.lstat()
    return found


def _inputs(tree: Path, before: _Listing, canary: str) -> list[str] | None:
    """The repository's paths that were read or touched. None where all of them must count."""
    used = set()
    for path, old in before.items():
        with suppress(OSError):
            now = os.lstat(f"{tree}/{path}")
            if not now.st_atime_ns and (stat.S_ISDIR(old.st_mode) or now.st_ctime == old.st_ctime):
                continue
        used.add(path)
    # A disk may keep no access times. And what git says depends on the whole commit.
    if canary not in used or "code/.git/HEAD" in used:
        return None
    parts = (path.partition("/") for path in sorted(used))
    return [path_text(os.fsencode(inside)) for top, _, inside in parts if top == "code"]


def _outputs(tree: Path, before: _Listing) -> tuple[list[str], list[str]]:
    """The outermost new paths, and the edited files. Bytecode belongs to one side's code."""
    added, edited = [], []
    for folder, folders, files in os.walk(tree):
        here = f"{folder}/"[len(f"{tree}/") :]
        for path in (here + name for name in folders + files if name != "__pycache__"):
            old, now = before.get(path), os.lstat(f"{tree}/{path}")
            if old is None:
                added.append(path)
            elif stat.S_ISREG(old.st_mode) and stat.S_ISREG(now.st_mode):
                is_same = (now.st_mtime, now.st_mode) == (old.st_mtime, old.st_mode)
                edited += [] if is_same else [path]
        folders[:] = [name for name in folders if here + name in before and name != ".git"]
    return added, edited


def _is_lock_file(path: str) -> bool:
    """Whether it decides the dependencies. A manifest does too, as many projects lock nothing."""
    *folders, name = path.split("/")
    return bool(_LOCK_FILE.match(name)) or folders[-1:] == ["requirements"]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _read(folder: Path) -> Kept | None:
    """None also where the record cannot be read, so that the folder is made again."""
    try:
        return replace(Kept(**json.loads((folder / RECORD).read_text())), folder=folder)
    except (OSError, ValueError, TypeError):
        return None
