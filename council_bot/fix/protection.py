"""What no fix may edit. It is enforced here, whatever a model was told or talked into.

A check also names files that it examines, and a fix must be free to edit those.
"""

import configparser
import json
import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, pairwise
from typing import Any

from council_bot.change.definitions import Outliner
from council_bot.change.kinds import is_test
from council_bot.change.source import Source
from council_bot.change.text import decoded
from council_bot.change.triage import LOCK_FILES, is_generated
from council_bot.config.council import DEFAULT_RULE_FILES, Council
from council_bot.errors import Refused
from council_bot.fix.tests import ChangedTest, changed_tests
from council_bot.patterns import matches

_INTERPRETER = re.compile(
    r"(ba|da|z|k|a)?sh|python[\d.]*|node|deno|bun|tsx|ts-node|ruby|perl|php|pwsh|lua|source|\."
)
# The word after one of these is a program too.
_STARTER = re.compile(
    r"[!{\d].*|-.*|\w+=.*|if|then|else|elif|do|while|until|env|exec|time|timeout|nice|xargs"
    r"|command|xvfb-run|uvx?|poetry|pdm|hatch|pipenv|pipx|npx|bunx|bundle|coverage|go|run"
)
_SETTINGS_OPTION = re.compile(r"-[cfpr]|-.*(conf|rc|require|import|setting|rule|baseline|file).*")
_SHELL_SCRIPT = re.compile(r"[^.]*|.*\.((ba|z|k)?sh|mk|ps1|awk)")
_SETTINGS_FILE = re.compile(r".*\.(toml|ini|cfg|conf|jsonc?|ya?ml|xml|neon|txt)")
_TOOLING = re.compile(r"(?<![a-z])(check(s|er)?|lint(er)?|verify|tools?|scripts?|ci)(?![a-z])")
_EXAMINERS = ("shellcheck", "shfmt", "grep", "ruff", "mypy", "pytest", "eslint")
_RECIPE = re.compile(r"^([\w./-]+)[^:=\n]*:(?!=)(.*(?:\n+[ \t].*)*)", re.MULTILINE)
_RUNNERS = {
    "make": ("Makefile", "makefile", "GNUmakefile", "*.mk"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.*",),
    "rake": ("Rakefile", "*.rake"),
    "nox": ("noxfile.py",),
    "composer": ("composer.json",),
    "dotnet": ("*.csproj", "Directory.Build.*"),
    **dict.fromkeys(("mvn", "mvnw"), ("pom.xml",)),
    **dict.fromkeys(("gradle", "gradlew"), ("*.gradle", "*.gradle.kts", "gradle.properties")),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
# Any tool may keep settings in a manifest, so these are the keys that are known to hold none.
_FREE_KEYS = {
    "pyproject.toml": r"project\.(?!requires-python)|dependency-groups|build-system"
    r"|tool\.(poetry|setuptools|uv\.sources)\.",
    "setup.cfg": r"metadata\.|options\.",
    "cargo.toml": r"(workspace\.)?(package\.(?!auto|metadata)|([\w-]+-)?dependencies\.)",
    "package.json": r"\w*[dD]ependencies\.|(name|version|description|license|main|exports|bin)\b",
    "composer.json": r"require|autoload|name|version|description|license",
}
_SUPPRESSION = re.compile(
    r"(#|//|/\*)\s*((ruff|flake8): *noqa|noqa|nosec|nosemgrep|nolint|type: *ignore|mypy:|pyright:"
    r"|pylint: *(disable|skip)|fmt: *(off|skip)|pragma: *no cover|rubocop: *(disable|todo)"
    r"|shellcheck disable|eslint[- ]|@ts-(ignore|nocheck|expect-error)"
    r"|(biome|prettier|phpstan|istanbul)[- ]ignore)[^\n]*|#!?\[allow\(.*|@SuppressWarnings.*",
    re.IGNORECASE,
)
CI = (
    *(".github/", ".gitea/", ".forgejo/", ".gitlab/", ".circleci/", ".buildkite/", ".ci/"),
    *(".woodpecker*", ".teamcity/", "bamboo-specs/", "*.gitlab-ci.yml", ".gitlab-ci*"),
    *("bitbucket-pipelines.yml", "azure-pipelines*", "Jenkinsfile*", ".travis.yml", ".drone.yml"),
    *(".husky/", ".githooks/", ".pre-commit-config.yaml", "CODEOWNERS"),
    *(".gitattributes", ".gitmodules"),
)
COUNCIL_CONFIG = (".jira/", *DEFAULT_RULE_FILES)
# A new one of these can switch tests or lint rules off. Most tools read a hidden file.
CHECK_CONFIG = (
    *(".*", "!.env*", "!.gitkeep", "!.dockerignore", "!.well-known/", "!.changeset/"),
    *("conftest.py", "pytest.{ini,toml}", "tox.{ini,toml}", "ruff.toml", "mypy.ini", "pylintrc"),
    *("pyrightconfig.json", "{site,user}customize.py", "{ts,js}config*.json", "biome.json*"),
    "{jest,vite,vitest,eslint,prettier,stylelint,playwright,cypress,karma,babel}.conf*",
    *("{jest,vitest}.{setup,workspace}.*", "{clippy,rustfmt,deny}.toml", "staticcheck.conf"),
    *("{phpunit,phpcs,psalm,checkstyle,spotbugs,pmd}*.xml*", "phpstan*.neon*", "detekt*.y*ml"),
    "analysis_options.yaml",
)
# An edit here could stand in for the very program that a check runs.
INSTALLED = (".council-home/", ".venv/", "venv/", "node_modules/")
MIGRATIONS = ("migrations/", "migration/", "migrate/", "alembic/", "**/db/changelog/", "V*__*.sql")


class Protected(Refused):
    """An edit that the bot may not make, however it is worded."""


@dataclass
class Protection:
    """Says which edits to a commit are allowed."""

    before: Source  # the commit that the work began from
    council: Council
    building: bool = False  # the Builder may add migrations, and change tests
    # Reads a file as the base branch has it. Without it, every test counts as the base branch's.
    on_base: Callable[[str], bytes | None] | None = None
    outliner: Outliner | None = None
    may_change_tests: bool = False  # those of the base branch

    def check(self, path: str, old: bytes | None, new: bytes | None) -> None:
        """Raise `Protected` if the edit is not allowed. `old` is the file as `before` has it."""
        if what := self._kind(path, old, new):
            raise Protected(f"{path} may not be edited: it is {what}.")
        if key := _changed_setting(path, old, new):
            raise Protected(
                f"{path} may not be edited in this way: it is config of the checks too. Its "
                f"dependencies and the details of its package may change, but not `{key}`."
            )
        if comment := _new_suppression(old, new):
            raise Protected(f"{path} may not be edited in this way: `{comment}` silences a check.")

    @cached_property
    def _check_files(self) -> "CheckFiles":
        settings = self.council.auto_fix
        return CheckFiles([*settings.all_checks, settings.format or ""], self.before)

    def _kind(self, path: str, old: bytes | None, new: bytes | None) -> str | None:
        checks = self._check_files
        always = {
            "under skip_patterns": self.council.auto_fix.skip_patterns,
            "CI or repository config": CI,
            "the council's config": COUNCIL_CONFIG,
            "a file of the team's rules": self.council.rule_files,
            "where the checks' tools are installed": INSTALLED,
            "config of the checks": (*CHECK_CONFIG, *checks.settings),
            "what a check runs": (*checks.run, *(checks.modules if old is None else ())),
            "a lock file": LOCK_FILES,
        }
        if kind := next((name for name, found in always.items() if matches(path, found)), None):
            return kind
        if is_generated(path, self.before):
            return "generated"
        if matches(path, MIGRATIONS) and (old is not None or not self.building):
            return "a migration"
        if old is not None and new is None and is_test(path):
            return "an existing test, and no test may be removed"
        may_change = self.building or self.may_change_tests
        if not may_change and any(test.on_base for test in self.changed_tests(path, old, new)):
            return (
                "an existing test. Tests may be added to it, and those that the change under "
                "review brought may be corrected. Any other changes only on a person's instruction"
            )
        return None

    def changed_tests(self, path: str, old: bytes | None, new: bytes | None) -> set[ChangedTest]:
        if old is None or new is None or not is_test(path):
            return set()
        base = self.on_base(path) if self.on_base else old
        return changed_tests(path, base or b"", old, new, self.outliner)


def _changed_setting(path: str, old: bytes | None, new: bytes | None) -> str | None:
    """A key that the edit changes in a manifest, and that a check may read."""
    if not (free := _FREE_KEYS.get(posixpath.basename(path).lower())):
        return None
    before, after = (_settings(path, decoded(content or b"")) for content in (old, new))
    if before is None or after is None:
        return "text that cannot be parsed"
    changed = (key for key in sorted(before | after) if before.get(key) != after.get(key))
    return next((key for key in changed if not re.match(free, key)), None)


def _new_suppression(old: bytes | None, new: bytes | None) -> str | None:
    """A comment that switches a check off, of which the edit leaves more than there were."""
    before, after = (
        Counter(found[0].strip() for found in _SUPPRESSION.finditer(decoded(content or b"")))
        for content in (old, new)
    )
    return next(iter(after - before), None)


def _settings(path: str, text: str) -> dict[str, object] | None:
    """Each value by its dotted key. None if the text cannot be parsed."""
    try:
        if path.lower().endswith(".cfg"):
            parser = configparser.RawConfigParser()
            parser.read_string(text)
            return dict(_flat({name: dict(parser[name]) for name in parser.sections()}))
        is_json = path.lower().endswith(".json")
        return dict(_flat(json.loads(text or "{}") if is_json else tomllib.loads(text)))
    except (ValueError, RecursionError, configparser.Error):
        return None


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, object]]:
    """An empty table counts, as `[tool.ruff]` alone hides the settings of the folders above."""
    if isinstance(value, dict) and (value or not key):
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}" if key else name)
    else:
        yield (f"{key}." if value == {} else key), value


class CheckFiles:
    """What some commands run and read their settings from, through the scripts that they call.

    All are patterns that hold in any folder, since a command may change its own.
    """

    def __init__(self, commands: Sequence[str], files: Source) -> None:
        self.run: list[str] = []
        self.settings: list[str] = []
        self.modules: list[str] = []  # a new file here would stand in for an installed tool
        self._files = files
        self._by_name: dict[str, list[str]] = {}
        for path in files.paths():
            self._by_name.setdefault(posixpath.basename(path), []).append(path)
        waiting, seen = list(commands), set()
        while waiting:
            if (text := waiting.pop()) not in seen:
                seen.add(text)
                waiting += [more for words in _commands(text) for more in self._take(words)]

    def _take(self, words: list[str]) -> Iterator[str]:
        """Note what one simple command uses, and yield the further commands that it starts."""
        program = next(dropwhile(_STARTER.fullmatch, words), "")
        name = posixpath.basename(program)
        if re.fullmatch(r"[a-z][\w-]+", name):
            self.settings.append(f"{name}.{{toml,ini,cfg,json,yaml,yml,conf.*,config.*}}")
        interpreter = ""  # that still waits for its script
        for place, (before, whole) in enumerate(pairwise(["", *words])):
            option, _, word = whole.rpartition("=")
            option = option or ("" if "=" in before else before)
            base = posixpath.basename(word)
            found = self._named(word)
            if interpreter and re.fullmatch("-m|-[a-z]*c", option):  # a module, or code
                if option == "-m":
                    self._take_module(word)
                yield " ".join(words[place:]) if option == "-m" or "sh" in interpreter else ""
                return
            if _INTERPRETER.fullmatch(base) and (word != "." or word == program):
                interpreter = base
            elif found and (interpreter or word == program or _looks_run(word, name)):
                self.run.append(_anywhere(word))
                scripts = (p for p in found if _SHELL_SCRIPT.fullmatch(posixpath.basename(p)))
                yield from map(self._text, scripts)
                interpreter = interpreter if _SETTINGS_OPTION.fullmatch(option) else ""
            elif "/" in word and word == program:  # perhaps a folder, as for `go run`
                self.run.append(_anywhere(word))
            elif found and _gives_settings(option, base):
                self.settings.append(_anywhere(word))
            self.run += _RUNNERS.get(base, ())
            yield from self._recipes(base, words)

    def _take_module(self, module: str) -> None:
        """Running the application is a way to examine it, so only tooling counts as run."""
        path = _anywhere(module.replace(".", "/"))
        if _TOOLING.search(module):
            self.run += [f"{path}.py", f"{path}/"]
        self.modules += [f"{path}.py", f"{path}/__init__.py", f"{path}/__main__.py"]

    def _named(self, word: str) -> list[str]:
        tail = f"/{_tail(word)}"
        alike = self._by_name.get(posixpath.basename(tail), ())
        return [path for path in alike if f"/{path}".endswith(tail)]

    def _recipes(self, runner: str, words: list[str]) -> Iterator[str]:
        """Only those that the command asks for, as another one may start the application."""
        for path in (p for name in _RUNNERS.get(runner, ()) for p in self._by_name.get(name, ())):
            text, asked = self._text(path), set(words)
            if path.endswith(".json"):
                scripts = _settings(path, text) or {}
                asked = {f"scripts.{when}{word}" for word in asked for when in ("", "pre", "post")}
                yield from (str(scripts[key]) for key in asked & scripts.keys())
                continue
            recipes = [pair for pair in _RECIPE.findall(text) if not pair[0].startswith(".")]
            for _, recipe in [pair for pair in recipes if pair[0] in asked] or recipes[:1]:
                needs, _, lines = recipe.partition("\n")
                lines = re.sub(r"(?m)^\s*[@-]+", "", lines).replace("$(MAKE)", "make")
                yield re.sub(r"\$[({]PYTHON\w*[)}]", "python", lines)
                yield f"{runner} {needs}" if needs.strip() else ""

    def _text(self, path: str) -> str:
        return "\n".join(self._files.lines(path) or ())


def _commands(text: str) -> Iterator[list[str]]:
    text = re.sub(r"(?m)(^|\s)#.*", "", text).replace("\\\n", " ")
    text = re.sub(r"\$\([^()]*\)\"?/", "./", text)  # as in $(dirname "$0")/lint.sh
    for part in re.split(r"[;&|()`\n]", text):
        if words := re.findall(r"""[^\s'"<>]+""", part):
            yield words


def _looks_run(path: str, program: str) -> bool:
    """Any program may start a script that it is given, but for those known to examine one."""
    name = posixpath.basename(path)
    is_script = name.endswith((".sh", ".bash")) or (path.startswith("./") and "." not in name)
    return bool(is_script or _TOOLING.search(name)) and program not in _EXAMINERS


def _gives_settings(option: str, name: str) -> bool:
    is_option = option.startswith("-") or option.isupper()  # or a variable
    named_so = is_option and _SETTINGS_FILE.fullmatch(name)
    return bool(named_so or _SETTINGS_OPTION.fullmatch(option))


def _tail(word: str) -> str:
    """The part of a path that does not depend on a variable or on the current folder."""
    return re.sub(r"^(.*\$[^/]*/|\.\./|/)+", "", posixpath.normpath(word))


def _anywhere(path: str) -> str:
    return "**/" + re.sub(r"[\\\[\]]", "?", _tail(path))
