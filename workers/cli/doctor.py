"""`council-bot doctor`. It only reads from Jira and the forges, and never without a credential."""

import asyncio
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, product, starmap
from pathlib import Path
from typing import Literal, TypeVar

from council_bot import __version__
from council_bot.config.load import layered, project_council, with_checks
from council_bot.config.operator import Config, ForgeSettings, Project
from council_bot.domain.model_call import Prompt
from council_bot.domain.ticket import resolve_status
from council_bot.errors import ConfigError, CouncilError, Unavailable
from council_bot.fix.checks import NO_CHECKS
from council_bot.members.prices import price_of
from council_bot.ports import Forge, Tracker
from council_bot.reports.text import one_line
from council_bot.reports.words import counted
from council_bot.work.copies import Copies, SandboxFailed, Setup, SetupFailed
from council_bot.work.forges import Repo
from council_bot.work.review_input import with_repository_config
from council_bot.work.runners import copies_of_commit, last_words, setup_for
from integrations.checks.credentials import Credentials, own_variables
from integrations.claude.model import Claude
from integrations.forges.client import Forbidden
from integrations.forges.registry import open_forge
from integrations.git.command import GitCommand
from integrations.network import FOR_HOSTS, unused_hosts
from integrations.slack import VARIABLE as DIGEST_HOOK
from integrations.storage.folders import private_folder
from workers.cli import variables
from workers.credentials import masked
from workers.private_server import server_program
from workers.wiring import Wiring, needs_jira, polled_names

OLDEST_GIT = (2, 38)  # the first with `merge-tree --write-tree`
MODEL_SECONDS = 90  # a local server may load its model first
PROBE_TOKENS = 16
_ADDRESSES = (
    *("JIRA_URL", DIGEST_HOOK),
    *("ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"),
)
SOUND_CONFIG = "a config that loads"

State = Literal["ok", "warn", "FAIL", "skip"]
_T = TypeVar("_T")


def run_doctor(wiring: Wiring, *, with_checks: bool) -> int:
    print(f"council-bot {__version__}", flush=True)
    doctor = _Doctor(wiring)
    doctor.examine(with_checks)
    if doctor.failed:
        failed = counted(doctor.failed, "check")
        print(f"\n{failed} failed. Fix that, and run `council-bot doctor` again.")
        return 2
    print("\nNo check failed. Start the bot with `council-bot up`.")
    return 0


class _Skipped(Exception):
    """A check cannot be made."""


def _needed(value: _T | None, what: str) -> _T:
    """Skips the rest of the check if the value is missing."""
    if not value:
        raise _Skipped(f"needs {what}")
    return value


def _needs(missing: Sequence[str]) -> None:
    _needed(not missing, ", ".join(missing))


class _Doctor:
    """Prints a line for each check, as soon as it is known."""

    def __init__(self, wiring: Wiring) -> None:
        self.wiring, self.environ = wiring, wiring.environ
        self.failed = 0
        self.name = ""  # of the check under way
        self.config = Config()  # if the file does not load, so that the other checks can run
        self.loaded = False
        with self.check("config"):
            self.config, self.loaded = wiring.config, True
            self.check_config()
        wiring.config = self.config
        self.forges = wiring.forges(logged_in=False)  # one bad token must not hide the others

    @contextmanager
    def check(self, name: str) -> Iterator[None]:
        """An error in the block fails this check alone."""
        self.name = name
        try:
            yield
        except _Skipped as skipped:
            self.say("skip", str(skipped))
        except CouncilError as error:
            self.say("FAIL", str(error))
        except Exception as error:  # noqa: BLE001 - a check's outer edge
            remedy = "Check that its address in the config or the environment is the right one."
            self.say("FAIL", f"Something unexpected came back ({error!r:.200}). {remedy}")

    def say(self, state: State, text: str, name: str = "") -> None:
        """About the check under way, unless another is named."""
        self.failed += state == "FAIL"
        line = masked(f"{name or self.name}: {text}", self.environ, self.config.forges)
        print(f"{state:<4}  {one_line(line)}", flush=True)

    def judge(self, state: State, problem: str | None, all_well: str) -> None:
        """Says the problem in that state, or that all is well if there is none."""
        self.say(state if problem else "ok", problem or all_well)

    def examine(self, with_checks: bool) -> None:
        used = self.used_forges()
        # Only the config can say whether someone who has not set up Jira needs it.
        knows_needs = self.loaded or "JIRA_URL" in self.environ
        with self.check("variables"):
            _needed(knows_needs, SOUND_CONFIG)
            missing = variables.missing(self.wiring, (settings for settings, _ in used))
            named = ", ".join(f"{name} ({variables.meaning(name)})" for name in missing)
            self.judge("FAIL", named and f"Set {named}.", "none is missing")
        if self.loaded and FOR_HOSTS in self.environ:
            self.check_headers()
        if knows_needs and needs_jira(self.config):
            self.check_jira()
        for settings, names in used:
            self.check_forge(settings, names)
        self.check_leads()
        with self.check("model"):
            _needed(self.loaded, SOUND_CONFIG)
            self.check_models()
        self.check_machine()
        self.check_settings()
        if with_checks:
            self.run_checks()

    def check_config(self) -> None:
        if not (name := self.environ.get("COUNCIL_CONFIG")):
            raise ConfigError(
                "COUNCIL_CONFIG is not set. Name your config with it or with --config; "
                "`council-bot init` writes one."
            )
        if not (polled := polled_names(self.config)):
            raise ConfigError(
                f"{name} has no Jira project. Add one under `projects:`, or add a repository "
                "with `review: all` under `repositories:`."
            )
        self.say("ok", f"{name} watches {polled}")

    def used_forges(self) -> list[tuple[ForgeSettings, list[str]]]:
        """Each with its repositories' names. Reports each repository that is on no forge."""
        repos = []
        for key, project in self.config.projects.items():
            if not project.repositories:
                remedy = f"Add them under `projects.{key}.repositories`."
                self.say("FAIL", f"None is listed. {remedy}", f"{key} repositories")
            for entry in project.repositories:
                with self.check(f"{key} repositories"):
                    repos.append(self.forges.repository(entry))
        for settings in self.config.repositories:
            with self.check("repositories"):
                repo = self.forges.repository(settings.match)
                repos += [repo] if settings.review == "all" else []
        on = [(f, [r.name for r in repos if r.forge.url == f.url]) for f in self.config.forges]
        return [(forge, names) for forge, names in on if names]

    def known(self, entries: Iterable[str]) -> Iterator[tuple[str, Repo]]:
        """Each entry with its repository, but for those that `used_forges` has reported."""
        for entry in dict.fromkeys(entries):
            with suppress(ConfigError):
                yield entry, self.forges.repository(entry)

    def matching(self, pattern: str, forge: Forge, owner: str) -> list[str]:
        """The owner's repositories that the pattern names."""
        found = forge.repositories(owner)
        return [name for name in found if self.forges.listed([pattern], forge.url, name)]

    def check_headers(self) -> None:
        urls = [self.environ.get(name, "").strip() for name in _ADDRESSES]
        for forge in self.config.forges:  # the hosted forges have their API at api.<host>
            urls += [forge.url, forge.api_url or forge.url.replace("://", "://api.")]
        with self.check("headers"):
            unused = ", ".join(unused_hosts(urls, self.environ))
            problem = unused and (
                f"{FOR_HOSTS} names {unused}, but no address in your settings has that "
                "host and port. Write the host exactly as it is in the address."
            )
            self.judge("warn", problem, f"each host in {FOR_HOSTS} is in your settings")

    def check_jira(self) -> None:
        tracker = None
        with self.check("Jira login"):
            _needs(variables.for_jira(self.environ))
            opened = self.wiring.tracker()
            self.say("ok", f"{opened.whoami().name} at {self.environ['JIRA_URL']}")
            tracker = opened
        for key, project in self.config.projects.items():
            self.check_project(key, project, partial(_needed, tracker, "the Jira login"))

    def check_project(self, key: str, project: Project, tracker: Callable[[], Tracker]) -> None:
        with self.check(f"{key} permissions"):
            lacking = tracker().missing_permissions(key)
            remedy = f"Grant the bot's account {', '.join(lacking)} in {key}"
            if not lacking:
                self.say("ok", "the account may read, comment, label and move tickets")
            elif project.shadow and "Browse projects" not in lacking:
                self.say("warn", f"{remedy} before you leave shadow mode.")
            else:
                self.say("FAIL", f"{remedy}.")
        with self.check(f"{key} statuses"):
            statuses = tracker().statuses(key)
            trigger = resolve_status(project.review_status, statuses, key)
            for name in filter(None, project.transitions.model_dump().values()):
                resolve_status(name, statuses, key)
            self.say("ok", f'"{trigger.name}" starts a review')
        with self.check(f"{key} links"):
            problems = " ".join(tracker().link_problems(key))
            self.judge("warn", problems, "the bot may read the development panel")
        if project.groups:
            with self.check(f"{key} groups"):
                state: State = "warn" if project.shadow else "FAIL"
                self.judge(state, tracker().group_problem(key), "the bot may see who is in a group")

    def open_forge(self, settings: ForgeSettings) -> Forge:
        _needs(variables.for_forge(settings, self.environ))
        return open_forge(settings, self.environ)

    def check_forge(self, settings: ForgeSettings, names: list[str]) -> None:
        forge = None
        with self.check(f"{settings.kind} at {settings.url}"):
            opened = self.open_forge(settings)
            try:
                self.say("ok", f"logged in as {opened.whoami()}")
            except Forbidden as error:  # such a token may still do all the rest
                self.say("warn", str(error))
            forge = opened
        for name in dict.fromkeys(name for name in names if "*" not in name):
            with self.check(f"repository {name}"):
                forge = _needed(forge, "the forge's login")
                problems = ["The bot may read but not push. To fix and ship, give it write access."]
                if forge.repository(name).can_push:
                    problems = list(forge.access_problems(name))
                self.judge("warn", " ".join(problems), "the bot may read and push")
        for match, repo in self.known(self.config.fully_reviewed):
            if forge and repo.forge.url == settings.url and "*" in repo.name:
                with self.check(f"repositories {repo.name}"):
                    if not (found := self.matching(match, forge, repo.owner_to_list or "")):
                        raise ConfigError(
                            "The bot sees no such repository. Check the pattern and its access."
                        )
                    self.say("ok", f"the pattern matches {len(found)} of the owner's repositories")
                    for name, problem in ((n, p) for n in found for p in forge.access_problems(n)):
                        self.say("warn", problem, f"repository {name}")

    def check_leads(self) -> None:
        config, without = self.config, []
        listed = [e for p in config.projects.values() if not p.groups for e in p.repositories]
        for _, repo in self.known([*listed, *config.fully_reviewed]):
            with suppress(ConfigError):  # another entry may be on an unknown forge
                without += [] if self.forges.settings(config, repo).leads else [repo.name]
        for settings in config.repositories:
            for (match, repo), lead in product(self.known([settings.match]), settings.leads):
                if problem := repo.forge.login_problem(lead.strip().removeprefix("@")):
                    self.say("FAIL", problem, f"leads of {match}")
        if without:
            group = ", or a Jira group under the project's `groups`" if listed else ""
            problem = (
                f"Nobody can dismiss a veto or override the council in {', '.join(without)}. "
                f"Name the leads' logins under `repositories[].leads`{group}."
            )
            self.say("warn", problem, "leads")

    def check_models(self) -> None:
        config = self.config
        councils = [project_council(config, p) for p in config.projects.values()]
        councils = councils or [config.council]
        councils += [layered(config.council, entry.council) for entry in config.repositories]
        models = [council.model for council in councils]
        models += [each.model for c in councils for each in c.members.values() if each.model]
        for model in dict.fromkeys(models):
            with self.check(f"model {model}"):
                _needs(variables.for_model(self.wiring))
                asyncio.run(_call(self.wiring.model, model))
                self.say("ok", "it answers")
            with self.check(f"price of {model}"):
                cost = price_of(model, config.prices)
                self.say("ok", f"${cost.input:g} in and ${cost.output:g} out, for a million tokens")

    def check_machine(self) -> None:
        with self.check("git"):
            said = GitCommand(Path("/"), self.environ).text("version")
            if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
                oldest = ".".join(map(str, OLDEST_GIT))
                raise ConfigError(f"{said} is too old. Install git {oldest} or newer.")
            self.say("ok", said)
        with self.check("Redis"):
            if url := self.wiring.redis_url:
                sound = "it answers, keeps an append-only file and evicts nothing"
                self.judge("warn", _redis_problem(url), sound)
            else:
                self.say("ok", f"REDIS_URL is not set, so `up` starts its own {server_program()}")
        with self.check("state folder"):
            folder = self.wiring.state_dir
            with private_folder(folder), tempfile.TemporaryFile(dir=folder) as file:
                file.write(b"probe")
            self.say("ok", f"{folder} is writable")
        with self.check("sandbox"):
            _needed(self.loaded, SOUND_CONFIG)
            self.check_sandbox()

    def check_sandbox(self) -> None:
        config = self.config
        councils = [config.council, *(project_council(config, p) for p in config.projects.values())]
        councils += [entry.council for entry in config.repositories]
        has_checks = any(council.auto_fix.all_checks for council in councils)
        problem = self.wiring.sandbox().unusable()
        if problem and (has_checks or "sandbox" in config.model_fields_set):
            self.say("FAIL", problem)
        elif problem:
            self.say("warn", f"{problem} Reviews work without it; checking a fix does not.")
        elif config.sandbox == "none":
            remedy = "Use bubblewrap or a wrapper command, unless you trust every author."
            risk = "With `sandbox: none`, a pull request's checks can read the bot's files."
            self.say("warn", f"{risk} {remedy}")
        else:
            wrapper = f"{config.sandbox[0]} is on PATH"
            self.say("ok", "bubblewrap runs" if config.sandbox == "bubblewrap" else wrapper)

    def check_settings(self) -> None:
        """What can be told of each repository's `checks` without running its code."""
        for entry in self.config.repositories:
            if entry.checks.model_fields_set & {"sandbox", "read_only"}:
                with self.check(f"sandbox of {entry.match}"):
                    own = with_checks(self.config, entry)
                    if problem := self.wiring.sandbox(own).unusable():
                        raise ConfigError(problem)
                    risk = "With `sandbox: none`, its checks can read the bot's files."
                    self.judge("warn", risk if own.sandbox == "none" else None, "it can be used")
        for name, checks in self.config.all_checks:
            for warning in checks.warnings():
                self.say("warn", warning, f"settings of {name}")
            if checks.credentials:
                with self.check(f"credentials of {name}"):
                    own_names = own_variables(self.config)
                    given = Credentials(checks.credentials, self.environ, own_names)
                    self.judge("FAIL", given.problem(), "all set")

    def run_checks(self) -> None:
        """Once for each repository, with the first project that lists it."""
        listed = [(project.repositories, project) for project in self.config.projects.values()]
        seen = set()
        for entries, project in [*listed, (self.config.fully_reviewed, Project())]:
            for repo in chain.from_iterable(starmap(self.opened, self.known(entries))):
                if repo.url.lower() not in seen:
                    seen.add(repo.url.lower())
                    with self.check(f"checks of {repo.name}"):
                        self.run_on_main_branch(repo, project)

    def opened(self, entry: str, repo: Repo) -> list[Repo]:
        """The repositories that the entry names, on a forge that is logged in."""
        with self.check(f"checks of {repo.name}"):
            forge = self.open_forge(self.config.forges[self.forges.all.index(repo.forge)])
            if "*" not in repo.name:
                return [Repo(forge, repo.name)]
            owner = repo.name.partition("*")[0].rpartition("/")[0]
            _needed(owner, 'a pattern with an owner, like "acme/*"')
            return [Repo(forge, name) for name in self.matching(entry, forge, owner)]
        return []

    def run_on_main_branch(self, repo: Repo, project: Project) -> None:
        config, git, remote = self.config, self.wiring.git, repo.forge.remote(repo.name)
        settings = self.forges.settings(config, repo)
        branch = settings.target_branch or project.ship.target_branch
        branch = branch or repo.forge.repository(repo.name).default_branch
        if (tip := git.tip(remote, branch)) is None:
            self.say("warn", f"It has no branch {branch}, so nothing was run.")
            return
        council = layered(project_council(config, project), settings.council)
        council, _ = with_repository_config(council, files := git.files(remote, tip))
        services = self.wiring.services(lambda *_: None, with_model=False).with_settings(settings)
        copies = copies_of_commit(services, files, f"{repo.url.lower()} {branch}", council.excludes)
        commands, setup = council.auto_fix.all_checks, setup_for(services, files)
        if commands or setup.fetch:
            if problem := services.sandbox.unusable():
                raise ConfigError(problem)
            asyncio.run(self.run_in(copies, commands, branch, setup))
        if not commands:
            self.say("warn", f"The bot will push no fix here, because {NO_CHECKS}.")

    async def run_in(
        self, copies: Copies, commands: Sequence[str], branch: str, setup: Setup
    ) -> None:
        masker, began = self.wiring.masker, time.monotonic()

        def passed(what: str) -> None:
            self.say("ok", f"{what} passed on {branch} in {time.monotonic() - began:.0f} s")

        try:
            notes = (await copies.run("true", check=True)).notes
        except (SetupFailed, SandboxFailed) as failure:
            ending = last_words(failure.output, masker)
            raise ConfigError(f"{failure} On {branch}, its output ended with: {ending}") from None
        for note in notes:
            self.say("warn", masker.mask(note))
        if setup.fetch and not (setup.optional and notes):  # a note may say that it failed
            passed("the setup command")
        for command in commands:
            began, name = time.monotonic(), f"`{masker.mask(command)}`"
            ended = await copies.run(command, check=True)
            if ended.code == 0:
                passed(name)
            else:
                remedy = "Make it pass, or correct the command"
                ending = f"Its output ended with: {last_words(ended.output, masker)}"
                self.say("FAIL", f"{name} failed on {branch}. {remedy}. {ending}")


def _redis_problem(url: str) -> str | None:
    from redis.exceptions import ResponseError

    from integrations.storage.connection import connect, redis_faults

    with redis_faults(), connect(url) as client:
        client.ping()
        try:
            info = client.info()  # hosted servers refuse CONFIG GET
        except ResponseError:
            info = {}
    wanted = {
        "`appendonly yes`": info.get("aof_enabled") == 1,
        "`maxmemory-policy noeviction`": info.get("maxmemory_policy") == "noeviction",
    }
    if lacking := " and ".join(setting for setting, held in wanted.items() if not held):
        return f"It answers, but may lose queued work and verdicts. See that it has {lacking}."
    return None


async def _call(claude: Claude, model: str) -> None:
    prompt = Prompt(model, None, PROBE_TOKENS, tools=(), system="", shared="", role="Say OK.")
    try:
        await asyncio.wait_for(claude.send(prompt, lambda: None), MODEL_SECONDS)
    except TimeoutError:
        raise Unavailable(f"No reply in {MODEL_SECONDS} s. Check the model's server.") from None
    finally:
        await claude.close()
