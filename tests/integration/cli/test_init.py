import os
import secrets
import subprocess
import sys

import pytest

from council_bot.config.load import read_config
from council_bot.domain.ticket import Status
from tests.support.jira import JiraStandIn

SHOP = "https://github.com/acme/shop"
PAY = ("init", "--project", "PAY", "--status", "In Review")
HOST = "https://code.example.com"


@pytest.fixture(autouse=True)
def target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "council-config.yaml"


@pytest.fixture
def jira(monkeypatch):
    with JiraStandIn() as jira:
        jira.add_project("PAY")
        jira.add_project("NO", statuses=[Status("1", "Open"), Status("2", 'Prüfung: "#1" 🚀')])
        monkeypatch.setenv("JIRA_URL", jira.url)
        monkeypatch.setenv("JIRA_EMAIL", jira.email)
        monkeypatch.setenv("JIRA_API_TOKEN", jira.token)
        yield jira


def loaded(path):
    return read_config(path.read_bytes(), path.name)


def test_answers_become_a_config_in_shadow_mode(council_bot, jira, target):
    result = council_bot("init", stdin=f"pya\npay\n\n{HOST}/acme/shop {HOST}/acme/web\nGitea\n")
    config = loaded(target)
    project = config.projects["PAY"]
    assert (result.code, project.shadow, project.review_status) == (0, True, "In Review")
    assert project.repositories == (f"{HOST}/acme/shop", f"{HOST}/acme/web")
    assert [(forge.kind, forge.url) for forge in config.forges] == [("gitea", HOST)]
    assert '"PAY"' in result.err and "To Do, In Progress" in result.err
    assert {call.method for call, _ in jira.log} == {"GET"}


def test_every_pull_request_is_reviewed_and_in_shadow_mode_too(council_bot, target):
    council_bot(*PAY, "--repository", SHOP, "--repository", "https://github.com/*/docs")
    entries = [(entry.review, entry.shadow) for entry in loaded(target).repositories]
    assert entries == [("all", True), ("tickets", True)]  # a pattern without an owner has no list


def test_it_asks_for_the_leads_on_each_forge(council_bot, jira, target):
    answers = f"{SHOP} https://gitlab.com/acme/web\n@mara, li\n\n"
    result = council_bot(*PAY, stdin=answers)
    assert [entry.leads for entry in loaded(target).repositories] == [("mara", "li"), ()]
    assert "logins" in result.err and "`leads`" in result.out


@pytest.mark.parametrize(
    ("flags", "answers", "on"),
    [
        ([], f"{SHOP}\n\n\n", False),
        ([], f"{SHOP}\n\nperhaps\nYes\n", True),
        (["--repository", SHOP], "", False),
        (["--repository", SHOP, "--read-images"], "", True),
    ],
)
def test_screenshots_are_on_only_if_asked_for(council_bot, jira, target, flags, answers, on):
    council_bot(*PAY, *flags, stdin=answers)
    assert loaded(target).jira.read_images is on


def test_a_script_names_the_leads_and_is_asked_nothing(council_bot, jira, target):
    result = council_bot(*PAY, "--repository", SHOP, "--lead", "mara")
    assert [(entry.match, entry.leads) for entry in loaded(target).repositories] == [
        (SHOP, ("mara",))
    ]
    assert "logins" not in result.err and "`leads`" not in result.out


def test_it_ends_with_the_next_steps(council_bot, jira, target):
    out = council_bot(*PAY, "--repository", SHOP).out
    steps = [
        "ANTHROPIC_API_KEY=",
        "GITHUB_TOKEN=",
        f"COUNCIL_CONFIG={target}",
        "council-bot doctor",
    ]
    steps += ["council-bot up", "http://127.0.0.1:8000", "council-bot history", "shadow: false"]
    assert sorted(steps, key=out.index) == steps
    assert "JIRA_" not in out


def test_names_that_yaml_would_misread_stay_text(council_bot, jira, target):
    council_bot("init", "--project", "no", "--status", 'prüfung: "#1" 🚀', "--repository", SHOP)
    assert loaded(target).projects["NO"].review_status == 'Prüfung: "#1" 🚀'


@pytest.mark.parametrize(
    ("pasted", "kind", "url", "name"),
    [
        ("github.com/acme/shop/pull/7/files", "github", "https://github.com", "acme/shop"),
        ("git@github.com:acme/shop.git", "github", "https://github.com", "acme/shop"),
        ("http://www.GitHub.com/acme/pay-*/", "github", "https://github.com", "acme/pay-*"),
        ("https://gitlab.com/a/b/c/-/merge_requests/1", "gitlab", "https://gitlab.com", "a/b/c"),
        ("https://bitbucket.org/a/b/src/main/", "bitbucket", "https://bitbucket.org", "a/b"),
        (f"{HOST}/bb/projects/PAY/repos/b/browse", "bitbucket-dc", f"{HOST}/bb", "PAY/b"),
        (f"{HOST}/users/lead/repos/b", "bitbucket-dc", HOST, "~lead/b"),
        ("https://bitbucket.test/scm/pay/b.git", "bitbucket-dc", "https://bitbucket.test", "pay/b"),
        (f"{HOST}:3000/git/a/b/pulls/4", "gitea", f"{HOST}:3000/git", "a/b"),
        ("https://gitea.test/a/src", "gitea", "https://gitea.test", "a/src"),
        ("ssh://git@gitlab.test:2222/a/b/c.git", "gitlab", "https://gitlab.test", "a/b/c"),
    ],
)
def test_the_forge_is_worked_out_from_the_url(council_bot, target, pasted, kind, url, name):
    assert council_bot(*PAY, "--repository", pasted).code == 0
    config = loaded(target)
    assert [(forge.kind, forge.url) for forge in config.forges] == [(kind, url)]
    assert config.projects["PAY"].repositories == (f"{url}/{name}",)


def test_a_gitlab_prefix_is_asked_for(council_bot, target):
    flags = ("--repository", f"{HOST}/lab/a/b", "--forge", "gitlab")
    result = council_bot(*PAY, *flags, stdin=f"https://other.test\n{HOST}/lab/\n")
    assert "the start" in result.err
    assert loaded(target).forges[0].url == f"{HOST}/lab"


def test_two_hosts_of_one_kind_get_a_token_each(council_bot, target):
    out = council_bot(*PAY, "--repository", SHOP, "--repository", "https://github.test/a/b").out
    assert [forge.token_env for forge in loaded(target).forges] == [None, "GITHUB_TOKEN_2"]
    assert "export GITHUB_TOKEN_2=" in out and "export JIRA_URL=" in out


@pytest.mark.parametrize(
    ("pasted", "code"),
    [
        ("https://bot:{}@github.com/acme/shop.git", 0),
        ("https://{}@github.com/acme/shop", 0),
        ("https://bot:a#{}@github.com/acme/shop", 0),
        ("https://gitlab.com/acme/shop?private_token={0}#{0}", 0),
        ("https://bot:{}/x@github.com/acme/shop", 2),
        ("{}", 2),
    ],
)
def test_a_token_in_a_url_is_neither_stored_nor_shown(council_bot, target, pasted, code):
    token = secrets.token_hex(10)
    result = council_bot(*PAY, "--repository", pasted.format(token))
    assert (result.code, target.exists()) == (code, code == 0)
    assert token not in result.out + result.err + (target.read_text() if code == 0 else "")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("init",), "--project"),
        (("init", "--project", "NO"), "--status"),
        (PAY, "--repository"),
        ((*PAY, "--repository", f"{HOST}/a/b"), "--forge"),
        ((*PAY, "--repository", f"{HOST}/a/b", "--forge", "gitae"), '"gitea"'),
        ((*PAY, "--repository", "acme/shop"), "not a repository's address"),
        ((*PAY, "--repository", "https://github.com/acme"), "not a repository's address"),
        (("init", "--project", "PAY", "--status", "Nope"), '"In Review"'),
    ],
)
def test_a_missing_or_wrong_answer_writes_nothing(council_bot, jira, target, flags, said):
    result = council_bot(*flags)
    assert (result.code, target.exists()) == (2, False)
    assert said in result.err.splitlines()[-1]


def test_a_refused_login_is_told_before_any_question(council_bot, jira):
    jira.token = "another"
    result = council_bot("init", stdin="PAY\n")
    first = result.err.splitlines()[0]
    assert result.code == 2 and first.startswith("error: ")
    assert "refused" in first and "JIRA_API_TOKEN" in first


def test_nothing_is_overwritten_not_even_through_a_link(council_bot, target, tmp_path):
    target.write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    for path in (target, tmp_path / "link"):
        result = council_bot(*PAY, "--repository", SHOP, "--config", path)
        assert result.code == 2 and "overwrites nothing" in result.err
    assert target.read_text() == "mine" and not (tmp_path / "nowhere").exists()


def test_council_config_names_the_file(council_bot, tmp_path, monkeypatch):
    monkeypatch.setenv("COUNCIL_CONFIG", "etc/bot.yaml")
    council_bot(*PAY, "--repository", SHOP)
    assert list(loaded(tmp_path / "etc/bot.yaml").projects) == ["PAY"]


def test_a_closed_standard_input_gets_a_message(request):
    command = ["sh", "-c", '"$0" -m workers.cli init <&-', sys.executable]
    environ = os.environ | {"PYTHONPATH": str(request.config.rootpath)}
    done = subprocess.run(command, capture_output=True, text=True, env=environ)
    assert done.returncode == 2 and "--project" in done.stderr.splitlines()[-1]
