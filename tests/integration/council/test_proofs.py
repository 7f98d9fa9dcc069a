"""Proofs, on real git and in real bubblewrap."""

import pytest

from tests.support.fixing import checks, put_bubblewrap_on_path, states
from tests.support.model import concern, hang, refuted, stands, verify
from tests.support.proving import (
    AFTER,
    BEFORE,
    BROKEN_LINE,
    CHECK,
    FIXED_LINE,
    PROOF,
    division,
    proving,
)
from tests.support.reviewing import asked_of, command_process
from tests.support.reviews import headlines, standing
from tests.support.world import SHOP


@pytest.fixture(autouse=True)
def bubblewrap(monkeypatch, tmp_path):
    put_bubblewrap_on_path(monkeypatch, tmp_path)


@pytest.fixture
def reviewed(repo, council_bot, model):
    def run(*findings, before=BEFORE, form="json", **script):
        repo.commit({"cart.py": before} if before else {"README.md": "# shop\n"})
        repo.branch("work")
        repo.commit({"cart.py": AFTER, "rates.py": "RATE = 1\n"})
        model.script = proving(*findings, **script)
        result = council_bot("review", repo.path, "--changed-only", "--format", form)
        return result.json if form == "json" else result.out

    return run


def ruling(**fields):
    return lambda asked: verify(*(stands(name, **fields) for name in asked.ids))


def test_a_proof_that_fails_only_on_the_head_reproduces_its_concern_which_ranks_first(
    reviewed, model
):
    veto = concern("rates.py", 1, "RATE = 1", "The rate is wrong.", "critical", confidence=1)
    findings = reviewed(veto, division(severity="warning"))["findings"]
    assert [(f["file"], f["evidence"]) for f in findings] == [
        ("cart.py", "reproduced"),
        ("rates.py", "verified"),
    ]
    told = asked_of(model, "verifier")[0].role_text
    for part in ("python3 proof.py", "ZeroDivisionError", "On the base it passed"):
        assert part in told


def test_the_terminal_shows_the_command_and_its_output(reviewed):
    shown = reviewed(division(), form="text")
    assert all(part in shown for part in ("reproduced", "$ python3 proof.py", "ZeroDivisionError"))


@pytest.mark.parametrize(
    "proof",
    [
        {"command": "exit 1"},
        {"command": "true"},
        {"command": "no-such-program"},
        {"command": "python3 proof.py", "files": {"../proof.py": "1 / 0"}},
        {"command": "true", "head": {"code": 1, "output": ""}, "new_code": True},
        "python3 proof.py",
    ],
    ids=["fails on both", "passes", "cannot start", "leaves the copy", "forged", "malformed"],
)
def test_any_other_proof_shows_nothing_and_clears_nothing(reviewed, model, proof):
    result = reviewed(division(proof=proof))
    assert (result["decision"], result["findings"][0]["evidence"]) == (
        "changes_requested",
        "verified",
    )
    assert "shows nothing" in asked_of(model, "verifier")[0].role_text


@pytest.mark.parametrize("before", [None, "def total(prices):\n    return 0\n"])
def test_for_new_code_the_failure_on_the_head_is_enough(reviewed, before):
    assert reviewed(division(), before=before)["findings"][0]["evidence"] == "reproduced"


@pytest.mark.parametrize(
    ("view", "evidence"), [({"proof_holds": False}, "verified"), ({"unproven": True}, "unproven")]
)
def test_the_verifier_must_uphold_the_proof(reviewed, view, evidence):
    assert reviewed(division(), verifier=ruling(**view))["findings"][0]["evidence"] == evidence


def test_without_a_sandbox_nothing_is_run_and_the_report_says_so(reviewed, configure):
    configure(sandbox="none")
    shown = " ".join(reviewed(division(), form="text").split())
    assert "`sandbox`" in shown and "`none`" in shown
    assert shown.startswith("Changes requested")
    assert "reproduced" not in shown


@pytest.fixture
def reproduced(world):
    world.configure(sandbox="bubblewrap", council=checks(CHECK))
    world.github.push(SHOP, "main", {"cart.py": BEFORE})
    pull = world.pull("PAY-1", {"cart.py": AFTER})
    world.model.script = proving(division())
    world.move("PAY-1")
    assert standing(world)[0].evidence == "reproduced"
    return pull


def test_a_fix_after_which_the_proof_still_fails_is_not_pushed(world, reproduced):
    head = reproduced.head
    world.model.script = proving(fix="return sum(prices) / int(len(prices))")
    world.command("PAY-1", "/jira:iterate")
    assert (reproduced.head, states(world.runs("iterate")[0])) == (head, ["fix-failed"])
    assert "still fails" in world.said("PAY-1")[-1]


def test_after_a_push_the_proof_decides_and_not_the_verifier(world, reproduced):
    no_fix = "return sum(prices) / int(len(prices))"
    gullible = lambda a: verify(*(refuted(name, "cart.py", no_fix) for name in a.ids))  # noqa: E731
    world.model.script = proving(verifier=gullible)
    world.push(reproduced, {"cart.py": AFTER.replace(BROKEN_LINE, no_fix)})
    assert headlines(world) == ["Changes requested"]
    world.push(reproduced, {"cart.py": AFTER.replace(BROKEN_LINE, FIXED_LINE)})
    assert headlines(world) == ["Approved"]
    fixed = world.runs()[0].verdict.dropped[0]
    assert fixed.cause == "fixed" and "proof" in fixed.why


def test_a_proof_runs_with_its_repositorys_own_setup_variables_and_sandbox(world):
    own = {"sandbox": "bubblewrap", "setup": "touch installed", "env": {"STAGE": "shop"}}
    world.configure(checks={"setup": "false"}, repositories=[{"match": SHOP, "checks": own}])
    world.github.push(SHOP, "main", {"cart.py": BEFORE})
    world.pull("PAY-1", {"cart.py": AFTER})
    command = 'test -f installed && test "$STAGE" = shop && python3 proof.py'
    world.model.script = proving(division(proof=PROOF | {"command": command}))
    world.move("PAY-1")
    assert standing(world)[0].evidence == "reproduced"


def test_sigterm_ends_a_round_of_fixes(world, reproduced):
    def stop(asked):
        if asked.role != "fixer":
            return proving(division())(asked)
        process.terminate()
        return hang()

    world.model.script = stop
    with command_process("iterate", reproduced.url) as process:
        assert "Stopped by SIGTERM" in process.communicate()[1]
    assert [run.state for run in world.runs("iterate")] == ["cancelled"]
