"""What the fixer is given, what it may do to tests, and what becomes of a fix that fails."""

import sys

import pytest

from council_bot.fix import editor, prompts
from council_bot.fix.report import left_alone
from council_bot.fix.tasks import INSTRUCTION, for_instruction
from tests.support.building import BRANCH, KEY, WISH, Crew, write
from tests.support.fixing import (
    CHECK,
    TOKEN,
    Script,
    app,
    bug,
    checks,
    edit,
    fixer_calls,
    mend,
    mended,
    round_in,
    states,
)
from tests.support.model import concern, report, use
from tests.support.reviews import standing
from tests.support.world import SHOP, Killed, lines_with, tells

AGAIN = prompts.SECOND_TRY
THREE = ("overdraft", "currency", "leak")
BREAKS = mend("currency", " BROKEN")


def first_then(first, second):
    return lambda asked: second if AGAIN in asked.role_text else first


def code(world, pull, path="app.py"):
    return world.github.read(SHOP, pull.head, path)


def test_the_fixer_gets_the_ticket_the_pull_request_and_the_instruction(world, faulty, iterate):
    pull = faulty("overdraft")
    pull.body = "Refunds are capped."
    world.jira.comment("PAY-1", "lead", "K is 1024, not 1000.")
    world.github.comment(pull, "lead", f"Keep the old name. {TOKEN}")
    world.github.review(pull, "lead", "COMMENTED", body="Raise, do not log.")

    assert iterate("use BadParameter").startswith("Approved")

    first, *_, last = fixer_calls(world.model)
    for words in ("K is 1024", "Refunds are capped", "Keep the old name", "Raise, do not log"):
        assert words in first.shared
    assert TOKEN not in first.text
    assert "Changes requested" not in first.shared, "the bot's own comments are left out"
    assert "> use BadParameter" in first.role_text
    assert for_instruction().text in last.role_text


def test_an_instruction_is_carried_out_where_no_finding_asks_for_it(world, faulty, iterate):
    pull = faulty(files={"app.py": "x = 1\n"}, other=[edit("x = 1", "count = 1")])
    [fix] = round_in(world, iterate("rename x to count")).patch.fixes
    assert (fix.finding, fix.state) == (INSTRUCTION, "applied")
    assert (code(world, pull), len(world.runs("iterate"))) == ("count = 1\n", 1)


def test_an_id_with_text_chooses_and_steers_and_a_mistyped_one_is_refused(world, faulty, iterate):
    faulty("overdraft", "currency")
    world.move("PAY-1")
    wanted = standing(world)[0].id
    assert lines_with(iterate(f"{wanted[:-1]} be brief"), f'"{wanted[:-1]}"', wanted)
    refusal = iterate("be brief in F-000000")
    assert lines_with(refusal, "F-000000", wanted) and not world.runs("iterate")

    iterate(f"{wanted} be brief")

    assert [fix.finding for fix in world.runs("iterate")[0].patch.fixes] == [wanted]
    assert "> be brief" in fixer_calls(world.model)[0].role_text


def test_an_instruction_in_a_restricted_comment_reaches_no_model(world, faulty):
    faulty("overdraft")
    world.jira.comment("PAY-1", "author", "/jira:iterate the client is Initech", role="Developers")
    world.settle()
    assert "restricted" in world.said("PAY-1")[-1]
    assert not world.model.asked


def test_iterate_is_aimed_at_one_pull_request(world, faulty, iterate):
    first = faulty("overdraft")
    world.github.push(SHOP, "PAY-1-more", app("currency"))
    second = world.github.open_pull(SHOP, "PAY-1-more", "PAY-1 More")
    world.jira.comment("PAY-1", "author", second.url)
    head = first.head
    assert lines_with(iterate("#9"), "#9", f"{SHOP}#1", f"{SHOP}#2")
    iterate("#2")
    assert (first.head, code(world, second)) == (head, mended("currency") + "\n")


def test_an_approved_pull_request_is_left_alone_until_it_is_named(world, faulty, iterate):
    pull = faulty(files={"app.py": "x = 1\n"}, other=[edit("x = 1", "count = 1")])
    script, nit = world.model.script, concern("app.py", 1, "x = 1", "The name says little.", "info")
    world.model.script = lambda a: report([nit]) if a.role == "code-reviewer" else script(a)

    said = iterate()
    note = left_alone(world.runs()[0].pull.ref)
    assert tells(said, note) and f"{SHOP}#1" in note
    assert not fixer_calls(world.model)

    iterate(f"{SHOP}#1")
    assert code(world, pull) == "count = 1\n"


@pytest.mark.parametrize(("turns", "runs"), [({}, 2), ({"currency": [BREAKS]}, 5)])
def test_the_checks_run_once_and_are_bisected_on_failure(
    world, faulty, iterate, tmp_path, turns, runs
):
    pull = faulty(*THREE, **turns)
    world.configure(council=checks(f"grep -q probe- app.py || echo >> {tmp_path}/runs; {CHECK}"))
    iterate()
    assert len((tmp_path / "runs").read_text()) == runs
    assert code(world, pull).count("mended") == 3 - len(turns)


def test_a_failed_check_goes_back_once_and_the_second_try_is_pushed(world, faulty, iterate):
    pull = faulty(*THREE, currency=[first_then(BREAKS, edit(" BROKEN", ""))])
    iterate()
    assert code(world, pull).splitlines() == [mended(name) for name in THREE]
    assert "2:currency = None  # mended: currency BROKEN" in fixer_calls(world.model)[-1].role_text


def test_a_fix_that_still_fails_is_offered_with_the_fixer_s_explanation(world, faulty, iterate):
    gives_up = use("done", summary="The check forbids the only right word.")
    pull = faulty("currency", currency=[first_then(BREAKS, gives_up)])

    said = iterate()
    assert states(round_in(world, said)) == ["fix-failed"] and lines_with(said, "diff", "comment")

    [offer] = [comment.body for comment in pull.comments if "```diff" in comment.body]
    assert f"-{bug('currency')}\n+{mended('currency')} BROKEN" in offer
    assert "The check forbids the only right word." in offer
    assert len(fixer_calls(world.model)) == 3


def test_a_fix_that_builds_on_a_failed_one_is_not_applied_without_it(world, faulty, iterate):
    pull = faulty("currency", currency=[BREAKS], other=[edit("currency = None", "currency = 0")])
    iterate("use zero")
    [run] = world.runs("iterate")
    assert (states(run), run.patch.fixes[1].postponed) == (["fix-failed", "skipped"], True)
    assert code(world, pull) == bug("currency") + "\n"


def test_a_round_killed_in_the_second_try_repeats_no_call(world, faulty, iterate, monkeypatch):
    look = use("read_file", path="app.py")
    turns = [first_then(BREAKS, edit(" BROKEN", "")), first_then(use("done", summary="x"), look)]
    pull = faulty(*THREE, currency=turns)
    world.configure(council=checks(f"date +%N; {CHECK}"))
    real = editor.read_call

    def die(*arguments):
        monkeypatch.setattr(editor, "read_call", real)
        raise Killed

    monkeypatch.setattr(editor, "read_call", die)
    iterate()
    world.settle(after=300)

    assert editor.read_call is real
    assert code(world, pull).splitlines() == [mended(name) for name in THREE]
    assert [a.turn for a in fixer_calls(world.model) if AGAIN in a.role_text] == [0, 1, 2]
    assert len(fixer_calls(world.model)) == 9


@pytest.mark.parametrize("files", [".", "{files}"])
def test_the_formatter_runs_first_and_only_edited_files_change(world, faulty, iterate, files):
    other = {"other.py": "y = 'kept'\n"}
    pull = faulty("overdraft", files=other, overdraft=[mend("overdraft", "\nx = 'a'")])
    commands = ("ruff format --check app.py", "python3 -m app && grep -q \"'kept'\" other.py")
    council = checks(*commands, format=f"ruff format {files}")
    world.configure(council=council, checks={"read_only": [sys.prefix]})
    iterate()
    assert code(world, pull).endswith('x = "a"\n')
    assert code(world, pull, "other.py") == other["other.py"]
    assert len(fixer_calls(world.model)) == 2


def test_a_formatter_that_cannot_run_is_named(world, faulty, iterate):
    faulty("overdraft")
    world.configure(council=checks(CHECK, format="no-such-formatter"))
    assert lines_with(iterate(), "auto_fix.format", "no-such-formatter")


def test_the_pull_request_s_own_test_is_corrected_and_that_is_said(world, iterate):
    test = "import calc\n\n\ndef test_old():\n    assert calc.K > 0\n"
    world.github.push(SHOP, "main", {"calc.py": "K = 1\n", "test_calc.py": test})
    test += "\n\ndef test_k():\n    assert calc.K == 1000\n"
    pull = world.pull("PAY-1", {"calc.py": "K = 1000\n", "test_calc.py": test})
    run_one = use("run_test", command="python -m pytest -q test_calc.py::test_k")
    turns = [
        edit("1000", "1024", "calc.py") + run_one + edit("> 0", ">= 0", "test_calc.py"),
        edit("1000\n", "1024\n\n\ndef test_new():\n    assert calc.K\n", "test_calc.py") + run_one,
    ]
    world.model.script = Script(other=turns)
    operator = {"read_only": [sys.prefix], "reviewers_may_run": "always"}
    world.configure(council=checks("python -m pytest -q"), checks=operator)

    world.github.comment_inline(pull, "lead", "calc.py", 1, "K is 1024.")
    said = iterate()

    _, first, second = fixer_calls(world.model)
    assert "1 failed" in first.results[1]
    patch = world.runs("iterate")[0].patch
    [protected] = patch.refused
    assert "test_calc.py" in protected and protected in first.results[2]
    assert "1 passed" in second.results[-1]
    assert lines_with(patch.on_tests, "new", "test_k", "test_calc.py") and tells(
        said, patch.on_tests
    )
    assert code(world, pull, "calc.py") == "K = 1024\n"


@pytest.mark.parametrize("reviewed", [False, True])
def test_a_failed_setup_stops_the_work_before_a_model_is_paid(world, faulty, iterate, reviewed):
    faulty("overdraft")
    world.configure(checks={"setup": "echo no index.; false"})
    if reviewed:
        world.move("PAY-1")
    calls = len(world.model.asked)
    assert lines_with(iterate(), "checks.setup", "no index.")
    assert len(world.model.asked) == calls


def test_the_command_line_takes_an_instruction_and_keeps_it_for_resume(
    world, faulty, council_bot, repo, monkeypatch
):
    faulty(overdraft=[mend("overdraft"), use("read_file", path="app.py")])
    repo.commit(app("overdraft"))
    assert '"F-00000"' in council_bot("iterate", repo.path, "F-00000").err

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(editor, "read_call", interrupt)
        council_bot("iterate", repo.path, "use", f"BadParameter, not {TOKEN}")
    [run] = world.runs("iterate")
    assert council_bot("iterate", "--resume", run.id).code == 0

    assert all("> use BadParameter, not [" in a.role_text for a in fixer_calls(world.model))
    assert [asked.turn for asked in fixer_calls(world.model)] == [0, 1, 2, 0]
    assert TOKEN not in run.model_dump_json()


def test_ship_tries_setup_first_and_formats_the_builder_s_work(world):
    council = checks("ruff format --check .", format="ruff format .")
    operator = {"read_only": [sys.prefix], "setup": "false"}
    world.configure(council=council | {"default_preset": "single"}, checks=operator)
    world.jira.add_ticket(KEY, "Total an order", WISH, assignee="author")
    Crew(world.model).turns["build"] = [write("shop.py", "unit = 'EUR'\n")]

    world.command(KEY, "/jira:ship")
    [run] = world.runs("ship")
    assert (run.state, run.shipment.phase) == ("failed", "plan")
    assert "checks.setup" in run.error and tells(world.said(KEY)[-1], run.error)
    assert not world.model.asked

    world.configure(checks=operator | {"setup": "true"})
    world.command(KEY, "/jira:ship")
    assert world.github.read(SHOP, BRANCH, "shop.py") == 'unit = "EUR"\n', world.said(KEY)[-1]


def test_an_instruction_after_ship_steers_the_fixer(world, faulty):
    faulty("overdraft")
    world.configure(projects={"PAY": {"ship": {"no_ci": [SHOP]}}})
    world.command("PAY-1", "/jira:ship use BadParameter")
    assert "> use BadParameter" in fixer_calls(world.model)[0].role_text
