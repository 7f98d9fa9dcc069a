import asyncio
import fcntl
import os
import re
import socket

import pytest

from council_bot.change.source import MASK
from council_bot.domain.model_call import ToolCall
from council_bot.errors import Refused
from council_bot.llm.tool import Workspace, read_call
from council_bot.work.copies import NoSlot
from council_bot.work.runners import (
    MAX_COMMAND,
    MAX_OUTPUT,
    notes_on_runs,
    reviewers_runner,
    why_nothing_runs,
)
from integrations.checks.sandbox import Bubblewrap
from integrations.git.local import local_checkout
from tests.support.copies import Project, run
from tests.support.repos import Link

PRINT = "python3 -c 'import shop; print(shop.SIDE)'"
HEAD = {"src/shop/__init__.py": "SIDE = 'head'\n"}
TOKEN = "planted-value-0123456789"


@pytest.fixture
def project(bwrap, loaded_rules, tmp_path):
    return Project(tmp_path, {"src/shop/__init__.py": "SIDE = 'base'\n"})


def test_each_run_has_a_new_copy_of_its_side(project):
    runner = project.runner(HEAD)
    first = run(runner, f"{PRINT}; rm -r src; touch ~/a /tmp/a; exit 3")
    assert (first.code, first.output) == (3, "head\n")
    assert run(runner, f"test ! -e ~/a -a ! -e /tmp/a && {PRINT}").output == "head\n"
    assert run(runner, PRINT, "base").output == "base\n"
    assert run(runner, "python3 t/a.py", "base", {"t/a.py": "import shop"}).code == 0
    assert not list((project.wiring.state_dir / "copies/scratch").iterdir())


def test_a_local_review_runs_unsaved_work_and_leaves_the_tree_alone(project):
    project.repo.write(HEAD | {".gitignore": ".env\n", ".env": "private"})
    local = local_checkout(project.repo.path, changed_only=False, diff_base=None)
    runner = reviewers_runner(project.services(), local.checkout, None)
    assert run(runner, f"test ! -e .env && {PRINT}; rm -r src").output == "head\n"
    assert (project.repo.path / "src/shop/__init__.py").exists()
    with pytest.raises(Refused, match="no base"):
        run(runner, "true", "base")


def test_a_run_sees_no_token_no_server_and_nothing_outside_its_copy(project, monkeypatch):
    monkeypatch.setenv("JIRA_API_TOKEN", TOKEN)
    project.configure()
    runner = project.runner(HEAD)
    names = run(runner, "env").output
    assert "PATH=" in names
    assert "JIRA_API_TOKEN" not in names
    assert MASK not in names
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f'python3 -c "import socket; socket.create_connection({server.getsockname()})"'
        assert "ConnectionRefusedError" in run(runner, connect).output
    for path in (project.repo.path, project.wiring.state_dir, project.folder / "config.yaml"):
        assert path.exists()
        assert run(runner, f"test -e {path}").code == 1
    assert run(runner, "ls -A ..").output == "code\nhome\n"


def test_output_is_masked_before_it_is_cut(project, monkeypatch):
    monkeypatch.setenv("JIRA_API_TOKEN", TOKEN)
    project.configure()
    runner = project.runner({"token.txt": TOKEN})
    assert run(runner, "cat token.txt").output == MASK
    output = run(
        runner, f"seq 50000; cat token.txt; yes | head -c {MAX_OUTPUT * 3 // 4 - 10}"
    ).output
    assert output.startswith("1\n2\n")
    assert re.search(r"\n\[\D*28\d,\d{3}\D*]\n", output)
    assert TOKEN[-10:] not in output
    assert len(output) < MAX_OUTPUT + 100


@pytest.mark.parametrize("path", ["../a", "/tmp/a", ".git/config", "out/a", "link", "src", ""])
def test_files_that_leave_the_copy_are_refused(project, tmp_path, path):
    (outside := tmp_path / "outside").mkdir()
    runner = project.runner({"out": Link(str(outside)), "link": Link(str(outside / "a"))})
    with pytest.raises(Refused):
        run(runner, "true", files={path: "text"})
    assert not list(outside.iterdir())


@pytest.mark.parametrize("command", [" ", "a\0", "a" * 30_000, "echo \ud800"], ids=range(4))
def test_a_command_that_no_shell_could_take_is_refused(project, command):
    with pytest.raises(Refused, match=f"{MAX_COMMAND:,}"):
        run(project.runner(HEAD), command)


def test_time_and_memory_are_limited(project):
    project.configure(run_timeout=0.5)
    ended = run(project.runner(HEAD), "sleep 100")
    assert ended.code is None
    assert "0.5 seconds" in ended.output
    project.configure(run_memory_mb=64)
    runner = project.runner(HEAD, branch="other")
    hold = """python3 -c 'import time; held = b"x" * {}; time.sleep({})'"""
    assert run(runner, hold.format(10**7, 0.3)).code == 0
    assert "64 MB" in run(runner, hold.format(8 * 10**7, 20)).output


def test_a_copy_is_removed_whatever_the_command_left(project):
    deep = "import os\nfor _ in range(1200): os.mkdir('a'); os.chdir('a')"
    assert run(project.runner(HEAD), f'python3 -c "{deep}" && chmod 0 a').code == 0
    assert not list((project.wiring.state_dir / "copies/scratch").iterdir())


def test_only_so_many_run_at_once(project, tmp_path):
    project.configure("none", reviewers_may_run="always", runs_at_once=1)
    runner = project.runner(HEAD)
    alone = f"mkdir {tmp_path}/busy && sleep 0.2 && rmdir {tmp_path}/busy"

    run(runner, "true")

    async def together():
        return await asyncio.gather(*(runner.run(alone) for _ in range(3)))

    assert [ended.code for ended in asyncio.run(together())] == [0, 0, 0]
    assert not notes_on_runs(runner)


def test_a_command_that_never_got_a_slot_is_in_the_report(project):
    project.configure(runs_at_once=1, timeout=0.5)
    runner = project.runner(HEAD)
    run(runner, "true")
    with (project.wiring.state_dir / "copies/turn-0.lock").open("w") as slot:
        fcntl.flock(slot, fcntl.LOCK_EX)
        with pytest.raises(NoSlot):
            run(runner, "echo 1")
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(runner.run("echo 2"), 0.05))
    assert run(runner, "echo 3").code == 0
    assert ["runs_at_once" in note for note in notes_on_runs(runner)] == [True, False]
    run(runner, "echo 1")
    assert len(notes_on_runs(runner)) == 1


@pytest.mark.parametrize(
    ("choice", "sandbox", "fork", "cause"),
    [
        ("auto", "bubblewrap", None, None),
        ("auto", ["env"], None, None),
        ("auto", "none", None, "`sandbox` is set to `none`"),
        ("auto", "bubblewrap", "other/shop", "from a fork"),
        ("always", "none", "other/shop", None),
        ("always", ["no-such-wrapper"], None, "does not work"),
        ("never", "bubblewrap", None, "`never`"),
    ],
)
def test_who_may_run(project, choice, sandbox, fork, cause):
    project.configure(sandbox, reviewers_may_run=choice)
    checkout, pull = project.propose(HEAD, fork=fork)
    services = project.services()
    why, runner = why_nothing_runs(services, pull), reviewers_runner(services, checkout, pull)
    if cause:
        assert cause in why
        assert runner is None
    else:
        assert why is None
        assert run(runner, PRINT).output == "head\n"


def test_a_working_sandbox_is_probed_once_and_a_missing_one_is_noticed(project, monkeypatch):
    assert why_nothing_runs(project.services(), None) is None
    with monkeypatch.context() as patched:
        patched.setattr(Bubblewrap, "unusable", lambda _: pytest.fail("probed again"))
        assert why_nothing_runs(project.services(), None) is None
    monkeypatch.setenv("PATH", os.devnull)
    project.configure()
    assert "`council-bot doctor`" in why_nothing_runs(project.services(), None)


def test_a_wrapper_that_cannot_start_is_no_failed_command(project):
    project.configure(["sh", "-c", "echo no daemon; exit 1"])
    runner = project.runner(HEAD)
    with pytest.raises(Refused, match="no daemon"):
        run(runner, "true")
    [note] = notes_on_runs(runner)
    assert "sandbox" in note and "no daemon" in note


def test_the_tool_is_offered_only_with_a_runner(project):
    workspace = Workspace(None, None, project.runner(HEAD))
    tool = read_call(workspace, ToolCall("1", "run", {"command": PRINT, "side": "base"}))
    assert asyncio.run(tool.run_async(workspace)) == "Exit code 0.\nbase\n"
    with pytest.raises(Refused, match="role"):
        read_call(Workspace(None), ToolCall("1", "run", {"command": "true"}))
