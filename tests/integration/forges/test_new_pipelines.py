"""On GitLab, a new pipeline for the same commit gets the status that blocked the merge."""

import pytest

from integrations.fakes.server import Answer
from tests.support.faults import answering
from tests.support.forges import BRANCH
from tests.support.model import concern, report

pytestmark = pytest.mark.parametrize("scene", ["gitlab"], indirect=True)


def lost(scene):
    return [it.state for it in scene.forge.lost_statuses(scene.name, scene.pull.updated_at)]


@pytest.mark.parametrize("kind", ["branch", "head", "merge"])
def test_only_the_latest_status_of_this_commit_is_lost_and_never_a_pass(scene, kind):
    server = scene.server
    server.run_pipeline(scene.theirs, kind)
    for state, expected in (("pending", ["pending"]), ("success", []), ("error", ["failure"])):
        scene.forge.set_status(scene.pull, state, "Why.", None)
        assert lost(scene) == []
        server.run_pipeline(scene.theirs, kind)
        server.run_pipeline(scene.theirs, kind)
        assert lost(scene) == expected
    server.push(scene.name, BRANCH, {"more": "1\n"})
    server.run_pipeline(scene.theirs, kind)
    assert lost(scene) == []


def test_a_pipeline_that_lacks_nothing_costs_no_further_request(scene):
    scene.server.run_pipeline(scene.theirs, "merge")
    lost(scene)
    scene.server.log.clear()
    lost(scene)
    assert len(scene.server.log) == 1


def test_a_project_without_ci_is_no_error(scene):
    with answering(scene.server, Answer(403), lambda call: "/pipelines" in call.path):
        assert lost(scene) == []


def test_the_service_blocks_the_merge_again_without_a_model(scene, world, monkeypatch):
    server = scene.server
    monkeypatch.setenv(scene.variable, server.token)
    world.configure(forges=[server.settings().model_dump(exclude_none=True)])
    world.without_jira({"match": scene.name, "review": "all"})
    bug = concern("app.py", 10, "new", "It is wrong.", "critical")
    world.model.script = lambda asked: report([bug], vote="request_changes")
    first = server.run_pipeline(scene.theirs, "merge", tests="success")
    world.settle()
    world.settle(after=121)
    assert first["jobs"]["council"] == "failed"
    asked = len(world.model.asked)

    second = server.run_pipeline(scene.theirs, "merge", tests="success")
    with answering(server, Answer(409), lambda call: "/statuses/" in call.path):
        world.settle(after=30)
    world.settle(after=600)
    assert (second["jobs"].get("council"), len(world.model.asked)) == ("failed", asked)
    assert server.statuses(scene.name, second["sha"]) == server.statuses(scene.name, first["sha"])

    world.configure(repositories=[{"match": scene.name, "review": "all", "shadow": True}])
    third = server.run_pipeline(scene.theirs, "merge", tests="success")
    world.poll()
    assert "council" not in third["jobs"]
