"""`backtest` on a history with planted bugs. `test_golden.py` has the words of its report."""

import os
import re
import signal
import threading
from dataclasses import replace

import pytest

from council_bot.backtest.report import conclusions, forecast, total_cost
from council_bot.backtest.results import Backtest, Comparison, comparisons
from council_bot.reports.words import dollars
from tests.support.model import approve, error, hang, report, use
from tests.support.planted import BUGS, EMPTY, council, module, module_in, raised
from tests.support.reviewing import TOKEN, asked_of, command_process
from workers.wiring import Wiring

SINGLE = ("--preset", "single")
FAULTS_ONLY = (*SINGLE, "--controls", 0)
FIGURES = ("preset", "faults", "caught", "controls", "controls_blocked")


@pytest.fixture
def backtest(council_bot, planted, model):
    model.script = council

    def run(*flags, form="json"):
        return council_bot("backtest", planted.repo.path, *flags, "--format", form)

    return run


def figures(document):
    return [tuple(preset[key] for key in FIGURES) for preset in document["presets"]]


def flowing(text):
    return " ".join(text.split())


def stored(name):
    return Backtest.model_validate_json(Wiring(os.environ).backtests().recall(name))


def on_disk(repo):
    return {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()}


def test_planted_bugs_give_the_exact_report(backtest, planted, model, council_bot):
    planted.repo.write({"notes.txt": "mine\n", **module("mean", "return 0")})
    before = on_disk(planted.repo)
    result = backtest("--preset", "standard", *SINGLE)
    found = result.json

    assert (result.code, found["schema"], found["left_out"]) == (0, 1, [])
    assert {planted.name_of(c): (c["kind"], c["fix"]) for c in found["cases"]} == {
        **{name: ("fault", fix) for name, fix in planted.fixes.items()},
        **dict.fromkeys(["first", "count", "top"], ("control", None)),
    }
    assert planted.results(found, "caught") == {
        "mean": [True, True],
        "page": [True, False],
        "tax": [False, False],
        **{name: [None, None] for name in ("first", "count", "top")},
    }
    assert planted.results(found, "decision")["top"] == ["changes_requested", "approved"]
    assert figures(found) == [("standard", 3, 2, 3, 1), ("single", 3, 1, 3, 0)]
    assert found["presets"][0]["caught_interval"] == [0.208, 0.939]
    assert len(asked_of(model, "judge")) == 5  # a review without findings needs no judge
    assert "[12/12]" in result.err
    assert on_disk(planted.repo) == before

    runs, catches = (planted.results(found, key)["mean"][0] for key in ("run", "finding"))
    [finding] = council_bot("show", runs, "--format", "json").json["findings"]
    assert (finding["id"], finding["content"]) == (catches, EMPTY)
    assert council_bot("history", "--format", "json").json == []  # what trends and digest read

    model.asked.clear()
    text = flowing(backtest("--resume", found["id"], form="text").out)
    assert model.asked == []
    rows = [
        "standard single",
        "2 of 3 1 of 3",
        "21% to 94% 6% to 79%",
        "1 of 3 0 of 3",
        "6% to 79% 0% to 56%",
        "0.7 0.3",
    ]
    assert re.search(".*".join(rows), text)
    [pair] = comparisons(stored(found["id"]))
    assert pair == Comparison("standard", "single", faults=3, only_first=1, only_second=0)
    assert pair.may_be_chance and all(preset["small_sample"] for preset in found["presets"])
    compared, small_sample = conclusions(stored(found["id"]))
    assert compared in text and small_sample in text
    assert "model-judged" in text
    assert "interrupted" not in text


@pytest.mark.parametrize(("fail_on", "blocked"), [("reviewed", 3), ("changes_requested", 0)])
def test_a_control_is_blocked_whenever_its_status_would_be_red(
    backtest, model, configure, fail_on, blocked
):
    configure(council={"fail_on": fail_on})
    model.script = lambda asked: report(confidence=0.4)
    found = backtest(*SINGLE).json
    assert {r["decision"] for case in found["cases"] for r in case["results"]} == {"reviewed"}
    assert figures(found) == [("single", 3, 0, 3, blocked)]
    assert backtest("--resume", found["id"], form="text").code == 0


def test_a_dry_run_needs_no_key_and_its_cases_can_then_be_run(backtest, model, monkeypatch):
    with monkeypatch.context() as without:
        without.delenv("ANTHROPIC_API_KEY")
        text = flowing(backtest("--dry-run", form="text").out)
        plan = stored(re.search(r"--resume (\w+)", text)[1])
        assert (len(plan.pending), plan.presets, plan.most_usd) == (6, ["standard"], 30)
        most, estimate = forecast(plan)
        assert most in text and "$30.00" in most and "$100.00" in most
        assert estimate in text and dollars(plan.first_rounds_usd) in estimate
        planned = backtest("--dry-run", *FAULTS_ONLY, "--max-usd", 7).json
        assert (planned["most_usd"], [c["results"] for c in planned["cases"]]) == (7, [[]] * 3)
        refused = backtest()
        assert (refused.code, model.asked) == (2, [])
        assert "--dry-run" in refused.err
    assert figures(backtest("--resume", planned["id"]).json) == [("single", 3, 1, 0, 0)]


def test_a_dry_run_says_which_limit_may_stop_it_and_keeps_its_estimate(backtest, planted):
    planned = backtest("--dry-run", *FAULTS_ONLY, "--max-usd", 0.01).json
    again = ("--resume", planned["id"], "--dry-run")
    text = flowing(backtest(*again, form="text").out)
    most, _, too_little = forecast(stored(planned["id"]))
    assert most in text and "$0.01 (--max-usd)" in most
    assert too_little in text and "--max-usd" in too_little

    fewer = backtest(*again, f"--overrule={planted.changes['tax']}=ignore").json
    assert fewer["first_rounds_usd"] == pytest.approx(planned["first_rounds_usd"] * 2 / 3, abs=1e-5)


def test_a_year_without_faults_names_the_date_that_finds_them(backtest):
    text = flowing(backtest("--dry-run", "--since", "2999-01-01", form="text").out)
    advice = re.search(r"not used: 3\. .* `--since (\S+)`\.$", text)
    found = backtest("--dry-run", *FAULTS_ONLY, "--since", advice[1]).json
    assert (len(found["cases"]), found["notes"]) == (3, [])


def test_a_path_inside_the_clone_is_said_to_be_no_filter(council_bot, planted):
    def planned(path, form):
        return council_bot("backtest", path, "--dry-run", "--limit", 1, "--format", form)

    top, inside = planted.repo.path, planted.repo.path / "shop"
    [note] = set(planned(inside, "json").json["notes"]) - set(planned(top, "json").json["notes"])
    assert note in flowing(planned(inside, "text").out)


def test_a_person_overrules_the_judge_and_can_undo_it(backtest, planted, model):
    name = backtest(*SINGLE).json["id"]
    model.asked.clear()

    def ruled(form="json", **answers):
        flags = [f"--overrule={planted.changes[n][:7]}{said}" for n, said in answers.items()]
        return backtest("--resume", name, *flags, form=form)

    changed = ruled(tax=":single=Caught", page="=ignore", top="=ignore").json
    assert figures(changed) == [("single", 2, 2, 2, 0)]
    overruled = conclusions(stored(name))[-1]
    assert "3 cases" in overruled and overruled in ruled(form="html").out
    assert figures(ruled(tax="=undo", page="=undo", mean="=missed").json) == [
        ("single", 3, 0, 2, 0)
    ]
    for wrong, message in {"=caught": "is a control", "=yes": "cannot be read"}.items():
        assert message in ruled(first=wrong).err
    assert model.asked == []


def test_an_incomplete_review_is_no_miss_and_a_resume_asks_only_the_silent(
    backtest, planted, model
):
    silent = {("page", "generalist"), ("tax", "judge"), ("top", "generalist")}
    model.script = lambda a: error(400) if (module_in(a), a.role) in silent else council(a)
    first = backtest(*SINGLE)
    assert (first.code, figures(first.json)) == (0, [("single", 1, 1, 2, 0)])
    assert planted.results(first.json, "caught")["page"] == [None]

    model.script = council
    model.asked.clear()
    assert figures(backtest("--resume", first.json["id"]).json) == [("single", 3, 1, 3, 0)]
    assert {(module_in(asked), asked.role) for asked in model.asked} == silent


def test_a_council_with_a_silent_member_can_catch_but_not_miss(backtest, planted, model):
    model.script = lambda a: error(400) if a.role == "test-strategist" else council(a)
    found = backtest("--controls", 0).json
    assert planted.results(found, "caught") == {"mean": [True], "page": [True], "tax": [None]}


def test_a_catch_must_name_a_finding_of_the_review(backtest, planted, model):
    invented = use("judge", caught=True, finding="F-000000", explanation="")
    model.script = lambda asked: invented if asked.role == "judge" else council(asked)
    found = backtest(*FAULTS_ONLY).json
    assert planted.results(found, "caught") == {"mean": [None], "page": [False], "tax": [None]}


def test_with_a_wrong_key_it_could_not_run(backtest, model):
    model.script = lambda asked: error(401)
    result = backtest(*FAULTS_ONLY)
    assert (result.code, figures(result.json)) == (2, [("single", 0, 0, 0, 0)])
    last = result.err.splitlines()[-1]
    assert last.startswith("error: ") and "HTTP 401" in last


@pytest.mark.parametrize("cap", [0, 0.5, 1.1])
def test_the_cap_is_never_passed_and_a_higher_one_finishes_the_rest(
    backtest, model, configure, cap
):
    prices = {"claude-sonnet-5-5": {"input": 0, "output": 10}}
    configure(sandbox="none", prices=prices, limits={"usd_per_run": 0.5})

    def costly(asked):
        return replace(council(asked), output_tokens=asked.body["max_tokens"])

    def billed():
        return sum(asked.usage["output_tokens"] for asked in model.asked) * 10 / 1e6

    model.script = costly
    result = backtest(*SINGLE, "--max-usd", cap)
    assert (result.code, "Raise --max-usd" in result.err) == (0, True)
    assert cap - 0.2 < billed() <= cap
    assert result.json["cost_usd"] == pytest.approx(billed())

    text = flowing(backtest("--resume", result.json["id"], "--dry-run", form="text").out)
    stopped = stored(result.json["id"])
    assert (stopped.stopped_at, stopped.interruptions) == ("cap", 0)
    why = conclusions(stopped)[0]
    assert why in text and f"${cap:.2f}" in why
    assert f"--resume {result.json['id']} --max-usd AMOUNT" in text
    assert "sample of 0" not in text
    page = backtest("--resume", result.json["id"], "--dry-run", form="html").out
    assert f"--resume {result.json['id']} --max-usd AMOUNT</code>" in page
    cost = total_cost(stopped)
    assert f"${billed():.2f}" in cost and cost in text and cost in page

    whole = backtest("--resume", result.json["id"], "--max-usd", 9).json
    assert figures(whole) == [("single", 3, 1, 3, 0)]
    calls = [(module_in(asked), asked.role) for asked in model.asked]
    assert len(calls) == len(set(calls))


def test_the_daily_limit_holds_too(backtest, model, configure):
    configure(sandbox="none", limits={"usd_per_day": 0.01})
    result = backtest(*SINGLE, "--max-usd", 50)
    assert (result.code, model.asked, result.json["unfinished"]) == (0, [], 6)
    stopped = stored(result.json["id"])
    warning = forecast(stopped)[-1]
    assert warning in flowing(result.err) and "$0.01 (limits.usd_per_day)" in warning
    text = flowing(backtest("--resume", result.json["id"], "--dry-run", form="text").out)
    why = conclusions(stopped)[0]
    assert stopped.stopped_at == "day" and why in text and "limits.usd_per_day" in why


def test_cases_run_side_by_side(backtest, model):
    all_there = threading.Barrier(3, timeout=60)

    def script(asked):
        if asked.role == "generalist":
            all_there.wait()
        return council(asked)

    model.script = script
    assert figures(backtest(*FAULTS_ONLY).json) == [("single", 3, 1, 0, 0)]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_backtest_resumes_without_paying_twice(backtest, planted, model, how):
    waiting = threading.Event()

    def script(asked):
        if (module_in(asked), asked.role) != ("mean", "judge"):
            return council(asked)
        waiting.set()
        return hang()

    model.script = script
    with command_process("backtest", planted.repo.path, *FAULTS_ONLY) as process:
        said = ""
        while "[2/3]" not in said:
            line = process.stderr.readline()
            assert line, said
            said += line
        name = re.search(r"Backtest (\w+)\.", said)[1]
        assert waiting.wait(60)
        second = backtest("--resume", name)
        assert second.code == 2 and f"backtest {name}" in second.err
        process.send_signal(how)
        rest = process.stderr.read()
        process.wait()
    assert how == signal.SIGKILL or f"backtest --resume {name}" in rest
    assert ("Stopped by SIGTERM" in rest) == (how == signal.SIGTERM)

    model.script = council
    model.asked.clear()
    found = backtest("--resume", name).json
    assert [(module_in(asked), asked.role) for asked in model.asked] == [("mean", "judge")]
    assert figures(found) == [("single", 3, 1, 0, 0)]
    costs = planted.results(found, "cost_usd")
    assert costs["mean"][0] > costs["tax"][0] + 0.03  # the lost call counts against the cap
    assert stored(name).interruptions == 1
    text = flowing(backtest("--resume", name, form="text").out)
    assert conclusions(stored(name))[-1] in text and "interrupted" in text


def test_the_page_is_one_file_with_text_escaped_and_secrets_masked(backtest, planted, model):
    tag = "<script>alert(1)</script>"
    title = f"Fix a crash {tag}".ljust(175, ".") + f" {TOKEN}"  # a cut at 200 would halve it
    repo = planted.repo
    repo.commit(module("size", "return size / len(values)"), f"Add {tag} {TOKEN}")
    repo.commit(module("size", f'return size  # "{tag}" {TOKEN}'), title)

    def script(asked):
        if "shop/size.py" in asked.shared:
            return approve(asked)
        if (module_in(asked), asked.role) == ("mean", "generalist"):
            return raised("mean", f"{EMPTY} {tag} \x1b[2J {TOKEN}")
        return council(asked)

    model.script = script
    first = backtest(*FAULTS_ONLY)
    page, text = (backtest("--resume", first.json["id"], form=f).out for f in ("html", "text"))
    assert not [said for said in (first.out, first.err, page, text) if TOKEN[:16] in said]
    assert "\x1b" not in page + text
    assert page.count("&lt;script&gt;") >= 4
    assert not re.search(r'<script|<link|<img|src=|href="[^#]', page)
    assert EMPTY in page
    assert BUGS["mean"][2] in page


def test_a_history_without_fixes_says_so(council_bot, repo, model):
    repo.commit({"a.py": "x = 1\n"})
    for form in ("text", "html"):
        result = council_bot("backtest", repo.path, "--format", form)
        assert (result.code, "Fixes:" in result.out) == (0, True)  # the trailer that marks a fix
        assert "--since" in result.out and "council-bot review COMMIT" in flowing(result.out)


def test_bad_flags_get_a_message_and_cost_nothing(backtest, model):
    name = backtest("--dry-run").json["id"]
    for flags, message in {
        ("--since", "last week"): "is no date",
        ("--preset", "singel"): "single",
        ("--max-usd", "inf"): "is no amount",
        ("--resume", "nothing"): "No backtest has the id",
        ("--resume", name, *SINGLE): "began with another --preset",
        ("--resume", name, "--overrule", "0000000=caught"): "No case has a commit",
        ("--overrule", "abcdef1=caught"): "Add --resume",
    }.items():
        result = backtest(*flags)
        assert (result.code, result.out, message in result.err) == (2, "", True), result.err
    assert model.asked == []


def test_a_backtest_of_a_newer_version_is_refused(backtest):
    name, store = backtest("--dry-run").json["id"], Wiring(os.environ).backtests()
    store.remember(name, store.recall(name).replace('"format":1', '"format":2', 1))
    assert "upgrade council-bot" in backtest("--resume", name).err


def test_the_work_of_a_bug_ticket_is_a_fix(council_bot, world, repo):
    repo.commit({"README.md": "# shop\n"})
    fault = repo.commit(module("mean", BUGS["mean"][1]), "Add the mean price")
    repo.commit(module("mean", BUGS["mean"][2]), "PAY-7 Allow an empty cart")
    world.jira.add_ticket("PAY-7", "The cart crashes").fields["issuetype"] = {"name": "Bug"}
    [case] = council_bot("backtest", repo.path, "--dry-run", "--format", "json").json["cases"]
    assert (case["commit"], "PAY-7" in case["evidence"]) == (fault, True)
