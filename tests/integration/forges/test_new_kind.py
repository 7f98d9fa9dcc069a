import json

import pytest

from council_bot.errors import ConfigError
from integrations.forges.gitea import Gitea
from integrations.forges.registry import KINDS
from workers.credentials import secret_values
from workers.schema import schema_text
from workers.wiring import Wiring


@pytest.fixture
def wired(tmp_path):
    def wire(kind, **environ):
        path = tmp_path / "config.yaml"
        path.write_text(f"forges:\n- url: https://git.example\n  kind: {kind}\n")
        return Wiring(environ, path)

    return wire


def test_a_new_forge_needs_only_its_line_in_the_registry(wired, monkeypatch):
    class Forgejo(Gitea):
        variables = ("FORGEJO_TOKEN",)

    monkeypatch.setitem(KINDS, "forgejo", Forgejo)
    wiring = wired("Forgejo", FORGEJO_TOKEN="its-own-token")

    assert isinstance(wiring.forges().repository("acme/shop").forge, Forgejo)
    assert secret_values(wiring.environ, wiring.config.forges) == ["its-own-token"]
    kind = json.loads(schema_text())["$defs"]["ForgeSettings"]["properties"]["kind"]
    assert "forgejo" in kind["enum"]


def test_a_mistyped_kind_gets_its_line_and_the_right_spelling(wired):
    with pytest.raises(ConfigError, match=r'line 3: forges\.0\.kind: .*"gitlab"'):
        _ = wired("gitlub").config
