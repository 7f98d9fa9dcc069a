"""How one command is isolated. It is the pull request's code, so it gets no secrets."""

import os
import shlex
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from council_bot.config.operator import Config
from council_bot.errors import ConfigError
from council_bot.work.copies import Ended, SetupFailed
from integrations.checks.credentials import Credentials, own_variables
from integrations.checks.network import (
    LISTEN,
    PROXY_VARIABLES,
    Indexes,
    Proxy,
    hosts_in,
    index_variables,
)
from integrations.checks.process import Limits, run_within
from integrations.checks.programs import PYTHON, Programs

PLACE = "/council"  # every tree is seen here, so paths that `setup` wrote stay right
PROBE_SECONDS = 30
THREADS = 16  # for each process, in the kernel's own limit, which counts threads too
APPARMOR_PROFILE = Path(__file__).with_name("bwrap.apparmor")
_APPARMOR_SAYS = ("setting up uid map: Permission denied", "Failed RTM_NEWADDR")
_MOUNT = (
    'cd "$0" && mount -t overlay -o userxattr,lowerdir=under,upperdir=tree,workdir=work '
    'overlay merged && exec "$@"'
)

# Who lays a command's writes over a tree: bubblewrap from 0.11 on, or `mount` in a namespace.
Overlay = Literal["bubblewrap", "mount"]
Variables = Mapping[str, str]


@dataclass(frozen=True)
class Copy:
    """A private folder for one command. Its `tree` holds `code` and the home folder."""

    folder: Path
    overlay: Overlay | None = None  # with one, `tree` has only what differs from the link `under`

    @property
    def tree(self) -> Path:
        return self.folder / "tree"


class Isolation(ABC):
    program: str | None
    home: str  # its path in a tree
    overlays: Sequence[Overlay] = ()  # those worth a try

    def __init__(self, config: Config, environ: Variables) -> None:
        checks = config.checks
        self.config, self.checks, self._environ = config, checks, environ
        self.programs = Programs(checks, environ)
        self.limits = Limits(checks.timeout, checks.processes, checks.memory_mb, checks.disk_mb)
        self._credentials = Credentials(checks.credentials, environ, own_variables(config))

    @abstractmethod
    def unusable(self) -> str | None:
        """Why it cannot run here, with the remedy."""

    @abstractmethod
    def place_of(self, copy: Copy) -> str:
        """Where a command sees the copy's tree."""

    @abstractmethod
    def _words(self, copy: Copy, *, network: bool) -> list[str]:
        """What stands before the command."""

    @cached_property
    def indexes(self) -> Indexes:
        return Indexes(self._environ)

    async def run(self, script: str, copy: Copy, limits: Limits, env: Variables) -> Ended:
        """Run a shell script with no network."""
        return await self._run(script, copy, limits, {**env, **self.checks.env}, None)

    async def fetch(self, script: str, copy: Copy, env: Variables, *, trusted: bool) -> Ended:
        """Run a script with the network. A `trusted` one gets the credentials: `clear` its copy."""
        credentials = self._credentials if trusted else Credentials((), {})
        if problem := credentials.problem():
            return Ended(1, problem)
        for name, text in self.indexes.files.items():
            (file := copy.tree / self.home / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        given = {**env, **self.checks.env}
        env = {name: value for name, value in given.items() if name not in credentials.variables}
        outer = self.indexes.variables | credentials.variables
        ended = await self._run_online(script, copy, env, outer)
        return replace(ended, output=credentials.mask(ended.output))

    def clear(self, copy: Copy) -> None:
        """Remove the credentials from all that the setup has left."""
        try:
            self._credentials.remove_from(copy.tree)
        except OSError as error:
            problem = f"Its files could not be cleared of credentials: {error.strerror}."
            raise SetupFailed(problem) from None

    async def _run_online(self, script: str, copy: Copy, env: Variables, outer: Variables) -> Ended:
        return await self._run(script, copy, self.limits, env, outer)

    async def _run(
        self,
        script: str,
        copy: Copy,
        limits: Limits,
        env: Variables,
        for_network: Variables | None,
        *descriptors: int,
    ) -> Ended:
        """`for_network` goes through the environment, as anyone can read a command's words.

        `env` is set inside. There a relative LD_LIBRARY_PATH cannot reach the wrapper, and the
        wrapper does not obey what a check wrote in HOME, such as a ~/.docker/config.json.
        """
        (copy.tree / "code").mkdir(parents=True, exist_ok=True)
        inner = {"HOME": f"{self.place_of(copy)}/{self.home}", **env}
        words = self._words(copy, network=for_network is not None)
        words += ["env", *(f"{name}={value}" for name, value in inner.items()), "sh", "-c"]
        words.append(f'{self._ulimits(limits)}; PATH="$HOME/.local/bin:$PATH"; {script}')
        variables = {**self._variables, **(for_network or {})}
        code = copy.tree / "code"
        ended = await run_within(words, code, variables, limits, copy.folder, descriptors)
        # The output may be published, and the place of the state folder is nobody's business.
        return replace(ended, output=ended.output.replace(str(code), "."))

    def _ulimits(self, limits: Limits) -> str:
        """The kernel's own limits, which hold between two measurements."""
        return f"ulimit -c 0; ulimit -f {(limits.disk_mb + 1) * 2048} 2>/dev/null"

    @property
    def _variables(self) -> dict[str, str]:
        return self.programs.variables | {
            "PATH": self.programs.path,
            "LANG": "C.UTF-8",
            "CI": "true",
            "NO_COLOR": "1",
            # A fix of the same size in the same second would run from stale bytecode.
            "PYTHONDONTWRITEBYTECODE": "1",
        }


def isolation_for(config: Config, environ: Variables) -> Isolation:
    """The one that the config's `sandbox` names."""
    return (Bubblewrap if config.sandbox == "bubblewrap" else Wrapper)(config, environ)


class Bubblewrap(Isolation):
    """A command sees a list of what is shown, and nothing else."""

    home = "home"
    overlays = ("bubblewrap", "mount")

    def __init__(self, config: Config, environ: Variables) -> None:
        super().__init__(config, environ)
        self.program = shutil.which("bwrap", path=environ.get("PATH", os.defpath))

    def unusable(self) -> str | None:
        with tempfile.TemporaryDirectory(prefix="council-probe-") as folder:
            (Path(folder) / "tree/code").mkdir(parents=True)
            try:
                subprocess.run(
                    [*self._words(Copy(Path(folder)), network=False), "true"],
                    env=self._variables,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=PROBE_SECONDS,
                    check=True,
                )
            except ConfigError as error:
                return str(error)
            except (OSError, subprocess.SubprocessError) as error:
                said = (getattr(error, "stderr", None) or b"").decode("utf-8", "replace").strip()
                remedy = self._remedy(said)
                return f"bubblewrap cannot start here ({said or type(error).__name__}). {remedy}"
        return None

    def _remedy(self, said: str) -> str:
        if not any(words in said for words in _APPARMOR_SAYS):
            return "Allow unprivileged user namespaces, or set `sandbox` to a wrapper command."
        target = "/etc/apparmor.d/council-bot-bwrap"
        return (
            "AppArmor forbids it, as it does on Ubuntu 24.04. Allow it with `sudo cp "
            f"{shlex.quote(str(APPARMOR_PROFILE))} {target} && sudo apparmor_parser -r {target}`. "
            "That profile is for /usr/bin/bwrap. For a container, load it on the host."
        )

    def place_of(self, copy: Copy) -> str:
        return PLACE

    async def _run_online(self, script: str, copy: Copy, env: Variables, outer: Variables) -> Ended:
        given = {**outer, **env}
        indexes = [*self.indexes.hosts, *hosts_in(index_variables(given).values())]
        proxy = Proxy([*self.checks.hosts, *indexes], {**self._environ, **given})
        java = f"{env.get('JAVA_TOOL_OPTIONS', '')} {PROXY_VARIABLES['JAVA_TOOL_OPTIONS']}"
        env = {**env, **PROXY_VARIABLES, "JAVA_TOOL_OPTIONS": java}
        async with proxy.serving() as descriptor:
            listen = shlex.join([str(PYTHON), "-IS", "-c", LISTEN, str(descriptor)])
            script = f"{listen} || exit; {script}"
            ended = await self._run(script, copy, self.limits, env, outer, descriptor)
        return replace(ended, notes=proxy.notes())

    def _ulimits(self, limits: Limits) -> str:
        most = limits.processes * THREADS  # the option is -u in bash, and -p in dash
        return (
            f"{super()._ulimits(limits)}; {{ ulimit -u {most} || ulimit -p {most}; }} 2>/dev/null"
        )

    @property
    def _variables(self) -> dict[str, str]:
        # Debian's pip refuses even `--user` without this. Here the system is read-only.
        return super()._variables | {"PIP_BREAK_SYSTEM_PACKAGES": "1"}

    def _words(self, copy: Copy, *, network: bool) -> list[str]:
        """All that a command can write is on disk in its folder, where it takes up no memory."""
        if self.program is None:
            raise ConfigError(
                "bubblewrap (bwrap) is not on PATH. Install it, or set `sandbox` to a wrapper "
                "command such as a container."
            )
        if problem := self.programs.problem():
            raise ConfigError(problem)
        folder, user, group = copy.folder, os.getuid(), os.getgid()
        for name in ("tmp", "shm", "work", "merged"):
            (folder / name).mkdir(exist_ok=True)
        # Java takes the home folder from here, and not from HOME.
        (folder / "passwd").write_text(f"check:x:{user}:{group}::{PLACE}/{self.home}:/bin/sh\n")
        words: list[object] = [self.program, "--die-with-parent"]
        if copy.overlay == "mount":
            words += ["--unshare-user", "--uid", 0, "--gid", 0, "--cap-add", "ALL"]
            words += ["--dev-bind", "/", "/", "sh", "-c", _MOUNT, folder, self.program]
            words += ["--die-with-parent", "--unshare-user", "--uid", user, "--gid", group]
        words += ["--unshare-all", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        words += ["--bind", folder / "tmp", "/tmp", "--bind", folder / "shm", "/dev/shm"]
        words += ["--ro-bind", folder / "passwd", "/etc/passwd", "--symlink", "/tmp", "/var/tmp"]
        for path in self.programs.shown:
            words += ["--ro-bind-try", path, path]
        for path in self.programs.hidden:
            words += ["--tmpfs", path, "--remount-ro", path]
        if copy.overlay == "bubblewrap":
            words += ["--overlay-src", folder / "under"]
            words += ["--overlay", copy.tree, folder / "work", PLACE]
        else:
            words += ["--bind", folder / "merged" if copy.overlay else copy.tree, PLACE]
        words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", f"{PLACE}/code", "--"]
        return [str(word) for word in words]


class Wrapper(Isolation):
    """The operator's own command around each one, or none. Isolation is that command's job.

    In its words, `{folder}` becomes the copy of the code, and `{network}` becomes `bridge` for the
    setup and `none` for any other command, as a container's `--network` takes them.
    """

    home = "code/.council-home"  # a wrapper shows only the one folder

    def __init__(self, config: Config, environ: Variables) -> None:
        super().__init__(config, environ)
        self._given = words = () if isinstance(config.sandbox, str) else config.sandbox
        self.program = shutil.which(words[0], path=self.programs.path) if words else None

    def unusable(self) -> str | None:
        if self._given and self.program is None:
            return f"{self._given[0]}, which `sandbox` names, is not on PATH. Install it."
        return None

    def place_of(self, copy: Copy) -> str:
        return str(copy.tree)

    def _words(self, copy: Copy, *, network: bool) -> list[str]:
        if problem := self.unusable():
            raise ConfigError(problem)
        if not self.program:
            return []
        mode, folder = "bridge" if network else "none", str(copy.tree / "code")
        filled = (w.replace("{network}", mode).replace("{folder}", folder) for w in self._given[1:])
        return [str(Path(self.program).absolute()), *filled]
