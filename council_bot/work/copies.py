"""The ports through which all of a repository's code runs: on throwaway copies, in a sandbox."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from council_bot.change.repository import Repository
from council_bot.domain.finding import Side
from council_bot.errors import Refused
from council_bot.ports import Analyzer, Checkout

Files = Mapping[str, bytes | None]  # to be laid over a copy; None deletes one


class SetupFailed(Refused):
    """The setup did not pass. Its output is not masked yet."""

    def __init__(self, output: str, message: str = "The `checks.setup` command failed.") -> None:
        super().__init__(message)
        self.output = output


class SandboxFailed(Refused):
    """No command at all can run. The reason is not masked yet."""

    def __init__(self, output: str) -> None:
        super().__init__("The sandbox did not start.")
        self.output = output


class NoSlot(Refused):
    """Other commands took every slot for as long as `checks.timeout`."""


@dataclass(frozen=True)
class Setup:
    """The shell commands that bring the dependencies. Both may write in the copy and in $HOME."""

    fetch: str = ""  # reaches public addresses; commits that agree in all that it read share it
    build: str = ""  # runs after it, offline, on each side
    env: Mapping[str, str] = field(default_factory=dict)  # for both, and for every command
    optional: bool = False  # if it fails, commands run without it


@dataclass(frozen=True)
class Ended:
    """How a command ended. Nothing in it is masked yet."""

    code: int | None  # None: a limit stopped it, and the output's last line says which
    output: str  # its start and its end
    document: bytes = b""  # the standard output, where that is kept apart
    files: Mapping[str, bytes] = field(default_factory=dict)  # the ones that were asked for
    notes: tuple[str, ...] = ()  # what its copy lacked, as sentences for the report
    left_out: int = 0  # bytes from the middle of the output


class Analyzed(NamedTuple):
    """What an operator's command gave. It has SARIF, a problem, or both."""

    ended: Ended
    sarif: Analyzer | None = None
    problem: str | None = None  # why it is no whole scan


class Copies(Protocol):
    """Each command gets a new copy of one side. One that cannot start raises `Refused`."""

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
        """Run a shell command. Cancelling it ends all its processes.

        A `check` has the operator's larger limits. Any other command has a reviewer's, and waits
        for a slot. `seconds` replaces the time limit.
        The files that it writes come back if their paths match a glob in `collect`.
        """

    async def analyze(self, command: str, files: Files) -> Analyzed:
        """Run an operator's command on the head, and read the SARIF that it prints."""

    async def set_up(self, side: Side = "head") -> None:
        """Do now what the side's first command would have to wait for."""

    async def installed(self, side: Side = "head") -> Repository:
        """The source of the side's dependencies. What lies in the home folder begins with ~/."""

    def check_paths(self, files: Files) -> None:
        """Raises `Refused` if they could not be laid over the head, as through a symlink."""


class Sandbox(Protocol):
    def unusable(self) -> str | None:
        """Why it cannot run here, with the remedy."""

    def works(self) -> bool:
        """Quick, as every review asks."""

    def has_program(self, name: str) -> bool:
        """Whether a command would find it. A wrapper cannot be asked, and counts as having it."""

    def open(
        self,
        checkout: Checkout,
        origin: str | None,
        setup: Callable[[Repository], Setup],
        *,
        distrusted: bool = False,
        masked: Callable[[], Mapping[str, bytes]] = dict,
    ) -> Copies:
        """Does no work yet. `setup` is asked once for each side's files.

        Changes share dependencies only if they have one `origin`, which names the base branch and
        its repository. It is None for a local review. A `distrusted` head gets the base's
        dependencies, so that none of its code runs with the network. `masked` gives the files that
        replace the head's own, for the setup and in .git too.
        """
