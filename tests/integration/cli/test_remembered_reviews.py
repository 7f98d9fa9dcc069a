"""A local review goes on from the branch's last one."""

import json
import os

import pytest

from tests.support.model import approve, concern, error, report
from tests.support.reviewing import TOKEN
from tests.support.reviews import GUARDED, REFUND, division, finds, overdraft
from workers.wiring import Wiring


@pytest.fixture
def review(council_bot, repo, model, monkeypatch):
    """On a branch with an uncommitted refund.py. `model.asked` holds the last review's calls."""
    repo.commit({"README.md": "A shop.\n"})
    repo.branch("work")
    repo.write({"refund.py": REFUND})
    monkeypatch.chdir(repo.path)

    def run(*flags, form="json"):
        model.asked.clear()
        return council_bot("review", "--format", form, *flags)

    return run


def ids(result, key="findings"):
    return [finding["id"] for finding in result.json[key]]


def test_the_same_files_cost_nothing_from_the_work_tree_to_the_commit(review, repo, model):
    model.script = finds(overdraft())
    first, again = review(), review()
    assert (again.code, again.json["id"], model.asked) == (1, first.json["id"], [])
    assert first.json["usage"]["cost_usd"] > again.json["usage"]["cost_usd"] == 0
    assert "Cost: $0.00 this time" in review(form="text").out
    repo.git("add", "-A")
    assert (ids(review("--staged")), model.asked) == (ids(first), [])
    repo.commit({})
    assert (ids(review("--committed")), model.asked) == (ids(first), [])


def test_after_a_fix_the_report_reads_fixed_still_open_new(review, repo, model, council_bot):
    model.script = finds(overdraft(), division())
    fixed, still_open = ids(review())
    repo.write({"refund.py": GUARDED, "tax.py": "rate = 19\n"})
    model.script = finds(concern("tax.py", 1, "rate = 19", "It is a percentage."), fixed=[fixed])

    result = review(form="text")

    marks = ["Fixed\n", fixed, "Still open\n", still_open, "New\n", "tax.py:1"]
    report = result.out[result.out.index("Fixed\n") :]
    assert sorted(marks, key=report.index) == marks
    assert "return sum(order.balance" not in model.asked[0].shared  # only the edits were read
    last = council_bot("history", "--format=json").json[0]["id"]
    assert council_bot("show", last[:6]).out == result.out


def test_silence_resolves_nothing_but_fresh_starts_again(review, repo, model):
    model.script = finds(overdraft())
    first = review()
    model.script = approve
    repo.write({"refund.py": f"{REFUND}\nLIMIT = 5\n"})
    assert ids(review()) == ids(review("--preset", "quick")) == ids(first)
    assert (review("--fresh").code, len(model.asked)) == (0, 4)
    assert (review().code, model.asked) == (0, [])


def test_a_milder_review_never_covers_a_stricter_one(review, model):
    assert review("--no-model").code == review("--preset", "single").code == 0
    model.script = lambda asked: report([], vote="comment", confidence=0.3)
    assert review().code == 1
    model.script = approve
    held = review("--preset", "single")
    assert (held.code, "standard review" in held.json["reason"]) == (1, True)
    assert any("--fresh" in note for note in held.json["notes"])


def test_a_hook_without_a_model_does_not_stop_what_the_council_refused(review, model):
    model.script = finds(overdraft())
    assert [review().code, review("--no-model").code, review().code] == [1, 0, 1]


def test_an_outage_is_neither_reused_nor_held_against_the_analyzers(review, model):
    model.script = lambda asked: error(400)
    assert [review().code, review("--no-model").code] == [2, 0]
    model.script = approve
    assert (review().code, len(model.asked)) == (0, 4)


def test_the_same_files_with_another_history_are_scanned_again(review, repo, model):
    repo.commit({})
    assert review("--committed").code == 0
    repo.commit({"key.py": f'key = "{TOKEN}"\n'})
    repo.commit({"key.py": None})
    assert (review("--committed").code, model.asked) == (1, [])


def test_other_work_starts_without_the_findings(review, repo, model):
    repo.commit({})
    model.script = finds(overdraft())
    assert review().code == 1
    model.script = approve
    repo.git("branch", "-f", "main", "work")  # merged
    repo.write({"refund.py": f"{REFUND}\nLIMIT = 5\n"})
    assert ids(review()) == []


def test_a_rebase_keeps_the_findings_and_costs_nothing(review, repo, model):
    repo.commit({})
    model.script = finds(overdraft())
    first = review()
    repo.switch("main")
    repo.commit({"other.py": "x = 1\n"})
    repo.git("rebase", "main", "work")
    assert (ids(review()), model.asked) == (ids(first), [])


def test_remembered_text_holds_no_secret_and_has_a_limit(review, repo, model, monkeypatch):
    repo.write({"key.py": f'key = "{TOKEN}"\n'})
    stored = Wiring(os.environ, None).archive.load(review().json["id"])
    assert "key = " in stored.reading.uncommitted["key.py"].text
    assert TOKEN not in stored.model_dump_json()

    monkeypatch.setattr("council_bot.review.local.REMEMBERED_BYTES", 10)
    review("--fresh")
    repo.write({"refund.py": GUARDED})
    review()
    assert "return sum(order.balance" in model.asked[0].shared


@pytest.mark.parametrize("path", ["refund.py", "README.md"])
def test_a_commit_that_only_the_work_tree_undid_is_read_before_the_push(review, repo, model, path):
    repo.write({"refund.py": None})
    repo.commit({path: REFUND, "tax.py": "rate = 19\n"})
    repo.write({"refund.py": None, "README.md": "A shop.\n"})
    assert review().code == 0
    review("--committed")
    assert "return sum(order.balance" in model.asked[0].shared


def test_findings_follow_a_file_that_is_renamed_and_renamed_back(review, repo, model):
    repo.commit({})
    model.script = finds(overdraft())
    first = review()
    model.script = approve
    repo.git("mv", "refund.py", "refunds.py")
    assert ids(review()) == ids(first)
    repo.git("reset", "--hard")
    assert ids(review()) == ids(first)


@pytest.mark.parametrize("flags", [(), ("--no-model",)])
def test_only_its_tool_or_an_edit_fixes_a_sarif_finding(review, repo, tmp_path, flags):
    def scan(tool, *lines):
        places = [
            {"artifactLocation": {"uri": "refund.py"}, "region": {"startLine": n}} for n in lines
        ]
        results = [
            {"message": {"text": "Bad"}, "locations": [{"physicalLocation": p}]} for p in places
        ]
        runs = [{"tool": {"driver": {"name": tool}}, "results": results}]
        (tmp_path / "scan.sarif").write_text(json.dumps({"version": "2.1.0", "runs": runs}))
        return review(*flags, "--sarif", tmp_path / "scan.sarif")

    first, second = ids(scan("scan", 3, 8))
    without = review(*flags)
    assert (ids(without), ids(without, "dropped")) == ([first, second], [])
    assert any(
        "scan" in note and first in note and second in note for note in without.json["notes"]
    )
    assert ids(scan("other")) == [first, second]
    repo.write({"refund.py": REFUND.replace("order.save()", "order.store()")})
    assert ids(review(*flags)) == [second]
    clean = scan("scan")
    assert (ids(clean), ids(clean, "dropped")) == ([], [second])
