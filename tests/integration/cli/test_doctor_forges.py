"""What `doctor` says about a token or a lead that one forge cannot work with."""

import pytest

from tests.support.forges import stand_in_scene

UUID = "{0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0}"


@pytest.mark.parametrize("sound", [True, False])
def test_on_bitbucket_cloud_it_checks_the_leads_and_the_right_to_ask_for_rights(
    council_bot, world, server_on_path, tmp_path, monkeypatch, sound
):
    with stand_in_scene("bitbucket", tmp_path / "bitbucket") as scene:
        scene.server.admin_token = sound
        monkeypatch.setenv("BITBUCKET_TOKEN", scene.server.token)
        leads = [UUID if sound else "dana"]
        world.without_jira({"match": scene.name, "review": "all", "leads": leads})
        world.configure(forges=[scene.server.settings().model_dump(exclude_none=True)])
        result = council_bot("doctor")
    assert result.code == (0 if sound else 2), result.out
    said = " ".join(result.out.split())
    assert [fact in said for fact in ("dana", "UUID", "admin access")] == [not sound] * 3
