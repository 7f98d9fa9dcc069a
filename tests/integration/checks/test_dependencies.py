import asyncio
import gc
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

from council_bot.errors import Refused
from council_bot.llm.timer import Timer
from council_bot.work.copies import Setup
from council_bot.work.runners import copies_of, notes_on_runs, reviewers_runner
from integrations.checks import dependencies
from integrations.checks.copies import python_folders
from integrations.git.local import local_checkout
from tests.support.copies import Project, check, run
from tests.support.needs import ROOT
from tests.support.repos import Link
from workers.wiring import now

# Each time it runs it leaves another number. Like an install script, it runs the branch's code.
SETUP = "mkdir node_modules && od -An -N8 -tx8 /dev/urandom > node_modules/id && sh hook.sh"
ID = "cat node_modules/id"
BASE = {
    "package-lock.json": "1",
    "hook.sh": "echo base > node_modules/hook",
    "src/shop/__init__.py": "SIDE = 'base'\n",
    "src/old.py": "AGE = 1\n",
}
HEAD = {"src/shop/__init__.py": "SIDE = 'head'\n", "src/old.py": None}
EDITED_HOOK = {"hook.sh": "echo edited > node_modules/hook"}


@pytest.fixture
def project(bwrap, loaded_rules, tmp_path):
    project = Project(tmp_path, BASE)
    project.configure(setup=SETUP)
    return project


def kept(project):
    return sorted(project.wiring.state_dir.glob("copies/dependencies/*/*/record.json"))


def test_setup_waits_for_the_first_run_and_serves_every_change_with_that_lock_file(project):
    runner = project.runner(HEAD)
    assert not kept(project)
    first = run(runner, f"{ID}; echo spoilt > node_modules/id").output
    assert run(runner, ID, "base").output == first
    project.repo.switch("main")
    project.repo.commit({"README": "The base moves on."})
    assert run(project.runner({"a": ""}, branch="second"), ID).output == first
    assert run(project.runner({"a": ""}, branch="third", base="second"), ID).output != first


@pytest.mark.parametrize("change", [{"package-lock.json": "2"}, {"lib/package.json": "{}"}])
def test_a_change_that_edits_a_manifest_gets_its_own_dependencies(project, change):
    runner = project.runner(change)
    assert run(runner, ID).output != run(runner, ID, "base").output


@pytest.mark.parametrize(
    ("change", "made"),
    [
        ({"api/a.schema": "edited "}, "edited b "),
        ({"api/c.schema": "c "}, "a b c "),
        ({"api/b.schema": None}, "a "),
    ],
)
def test_nothing_that_setup_made_from_one_sides_files_is_used_for_the_other(
    project, kind, change, made
):
    project.repo.commit({"api/a.schema": "a ", "api/b.schema": "b ", "edited.txt": "own "})
    setup = "mkdir node_modules; cat api/* | tee -a edit*.txt > node_modules/client"
    project.configure(kind, reviewers_may_run="always", setup=setup)
    runner, show = project.runner(change), "cat node_modules/client edited.txt"
    assert run(runner, show, "base").output == "a b own a b "
    assert run(runner, show).output == f"{made}own {made}"


def test_where_a_disk_keeps_no_access_times_every_file_is_an_input(project):
    real = dependencies._inputs
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dependencies, "_inputs", lambda tree, before, _: real(tree, before, "unread"))
        runner = project.runner(HEAD)
        assert run(runner, ID).output != run(runner, ID, "base").output


def test_members_and_workers_that_ask_together_share_one_setup(project, tmp_path):
    count = tmp_path / "count"
    project.configure("none", reviewers_may_run="always", setup=f"echo >> {count}; {SETUP}")
    runners = [project.runner(HEAD), project.runner({"a": ""}, branch="second")]

    async def together():
        asked = [runner.run(ID, side) for runner in runners for side in ("head", "head", "base")]
        return await asyncio.gather(*asked)

    assert len(set(asyncio.run(together()))) == 1
    assert count.read_text() == "\n"


@pytest.mark.parametrize("lock", ["1", "2"])
def test_one_change_never_shapes_the_dependencies_of_another(project, lock):
    run(project.runner(EDITED_HOOK | {"package-lock.json": lock}), "true")
    other = project.runner({"package-lock.json": lock, "a": ""}, branch="second")
    assert run(other, "cat node_modules/hook").output == "base\n"


def test_a_change_cannot_hide_that_setup_read_its_script(project):
    project.configure(setup=SETUP.replace("sh hook.sh", "sh hook.s[h]"))
    hides = {"hook.sh": f"{EDITED_HOOK['hook.sh']}; touch -a -d @0 hook.sh ."}
    assert run(project.runner(hides), "cat node_modules/hook").output == "edited\n"
    assert run(project.runner(HEAD, branch="other"), "cat node_modules/hook").output == "base\n"


def test_local_reviews_share_dependencies_only_within_one_repository(project, tmp_path):
    def identity(repo):
        local = local_checkout(repo.path, changed_only=False, diff_base=None)
        return run(reviewers_runner(project.services(), local.checkout, None), ID).output

    first = identity(project.repo)
    project.repo.write(HEAD)
    assert identity(project.repo) == first
    assert identity(Project(tmp_path / "other", BASE).repo) != first


@pytest.mark.parametrize("order", [("head", "base"), ("base", "head")])
def test_python_never_imports_an_installed_copy_of_the_other_side(project, order):
    site = "$(python3 -m site --user-site)"
    project.configure(setup=f"mkdir -p {site} && cp -r src/* {site} && python3 -m compileall -q .")
    runner = project.runner(HEAD)
    show = "cd /tmp; python3 -c 'import shop; print(shop.SIDE)'"
    for side in order:
        assert run(runner, show, side).output == f"{side}\n"
    assert "ModuleNotFoundError" in run(runner, "python3 -c 'import old'").output
    assert run(runner, show, files={"src/shop/__init__.py": "SIDE = 'laid'"}).output == "laid\n"


def test_what_setup_builds_is_built_for_each_side(project):
    project.configure(setup="mkdir dist && tr a-z A-Z < src/shop/__init__.py > dist/out")
    runner = project.runner(HEAD)
    assert "HEAD" in run(runner, "cat dist/out").output
    assert "BASE" in run(runner, "cat dist/out", "base").output


def test_both_sides_share_a_fetch_and_each_has_its_own_build(project, monkeypatch):
    steps = Setup(SETUP, "cat src/shop/* >> node_modules/hook", env={"STAGE": "test"})
    monkeypatch.setattr("council_bot.work.runners.setup_for", lambda *_: steps)
    runner = project.runner(HEAD)
    for side in ("head", "base"):
        shown = run(runner, "echo $STAGE; cat node_modules/hook", side).output
        assert shown == f"test\nbase\nSIDE = '{side}'\n"
    assert len(kept(project)) == 1


def test_commands_run_without_an_optional_setup_that_fails(project, monkeypatch):
    steps = Setup("touch half; echo no route; false", optional=True)
    monkeypatch.setattr("council_bot.work.runners.setup_for", lambda *_: steps)
    runner = project.runner(HEAD)
    ended = run(runner, "test -e half")
    (note,) = notes_on_runs(runner)
    assert ended.code == 1 and "no route" in note and note in ended.output


def test_a_local_fix_uses_the_dependencies_of_the_review(project):
    local = local_checkout(project.repo.path, changed_only=False, diff_base=None)
    first = run(project.runner_for(local.checkout), ID).output
    copies = copies_of(project.services(), local.checkout, None)
    assert check(copies, ID, files={"hook.sh": b"false"}).output == first


def test_a_virtual_environment_works_in_each_copy_and_its_source_can_be_read(project, kind):
    setup = """
        python3 -m venv --without-pip .venv && site=$(echo .venv/lib/*/site-packages)
        echo 'def answer(): return 42' > $site/library.py
        printf '#!%s\\nimport inspect, library, shop\\n' "$PWD/.venv/bin/python" > .venv/bin/tool
        echo 'print(shop.SIDE, inspect.getsource(library))' >> .venv/bin/tool
        chmod +x .venv/bin/tool
    """
    project.configure(kind, reviewers_may_run="always", setup=setup)
    assert run(project.runner(HEAD), "tool").output.strip() == "head def answer(): return 42"
    assert len(kept(project)) == 1


def test_dependencies_are_not_written_through_a_link_of_the_change(project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    project.configure(setup="mkdir src/node_modules")
    runner = project.runner({"src/shop/__init__.py": None, "src/old.py": None}, branch="emptied")
    assert run(runner, "test -d src/node_modules").code == 0
    project.repo.git("clean", "-dfq")
    project.repo.commit({"src": Link(str(outside))})
    linked = project.repo.git("rev-parse", "HEAD")
    checkout = project.wiring.git.checkout(*map(project.repo.ref, ("main", "emptied")), linked)
    setup, sandbox = Setup("mkdir src/node_modules"), project.services().sandbox
    copies = sandbox.open(checkout, None, lambda _: setup, distrusted=True)
    assert check(copies, "test -L src").code == 0
    assert not list(outside.iterdir())


def test_a_failed_setup_is_told_once_tried_once_and_not_kept(project, tmp_path):
    count = tmp_path / "count"
    setup = f"echo >> {count}; echo no such package; test -e mended"
    project.configure("none", reviewers_may_run="always", setup=setup)
    runner = project.runner({"mended": ""})
    for _ in range(2):
        with pytest.raises(Refused, match=r"setup`.*no such package"):
            run(runner, "true", "base")
    assert (count.read_text(), kept(project)) == ("\n", [])
    assert run(runner, "true").code == 0
    (note,) = notes_on_runs(runner)
    assert "base" in note and "head" not in note
    assert "no such package" in note


def test_a_command_waits_for_a_slow_setup_which_is_not_the_members_time(project, tmp_path):
    setup = f"until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    project.configure("none", reviewers_may_run="always", setup=setup)
    runner = project.runner(HEAD)

    async def review():
        timer, cancelled = Timer(), asyncio.create_task(runner.run("true"))
        asyncio.get_running_loop().call_later(0.1, cancelled.cancel)
        asyncio.get_running_loop().call_later(3, (tmp_path / "go").touch)
        async with timer.limit(2.9):
            return await runner.run("true")

    assert asyncio.run(review()).code == 0
    assert len(kept(project)) == 1
    assert not notes_on_runs(runner)


def test_a_worker_that_dies_during_setup_leaves_nothing_in_the_way(project, tmp_path):
    pid = tmp_path / "pid"
    setup = f"{SETUP}; if [ -e {pid} ]; then kill -KILL $(cat {pid}); sleep 100; fi; touch ~/whole"
    project.configure("none", reviewers_may_run="always", setup=setup)
    script = f"""
import asyncio, os
from pathlib import Path
from council_bot.llm.timer import Timer
from council_bot.work.copies import Setup
from integrations.git.local import local_checkout
from workers.wiring import Wiring
Path({str(pid)!r}).write_text(str(os.getpid()))
local = local_checkout(Path({str(project.repo.path)!r}), changed_only=False, diff_base=None)
sandbox = Wiring(os.environ, Path({str(tmp_path / "config.yaml")!r})).sandbox()
asyncio.run(sandbox.open(local.checkout, None, lambda _: Setup({setup!r})).run("true"))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -signal.SIGKILL
    pid.unlink()
    local = local_checkout(project.repo.path, changed_only=False, diff_base=None)
    runner = reviewers_runner(project.services(), local.checkout, None)
    assert run(runner, "test -e ~/whole").code == 0
    scratch = project.wiring.state_dir / "copies/scratch"
    assert len(list(scratch.iterdir())) == 1
    project.wiring.sandbox().prune(now() + timedelta(hours=25))
    assert not list(scratch.iterdir())


def test_retention_removes_the_trees_first_and_nothing_that_is_in_use(project):
    def left(days):
        project.wiring.sandbox().prune(now() + timedelta(days=days))
        return len(list(project.wiring.state_dir.glob("copies/trees/*"))), len(kept(project))

    runner = project.runner(HEAD)
    run(runner, "true")
    assert left(31) == (1, 1)
    del runner
    gc.collect()
    assert [left(days) for days in (0, 2, 31)] == [(1, 1), (0, 1), (0, 0)]


def test_only_a_few_unused_trees_stay_on_disk(project, monkeypatch):
    monkeypatch.setattr(dependencies, "KEPT", 1)
    for branch in ("one", "two", "three"):
        run(project.runner({"a": branch}, branch=branch), "true")
        gc.collect()
    assert len(list(project.wiring.state_dir.glob("copies/trees/*"))) == 1


@pytest.mark.parametrize(
    ("paths", "folders"),
    [
        ("shop/a.py", ["."]),
        ("src/shop/a.py", ["src", "."]),
        ("src/__init__.py src/types.py", ["."]),
        ("lib/shop/__init__.py", [".", "lib"]),
        ("apps/till/pyproject.toml apps/till/src/a.py", [".", "apps/till/src", "apps/till"]),
        ("tests/sample/setup.py", ["."]),
        ("src/a.js", []),
    ],
)
def test_where_python_looks_first(paths, folders):
    assert python_folders(paths.split()) == folders


def test_kept_dependencies_whose_record_is_damaged_are_installed_again(project):
    first = run(project.runner(HEAD), ID).output
    for record in kept(project):
        record.write_text("{")
    assert run(project.runner({"a": ""}, branch="again"), ID).output not in ("", first)


@pytest.mark.parametrize("change", [{"tools/extra.flag": ""}, {"tools/plain.flag": None}])
def test_a_file_that_a_script_of_the_setup_only_tests_for_counts(project, change):
    script = "cd tools; [ -e extra.flag ] || [ ! -e ./plain.flag ]; echo $? > ../node_modules/hook"
    project.repo.commit({"hook.sh": "sh tools/a.sh", "tools/a.sh": script, "tools/plain.flag": ""})
    runner, show = project.runner(change), "cat node_modules/hook"
    assert [run(runner, show, side).output for side in ("base", "head")] == ["1\n", "0\n"]
