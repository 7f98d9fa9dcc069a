"""The review step of the GitHub action and of the GitLab template, with the real command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.repos import Repo

ROOT = Path(__file__).parents[2]
STEPS = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
GITLAB = yaml.safe_load((ROOT / "templates/gitlab-ci.yml").read_text())["council"]
FLAGS = "--no-model --format line"


@pytest.fixture
def job(repo, tmp_path):
    """Runs a script in a checkout of a change that has a finding."""
    repo.commit({"README.md": "# shop\n"})
    repo.git("checkout", "-q", "-b", "work")
    head = repo.commit({"app.py": "print(missing)\n"})
    checkout = Repo(tmp_path / "checkout")
    checkout.git("remote", "add", "origin", str(repo.path))
    checkout.git("fetch", "-q", "origin")
    for name in ("council-bot", "venv"):  # where each job installs the bot
        (tmp_path / name).symlink_to(sys.prefix)

    def run(script, ref, **variables):
        checkout.git("checkout", "-q", "--detach", ref)
        runner = {"RUNNER_TEMP": tmp_path, "tools": tmp_path, "GITHUB_OUTPUT": tmp_path / "output"}
        return subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=checkout.path,
            env=os.environ | runner | {"PULL_HEAD": head} | variables,
            capture_output=True,
            text=True,
        )

    return run


def action(job, event, ref):
    given = {"PRESET": "pre-merge", "BASE": "", "ARGS": FLAGS, "GITHUB_BASE_REF": "main"}
    return job(STEPS[-1]["run"], ref, GITHUB_EVENT_NAME=event, PYTHON=sys.executable, **given)


@pytest.mark.parametrize("step", [step for step in STEPS if "run" in step], ids=["install", "run"])
def test_the_action_finds_pythons_library_outside_the_hosted_runners_folder(tmp_path, step):
    """There, the Python of setup-python starts only if its library is on the path."""
    for name in ("python/bin/python", "council-bot/bin/pip", "council-bot/bin/council-bot"):
        program = tmp_path / name
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = "{tmp_path}/python/lib:/own" ]\n')
        program.chmod(0o755)
    given = {"RUNNER_TEMP": tmp_path, "GITHUB_OUTPUT": tmp_path / "output"}
    given |= {"PATH": os.defpath, "LD_LIBRARY_PATH": "/own"}
    if step["env"].get("PYTHON") == "${{ steps.python.outputs.python-path }}":
        given["PYTHON"] = tmp_path / "python/bin/python"
    assert subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=given).returncode == 0


def test_other_actions_are_pinned_to_a_commit():
    used = [step["uses"] for step in STEPS if "uses" in step]
    assert used and all(re.search(r"@[0-9a-f]{40}$", name) for name in used)


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target"])
def test_the_action_reviews_the_change_and_keeps_the_report(job, tmp_path, event):
    done = action(job, event, "origin/work")
    report = Path((tmp_path / "output").read_text().strip().removeprefix("report="))
    assert "app.py:1" in done.stdout and report.read_text() == done.stdout


def test_the_action_does_not_pass_a_change_that_is_not_checked_out(job):
    done = action(job, "pull_request_target", "origin/main")
    [error] = [line for line in done.stdout.splitlines() if line.startswith("::error::")]
    assert done.returncode == 2 and "pull_request" in error and "fetch-depth: 0" in error


def test_the_gitlab_job_reviews_the_change(job):
    given = {"COUNCIL_ARGS": FLAGS, "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
    done = job(GITLAB["script"][-1], "origin/work", **GITLAB["variables"], **given)
    assert "app.py:1" in done.stdout
