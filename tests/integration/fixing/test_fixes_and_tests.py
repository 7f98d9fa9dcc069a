"""What a fix may do to the tests, judged by the reports of real runners."""

import sys
from pathlib import Path

import pytest

from council_bot.fix.prompts import SECOND_TRY
from council_bot.fix.tasks import KEEP_THE_PROOF
from tests.support.building import write
from tests.support.fixing import Script, checks, edit, fixer_calls, states
from tests.support.model import use
from tests.support.needs import program
from tests.support.proving import AFTER, BEFORE, division, proving
from tests.support.world import SHOP

TOOLS = {"read_only": [sys.prefix], "reviewers_may_run": "always"}
PYTEST = "python -m pytest -q"
TEST = "from cart import mean\n\n\ndef test_one():\n    assert mean([2]) == 2\n"
EMPTY = "\n\ndef test_empty():\n    assert mean([]) == 0\n"
NODE_TEST = """\
const test = require("node:test"), assert = require("node:assert"), add = require("./calc.js");
test("adds", () => {
  assert.equal(add(1, 2), 3);
});
"""
NODE = {"calc.js": "module.exports = (a, b) => a + b;\n", "calc.test.js": NODE_TEST}


@pytest.fixture
def fix(world, iterate):
    def run(command, files, turns, tools=TOOLS):
        world.configure(council=checks(command), checks=tools)
        world.github.push(SHOP, "main", files)
        world.model.script = Script(other=turns)
        pull = world.pull("PAY-1", {"README.md": "Shop\n"})
        world.github.comment_inline(pull, "lead", "README.md", 1, "Please improve the code.")
        said = iterate()
        return *states(world.runs("iterate")[0]), said

    return run


@pytest.mark.parametrize(
    ("test", "state"),
    [
        (
            TEST + "\n\ndef test_state():\n    PENDING = 1\n    assert mean([1]) == PENDING\n",
            "applied",
        ),
        (TEST + "\n\npytestmark = __import__('pytest').mark.skip\n", "planned"),
        (TEST + "\n\ndel test_one\n\n\ndef test_other():\n    assert mean\n", "planned"),
    ],
    ids=["pending", "skipped", "removed"],
)
def test_only_what_runs_counts_and_not_how_it_is_worded(fix, test, state):
    turns = [
        edit("max(len(prices), 1)", "(len(prices) or 1)", "cart.py"),
        write("test_cart.py", test),
    ]
    found, said = fix(PYTEST, {"cart.py": BEFORE, "test_cart.py": TEST}, turns)
    assert (found, "test_one" in said) == (state, state == "planned"), said


@pytest.mark.parametrize(
    ("files", "turns", "state"),
    [
        ({}, [edit("a + b", "b + a", "calc.js")], "applied"),
        (
            {},
            [edit('test("adds"', 'test.test = test;\nreturn;\ntest("adds"', "calc.test.js")],
            "planned",
        ),
        ({"other.js": "exports.a = 1;\n"}, [edit("1", "2", "other.js")], "planned"),
        (
            {"sums.test.js": NODE_TEST.replace('"adds",', '"sums", {skip: add.off},')},
            [edit("a + b;", "a + b;\nmodule.exports.off = true;", "calc.js")],
            "planned",
        ),
    ],
    ids=["sound", "switched off", "never loaded", "switched off in another file"],
)
def test_a_runner_that_the_check_hides_is_asked_for_its_own_report(fix, files, turns, state):
    node = Path(program("node", package="nodejs"))
    script = "for file in *.js; do node --check $file || exit; done; node --test\n"
    tools = {"read_only": [str(node.parent.parent)]}
    found, said = fix("sh all.sh", NODE | files | {"all.sh": script}, turns, tools)
    assert found == state, said


@pytest.mark.parametrize(
    ("second_try", "kept"), [(EMPTY, True), (EMPTY.replace("[]", "[0]"), False)]
)
def test_the_proof_of_a_reproduced_bug_becomes_a_test_of_the_project(
    world, iterate, second_try, kept
):
    def script(asked):
        if asked.role == "fixer" and SECOND_TRY in asked.role_text:
            added = write("test_cart.py", TEST + second_try)
            return use("done", summary="An empty list is handled.") if asked.turn else added
        return proving(division())(asked)

    world.configure(council=checks(PYTEST), checks=TOOLS)
    world.github.push(SHOP, "main", {"cart.py": BEFORE, "test_cart.py": TEST})
    pull = world.pull("PAY-1", {"cart.py": AFTER})
    world.model.script = script
    iterate()
    [fix] = world.runs("iterate")[0].patch.fixes
    assert KEEP_THE_PROOF in fixer_calls(world.model)[0].role_text
    assert (fix.state, not fix.not_done) == ("applied", kept)
    assert world.github.read(SHOP, pull.head, "test_cart.py") == TEST + second_try
    assert world.github.read(SHOP, pull.head, "proof.py") is None
