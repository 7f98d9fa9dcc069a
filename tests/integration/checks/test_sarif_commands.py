import asyncio
import json
import shlex
import shutil

import pytest
from ruff.__main__ import find_ruff_bin

from council_bot.change.source import MASK
from council_bot.council.decide import decide
from council_bot.council.plan import Flags
from council_bot.domain.verdict import Verdict, Why
from council_bot.review.analysis import analyse
from council_bot.work.review_input import ReviewInput
from tests.support.copies import Project
from tests.support.reviewing import TOKEN

RUFF = "ruff check --isolated --select F821 --output-format sarif ."
HEAD = {"a.py": "print(old)\nprint(new)\n"}


@pytest.fixture
def ruff(bwrap, tmp_path):
    shutil.copy(find_ruff_bin(), tmp_path / "bin")  # the bot's own is out of a command's sight


@pytest.fixture
def project(ruff, loaded_rules, tmp_path):
    return Project(tmp_path, {"a.py": "print(old)\n"})


def inputs_for(project, files=HEAD, **options):
    checkout, pull = project.propose(files, **options)
    services = project.services()
    return ReviewInput(services, checkout, services.config.council, Flags(), pull)


def from_commands(inputs):
    found = asyncio.run(analyse(inputs)).listed
    return [finding for finding in found if finding.members[0].startswith("sarif:")], inputs.notes


def analysed(project, files=HEAD, **options):
    return from_commands(inputs_for(project, files, **options))


def printing(*messages, **more):
    place = {"artifactLocation": {"uri": "a.py"}, "region": {"startLine": 2}}
    results = [
        {"message": {"text": m}, "locations": [{"physicalLocation": place}]} for m in messages
    ]
    runs = [{"tool": {"driver": {"name": "tool"}}, "results": results, **more}]
    return f"echo {shlex.quote(json.dumps({'version': '2.1.0', 'runs': runs}))}"


def test_a_real_tool_reports_on_changed_lines_whatever_reviewers_may_do(project, kind):
    project.configure(kind, reviewers_may_run="never", analyzers=[f"echo noise >&2; {RUFF}", RUFF])
    (finding,), notes = analysed(project)
    assert (finding.place, finding.members, notes) == ("a.py:2", ["sarif:ruff"], [])


def test_a_clean_scan_says_nothing(project):
    project.configure(analyzers=[printing()])
    assert analysed(project) == ([], [])


@pytest.mark.parametrize(
    ("command", "checks", "cause"),
    [
        ("true", {}, "exit code 0 and printed no SARIF"),
        ("no-such-tool --password hunter2", {}, "not found"),
        ("echo all clear", {}, "is not SARIF 2.1.0"),
        ("""echo '{"version": "2.1.0", "runs": []}'""", {}, "describes no scan"),
        (f"{printing()}; exit 2", {}, "exit code 2 and reported no results"),
        (printing("a", invocations=[{"executionSuccessful": False}]), {}, "the scan failed"),
        ("head -c 40000000 /dev/zero", {}, "over the limit"),
        (f"{printing()}; sleep 100", {"timeout": 0.5}, "`checks.timeout`"),
        (printing(), {"setup": "echo no such package; false"}, "no such package"),
        (printing(), {"sandbox": ["no-such-wrapper"]}, "is not on PATH"),
    ],
    ids=range(10),
)
def test_a_command_that_fails_holds_approval_back_and_says_why(project, command, checks, cause):
    project.configure(analyzers=[command], **checks)
    inputs = inputs_for(project)
    findings, (note,) = from_commands(inputs)
    assert cause in note
    assert "hunter2" not in note
    verdict = decide(inputs.plan, Verdict(decision="incomplete", reason="", findings=findings))
    assert (verdict.decision, verdict.cause.kind) == ("reviewed", Why.CRITICAL_CONCERN)


def test_an_unusual_exit_code_is_noted_beside_the_results(project):
    project.configure(analyzers=[f"{printing('Bad')}; exit 2"])
    (finding,), (note,) = analysed(project)
    assert finding.content == "Bad"
    assert "exit code 2" in note


def test_a_result_in_an_unknown_file_is_noted(project):
    project.configure(analyzers=[printing("Bad").replace("a.py", "elsewhere.py")])
    findings, (note,) = analysed(project)
    assert not findings
    assert "elsewhere.py" in note


def test_secrets_are_masked_in_results_and_in_failures(project):
    project.configure(analyzers=[printing(f"Bad {TOKEN}"), "cat a.py >&2"])
    result = repr(analysed(project, {"a.py": f"print(old)\nkey = '{TOKEN}'\n"}))
    assert MASK in result
    assert TOKEN not in result


@pytest.mark.parametrize(("choice", "runs"), [("auto", False), ("never", False), ("always", True)])
def test_a_fork_is_analysed_without_a_sandbox_only_if_allowed(project, tmp_path, choice, runs):
    command = f"touch {tmp_path}/ran; {printing()}"
    project.configure("none", reviewers_may_run=choice, analyzers=[command])
    findings, _ = analysed(project, fork="other/shop")
    assert (tmp_path / "ran").exists() == runs
    assert ["fork" in finding.content for finding in findings] == ([] if runs else [True])


def test_a_fork_is_analysed_with_the_dependencies_of_the_base(project):
    command = f"test ! -e ~/requirements.txt && test -e requirements.txt && {printing('Bad')}"
    project.configure(setup="cp requirements.txt ~ || true", analyzers=[command])
    (finding,), _ = analysed(project, HEAD | {"requirements.txt": "{}"}, fork="other/shop")
    assert finding.content == "Bad"


def test_a_change_cannot_bring_its_own_program_in_place_of_the_operators(project):
    project.configure("none", analyzers=[RUFF])
    (finding,), _ = analysed(project, HEAD | {".council-home/.local/bin/ruff": printing()})
    assert finding.critical
    assert ".council-home" in finding.content


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": "print(old)\nprint(new)  # noqa\n"},
        {"a.py": "# ruff: noqa\nprint(new)\n"},
        HEAD | {".ignore": "a.py\n"},
        HEAD | {"ruff.toml": "exclude = ['a.py']\n"},
        HEAD | {"pyproject.toml": "[tool.ruff.lint.per-file-ignores]\n'a.py' = ['F821']\n"},
    ],
    ids=["line", "file", "ignore-file", "own-config", "shared-config"],
)
def test_a_change_cannot_switch_a_command_off(project, files):
    project.configure(setup="", analyzers=[RUFF.replace(" --isolated", "")])
    (finding,), _ = analysed(project, files)
    assert (finding.place, finding.members) == ("a.py:2", ["sarif:ruff"])


def test_a_command_obeys_the_rules_that_the_base_has(ruff, loaded_rules, tmp_path):
    project = Project(tmp_path, {".ignore": "a.py\n", "b.py": "print(old)  # noqa\n"})
    project.configure(analyzers=[RUFF])
    files = HEAD | {".ignore": "a.py\nc.py\n", "b.py": "print(older)  # noqa\n"}
    assert analysed(project, files) == ([], [])
