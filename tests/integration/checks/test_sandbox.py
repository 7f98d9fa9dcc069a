import asyncio
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from council_bot.config.operator import Config
from council_bot.errors import Refused
from council_bot.work.copies import SandboxFailed
from integrations.checks.process import MAX_OUTPUT_BYTES
from integrations.checks.sandbox import APPARMOR_PROFILE, isolation_for
from tests.support.copies import Box, check
from tests.support.needs import ROOT, missing
from tests.support.repos import Link


@pytest.fixture
def box(tmp_path):
    return Box(tmp_path, {"a.txt": "a\n", "lib/b.txt": "b\n", "lib/c.txt": "c\n"})


def in_front_of_bwrap(tmp_path, script):
    real = (fake := tmp_path / "bin/bwrap").resolve()
    fake.unlink()
    fake.write_text(f'#!/bin/sh\n{script}\nexec {real} "$@"\n')
    fake.chmod(0o755)


@pytest.fixture(params=["bubblewrap", "mount", "copy", "none"])
def copies(request, box, tmp_path):
    """Each way to make a copy: bubblewrap with overlays, an older one, and two with neither."""
    if request.param == "none":
        return box.copies("none")
    request.getfixturevalue("bwrap")
    unknown = {"mount": "*--overlay*", "copy": "*overlay*"}.get(request.param, "nothing")
    in_front_of_bwrap(tmp_path, f'case "$*" in {unknown}) echo Unknown option; exit 1;; esac')
    sandbox = box.sandbox()
    asyncio.run(sandbox.start())
    if request.param != "copy" and not sandbox.overlay:
        missing("This system allows no overlay in a user namespace.")
    assert request.param == "bubblewrap" or request.param == (sandbox.overlay or "copy")
    return box.copies()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Child:
    """A process that ignores TERM, and that a test can find by a word in its command."""

    def __init__(self):
        self._word = uuid.uuid4().hex
        self.start = (
            f"""sh -c 'trap "" TERM; touch started; sleep 100; :' $(echo {self._word}).x &"""
        )

    def lives(self):
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if f"{self._word}.x".encode() in file.read_bytes():
                    return True
        return False


def test_a_command_sees_its_files_and_nothing_that_an_earlier_one_wrote(copies, box):
    files = {"a.txt": b"laid\n", "lib/b.txt": None, "new/d.txt": b"d\n", "absent": None}
    spoil = "rm -r lib .git && mkdir lib && echo x > a.txt && touch ~/x"
    ended = check(copies, f"cat a.txt lib/* new/*; ls; {spoil}", files=files)
    assert (ended.code, ended.output.split()) == (0, ["laid", "c", "d", "a.txt", "lib", "new"])
    ended = check(copies, "cat a.txt lib/*; ls . ~; git status --short")
    assert ended.output.split()[:6] == ["a", "b", "c", ".:", "a.txt", "lib"]
    assert len(ended.output.split()) == 7
    assert not list((box.folder / "copies/scratch").iterdir())


def test_only_the_files_that_a_command_wrote_are_collected(copies, box):
    (outside := box.folder / "outside").mkdir()
    (outside / "own.txt").write_text("private")
    links = f"ln -s {outside}/own.txt link.txt; ln -s {outside} out; mkfifo pipe.txt"
    command = f"echo new > report.txt; echo edited > lib/b.txt; {links}"
    ended = check(copies, command, files={"laid.txt": b""}, collect=["*.txt", "*/*.txt"])
    assert ended.files == {"report.txt": b"new\n", "lib/b.txt": b"edited\n"}


def test_a_script_can_still_run_when_it_is_edited(box, kind):
    (box.repo.path / "a.txt").chmod(0o755)
    assert check(box.copies(kind), "./a.txt", files={"a.txt": b"echo ran"}).output == "ran\n"


def test_a_failure_keeps_both_streams(kind, box):
    ended = box.run(r"cat; echo out; printf 'err\377' >&2; exit 3", kind)
    assert (ended.code, ended.output) == (3, "out\nerr\ufffd")


def test_a_check_gets_none_of_the_callers_variables(kind, box, monkeypatch):
    monkeypatch.setenv("JIRA_API_TOKEN", "planted-value")
    output = box.run("env", kind).output
    assert "HOME=" in output
    assert "planted-value" not in output


def test_a_link_in_the_place_of_home_is_refused(box, tmp_path):
    box.repo.commit({".council-home": Link(str(tmp_path))})
    with pytest.raises(SandboxFailed) as failure:
        box.run("true", "none")
    assert ".council-home" in failure.value.output


def test_a_flood_is_cut_to_its_start_and_its_end(kind, box):
    ended = box.run("echo first; yes | head -c 5000000; echo summary", kind)
    assert ended.code == 0
    assert ended.output.startswith("first\n")
    assert ended.left_out == 5_000_014 - MAX_OUTPUT_BYTES
    assert ended.output.endswith("summary\n")
    assert len(ended.output) < MAX_OUTPUT_BYTES + 100


@pytest.mark.parametrize("command", ["sleep 100", "yes"])
def test_a_hang_is_stopped_at_the_time_limit(kind, box, command):
    ended = box.run(command, kind, timeout=0.3)
    assert ended.code is None
    assert "0.3 seconds" in ended.output


def test_what_a_check_leaves_running_is_ended(kind, box):
    child = Child()
    assert box.run(f"{child.start} until [ -e started ]; do sleep 0.02; done", kind).code == 0
    wait_for(lambda: not child.lives())


def test_cancelling_ends_every_process(copies):
    async def cancel():
        task = asyncio.create_task(copies.run(f"{child.start} wait"))
        await asyncio.to_thread(wait_for, child.lives)
        task.cancel()
        await task

    child = Child()
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    wait_for(lambda: not child.lives())


def test_the_callers_death_ends_every_process(kind, tmp_path):
    script = """
import asyncio, os, pathlib, sys
from integrations.checks.sandbox import Config, Copy, Limits, isolation_for
kind, command, folder = sys.argv[1:]
isolation = isolation_for(Config(sandbox=kind), os.environ)
asyncio.run(isolation.run(command, Copy(pathlib.Path(folder)), Limits(100, 100, 100, 100), {}))
"""
    child = Child()
    words = [kind, f"{child.start} wait", tmp_path / "copy"]
    (tmp_path / "copy").mkdir()
    caller = subprocess.Popen([sys.executable, "-c", script, *words], cwd=ROOT)
    try:
        wait_for(child.lives)
    finally:
        caller.kill()
        caller.wait()
    wait_for(lambda: not child.lives())


def test_making_a_copy_can_be_interrupted(box, tmp_path, monkeypatch):
    child = Child()
    (slow := tmp_path / "slow/git").parent.mkdir()
    stall = f'[ "$1" != checkout-index ] || {{ {child.start} wait; }}'
    slow.write_text(f'#!/bin/sh\n{stall}\nexec {shutil.which("git")} "$@"\n')
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{slow.parent}:{os.environ['PATH']}")

    async def give_up():
        task = asyncio.create_task(box.copies("none").run("true"))
        await asyncio.to_thread(wait_for, child.lives)
        task.cancel()

    asyncio.run(give_up())
    wait_for(lambda: not child.lives())
    assert not list(box.folder.glob("copies/scratch/*")) + list(box.folder.glob("copies/trees/*"))


def test_a_check_has_a_loopback_of_its_own(bwrap, box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f'python3 -c "import socket; socket.create_connection({server.getsockname()})"'
        assert "ConnectionRefusedError" in box.run(connect).output


def test_a_wrapper_gets_the_folder_the_network_and_no_home_of_a_check(box):
    show = 'echo "[$HOME] $0 $1 $2"; shift 2; exec "$@"'
    wrapper = ("sh", "-c", show, "{folder}:/w", "{network}", "{other}")
    assert box.run("echo $HOME", wrapper).output == "[] .:/w none {other}\n./.council-home\n"
    with pytest.raises(Refused) as failure:
        box.run("true", wrapper, setup="false")
    assert " bridge " in failure.value.output


def test_a_missing_program_is_named_with_the_remedy(tmp_path):
    assert "Install it" in isolation_for(Config(), {"PATH": str(tmp_path)}).unusable()
    assert "no-such-wrapper" in isolation_for(Config(sandbox=["no-such-wrapper"]), {}).unusable()


@pytest.mark.parametrize(
    ("said", "apparmor"),
    [
        ("setting up uid map: Permission denied", True),
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", True),
        ("No permissions to create new namespace", False),
    ],
)
def test_a_refusal_by_apparmor_names_the_profile_to_load(bwrap, box, tmp_path, said, apparmor):
    in_front_of_bwrap(tmp_path, f"echo 'bwrap: {said}' >&2; exit 1")
    problem = box.sandbox().unusable()
    assert said in problem
    assert (str(APPARMOR_PROFILE) in problem) == apparmor
    assert "userns," in APPARMOR_PROFILE.read_text()
