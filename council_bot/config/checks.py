"""The `checks:` section: how a repository's code is set up and run. Only the operator sets it."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from council_bot.config.council import Seconds
from council_bot.config.section import Section
from council_bot.config.values import Folder, SandboxVariable, VariableValue

LONGEST_USEFUL_TIMEOUT = 86_400  # seconds
_SHELL_WOULD_EXPAND = re.compile(r"\$[A-Za-z_{(]|^~(/|$)")


def _wrapper_is_a_command(sandbox: object) -> object:
    if sandbox in ((), ("",)):
        raise ValueError("the list is empty. Give a wrapper command, or bubblewrap, or none")
    return sandbox


SandboxChoice = Annotated[
    Literal["bubblewrap", "none"] | tuple[str, ...], AfterValidator(_wrapper_is_a_command)
]


class Checks(Section):
    setup: str | None = None
    """A shell command that brings the dependencies. It runs in the sandbox, with network."""
    env: dict[SandboxVariable, VariableValue] = Field(default_factory=dict)
    """Variables for `setup` and for every command. A model can read them, so put no secret here."""
    credentials: tuple[SandboxVariable, ...] = ()
    """Names of variables in the bot's environment that `setup` gets, and nothing else does."""
    timeout: Seconds = 600
    """Seconds for each command."""
    read_only: tuple[Folder, ...] = ()
    """More folders for the sandbox to show, such as a toolchain's."""
    reviewers_may_run: Literal["auto", "always", "never"] = "auto"
    """Whether reviewers may run commands. `auto` allows it only in a sandbox, and not for forks."""
    run_timeout: Seconds = 30
    """Seconds for each command of a reviewer."""
    run_memory_mb: int = Field(default=2048, ge=64, le=1_000_000)
    """Megabytes of memory for each process of a reviewer's command."""
    runs_at_once: int = Field(default=4, ge=1, le=64)
    """Reviewers' commands that run at the same time on one machine."""
    analyzers: tuple[str, ...] = ()
    """Shell commands that print SARIF. They run in the sandbox in every review."""

    def warnings(self) -> Iterator[str]:
        """About values that are allowed, but are probably not what the operator meant."""
        for name, value in self.env.items():
            if _SHELL_WOULD_EXPAND.search(value):
                yield (
                    f"The value of `checks.env.{name}` is passed on exactly as it is written, so "
                    "its $ or ~ is not replaced. Write the value itself, or set the variable in "
                    "the command. To give `setup` a secret, list its name in `checks.credentials`."
                )
        for key, seconds in (("timeout", self.timeout), ("run_timeout", self.run_timeout)):
            if seconds > LONGEST_USEFUL_TIMEOUT:
                yield (
                    f"`checks.{key}` is {seconds:g} seconds, which is more than a day. A command "
                    "that hangs would block a worker for that long. Give a smaller number of "
                    f"seconds, such as {Checks.model_fields[key].default}."
                )


class RepositoryChecks(Checks):
    """A key that is left out keeps its value from the top level."""

    sandbox: SandboxChoice = "bubblewrap"
    """Replaces the top level's `sandbox`."""

    @field_validator("runs_at_once")
    @classmethod
    def _is_for_the_machine(cls, _: int) -> int:
        raise ValueError("this counts for the whole machine. Set it in the top level's `checks:`")
