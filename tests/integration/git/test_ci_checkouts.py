"""A checkout as CI makes it: a detached head, and branches only under the remote's name."""

import subprocess

import pytest

from council_bot.errors import ConfigError
from integrations.git.history import PastCommits
from integrations.git.local import local_checkout


@pytest.fixture
def checkout(repo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ci")

    def checkout(*options, remote="origin", then=()):
        head = repo.git("rev-parse", "HEAD")
        for command in (
            ["init"],
            ["remote", "add", remote, f"file://{repo.path}"],
            ["fetch", *options, remote],
            ["checkout", "--detach", head],
            *then,
        ):
            subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
        return folder

    return checkout


def base_of(folder, name):
    return local_checkout(folder, changed_only=True, diff_base=name).checkout.change.base


@pytest.mark.parametrize("remote", ["origin", "upstream"])
@pytest.mark.parametrize("name", [None, "main", "refs/heads/main", "origin/refs/heads/main"])
def test_the_main_branch_is_found_on_the_remote(checkout, repo, remote, name):
    assert base_of(checkout(remote=remote), name) == repo.base


def test_a_job_on_the_main_branch_itself_finds_it(checkout, repo):
    folder = checkout(remote="upstream", then=[["checkout", "--detach", "upstream/main"]])
    assert base_of(folder, None) == repo.git("rev-parse", "main")


def test_a_range_may_name_such_a_branch(checkout, repo):
    assert PastCommits(checkout()).ends("main..HEAD")[0] == repo.base


def test_a_local_main_branch_left_by_an_earlier_job_does_not_hide_the_change(checkout, repo):
    assert base_of(checkout(then=[["branch", "main"]]), None) == repo.base


@pytest.mark.parametrize("name", [None, "main"])
def test_a_shallow_checkout_is_told_how_to_get_its_history(checkout, name):
    with pytest.raises(ConfigError, match="fetch-depth: 0"):
        base_of(checkout("--depth=1"), name)


@pytest.mark.parametrize("name", ["origin/", "0" * 40])
def test_an_empty_variable_of_ci_is_named_as_the_cause(checkout, name):
    with pytest.raises(ConfigError, match=f"'{name}'.*pull request"):
        base_of(checkout(), name)


@pytest.mark.parametrize("name", ["origin/main..HEAD", "origin/main...HEAD"])
def test_a_range_is_not_taken_for_a_branch_that_is_missing(checkout, name):
    with pytest.raises(ConfigError, match="'origin/main'"):
        base_of(checkout(), name)
