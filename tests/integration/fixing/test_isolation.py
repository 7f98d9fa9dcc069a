"""What a check, the fixer and the readers of a ticket get to see."""

import os

import pytest

from council_bot.reports.words import FIXES
from integrations.fakes.server import Answer
from tests.support.fixing import (
    CHECK,
    TOKEN,
    Script,
    app,
    bug,
    checks,
    edit,
    everything_kept,
    fixer_calls,
    mend,
    mended,
    put_bubblewrap_on_path,
    round_in,
    states,
)
from tests.support.model import use
from tests.support.server import StandIn
from tests.support.world import SHOP, lines_with


def test_one_fix_lands_and_one_is_reverted_on_real_parts(live, monkeypatch, tmp_path):
    put_bubblewrap_on_path(monkeypatch, tmp_path)
    live.model.script = Script(overdraft=[mend("overdraft", " BROKEN")])
    pull = live.pull("PAY-1", app("overdraft", "currency"))
    reviewed = pull.head
    live.start(sandbox="bubblewrap", council=checks(CHECK, 'test "$HOME" = /council/home'))
    live.jira.move("PAY-1", "In Review")
    live.until(lambda: live.jira.labels("PAY-1"))

    live.jira.comment("PAY-1", "author", "/jira:iterate")
    live.settle()

    code = live.gitea.read(live.repository, pull.branch, "app.py")
    assert code.splitlines() == [bug("overdraft"), mended("currency")]
    assert len(live.gitea.commits(live.repository, pull.branch)) == 3
    said = live.said("PAY-1")[-1]
    assert sorted(states(round_in(live, said))) == ["applied", "fix-failed"]
    assert lines_with(said, pull.head[:7], f"{live.repository}#1", reviewed[:7])
    verdict = live.verdict_in(said)
    [still_open], [fixed] = verdict.findings, verdict.dropped
    assert (still_open.carried, fixed.cause) == (True, "fixed")
    assert lines_with(said, FIXES["fix-failed"], still_open.id) and still_open.content in said
    assert "/council/home: passed" in said
    assert live.status(pull) == "failure"
    assert "Traceback" not in live.log


@pytest.mark.parametrize(("sandbox", "reached"), [("bubblewrap", False), ("none", True)])
def test_a_check_sees_no_token_and_in_the_sandbox_no_loopback_server(
    world, faulty, iterate, monkeypatch, tmp_path, sandbox, reached
):
    put_bubblewrap_on_path(monkeypatch, tmp_path)
    with StandIn() as server:
        server.route("GET", "/", lambda call: Answer(200, {}))
        visit = f"import urllib.request as r; r.urlopen('{server.url}/', timeout=5)"
        faulty("overdraft", overdraft=[use("run_checks")])
        world.configure(checks={"reviewers_may_run": "never"})  # the fixer then has the checks
        world.configure(
            sandbox=sandbox, council=checks("env | cut -d= -f1; false", f'python3 -c "{visit}"')
        )
        iterate()

    [seen] = fixer_calls(world.model)[-1].results
    assert "NO_COLOR" in seen
    assert not [name for name in ("JIRA_", "GITHUB_", "ANTHROPIC_") if name in seen]
    assert bool(server.log) == reached
    assert ("URLError" in seen) != reached


def test_the_fixers_head_is_its_draft_and_its_base_is_that_of_the_change(world, faulty, iterate):
    turns = [
        edit("def pay():", "LIMIT = 1\ndef refund():"),
        use("outline", path="app.py")
        + use("search", query=r"def (pay|refund)", regex=True, glob="app.py")
        + use("search", query="def pay", path="app.py", side="base")
        + use("history", path="app.py", start=2, end=4),
    ]
    faulty(files={"app.py": f"{bug('overdraft')}\ndef pay():\n    pass\n"}, overdraft=turns)

    iterate()

    outline, head, base, history = fixer_calls(world.model)[2].results
    assert outline.endswith("2-2 | LIMIT = 1\n3-4 | def refund():")
    assert head == "app.py:3 | def refund():"
    assert "def pay" not in base
    uncommitted, committed = history.split("\n", 1)
    assert "lines 2-3" in uncommitted
    assert "line 4" in committed


@pytest.mark.parametrize("pushes", [True, False])
def test_a_secret_in_an_edited_file_stays_there_and_nowhere_else(world, faulty, iterate, pushes):
    line = f'key = "{TOKEN}"'
    turns = [
        use("read_file", path="app.py") + use("search", text="key") + use("run_checks"),
        edit(f"{bug('overdraft')}\n", f"{mended('overdraft')}\n"),
    ]
    pull = faulty(files={"app.py": f"{bug('overdraft')}\n{line}\n"}, overdraft=turns)
    world.configure(council=checks("tail -1 app.py; false", CHECK if pushes else "false"))

    iterate()

    assert ("applied" if pushes else "planned") in states(world.runs("iterate")[-1])
    assert line in world.github.read(SHOP, pull.head, "app.py")
    shown = [asked.text for asked in world.model.asked]
    shown += [c.body for c in (*pull.comments, *pull.inline, *world.jira.comments("PAY-1"))]
    assert TOKEN[4:] not in "".join([*shown, everything_kept(world)])
    assert os.environ["GITHUB_TOKEN"] not in everything_kept(world)


@pytest.mark.parametrize(
    ("trouble", "told"), [("sleep 60", "time limit"), ("yes | head -c 30000000; false", "y y y")]
)
def test_a_check_that_hangs_or_floods_fails_its_fix(world, faulty, iterate, trouble, told):
    pull = faulty("overdraft")
    check = f"if grep -q mended app.py; then {trouble}; fi"
    world.configure(council=checks(check), checks={"timeout": 3})
    head = pull.head

    said = iterate()

    assert told in said
    assert len(said) < 3_000
    assert (pull.head, states(world.runs("iterate")[0])) == (head, ["fix-failed"])
