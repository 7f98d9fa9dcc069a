import os
import re
import shutil
import subprocess
import sys

import pytest

from council_bot.fix import report as fixing
from tests.support.faults import writes
from tests.support.fixing import (
    CHECK,
    Script,
    app,
    bug,
    checks,
    fixer_calls,
    mend,
    mended,
    put_bubblewrap_on_path,
    states,
)
from tests.support.model import use
from tests.support.needs import ROOT, program
from tests.support.world import SHOP
from workers.demo.run import NO_SANDBOX

MENDED = mended("overdraft") + "\n"


@pytest.fixture
def pull(world):
    world.configure(council=checks(CHECK))
    world.model.script = Script(overdraft=[mend("overdraft"), use("read_file", path="app.py")])
    return world.pull("PAY-1", app("overdraft"))


@pytest.fixture(params=["pull", "path"])
def target(request, world, pull, repo):
    """What to name, and how to read its file."""
    if request.param == "pull":
        return pull.url, lambda: world.github.read(SHOP, pull.head, "app.py")
    repo.commit(app("overdraft"))
    return repo.path, (repo.path / "app.py").read_text


def test_it_fixes_and_reviews_again(council_bot, target):
    result = council_bot("iterate", target[0], "--format=json")
    assert (result.code, result.json["decision"], target[1]()) == (0, "approved", MENDED)
    assert [fix["state"] for fix in result.json["fixes"]] == ["applied"]


def test_a_ticket_gets_the_verdict(world, council_bot, pull):
    result = council_bot("iterate", "PAY-1")
    [run] = world.runs("iterate")
    assert run.patch.commit == pull.head
    assert fixing.headline(run) in result.out and pull.head[:7] in fixing.headline(run)
    assert world.said("PAY-1")[0].startswith(f"Approved\n{fixing.headline(run)}")


def test_a_dry_run_shows_the_checked_fix_and_writes_nothing(world, council_bot, target):
    result = council_bot("iterate", target[0], "--dry-run")
    assert (result.code, target[1]()) == (1, app("overdraft")["app.py"])
    assert f"+{MENDED}" in result.out
    assert result.out.count(f"Check {CHECK}: passed") == 1
    assert not writes(world.github, world.jira)


def test_resume_goes_on_in_the_middle_of_the_fixer_s_work(world, council_bot, target, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("council_bot.fix.editor.read_call", interrupt)
        stopped = council_bot("iterate", target[0])
    run_id = re.search(r"Run (\w+): fixing", stopped.err)[1]

    assert "another --no-model" in council_bot("iterate", "--resume", run_id, "--no-model").err
    result = council_bot("iterate", "--resume", run_id)

    assert (result.code, target[1]()) == (0, MENDED)
    assert [asked.turn for asked in fixer_calls(world.model)] == [0, 1, 2]
    assert [(run.id, run.state) for run in world.runs("iterate")] == [(run_id, "done")]
    assert len(world.runs()) == 2


def test_on_a_path_three_rounds_are_the_limit(world, council_bot, pull, repo):
    chain = {"overdraft": "currency", "currency": "leak", "leak": "clock"}
    world.model.script = Script(**{a: [mend(a, f"\n{bug(b)}")] for a, b in chain.items()})
    repo.commit(app("overdraft"))
    result = council_bot("iterate", repo.path)
    rounds = world.runs("iterate")
    assert [states(run) for run in rounds] == [["applied"]] * 3
    assert (result.code, result.out.count(fixing.headline(rounds[0]))) == (1, 3)
    assert "3 rounds" in result.out


def test_an_ignored_file_is_not_overwritten_and_no_half_fix_is_left(world, council_bot, pull, repo):
    turns = [mend("overdraft"), use("write_file", path="my.md", content="A=1\n")]
    world.model.script = Script(overdraft=turns)
    repo.commit(app("overdraft") | {".gitignore": "my.md\n", "my.md": "mine\n"})
    assert "my.md is ignored" in council_bot("iterate", repo.path).out
    assert ((repo.path / "my.md").read_text(), repo.git("status", "--porcelain")) == ("mine\n", "")


def test_half_a_character_from_the_fixer_is_an_error_that_it_hears_of(world, council_bot, pull):
    turns = [use("write_file", path="new.md", content="# \ud83d\n"), mend("overdraft")]
    world.model.script = Script(overdraft=turns)
    assert council_bot("iterate", pull.url).code == 0


def test_bad_targets_get_a_message(council_bot, pull):
    pull.merged = True
    for arguments, message in {
        (pull.url,): "is merged",
        ("--resume", "nothing"): "No iterate run has the id",
        (): "Name a target",
    }.items():
        result = council_bot("iterate", *arguments)
        assert (result.code, message in result.err) == (2, True), result.err


@pytest.mark.parametrize("isolated", [True, False])
def test_the_demo_shows_the_command_both_commits_and_the_verdict(monkeypatch, tmp_path, isolated):
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "valkey-server").symlink_to(program("valkey-server", "redis-server", package="valkey"))
    for name in ("git", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    if isolated:
        put_bubblewrap_on_path(monkeypatch, tmp_path)
    command = [
        sys.executable,
        "-m",
        "workers.cli",
        "demo",
        "--once",
        "--no-model",
        "--flow=iterate",
    ]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)

    assert done.returncode == 0, done.stderr
    first, _, answer = done.stdout.partition("--- developer ---\n/jira:iterate")
    fix, reviewed = re.search(r"Pushed the fix (\w+) on top of \S+ at (\w+)", answer).groups()
    assert f"commit {reviewed}" in first
    assert f"commit {fix}" in answer
    assert "\n\n\n" not in answer
    elsewhere = shutil.which("bwrap", path=os.defpath)  # the system's own is found all the same
    assert (NO_SANDBOX in first) == (not isolated) or elsewhere
