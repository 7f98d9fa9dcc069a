import threading

import pytest

from council_bot.fix import editor
from council_bot.fix.draft import Draft
from council_bot.fix.pull_requests import Iteration
from council_bot.fix.runner import FixRunner
from integrations.fakes.repositories import is_push
from integrations.git.clones import Clones
from tests.support.fixing import checks, fixer_calls, mend, mended, round_in, states
from tests.support.model import hang, use
from tests.support.valkey import eventually
from tests.support.world import SHOP, Killed


def kill_once(monkeypatch, owner, name, *, after):
    real = getattr(owner, name)

    def dying(*arguments, **more):
        monkeypatch.setattr(owner, name, real)
        if after:
            real(*arguments, **more)
        raise Killed

    monkeypatch.setattr(owner, name, dying)


def assert_done_once(world, pull):
    world.settle(after=300)
    assert len(world.github.commits(SHOP, pull.branch)) == 3
    code = world.github.read(SHOP, pull.head, "app.py")
    assert code.splitlines() == [mended("overdraft"), mended("currency")]
    calls = [(asked.role, asked.text) for asked in world.model.asked]
    assert len(calls) == len(set(calls))
    assert len(fixer_calls(world.model)) == 5
    [run] = world.runs("iterate")
    assert (run.state, run.patch.commit, states(run)) == ("done", pull.head, ["applied"] * 2)
    said = world.said("PAY-1")[-1]
    assert (world.verdict_in(said).decision, round_in(world, said).id) == ("approved", run.id)
    assert world.jira.labels("PAY-1") == ["council-approved"]


@pytest.fixture
def pull(world, faulty):
    turns = [mend("overdraft"), use("read_file", path="app.py")]
    pull = faulty("overdraft", "currency", overdraft=turns)
    world.move("PAY-1")
    return pull


@pytest.mark.parametrize("step", ["edit", "read", "proof", "commit", "noted", "push", "review"])
def test_a_job_killed_after_any_step_ends_with_one_commit_and_no_repeated_call(
    world, pull, monkeypatch, step
):
    owner, name, after = {
        "edit": (Draft, "apply", True),
        "read": (editor, "read_call", False),
        "proof": (FixRunner, "_settle", False),
        "commit": (Clones, "commit", True),
        "noted": (Clones, "push", False),
        "push": (Clones, "push", True),
        "review": (Iteration, "publish", False),
    }[step]
    kill_once(monkeypatch, owner, name, after=after)
    dying = getattr(owner, name)
    world.jira.comment("PAY-1", "author", "/jira:iterate")
    world.poll()
    while getattr(owner, name) is dying:
        assert world.step()

    world.settle()

    assert_done_once(world, pull)


def test_a_push_whose_answer_is_lost_is_not_made_twice(world, pull, iterate):
    lost = []

    def lose(call, handle):
        answer = handle()
        if is_push(call) and call.method == "POST" and not lost:
            return lost.append(call)
        return answer

    world.github.intercept = lose
    iterate()
    assert lost
    assert_done_once(world, pull)


@pytest.mark.parametrize("when", ["fixing", "pushing"])
def test_nothing_is_pushed_if_the_branch_moved(world, faulty, iterate, when):
    theirs = []

    def move():
        theirs.append(world.github.push(SHOP, pull.branch, {"notes.md": "Mine.\n"}))

    def move_first(call, handle):
        if when == "pushing" and is_push(call) and not theirs:
            move()
        return handle()

    turns = [lambda asked: (when == "fixing" and move()) or mend("overdraft")]
    pull = faulty("overdraft", overdraft=turns)
    world.github.intercept = move_first

    said = iterate()

    assert said.startswith("Stopped.")
    assert "Nothing was pushed." in said
    assert [pull.head] == theirs
    assert [(run.state, run.patch.commit) for run in world.runs("iterate")] == [
        ("superseded", None)
    ]


def cancel_when(world, condition):
    """The command is taken by a second worker. Returns the answer to /jira:iterate."""

    def cancel():
        eventually(condition, 60)
        world.jira.comment("PAY-1", "author", "/jira:cancel")
        world.poll()
        world.step("commands")

    second = threading.Thread(target=cancel)
    second.start()
    world.command("PAY-1", "/jira:iterate")
    second.join()
    return world.said("PAY-1")[0]


def test_cancel_stops_the_fixer(world, faulty):
    pull = faulty("overdraft", overdraft=[mend("overdraft"), hang()])
    head = pull.head
    said = cancel_when(world, lambda: len(fixer_calls(world.model)) == 2)
    assert "author" in said and "Nothing was pushed" in said
    assert (pull.head, world.runs("iterate")[0].state) == (head, "cancelled")
    assert fixer_calls(world.model)[-1].ended.wait(10)


def test_cancel_stops_a_hanging_check(world, faulty, tmp_path):
    pull, started, ended = faulty("overdraft"), tmp_path / "started", tmp_path / "ended"
    check = f"if grep -q mended app.py; then touch {started}; sleep 30; touch {ended}; fi"
    world.configure(council=checks(check))
    head = pull.head
    assert cancel_when(world, started.exists).startswith("Cancelled.")
    assert (pull.head, ended.exists()) == (head, False)


def test_a_cancel_after_the_push_tells_of_the_commit(world, faulty):
    pull = faulty("overdraft")
    script, head = world.model.script, pull.head
    world.model.script = lambda asked: script(asked) if pull.head == head else hang()
    said = cancel_when(world, lambda: len(world.runs()) == 2)
    assert (world.runs()[0].state, round_in(world, said).patch.commit) == ("cancelled", pull.head)
    assert "author" in said


def test_a_half_made_fix_whose_task_is_gone_is_not_pushed(world, faulty, monkeypatch):
    turns = [use("write_file", path="half.py", content="x = (\n"), use("read_file", path="app.py")]
    pull = faulty("overdraft", other=turns)
    comment = world.github.comment_inline(pull, "lead", "app.py", 1, "Split this up.")

    def die(*arguments):
        comment.resolved = True
        raise Killed

    monkeypatch.setattr("council_bot.fix.editor.read_call", die)
    world.command("PAY-1", "/jira:iterate")

    assert world.github.read(SHOP, pull.head, "app.py") == mended("overdraft") + "\n"
    assert world.github.read(SHOP, pull.head, "half.py") is None


def test_a_resumed_run_does_not_fix_what_someone_pushed_meanwhile(world, pull, monkeypatch):
    kill_once(monkeypatch, Iteration, "publish", after=False)
    dying, faulty_code = Iteration.publish, world.github.read(SHOP, pull.head, "app.py")
    world.jira.comment("PAY-1", "author", "/jira:iterate")
    world.poll()
    while Iteration.publish is dying:
        assert world.step()

    theirs = world.push(pull, {"app.py": faulty_code})

    assert pull.head == theirs
    assert len(world.runs("iterate")) == 1
    assert world.jira.labels("PAY-1") == ["council-changes-requested"]
