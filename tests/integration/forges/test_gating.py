"""Statuses that decide a merge, and the tokens that may read and set them."""

import pytest

from council_bot.domain.pull_request import CiResult
from council_bot.errors import Refused
from integrations.fakes.server import Answer
from tests.support.forges import BRANCH, Scene


def on(*kinds):
    return pytest.mark.parametrize("scene", kinds, indirect=True)


@on("gitlab")
@pytest.mark.parametrize("kind", ["branch", "head", "merge"])
def test_the_status_joins_the_merge_requests_pipeline_and_hides_no_red_job(scene, kind):
    server = scene.server
    pipeline = server.run_pipeline(scene.theirs, kind, tests="failed")
    for state in ("pending", "pending", "success"):
        scene.forge.set_status(scene.pull, state, "Approved.", None)
    assert server.pipelines == [pipeline]
    assert pipeline["jobs"] == {"tests": "failed", "council": "success"}
    assert scene.forge.ci(scene.pull) == CiResult("failed", ("tests",))


@on("gitlab")
@pytest.mark.parametrize("kind", ["head", "merge"])
def test_the_pipeline_of_an_earlier_commit_is_neither_read_nor_replaced_by_a_pass(scene, kind):
    old = scene.server.run_pipeline(scene.theirs, kind, tests="success")
    scene.server.push(scene.name, BRANCH, {"more": "1\n"})
    pull = scene.forge.pull(scene.pull.ref)
    assert scene.forge.ci(pull) == CiResult("none")
    with pytest.raises(Refused, match=f"pipeline.*{pull.head[:7]}"):
        scene.forge.set_status(pull, "success", "Approved.", None)
    assert (scene.server.pipelines, old["jobs"]) == ([old], {"tests": "success"})


@on("gitlab")
def test_a_pass_of_an_earlier_commit_does_not_reach_the_pipeline_of_a_later_one(scene):
    scene.server.push(scene.name, BRANCH, {"more": "1\n"})
    new = scene.server.run_pipeline(scene.theirs, "merge", tests="success")
    with pytest.raises(Refused):
        scene.forge.set_status(scene.pull, "success", "Approved.", None)
    assert new["jobs"] == {"tests": "success"}


@on("github")
@pytest.mark.parametrize("refused", [(), ("checks",)])
@pytest.mark.parametrize(
    ("runs", "state"),
    [
        ([("ci", "cancelled"), ("ci", "success")], "passed"),
        ([("ci", "failure"), ("ci", "success")], "passed"),
        ([("ci", "failure"), ("ci", None)], "pending"),
        ([("ci", "success"), ("ci", "failure")], "failed"),
        ([("ci", "failure"), ("ci", "skipped")], "failed"),
        ([("api", "failure"), ("web", "success")], "failed"),  # their jobs have the same name
    ],
)
def test_the_latest_run_of_each_workflow_counts_with_any_kind_of_token(scene, refused, runs, state):
    scene.server.workflow_runs[scene.pull.head], scene.server.unreadable = runs, set(refused)
    assert scene.forge.ci(scene.pull).state == state


@on("github")
def test_without_the_right_to_read_workflows_only_a_cancelled_check_is_superseded(scene):
    scene.server.unreadable = {"actions"}
    for first, state in (("cancelled", "passed"), ("failure", "failed")):
        scene.server.workflow_runs[scene.pull.head] = [("ci", first), ("ci", "success")]
        assert scene.forge.ci(scene.pull).state == state
    scene.server.unreadable.add("checks")
    with pytest.raises(Refused, match="Actions: read"):
        scene.forge.ci(scene.pull)


@on("bitbucket", "bitbucket-dc")
def test_a_build_is_tied_to_its_pull_request_and_to_the_required_key(scene):
    scene.forge.set_status(scene.pull, "success", "Approved.", None)
    assert scene.server.gating_builds(scene.theirs) == {"council": "SUCCESSFUL"}


@on("bitbucket-dc")
def test_a_token_that_cannot_merge_is_told_so(scene):
    scene.server.login = "access-token-user/2/1"
    with pytest.raises(Refused, match="cannot merge"):
        scene.forge.merge(scene.pull, "merge")
    assert "cannot merge" in scene.connect().access_problems(scene.name)[0]


@on("bitbucket")
def test_a_missing_scope_is_named_as_an_api_token_spells_it(scene):
    scene.server.intercept = lambda call, handle: scene.server.forbidden
    with pytest.raises(Refused, match="read:pullrequest:bitbucket"):
        scene.forge.pull(scene.pull.ref)


@on("github")
def test_a_server_from_before_merge_queues_has_none(scene):
    error = {"message": "No such field", "extensions": {"code": "undefinedField"}}
    scene.server.intercept = lambda call, handle: Answer(200, {"errors": [error]})
    assert scene.forge.merge_queue(scene.name, "main") is None


@on("gitea")
def test_a_member_of_a_team_that_only_reads_is_no_writer(scene):
    server, owner = scene.server, f"org-{scene.name.partition('/')[2]}"
    own = Scene(server, f"{owner}/api")
    assert own.forge.rights(own.name, "lead") == "write"
    assert own.forge.access_problems(own.name) == []
    server.api("DELETE", f"/repos/{own.name}/collaborators/lead")
    units = {"repo.code": "read", "repo.pulls": "read"}
    wanted = {"name": "readers", "permission": "read", "units_map": units}
    team = server.api("POST", f"/orgs/{owner}/teams", wanted | {"includes_all_repositories": True})
    server.api("PUT", f"/teams/{team['id']}/members/lead")
    with pytest.raises(Refused, match="admin access"):
        own.forge.rights(own.name, "lead")
    assert "readers" in own.forge.access_problems(own.name)[0]
    server.api("PUT", f"/repos/{own.name}/collaborators/bot", {"permission": "admin"})
    assert own.forge.rights(own.name, "lead") == "read"
    assert own.forge.access_problems(own.name) == []
