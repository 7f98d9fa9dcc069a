"""The bot's own secrets, which are masked wherever they turn up."""

import re
from collections.abc import Mapping, Sequence

from council_bot.config.operator import ForgeSettings

_OWNERS = "ANTHROPIC AWS BITBUCKET CLOUDSDK COUNCIL GITEA GITHUB GITLAB JIRA"
_SECRET_NAME = re.compile(r"([A-Z]+)_\w*(TOKEN|API_KEY|PRIVATE_KEY|SECRET|WEBHOOK)\w*")
_URL_PASSWORD = re.compile(r"(?:://[^/:@]*:|[?&]password=)([^@&]+)(?:@|&|$)")
SHORTEST = 8  # a shorter value is a placeholder, and masking it would garble ordinary words


def secret_values(environ: Mapping[str, str], forges: Sequence[ForgeSettings] = ()) -> list[str]:
    own_names = {forge.token_env for forge in forges}
    owners = {*_OWNERS.split(), *(forge.kind.upper().partition("-")[0] for forge in forges)}
    values = [
        value
        for name, value in environ.items()
        if name in own_names or ((match := _SECRET_NAME.fullmatch(name)) and match[1] in owners)
    ]
    values += _URL_PASSWORD.findall(environ.get("REDIS_URL", ""))
    return [value.strip() for value in values if len(value.strip()) >= SHORTEST]
