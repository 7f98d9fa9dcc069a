"""Reading the operator's file and a repository's, and laying settings over one another."""

from collections.abc import Callable, Iterable
from typing import Any

from council_bot.config.council import Council
from council_bot.config.operator import Checks, Config, Project, RepositorySettings
from council_bot.config.reader import Key, Reader, parse
from council_bot.config.values import BadValue
from council_bot.errors import ConfigError

REPOSITORY_CONFIG = ".jira/council-config.yaml"

Check = Callable[[Council], object]
"""Raises `BadValue` for what the models cannot judge, such as a preset's name."""


def read_config(
    content: bytes,
    name: str,
    check: Check | None = None,
    check_forge: Callable[[str], object] = str,
) -> Config:
    """`check_forge` raises `ConfigError` for a kind of forge that has no adapter."""
    reader = Reader(name)
    config = reader.config(reader.entries(parse(content, name)))
    for place, forge in enumerate(config.forges if "forges" in config.model_fields_set else ()):
        try:
            check_forge(forge.kind)
        except ConfigError as error:
            raise reader.error(("forges", str(place), "kind"), str(error)) from None
    _check(check, config.council, reader, ("council",))
    for key, project in config.projects.items():
        council = project_council(config, project)
        preset_key = ("projects", key, "preset") if project.preset else ()
        _check(check, council, reader, ("projects", key, "council"), preset_key)
    for place, entry in enumerate(config.repositories):
        # An entry may name a preset or a member that an earlier entry defines.
        council = layered(config.council, *(e.council for e in config.repositories[:place]))
        section = ("repositories", str(place), "council")
        _check(check, layered(council, entry.council), reader, section)
    return config


def read_repository_config(
    content: bytes, name: str, check: Check | None = None
) -> tuple[Council, list[str]]:
    """The `council:` section, and a message for each key that only the operator may set."""
    reader = Reader(name)
    entries = reader.entries(parse(content, name))
    ignored = [key for key in entries if key.lower() in Config.model_fields.keys() - {"council"}]
    council = reader.config({key: entries[key] for key in entries if key not in ignored}).council
    _check(check, council, reader, ("council",))
    problem = "this has no effect here. Only the operator's config can set it."
    return council, [reader.message((key,), problem) for key in ignored]


def layered(*layers: Council) -> Council:
    """What a later layer really set wins. Sections combine key by key; a list is replaced.

    Only `instructions` and `exclude` add up, so that no repository can drop the operator's.
    """
    values: dict[str, Any] = {}
    for layer in layers:
        values = _merged(values, layer.model_dump(exclude_unset=True))
    if "instructions" in values:
        rules = [rule for layer in layers for rule in layer.instructions]
        values["instructions"] = list({(rule.text, rule.paths): rule for rule in rules}.values())
    return Council.model_validate(values).with_exclusions_of(layers)


def project_council(config: Config, project: Project) -> Council:
    """The operator's settings as they hold for one project."""
    preset = Council(default_preset=project.preset) if project.preset else Council()
    return layered(config.council, project.council, preset)


def repository_settings(url: str, entries: Iterable[RepositorySettings]) -> RepositorySettings:
    """The entries that match one repository, combined. What a later entry sets wins."""
    values: dict[str, Any] = {}
    council = Council()
    for entry in entries:
        values = _merged(values, entry.model_dump(exclude_unset=True))
        council = layered(council, entry.council)
    return RepositorySettings.model_validate(values | {"match": url, "council": council})


def with_checks(config: Config, settings: RepositorySettings) -> Config:
    """The operator's `checks` and `sandbox` as they hold for one repository."""
    own = settings.checks.model_dump(exclude_unset=True)
    sandbox = own.pop("sandbox", config.sandbox)
    checks = Checks.model_validate(_merged(config.checks.model_dump(), own))
    return config.model_copy(update={"checks": checks, "sandbox": sandbox})


def _merged(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    return earlier | {
        key: _merged(earlier.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in later.items()
    }


def _check(
    check: Check | None, council: Council, reader: Reader, section: Key, preset_key: Key = ()
) -> None:
    try:
        if check:
            check(council)
    except BadValue as bad:
        key = preset_key if preset_key and bad.key == ("default_preset",) else section + bad.key
        raise reader.error(key, bad.problem) from None
