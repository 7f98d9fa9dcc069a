"""Runs commands in the sandbox, each on its own throwaway copy of one side of a change."""

import asyncio
import hashlib
import os
import shlex
import shutil
import stat
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path

from council_bot.change.examination import some_of
from council_bot.change.repository import Repository
from council_bot.change.text import is_inside, is_under, origin_of, path_bytes, path_text
from council_bot.config.operator import Config
from council_bot.domain.finding import Side
from council_bot.errors import ConfigError, Refused, TooLarge
from council_bot.llm.timer import timer_stopped
from council_bot.ports import Checkout
from council_bot.work.copies import (
    Analyzed,
    Ended,
    Files,
    NoSlot,
    SandboxFailed,
    Setup,
    SetupFailed,
)
from council_bot.work.ecosystems import SAMPLES
from integrations.checks.dependencies import (
    DEPENDENCIES,
    LOCKS,
    SCRATCH,
    TREES,
    Kept,
    Trees,
    Version,
    copy_whole,
    discard,
    evict,
    scratch_copy,
)
from integrations.checks.installed import Installed
from integrations.checks.process import Limits, one_of, to_the_end
from integrations.checks.sandbox import PROBE_SECONDS, Copy, Overlay, isolation_for
from integrations.disk import raise_if_full
from integrations.git.cache import older
from integrations.git.folder import Folder
from integrations.git.store import CommitFiles

MAX_PROJECTS = 50
MAX_COLLECTED = 2_000  # files
_MANIFESTS = {"pyproject.toml", "setup.py", "setup.cfg"}
_PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")
PROBE_LASTS = timedelta(days=1)
PROBES = "probes"


class CopySandbox:
    """The `Sandbox` port. It keeps its trees and dependencies in `folder`."""

    def __init__(self, folder: Path, config: Config, environ: Mapping[str, str]) -> None:
        self.folder, self.config = folder.absolute(), config
        self.isolation = isolation_for(config, environ)
        self.failures: dict[str, SetupFailed] = {}
        self.overlay: Overlay | None = None
        self._started = False

    def unusable(self) -> str | None:
        return self.isolation.unusable()

    def works(self) -> bool:
        return self._works

    @cached_property
    def _works(self) -> bool:
        """A success is noted on disk, so that the next review starts no process to find out."""
        settings = (self.isolation.program, self.config.sandbox, self.config.checks.read_only)
        stamp = self.folder / PROBES / hashlib.sha256(repr(settings).encode()).hexdigest()
        if stamp.exists() and not older(stamp, time.time() - PROBE_LASTS.total_seconds()):
            return True
        if self.unusable():
            return False
        with suppress(OSError):  # the first run reports a folder that cannot be written
            _make_private(self.folder)
            stamp.parent.mkdir(exist_ok=True)
            stamp.touch()
        return True

    def has_program(self, name: str) -> bool:
        wrapped = not isinstance(self.config.sandbox, str)
        return wrapped or bool(shutil.which(name, path=self.isolation.programs.path))

    def open(
        self,
        checkout: Checkout,
        origin: str | None,
        setup: Callable[[Repository], Setup],
        *,
        distrusted: bool = False,
        masked: Callable[[], Mapping[str, bytes]] = dict,
    ) -> "ChangeCopies":
        return ChangeCopies(self, checkout, origin, setup, distrusted, masked)

    async def start(self) -> None:
        """Find the fastest kind of copy that works. A failure must not look like a command's."""
        if self._started:
            return
        _make_private(self.folder)
        limits = replace(self.isolation.limits, seconds=PROBE_SECONDS)
        for overlay in (*self.isolation.overlays, None):
            async with scratch_copy(self.folder) as copy:
                (copy.folder / ("under" if overlay else "tree") / "code/a/b").mkdir(parents=True)
                try:  # an overlay that mounts may still be unable to replace a folder
                    probe = replace(copy, overlay=overlay)
                    ended = await self.isolation.run("rm -r a && mkdir a", probe, limits, {})
                except ConfigError as error:
                    raise SandboxFailed(str(error)) from None
            if ended.code == 0:
                self.overlay, self._started = overlay, True
                return
        raise SandboxFailed(ended.output)

    def prune(self, now: datetime) -> None:
        retention = self.config.retention
        hours, days = timedelta(hours=retention.scratch_hours), timedelta(days=retention.clone_days)
        ages = {SCRATCH: hours, TREES: hours, f"{DEPENDENCIES}/*": days, LOCKS: days}
        for name, age in (ages | {PROBES: PROBE_LASTS}).items():
            for path in list(self.folder.glob(f"{name}/*")):
                if older(path, (now - age).timestamp()):
                    evict(path, self.folder) if name != SCRATCH and path.is_dir() else discard(path)


@dataclass(eq=False)
class ChangeCopies:
    """The `Copies` port."""

    _sandbox: CopySandbox
    _checkout: Checkout
    _origin: str | None
    _setup: Callable[[Repository], Setup]
    _distrusted: bool
    _masked: Callable[[], Mapping[str, bytes]]
    _preparing: dict[Side, asyncio.Task[tuple[Kept, Setup]]] = field(default_factory=dict)

    async def run(
        self,
        command: str,
        side: Side = "head",
        files: Files | None = None,
        *,
        collect: Sequence[str] = (),
        check: bool = False,
        seconds: float | None = None,
    ) -> Ended:
        checks, limits = self._sandbox.config.checks, self._sandbox.isolation.limits
        if not check:
            disk_mb = min(checks.run_memory_mb, checks.disk_mb)
            limits = Limits(checks.run_timeout, checks.processes, checks.run_memory_mb, disk_mb)
        limits, files = replace(limits, seconds=seconds or limits.seconds), files or {}
        async with self._copy(side, files, takes_a_slot=not check) as (copy, kept, setup):
            start = _search_paths([*self._files(side).paths(), *files])
            script, code = f"{start}; exec sh -c {shlex.quote(command)}", copy.tree / "code"
            before = await to_the_end(lambda: _matches(code, collect))
            ended = await self._sandbox.isolation.run(script, copy, limits, setup.env)
            written = await to_the_end(lambda: _written(code, collect, before))
        return replace(ended, files=written, notes=tuple(kept.notes))

    async def analyze(self, command: str, files: Files) -> Analyzed:
        # Imported here, as most reviews have no such command and should not wait for its models.
        from integrations.analyzers.sarif import MAX_BYTES, read_output

        limits = replace(self._sandbox.isolation.limits, document_bytes=MAX_BYTES + 1)
        async with self._copy("head", files, takes_a_slot=False) as (copy, _, setup):
            ended = await self._sandbox.isolation.run(command, copy, limits, setup.env)
            place = Path(self._sandbox.isolation.place_of(copy), "code")
        return await asyncio.to_thread(read_output, ended, place, command)

    async def set_up(self, side: Side = "head") -> None:
        await self._prepared(side)

    async def installed(self, side: Side = "head") -> Repository:
        files = self._files(side)
        if not (await to_the_end(lambda: self._setup(files))).fetch:
            return Installed({})
        kept, _ = await self._prepared(side)
        code, home = kept.tree / "code", kept.tree / self._sandbox.isolation.home
        return await to_the_end(lambda: Installed.under(code, home, self._checkout.excluded))

    def check_paths(self, files: Files) -> None:
        self._files("head").check_edits(files)

    def _files(self, side: Side) -> CommitFiles:
        files = self._checkout.head if side == "head" else self._checkout.merge_base
        if files is None:
            raise Refused("This review is of whole files, so it has no base. Run it on the head.")
        assert isinstance(files, CommitFiles)
        return files

    @asynccontextmanager
    async def _copy(
        self, side: Side, files: Files, *, takes_a_slot: bool
    ) -> AsyncIterator[tuple[Copy, Kept, Setup]]:
        sandbox = self._sandbox
        self._files(side).check_edits(files)
        kept, setup = await self._prepared(side)
        with _disk_faults_refused():
            async with (
                self._slot() if takes_a_slot else nullcontext(),
                scratch_copy(sandbox.folder) as empty,
            ):
                copy = replace(empty, overlay=sandbox.overlay)
                if copy.overlay:
                    (copy.folder / "under").symlink_to(kept.tree)
                else:
                    await copy_whole(kept, copy, sandbox.isolation.place_of(copy))
                _lay_over(files, copy, kept.tree / "code")
                yield copy, kept, setup

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        folder, checks = self._sandbox.folder, self._sandbox.config.checks
        locks = [folder / f"turn-{number}.lock" for number in range(checks.runs_at_once)]
        async with AsyncExitStack() as stack:
            with timer_stopped():
                held = await stack.enter_async_context(one_of(locks, checks.timeout))
            if not held:
                raise NoSlot("Too many other commands are running.")
            yield

    async def _prepared(self, side: Side) -> tuple[Kept, Setup]:
        """The work goes on when its caller is cancelled, as others may be waiting for it."""
        task = self._preparing.get(side)
        if task is None or task.cancelled():
            task = self._preparing[side] = asyncio.create_task(self._prepare(side))
            # Nobody may be left to hear of a failure, which asyncio would then log.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        with timer_stopped():
            return await asyncio.shield(task)

    async def _prepare(self, side: Side) -> tuple[Kept, Setup]:
        files = self._files(side)
        with _disk_faults_refused():
            await self._sandbox.start()
            if side == "head" and (masked := await to_the_end(self._masked)):
                files = await to_the_end(partial(files.with_contents, masked))
            own, base = await to_the_end(lambda: (Version(files, self._setup(files)), self._base))
            setup = (base if self._distrusted else own).setup
            try:
                kept = await self._trees.of(own, base, distrusted=self._distrusted)
            except SetupFailed as failure:
                if not setup.optional:
                    raise
                setup = Setup()
                bare = Version(files, setup), Version(base.files, setup)
                kept = await self._trees.of(*bare, distrusted=self._distrusted)
                kept = replace(kept, notes=[*kept.notes, _without_dependencies(side, failure)])
        if files.replaced:
            kept = replace(kept, notes=[*kept.notes, _with_masks(files.replaced)])
        return kept, setup

    @cached_property
    def _base(self) -> Version:
        files = self._checkout.merge_base or self._checkout.trusted
        assert isinstance(files, CommitFiles)
        return Version(files, self._setup(files))

    @cached_property
    def _trees(self) -> Trees:
        sandbox, store = self._sandbox, self._base.files.store
        # A local review's store is temporary, but it names the repository that it borrows from.
        origin = self._origin or str(store.lender or store.folder)
        excluded = self._checkout.excluded
        return Trees(sandbox.folder, sandbox.isolation, origin, excluded, sandbox.failures)


def _without_dependencies(side: Side, failure: SetupFailed) -> str:
    # Whole lines only, as half of a secret would not be recognised when this is masked.
    ending = [line.strip() for line in failure.output.splitlines() if 0 < len(line.strip()) < 300]
    return (
        f"The bot could not install the dependencies, so code on the {side} ran without them. "
        "A failure for that reason is no fault of the change. To install them your own way, set "
        f"`checks.setup`. The output ended with: {' '.join(ending[-3:]) or '(no output)'}"
    )


def _with_masks(paths: Collection[str]) -> str:
    return (
        "The reviewers' commands ran with masks in place of the new secrets in "
        f"{some_of(sorted(paths))}. A failure for that reason is no fault of the change."
    )


def _lay_over(files: Files, copy: Copy, under: Path) -> None:
    """Write the files into the copy. `under` is its code as it stands without them."""
    (code := copy.tree / "code").mkdir(exist_ok=True)
    folder = Folder(code, tuple, scratch=True)
    written = [path for path, content in files.items() if content is not None]
    for path, content in sorted(files.items(), key=lambda item: item[1] is not None):
        name = os.fsdecode(path_bytes(path))
        origin = under / os.fsdecode(path_bytes(origin_of(path, content)))
        old = os.lstat(origin).st_mode if os.path.lexists(origin) else 0
        if content is not None:
            folder.write(path, content)
            if stat.S_ISREG(old):
                (code / name).chmod(old & 0o777)
        elif not copy.overlay:
            folder.write(path, None)
        elif old and not any(is_under(new, path) or is_under(path, new) for new in written):
            (code / name).parent.mkdir(parents=True, exist_ok=True)
            os.mknod(code / name, stat.S_IFCHR)  # to an overlay, this is a deleted file


def _matches(code: Path, patterns: Sequence[str]) -> set[tuple[str, int, int]]:
    """Each path with what shows a later edit of it."""
    paths = {path for pattern in patterns for path in code.glob(pattern) if path.is_file()}
    found = {path_text(os.fsencode(path.relative_to(code))): path.lstat() for path in paths}
    return {(path, s.st_ctime_ns, s.st_size) for path, s in found.items() if is_inside(path)}


def _written(
    code: Path, patterns: Sequence[str], before: set[tuple[str, int, int]]
) -> dict[str, bytes]:
    """Never through a link, which the command may have pointed at a file of the bot's."""
    paths = sorted(path for path, _, _ in _matches(code, patterns) - before)[:MAX_COLLECTED]
    folder, files = Folder(code, lambda: paths, scratch=True), {}
    for path in paths:
        with suppress(Refused, TooLarge, OSError):
            if (content := folder.read(path)) is not None:
                files[path] = content
    return files


def python_folders(paths: Collection[str]) -> list[str]:
    """The folders that hold the repository's own packages, outermost first."""
    code = [
        f"./{path}".rpartition("/") for path in paths if path.endswith((".py", ".toml", ".cfg"))
    ]
    projects = {".", *(folder for folder, _, name in code if name in _MANIFESTS)}
    real = (p for p in projects if SAMPLES.isdisjoint(p.split("/")) and ":" not in p)
    with_code = {f"{folder}/" for folder, _, name in code if name.endswith(".py")}
    # Inside a package, a module such as types.py would hide the standard library's.
    packages = {folder for folder, _, name in code if name == "__init__.py"}
    parents = {package.rpartition("/")[0] for package in packages}
    folders = []
    for project in sorted(real, key=lambda p: (p.count("/"), p))[:MAX_PROJECTS]:
        folders += [f"{project}/src", project, *({f"{project}/lib"} & parents)]
    used = (f for f in folders if any(other.startswith(f"{f}/") for other in with_code))
    return [folder.removeprefix("./") for folder in used if folder not in packages]


def _search_paths(paths: Collection[str]) -> str:
    """The start of a script, by which this copy's programs and Python code come first."""
    exports = [f'export PATH={_joined(_PROGRAMS)}:"$PATH"']
    if folders := python_folders(paths):
        exports.append(f"export PYTHONPATH={_joined(folders)}" + '"${PYTHONPATH:+:$PYTHONPATH}"')
    return "; ".join(exports)


def _joined(folders: Collection[str]) -> str:
    return ":".join('"$PWD"' + ("" if f == "." else shlex.quote(f"/{f}")) for f in folders)


def _make_private(folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def _disk_faults_refused() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise_if_full(error, error.filename or "the copy of the code")
        raise SandboxFailed(
            f"A copy of the code could not be made: {error.strerror}. "
            "Check the free space and permissions of the state folder."
        ) from None
    except RecursionError:
        raise SandboxFailed("The folders of the copy are nested too deeply.") from None
