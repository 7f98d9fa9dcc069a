"""The whole config. All outside `council:` is the operator's alone."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from council_bot.config.council import Council, Seconds
from council_bot.config.values import (
    Author,
    BranchName,
    Cron,
    Folder,
    Host,
    Name,
    ProjectKey,
    SandboxVariable,
    Section,
    TimeZone,
    Url,
    Variable,
    VariableValue,
)
from council_bot.domain.pull_request import MergeMethod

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
    """A shell command that installs dependencies. Unset, the bot works one out. `""` runs none."""
    hosts: tuple[Host, ...] = ()
    """Hosts that `setup` may reach although they are not public, such as `*.example.com:8443`."""
    env: dict[SandboxVariable, VariableValue] = Field(default_factory=dict)
    """Variables for `setup` and for every command. A model can read them, so put no secret here."""
    credentials: tuple[SandboxVariable, ...] = ()
    """Names of variables in the bot's environment that only `setup` gets, such as `NPM_TOKEN`."""
    timeout: Seconds = 600
    """Seconds that `setup`, a check or an analyzer may take."""
    processes: int = Field(default=512, ge=8, le=100_000)
    """How many processes one command may have at the same time."""
    memory_mb: int = Field(default=8192, ge=64, le=1_000_000)
    """Megabytes of memory for all processes of `setup`, a check or an analyzer."""
    disk_mb: int = Field(default=10_240, ge=1, le=10_000_000)
    """Megabytes that one command may write."""
    read_only: tuple[Folder, ...] = ()
    """More folders to show in the sandbox, such as `/opt/node`. The `bin` of each joins `PATH`."""
    reviewers_may_run: Literal["auto", "always", "never"] = "auto"
    """Whether a review may run the change's code. `auto` allows it only in a sandbox, and not for
    forks. `always` allows it even for a stranger's code with `sandbox: none`."""
    run_timeout: Seconds = 30
    """Seconds that one command of a reviewer may take."""
    run_memory_mb: int = Field(default=2048, ge=64, le=1_000_000)
    """Megabytes of memory for a reviewer's command, and megabytes that it may write."""
    runs_at_once: int = Field(default=4, ge=1, le=64)
    """How many commands of reviewers may run at the same time on one machine."""
    test_timeout: float = Field(default=120, ge=0)
    """Seconds in all for running the test files that a change touches. With 0, none is run."""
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


class ForgeSettings(Section):
    kind: Name
    """The software that the forge runs."""
    url: Url
    """The address that people open, with any path prefix."""
    api_url: Url | None = None
    """The address of the API. Set it only if the API is not in its usual place."""
    token_env: Variable | None = None
    """The variable that holds the token, in place of the usual one, such as `GITHUB_TOKEN`."""
    login: str | None = None
    """The name of the bot's account. Set it only if the token may not ask who it is."""
    poll_requests_per_hour: int | None = Field(default=None, ge=60)
    """The most requests that polling may send. Unset, only the three hosted forges have a limit."""


class JiraSettings(Section):
    browse_url: Url | None = None
    """The address that people open. Set it only if `JIRA_URL` is Atlassian's API gateway."""
    criteria_field: str | None = None
    """The name or id of the field with acceptance criteria. Else the description is used."""
    read_images: bool = False
    """Whether models see a ticket's screenshots. Secrets in an image cannot be masked."""
    readable_security_levels: tuple[str, ...] = ()
    """Security levels whose issues models may read, and so may repeat on a pull request."""


class Transitions(Section):
    approved: str | None = None
    """The status that the ticket moves to when the council approves. Unset, it stays."""
    changes_requested: str | None = None
    """The status that the ticket moves to when the council requests changes. Unset, it stays."""
    reviewed: str | None = None
    """The status that the ticket moves to after the decision `reviewed`. Unset, it stays."""
    merged: str | None = None
    """The status that the ticket moves to once its pull requests are merged. Unset, it stays."""


class Ship(Section):
    merge: bool = False
    """Whether `ship` merges a pull request once CI has passed and the council has approved."""
    merge_method: MergeMethod = "squash"
    """How `ship` merges."""
    no_ci: tuple[str, ...] = ()
    """Repositories that have no CI, so that `ship` does not wait for it."""
    wait_hours: float = Field(default=24, gt=0)
    """Hours that `ship` waits for CI, an answer or an approval before it stops."""
    approve_plan: bool = False
    """Whether the Builder waits for a person's yes to its plan before it writes code."""
    branch: BranchName = "council-bot/{key}"
    """The branch for a build. `{key}` becomes the ticket's key, and `{summary}` its first words."""
    target_branch: str | None = None
    """The branch that a build starts from and is merged into. Unset, it is the default branch."""


class Project(Section):
    review_status: str = "In Review"
    """The name or id of the status in which a ticket is reviewed."""
    repositories: tuple[str, ...] = ()
    """The project's repositories, each as `owner/name` on the first forge or as a URL. A name with
    `*` is not searched for the ticket's key, and only allows linked pull requests."""
    preset: Name | None = None
    """The preset for this project, in place of `council.default_preset`."""
    groups: tuple[str, ...] = ()
    """Jira groups whose members are leads, and may also do all that a ticket's assignee may."""
    shadow: bool = False
    """With `true`, the bot reviews and keeps the result, but posts and changes nothing."""
    transitions: Transitions = Transitions()
    ship: Ship = Ship()
    council: Council = Council()
    """Any keys of `council`, changed for this project."""


class RepositorySettings(Section):
    match: str = Field(min_length=1)
    """`owner/name` on the first forge, or a repository's URL. `*` matches any characters."""
    review: Literal["tickets", "all"] = "tickets"
    """With `all`, open pull requests that have no ticket are reviewed too, and Jira is optional."""
    leads: tuple[str, ...] = ()
    """Logins on the forge that may dismiss a veto and override, except on their own work."""
    forks: bool = False
    """Whether `review: all` includes pull requests from forks, which anyone may be able to open."""
    shadow: bool = False
    """With `true`, the bot reviews and keeps the result, but posts and changes nothing."""
    target_branch: str | None = None
    """The branch that a build starts from, in place of the project's `ship.target_branch`."""
    checks: RepositoryChecks = RepositoryChecks()
    """`sandbox` and any keys of `checks` but `runs_at_once`, changed for these repositories."""
    council: Council = Council()
    """Any keys of `council`, changed for these repositories."""


class Commits(Section):
    author: Author = "council-bot <council-bot@noreply.invalid>"
    """The author and committer of the bot's commits."""
    sign_off: bool = False
    """Whether each commit gets the author's `Signed-off-by` line."""
    sign: Literal["ssh", "gpg"] | None = None
    """How the commits are signed. Unset, they are not signed."""
    signing_key: str | None = None
    """For `ssh`, the full path of the key's file. For `gpg`, the key's id, or else the author's."""

    @model_validator(mode="after")
    def _key_fits(self) -> Self:
        key = self.signing_key or ""
        if "\n" in key or "PRIVATE KEY" in key:
            raise ValueError("signing_key must name the key, and not be the key")
        if self.sign == "ssh" and not key.startswith("/"):
            raise ValueError("`sign: ssh` needs signing_key, the full path of the key's file")
        if key and not self.sign:
            raise ValueError("signing_key has no effect alone. Add `sign: ssh` or `sign: gpg`")
        return self


class Limits(Section):
    usd_per_run: float = Field(default=5, ge=0)
    """The most US dollars that one run, such as a review, may spend on models."""
    usd_per_build: float = Field(default=20, ge=0)
    """The most US dollars for building one ticket, consultations included."""
    usd_per_day: float = Field(default=100, ge=0)
    """The most US dollars that all runs together may spend in one day."""
    commands_per_hour: int = Field(default=30, ge=1)
    """How many commands one person may give in an hour."""
    context_tokens: int = Field(default=200_000, ge=4_000)
    """A change that fills over 40% of this many tokens is reviewed in parts. Any value but the
    default also counts as the model's context window."""


class Price(Section):
    input: float = Field(ge=0)
    """US dollars for a million input tokens."""
    output: float = Field(ge=0)
    """US dollars for a million output tokens."""
    cache_read: float | None = Field(default=None, ge=0)
    """US dollars for a million tokens read from the cache. Unset, it is a tenth of `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """US dollars for a million tokens written to the cache. Unset, it is 1.25 times `input`."""


class Service(Section):
    workers: int = Field(default=4, ge=1)
    """How many reviews one `work` process runs at the same time."""
    fix_workers: int = Field(default=1, ge=0)
    """How many runs of `iterate` and `ship` one `work` process runs at the same time."""
    poll_seconds: Seconds = 30
    """Seconds between two looks at Jira and the forges."""
    quiet_seconds: float = Field(default=120, ge=0)
    """Seconds that a branch must have no new push before it is reviewed."""
    link_wait_seconds: float = Field(default=600, ge=0)
    """Seconds that the bot keeps looking for a ticket's first pull request."""
    lease_seconds: Seconds = 8
    """Seconds that a silent worker keeps its work before another takes over."""


class Retention(Section):
    run_days: int = Field(default=180, ge=1)
    """Days to keep runs with their dismissals, backtests and traced bugs."""
    clone_days: int = Field(default=30, ge=1)
    """Days to keep a clone after its last use."""
    scratch_hours: int = Field(default=24, ge=1)
    """Hours to keep a temporary copy of the code that a killed worker left behind."""


class Web(Section):
    public_url: Url | None = None
    """The address at which people reach the pages. With it, the bot's comments link to them."""


class Digest(Section):
    cron: Cron = "0 9 * * mon-fri"
    """When the digest is sent, written as in crontab."""
    timezone: TimeZone = "UTC"
    """The time zone for `cron`, such as `Europe/Berlin`."""
    issue: str | None = None
    """The Jira issue that gets the digest. For a chat, set `COUNCIL_DIGEST_WEBHOOK`."""


class Config(Section):
    council: Council = Council()
    projects: dict[ProjectKey, Project] = Field(default_factory=dict)
    """The Jira projects to watch, by key."""
    repositories: tuple[RepositorySettings, ...] = ()
    """Settings for repositories. If several entries match, a later one's keys win."""
    forges: tuple[ForgeSettings, ...] = (
        ForgeSettings(kind="github", url="https://github.com"),
        ForgeSettings(kind="gitlab", url="https://gitlab.com"),
        ForgeSettings(kind="bitbucket", url="https://bitbucket.org"),
    )
    """The code hosts that the bot may use. Unset, they are GitHub, GitLab and Bitbucket Cloud."""
    jira: JiraSettings = JiraSettings()
    provider: Literal["anthropic", "bedrock", "vertex"] = "anthropic"
    """The service through which the bot calls the model."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """Prices by model id, for a model whose price the bot lacks or has wrong."""
    limits: Limits = Limits()
    commits: Commits = Commits()
    sandbox: SandboxChoice = "bubblewrap"
    """What isolates a change's code when it runs. You can also give a wrapper command as a list,
    to which the command is appended. In it, `{folder}` becomes the copy of the code, and
    `{network}` becomes `bridge` for `setup` and `none` for all else."""
    checks: Checks = Checks()
    service: Service = Service()
    retention: Retention = Retention()
    web: Web = Web()
    digest: Digest | None = None
    """A regular summary of the bot's work. It is off unless you give it an issue or a webhook."""

    @property
    def all_checks(self) -> list[tuple[str, Checks]]:
        """Each `checks` section, with the repositories that it is for."""
        own = [(entry.match, entry.checks) for entry in self.repositories]
        return [("all repositories", self.checks), *own]

    @property
    def has_repository_settings(self) -> bool:
        """Whether it matters which repository a clone is of."""
        return bool(self.repositories) or any(p.council.exclude for p in self.projects.values())

    @property
    def fully_reviewed(self) -> list[str]:
        """The `match` of each entry in `repositories` that has `review: all`."""
        return [entry.match for entry in self.repositories if entry.review == "all"]
