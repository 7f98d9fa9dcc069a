"""The `repositories` settings, and pull requests that have no ticket."""

import pytest

from council_bot.config.load import read_config
from council_bot.domain.verdict import Why
from council_bot.errors import ConfigError
from council_bot.members.catalogue import Catalogue
from council_bot.service.pull_review import FROM_A_FORK
from integrations.forges.github import GitHub
from tests.support.model import error
from tests.support.reviews import FILES, GUARDED, finds, overdraft, standing, while_reviewing
from tests.support.world import SHOP, Killed
from workers.poller import open_poller

ALL = {"match": "acme/*", "review": "all", "council": {"default_preset": "quick"}}


def open_pull(world, repository=SHOP):
    world.github.push(repository, "refunds", FILES)
    return world.github.open_pull(repository, "refunds", "Refunds")


def written(world, pull):
    return pull.comments, pull.reviews, world.status(pull)


def description(world, pull):
    return world.github.statuses(pull.repository, pull.head)["council"].description


@pytest.fixture
def alone(world):
    """A pull request that was open before the first start, in a service without Jira."""
    pull = open_pull(world)
    world.without_jira(ALL)
    return pull


def test_it_is_reviewed_once_and_again_after_a_push_and_the_quiet_time(world, alone):
    world.model.script = finds(overdraft())
    world.settle(after=3600)
    alone.updated_at = world.now()  # as any comment does
    world.settle()
    [run] = world.runs()
    assert (run.ticket, run.plan.preset, world.status(alone)) == (None, "quick", "failure")
    assert (len(alone.comments), len(alone.reviews), len(alone.inline)) == (1, 1, 1)

    world.model.script = finds(fixed=[standing(world)[0].id])
    world.github.push(SHOP, alone.branch, {"refund.py": GUARDED})
    world.settle()
    assert (len(world.runs()), world.status(alone)) == (1, "pending")
    assert "2 minutes" in description(world, alone)
    world.settle(after=121)
    assert (len(world.runs()), world.status(alone), len(alone.comments)) == (2, "success", 1)
    assert not world.ledger.open_requests() and not world.warnings


def test_a_new_target_withdraws_the_approval_until_the_next_review(world, alone):
    world.settle()
    world.github.push(SHOP, "release", {"other.py": "x = 1\n"})
    world.github.retarget(alone, "release")
    world.settle()
    assert world.status(alone) == "pending" and "withdrawn" in alone.reviews[-1].body
    world.settle(after=121)
    assert (world.status(alone), world.runs()[0].pull.base_branch) == ("success", "release")


def test_a_push_during_the_review_leads_to_one_verdict_on_the_new_commit(world, alone):
    while_reviewing(world, lambda: world.github.push(SHOP, alone.branch, {"b.py": "1\n"}) and None)
    for seconds in (0, 1, 121):
        world.settle(after=seconds)
    assert [review.commit for review in alone.reviews] == [alone.head]
    assert (len(alone.comments), world.status(alone)) == (1, "success")
    assert not world.ledger.open_requests()


def test_a_worker_that_dies_after_its_review_leaves_no_second_one(world, alone, monkeypatch):
    add_comment = GitHub.add_comment

    def die(*arguments):
        monkeypatch.setattr(GitHub, "add_comment", add_comment)
        add_comment(*arguments)
        raise Killed

    monkeypatch.setattr(GitHub, "add_comment", die)
    world.settle()
    assert (len(world.runs()), len(alone.comments), len(alone.reviews)) == (1, 1, 1)
    assert world.status(alone) == "success"


def test_a_draft_is_reviewed_when_it_becomes_ready(world, alone):
    alone.draft = True
    world.settle()
    assert written(world, alone) == ([], [], None)
    alone.draft, alone.updated_at = False, world.now()
    world.settle()
    assert world.status(alone) == "success"


def test_a_failure_is_told_in_one_comment_and_in_the_status(world, alone):
    world.github.push(SHOP, "main", {".jira/council-config.yaml": "council: {depht: deep}\n"})
    world.settle()
    [comment] = alone.comments
    assert "depht" in comment.body and world.status(alone) == "error"


def test_the_verdict_replaces_the_notice_about_the_daily_budget(world, alone):
    world.configure(limits={"usd_per_day": 0.0001})
    world.settle()
    [comment] = alone.comments
    assert comment.body.startswith("**Put off.**") and world.status(alone) == "pending"
    assert "budget" in description(world, alone)
    world.configure(limits={"usd_per_day": 100})
    world.settle(after=301)
    [comment] = alone.comments
    assert "Approved" in comment.body and world.status(alone) == "success"


def test_the_status_names_an_outage_of_the_model_and_the_way_out(world, alone):
    world.configure(repositories=[ALL | {"leads": ["mara"]}])
    world.model.script = lambda asked: error(529, retry_after=3600)
    world.settle()
    said = description(world, alone)
    assert world.status(alone) == "pending" and "model" in said and "/jira:override" in said
    world.github.comment(alone, "mara", "/jira:override The shop is down.")
    world.settle(after=1)
    assert world.status(alone) == "success"
    world.settle(after=3601)
    assert world.status(alone) == "success"


def test_without_review_all_the_status_says_what_to_type_and_that_works(world):
    pull = open_pull(world)
    world.settle()
    assert written(world, pull) == ([], [], "pending") and not world.model.asked
    assert "/jira:council" in description(world, pull)
    world.github.comment(pull, "author", "/jira:council")
    world.settle(after=1)
    assert world.status(pull) == "success"
    world.push(pull, {"more.py": "MORE = 1\n"})
    assert (world.status(pull), len(world.runs())) == ("success", 2)


def test_without_review_all_a_lead_can_pass_a_pull_request_that_has_no_ticket(world):
    world.configure(repositories=[{"match": SHOP, "leads": ["mara"]}])
    pull = open_pull(world)
    world.github.comment(pull, "mara", f"/jira:override {pull.head[:7]} The shop is down.")
    world.settle()
    assert world.status(pull) == "success" and not world.model.asked


def test_the_status_names_the_ticket_that_is_not_in_review_yet(world, pull):
    world.settle()
    assert "PAY-1" in description(world, pull) and not (world.model.asked or world.said("PAY-1"))
    world.move("PAY-1")
    assert world.status(pull) == "success"


def test_the_status_of_a_review_in_ci_is_not_overwritten(world, council_bot, monkeypatch, tmp_path):
    pull = open_pull(world)
    with monkeypatch.context() as ci:
        ci.setenv("COUNCIL_STATE_DIR", str(tmp_path / "ci"))
        council_bot("review", pull.url, "--post")
    world.settle()
    assert (world.status(pull), world.runs()) == ("success", [])


@pytest.mark.parametrize(
    "settings",
    [
        {"projects": {"PAY": {"shadow": True}}},
        {"repositories": [{"match": SHOP, "shadow": True}]},
        {"projects": {"PAY": {"repositories": ["acme/*"]}}},
    ],
)
def test_no_such_status_is_set_in_shadow_mode_or_for_a_mere_pattern(world, settings):
    world.configure(**settings)
    pull = open_pull(world)
    world.settle()
    assert written(world, pull) == ([], [], None)


def test_a_fork_costs_nothing_until_the_operator_allows_forks(world, alone, monkeypatch):
    read = GitHub._read_pull
    fork = {"fork": "outsider/shop"}
    monkeypatch.setattr(GitHub, "_read_pull", lambda *given: read(*given).model_copy(update=fork))
    world.settle()
    assert not world.model.asked and description(world, alone) == FROM_A_FORK
    world.configure(repositories=[ALL | {"forks": True}])
    world.settle(after=3600)
    assert world.status(alone) == "success"


def test_a_later_entry_overrides_and_shadow_mode_writes_nothing(world, alone):
    world.github.add_repository("acme/site", {"README.md": "# site\n"})
    left_out = open_pull(world, "acme/site")
    shadow = {"match": f"{world.github.url}/ACME/Shop", "shadow": True}
    world.configure(repositories=[ALL, shadow, {"match": "acme/site", "review": "tickets"}])
    world.settle()
    assert [(run.target, run.shadow, run.plan.preset) for run in world.runs()] == [
        (alone.url, True, "quick")
    ]
    assert written(world, alone) == written(world, left_out) == ([], [], None)


def test_an_idle_poll_costs_one_request_for_each_repository(world, alone):
    world.settle()
    world.settle(after=5)
    poller = open_poller(world.wiring, world.ledger, world.now, world.warnings.append)
    poller.poll()
    world.github.log.clear()
    poller.poll()
    assert [call.path for call, _ in world.github.log] == [f"/api/v3/repos/{SHOP}/pulls"]


def test_a_missing_repository_stops_no_other_and_a_bad_token_shows(world, alone):
    world.configure(repositories=[{"match": "acme/gone", "review": "all"}, ALL])
    world.settle()
    health = world.ledger.health()
    assert world.status(alone) == "success" and "acme/gone" in health.error
    world.github.token = "another"
    world.settle()
    assert world.ledger.health().login_refused
    assert world.ledger.health().polled_at == health.polled_at


def test_a_pull_request_with_a_ticket_is_reviewed_at_once_and_the_ticket_reuses_that(world, pull):
    world.configure(repositories=[ALL])
    world.github.push(SHOP, "PAY-99-no-such-ticket", {"b.py": "x = 1\n"})
    unknown = world.github.open_pull(SHOP, "PAY-99-no-such-ticket", "Tidy")
    world.settle()
    assert (world.status(pull), world.status(unknown)) == ("success", "success")
    calls = len(world.model.asked)
    assert not world.said("PAY-1")
    world.move("PAY-1")
    assert (world.jira.labels("PAY-1"), len(world.model.asked)) == (["council-approved"], calls)
    world.push(pull, {"refund.py": GUARDED})
    runs = [run for run in world.runs() if run.target == pull.url]
    assert [(run.ticket, run.plan.preset) for run in runs] == [("PAY-1", "quick")] * 2
    assert (len(pull.comments), world.status(pull)) == (1, "success")


def test_a_pull_request_is_held_to_the_criteria_of_a_ticket_that_is_not_in_review(world, pull):
    world.configure(repositories=[ALL])
    world.jira.edit("PAY-1", description="h2. Acceptance criteria\n* A mail is sent\n")
    world.settle()
    cause = world.verdict_in(description(world, pull)).cause
    assert (cause.kind, cause.values["count"]) == (Why.UNJUDGED_CRITERIA, "1")


def test_each_repository_of_a_ticket_is_reviewed_with_its_own_settings(world, pull):
    world.github.add_repository("acme/site", {"README.md": "# site\n"})
    site = world.pull("PAY-1", FILES, repository="acme/site")
    world.configure(
        projects={"PAY": {"repositories": ["acme/*"]}},
        repositories=[{"match": "acme/site", "council": ALL["council"]}],
    )
    world.move("PAY-1")
    presets = {run.target: run.plan.preset for run in world.runs()}
    assert presets == {pull.url: "standard", site.url: "quick"}


def test_ship_refuses_to_build_in_a_shadow_repository(world, council_bot):
    world.jira.add_ticket("PAY-1", "Refund an order", "Add refunds.")
    world.configure(
        projects={"PAY": {"repositories": ["acme/*"]}},
        repositories=[{"match": SHOP, "shadow": True}],
    )
    refused = council_bot("ship", "PAY-1", "--repository", SHOP)
    assert refused.code == 2 and "shadow mode" in refused.err


def test_a_shadow_repository_silences_its_ticket_and_the_command_line(world, pull, council_bot):
    world.configure(repositories=[{"match": SHOP, "shadow": True, "council": ALL["council"]}])
    world.move("PAY-1")
    world.command("PAY-1", "/jira:status")
    assert [run.shadow for run in world.runs()] == [True]
    assert (world.said("PAY-1"), world.jira.labels("PAY-1")) == ([], [])
    for target in ("PAY-1", pull.url):
        refused = council_bot("review", target, "--post")
        assert refused.code == 2 and "shadow mode" in refused.err
    assert council_bot("review", pull.url, "--format", "json").json["preset"] == "quick"
    assert written(world, pull) == ([], [], None)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("checks: {runs_at_once: 5}", "repositories.0.checks.runs_at_once: .*whole machine"),
        ("council: {default_preset: quik}", "repositories.0.council.default_preset: .*quick"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(setting, message):
    with pytest.raises(ConfigError, match=f"line 3: {message}"):
        read_config(f"repositories:\n- match: a/b\n  {setting}\n".encode(), "config", Catalogue)
