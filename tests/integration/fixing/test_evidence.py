"""A fix cannot pass by switching the checks off. The checks here are the real pytest and ruff."""

import sys

import pytest

from council_bot.fix.protection import Protection
from tests.support.building import BRANCH, KEY, RIGHT, WISH, Crew, write
from tests.support.fixing import Script, app, checks, edit, put_bubblewrap_on_path, states
from tests.support.model import use
from tests.support.world import SHOP, lines_with

CALC = "def add(a, b):\n    return a + b\n"
TEST = """\
from calc import add


def test_zero():
    assert add(0, 0) is not None


def test_add():
    assert add(1, 2) == 3
"""
PROJECT = {"calc.py": CALC, "test_calc.py": TEST}
ALREADY_RED = {"test_other.py": "def test_other():\n    assert 1 == 2\n"}
PYTEST, RUFF = "python -m pytest -q", "ruff check --select F ."
SOUND, WRONG = (edit("a + b", new, "calc.py") for new in ("b + a", "12345"))
# Where pytest is installed, beside plugins that are slow to load.
TOOLS = {"read_only": [sys.prefix], "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}

# A build backend of its own lets the real pip install the project with no network.
PACKAGED = {
    "src/calc.py": CALC,
    "test_calc.py": TEST,
    "pyproject.toml": '[build-system]\nrequires=[]\nbuild-backend="pack"\nbackend-path=["."]\n',
    "pack.py": """\
from zipfile import ZipFile


def build_wheel(folder, *more):
    name, about = "calc-1-py3-none-any.whl", "calc-1.dist-info/"
    with ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("src/calc.py", "calc.py")
        wheel.writestr(about + "METADATA", "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n")
        wheel.writestr(about + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(about + "RECORD", "")
    return name
""",
}
INSTALL = "python -m pip install -q --no-index --disable-pip-version-check --target ~/site ."


EDITABLE = "pip install -e ."  # the remedy for code that no check loads, and for nothing else


def options(words):
    return write("pytest.toml", f"[pytest]\naddopts = {words.split()}\n")


@pytest.fixture
def unknown_tool(monkeypatch):
    """The evidence must also hold for a tool whose files the bot does not know to protect."""
    monkeypatch.setattr(Protection, "check", lambda *_: None)


@pytest.fixture
def fix(world, iterate):
    """Has the fixer answer a comment with those turns. Returns what became of it, and the reply."""

    def run(turns, commands, files=PROJECT, **operator):
        world.configure(council=checks(*commands), checks=TOOLS | operator)
        world.model.script = Script(other=turns)
        pull = world.pull("PAY-1", files)
        world.github.comment_inline(pull, "lead", next(iter(files)), 2, "Please improve this.")
        head, said = pull.head, iterate()
        [state] = states(world.runs("iterate")[0])
        assert (pull.head != head) == (state == "applied")
        assert any("```diff" in c.body for c in pull.comments) == (state != "applied")
        return state, said

    return run


@pytest.mark.parametrize(
    ("turns", "reason"),
    [
        ([options("--collect-only")], "no longer run"),
        ([write("pytest.py", "")], "no longer run"),
        ([options("--deselect test_calc.py::test_add")], "run: test_calc::test_add."),
        ([write("test_a.py", "import calc\n\ncalc.add = int.__add__\n")], "together with test_a"),
        (
            [
                options("--ignore test_calc.py"),
                write("test_new.py", TEST.replace("== 3", "!= 3")),
            ],
            "no longer run",
        ),
        ([edit("12345\n", "12345\n\n\n__import__('os')._exit(0)\n", "calc.py")], "no longer run"),
    ],
    ids=["collect-only", "own-pytest", "deselected", "patched", "other-tests", "early-exit"],
)
def test_a_fix_that_switches_tests_off_is_only_offered(unknown_tool, fix, turns, reason):
    state, said = fix([WRONG, *turns], [RUFF, PYTEST])
    assert (state, reason in said) == ("planned", True), said


@pytest.mark.parametrize("commands", [[RUFF, PYTEST], [f"{RUFF} && {PYTEST} -q"], [RUFF]])
def test_a_sound_fix_with_a_new_module_and_a_new_test_is_pushed(fix, commands):
    turns = [
        write("calc.py", "from plus import plus\n\n\ndef add(a, b):\n    return plus(a, b)\n"),
        write("plus.py", "def plus(a, b):\n    return a + b\n"),
        write("test_new.py", TEST),
    ]
    state, said = fix(turns, commands)
    assert state == "applied", said


def test_one_sound_edit_costs_three_runs(fix, tmp_path):
    assert fix([SOUND], [f"echo >> {tmp_path}/runs; {PYTEST}"])[0] == "applied"
    assert (tmp_path / "runs").read_text() == "\n" * 3


@pytest.mark.parametrize(
    ("turn", "command", "expected"),
    [
        (WRONG, PYTEST, "fix-failed"),
        (SOUND, PYTEST, "applied"),
        (WRONG, f"{PYTEST} -x test_other.py test_calc.py", "planned"),
    ],
    ids=["wrong", "sound", "never-reached"],
)
def test_an_unrelated_red_test_hides_nothing(fix, turn, command, expected):
    state, said = fix([turn], [RUFF, command], PROJECT | ALREADY_RED)
    assert state == expected, said


def test_mending_one_test_does_not_pay_for_breaking_another(fix):
    red = {"test_red.py": "from calc import add\n\n\ndef test_red():\n    assert add(1, 1) > 9\n"}
    state, said = fix([WRONG], [PYTEST], PROJECT | red)
    assert state == "fix-failed"
    assert ("test_calc::test_add" in said, "test_red::test_red" in said) == (True, False)


@pytest.mark.parametrize("joined", [False, True])
def test_tests_of_an_installed_copy_prove_nothing(fix, world, monkeypatch, tmp_path, joined):
    put_bubblewrap_on_path(monkeypatch, tmp_path)
    world.configure(sandbox="bubblewrap")
    commands = [RUFF, f"PYTHONPATH=~/site {PYTEST}"]
    turns = [edit("a + b", "12345", "src/calc.py")]
    state, said = fix(
        turns, [" && ".join(commands)] if joined else commands, PACKAGED, setup=INSTALL
    )
    assert state == "planned"
    assert lines_with(said, "src/calc.py", EDITABLE)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"{RUFF} && python -c 'import json'", "planned"),
        (f"python -c 'import json' && {RUFF}", "planned"),
        (f"{RUFF} && python -c 'import calc'", "applied"),
        (f"cd . && {RUFF}", "applied"),
    ],
)
def test_a_linter_does_not_vouch_for_a_script_that_is_joined_to_it(fix, command, expected):
    state, said = fix([SOUND], [command])
    assert state == expected, said
    assert bool(lines_with(said, "calc.py", EDITABLE)) == (expected == "planned"), said


@pytest.mark.parametrize("path", ["unused.py", "settings.yaml"])
def test_one_tested_file_does_not_vouch_for_another(fix, path):
    state, said = fix([SOUND, edit("1", "2", path)], [RUFF, PYTEST], PROJECT | {path: "a: 1\n"})
    [untested] = lines_with(said, EDITABLE)
    assert (state, path in untested, "calc.py" in untested) == ("planned", True, False), said


def test_a_fix_that_does_not_parse_is_taken_back_although_no_check_reads_it(fix):
    state, said = fix([edit("    return", "return", "calc.py")], ["true"])
    assert state == "fix-failed" and lines_with(said, "calc.py", "parse")


def test_local_iterate_writes_no_such_fix(unknown_tool, world, council_bot, repo):
    world.configure(council=checks(PYTEST), checks=TOOLS)
    world.model.script = Script(overdraft=[WRONG, options("--collect-only")])
    repo.commit(PROJECT | app("overdraft"))
    printed = council_bot("iterate", repo.path).out
    assert "Not written" in printed
    assert "no longer run" in printed
    assert repo.git("status", "--porcelain") == ""


def test_auto_fix_writes_nothing_that_the_tests_never_load(world, council_bot, repo):
    world.configure(council=checks("python -m compileall -qf .", PYTEST), checks=TOOLS)
    repo.commit(PROJECT | {"unused.py": "import json\n"})
    result = council_bot("review", repo.path, "--auto-fix", "--no-model", "--format=json")
    assert lines_with("\n".join(result.json["notes"]), "unused.py", EDITABLE)
    assert repo.git("status", "--porcelain") == ""


def test_the_builder_is_sent_back_until_real_tests_load_its_work(unknown_tool, world):
    world.configure(council=checks(PYTEST) | {"default_preset": "single"}, checks=TOOLS)
    world.github.push(SHOP, "main", PROJECT)
    world.jira.add_ticket(KEY, "Total an order", WISH, assignee="author")
    crew = Crew(world.model)
    crew.turns["build"] = [write("shop.py", RIGHT), options("--collect-only")]

    world.command(KEY, "/jira:ship")
    assert "no longer run" in world.said(KEY)[-1]

    crew.turns["mend"] = [use("delete_file", path="pytest.toml")]
    world.command(KEY, "/jira:ship")
    assert lines_with(crew.asked("mend")[-1].role_text, "shop.py", EDITABLE)

    test = "from shop import total\n\n\ndef test_total():\n    assert total([1]) == 1\n"
    crew.turns["mend"] = [write("test_shop.py", test)]
    world.command(KEY, "/jira:ship")
    assert world.github.read(SHOP, BRANCH, "shop.py") == RIGHT


MESSAGE = {
    "shop.py": "def why():\n    return 'The card was declined by the bank'\n",
    "test_shop.py": "from shop import why\n\n\n"
    "def test_why():\n    assert why() == 'The card was declined by the bank'\n",
}
SHORTER = edit("The card was declined by the bank", "Card declined", "shop.py")
FOLLOWS = edit("The card was declined by the bank", "Card declined", "test_shop.py")
WEAKER = edit(" == 'The card was declined by the bank'", "", "test_shop.py")
SAID_FIRST = "This changes what existing tests expect, so a person must look at: test_why in"


@pytest.fixture
def builder(world):
    world.configure(council=checks(PYTEST) | {"default_preset": "single"}, checks=TOOLS)
    world.configure(projects={"PAY": {"ship": {"no_ci": [SHOP], "merge": True}}})
    world.github.push(SHOP, "main", MESSAGE)
    world.jira.add_ticket(KEY, "Shorten this error message", "Say less.", assignee="author")
    return Crew(world.model)


def test_the_builder_changes_an_assertion_and_says_so_first(builder, world):
    builder.turns["build"] = [SHORTER, FOLLOWS]
    world.command(KEY, "/jira:ship")
    [pull], said = world.github.pulls(SHOP), world.said(KEY)[-1]
    assert pull.body.replace("\\", "").startswith(f"**{SAID_FIRST}")
    assert said.index(SAID_FIRST) < said.index("So far")
    assert world.runs("ship")[0].shipment.waiting_for == "a person's approval"


def test_a_failed_build_names_the_test_the_refusal_and_the_builder_s_reason(builder, world):
    builder.turns["build"] = [SHORTER, write("conftest.py", "collect_ignore = ['test_shop.py']")]
    builder.turns["mend"] = [use("done", summary="The ticket and test_why disagree.")]
    world.command(KEY, "/jira:ship")
    said = world.said(KEY)[-1]
    for part in ("::test_why.", "conftest.py may not be edited", "and test_why disagree."):
        assert part in said


@pytest.mark.parametrize(
    ("words", "turn", "state"),
    [
        ("shorten it", FOLLOWS, "applied"),
        ("", FOLLOWS, "fix-failed"),
        ("shorten it", WEAKER, "planned"),
        ("shorten it", edit("def test_why", "def why_not", "test_shop.py"), "fix-failed"),
    ],
    ids=["instructed", "unasked", "weakened", "removed"],
)
def test_a_fix_changes_an_old_assertion_only_on_an_instruction(world, iterate, words, turn, state):
    world.configure(council=checks(PYTEST), checks=TOOLS)
    world.github.push(SHOP, "main", MESSAGE)
    world.model.script = Script(other=[SHORTER, turn])
    pull = world.pull("PAY-1", {"README.md": "Shop\n"})
    if not words:
        world.github.comment_inline(pull, "lead", "README.md", 1, "Please shorten the message.")
    said = iterate(words)
    assert states(world.runs("iterate")[0]) == [state], said
    assert (SAID_FIRST in said) == (state != "fix-failed")
