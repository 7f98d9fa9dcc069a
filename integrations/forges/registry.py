"""The kinds of forge. A new one is its module and a line in `KINDS`."""

from collections.abc import Mapping

from council_bot.config.operator import ForgeSettings
from council_bot.config.values import nearest
from council_bot.errors import ConfigError
from council_bot.ports import Forge
from integrations.forges import bitbucket, bitbucket_dc, gitea, github, gitlab
from integrations.forges.base import HttpForge

KINDS: dict[str, type[HttpForge]] = {
    "github": github.GitHub,
    "gitea": gitea.Gitea,
    "gitlab": gitlab.GitLab,
    "bitbucket": bitbucket.Bitbucket,
    "bitbucket-dc": bitbucket_dc.BitbucketDataCenter,
}


def open_forge(settings: ForgeSettings, environ: Mapping[str, str]) -> Forge:
    """Makes no request. With no token, the forge is read anonymously."""
    return kind_named(settings.kind)(settings, environ)


def secret_variables(settings: ForgeSettings) -> tuple[str, ...]:
    """The variables that this forge reads. The first holds its token."""
    token, *others = kind_named(settings.kind).variables
    return (settings.token_env or token, *others)


def kind_named(name: str) -> type[HttpForge]:
    if kind := KINDS.get(name):
        return kind
    raise ConfigError(f"That is no kind of forge. {nearest(name, KINDS)}")
