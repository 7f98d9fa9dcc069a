"""Finding past faults in real git histories."""

from datetime import UTC, datetime, timedelta

import pytest

from council_bot.backtest import cases
from council_bot.backtest.cases import find_cases, trace_fix
from council_bot.backtest.fixes import Bug
from council_bot.backtest.tracing import LeftOut, Why
from council_bot.errors import ConfigError
from integrations.git.history import open_history
from tests.support import repos
from tests.support.repos import Repo

START = datetime(2024, 1, 1, tzinfo=UTC)
FAULTY = "def refund(order):\n    amount = order.total + order.fee\n    return pay(amount, 'EUR')\n"
FIXED = FAULTY.replace("+", "-")


@pytest.fixture
def on_day(monkeypatch):
    def on_day(day):
        date = (START + timedelta(days=day)).isoformat()
        monkeypatch.setitem(repos.SETTINGS, "GIT_COMMITTER_DATE", date)

    on_day(0)
    return on_day


@pytest.fixture
def repo(tmp_path, on_day):
    repo = Repo(tmp_path / "shop")
    repo.commit({"main.py": "start(1)\n"}, "Begin")
    return repo


@pytest.fixture
def fault(repo):
    return repo.commit({"pay.py": FAULTY}, "Add refunds")


def find(path, **options):
    return find_cases(open_history(path), **{"since": START, "limit": 20, "controls": 0} | options)


def pairs(found):
    return [(case.change.commit, case.fix and case.fix.commit) for case in found.cases]


def reasons(found):
    return [Why(each.why) for each in found.left_out]


def merge(repo, branch, message, into="main"):
    repo.switch(into)
    repo.git("merge", "-q", "--no-ff", "-m", message, branch)
    return repo.git("rev-parse", "HEAD")


def test_a_fix_is_traced_past_layout_comments_renames_and_moves(repo, fault):
    text = FAULTY.replace("    ", "\t")
    repo.commit({"pay.py": text}, "Use tabs")
    text = text.replace("fee", "fee  # in cents")
    repo.commit({"pay.py": text}, "Explain the unit")
    repo.commit({"pay.py": None, 'bä "ck".py': text}, "Rename the module")
    repo.commit({'bä "ck".py': "keep(1)\n", "main.py": f"start(1)\n{text}"}, "Gather the code")
    fix = repo.commit({"main.py": f"start(1)\n{text.replace('+', '-')}"}, "Fix the refund's fee")

    [case] = find(repo.path).cases

    assert (case.change.commit, case.paths, case.lines) == (fault, ("pay.py",), 3)
    for fact in (fix[:10], "Fix the refund's fee", "main.py, line 3"):
        assert fact in case.evidence
    assert case.sign == "message" and "wrote all" in case.evidence


def test_a_fix_may_rename_its_file(repo, fault):
    fix = repo.commit({"pay.py": None, "refund.py": FIXED}, "fix: subtract the fee")
    assert pairs(find(repo.path)) == [(fault, fix)]


def test_listed_commits_are_looked_past(repo, fault):
    sweep = repo.commit({"pay.py": FAULTY.replace("order", "sale")}, "Speak of sales")
    listed = f"\ufeff{sweep.upper()}\r\n# Gone:\r\n{'a' * 40}\r\nnonsense\r\n"
    repo.commit({".git-blame-ignore-revs": listed})
    fix = repo.commit({"pay.py": FIXED.replace("order", "sale")}, "Fix the fee")
    assert pairs(find(repo.path)) == [(fault, fix)]


def test_a_merged_pull_request_is_one_change_even_on_a_lasting_branch(repo):
    base = repo.git("rev-parse", "HEAD")
    repo.branch("stable")
    repo.branch("refunds")
    repo.commit({"pay.py": "def refund(order):\n    oops()\n"}, "Start refunds")
    head = repo.commit({"pay.py": FAULTY}, "Fix my slip")
    fault = merge(repo, "refunds", "Merge pull request #7 from ann/refunds\n\nRefunds", "stable")
    merge(repo, "stable", "Merge branch 'stable'")
    repo.branch("fee")
    inner = repo.commit({"pay.py": FIXED}, "Subtract")
    fix = merge(repo, "fee", "Merge branch 'fee'\n\nFix the fee\n\nSee merge request a/shop!8")

    found = find(repo.path)

    assert (pairs(found), found.left_out) == ([(fault, fix)], ())
    [case] = found.cases
    assert (case.change.base, case.change.head, case.change.pull) == (base, head, 7)
    repo.git("clone", "-q", "--bare", ".", "../bare.git")
    history = open_history(repo.path.parent / "bare.git", fix)
    assert trace_fix(history, inner, "PAY-3").change == case.change
    assert trace_fix(history, "f" * 40, "PAY-3") == LeftOut(commit="f" * 40, why=Why.UNKNOWN.value)


@pytest.mark.parametrize(
    ("message", "files", "sign"),
    [
        ('Revert "Add refunds"\n\nThis reverts commit {}.', {"pay.py": None}, "revert"),
        (
            'Check orders\n\nFixes: {:.12} ("Add refunds")',
            {"pay.py": f"check()\n{FAULTY}"},
            "trailer",
        ),
        ("pay-3 Subtract the fee", {"pay.py": FIXED}, "ticket"),
        ("Subtract the fee (#8)", {"pay.py": FIXED}, "ticket"),
        ("PAY-30 Subtract the fee\n\nUnlike PAY-3.", {"pay.py": FIXED}, None),
        ("Add a prefix to fixtures", {"pay.py": FIXED}, None),
    ],
)
def test_what_counts_as_a_fix(repo, fault, message, files, sign):
    repo.commit(files, message.format(fault))
    found = find(repo.path, bugs=[Bug(key="PAY-3", pulls=(8,))])
    assert [(c.change.commit, c.sign) for c in found.cases] == ([(fault, sign)] if sign else [])


@pytest.mark.parametrize(
    ("message", "files", "why"),
    [
        ("Fix a typo", {"pay.py": FIXED}, Why.COSMETIC),
        ("Fix lint errors", {"pay.py": FIXED}, Why.COSMETIC),
        ("Fix it", {"tests/test_pay.py": "x = 1\n", "README.md": "Hi\n"}, Why.NO_CODE),
        ("Fix it", {"pay.py": FAULTY.replace("'", '"') + "# Note\n"}, Why.NO_CODE),
        ("Fix it", {"pay.py": FAULTY.replace("pay(", "pay(\n        ")}, Why.NO_CODE),
        ("Fix it", {"pay.py": FAULTY.replace("amount", "due")}, Why.NO_CODE),
        ("Fix it", {"pay.py": f"check()\n{FAULTY}"}, Why.ONLY_ADDS),
        ("Fix it", {"pay.py": FIXED + "more()\n" * 60}, Why.LARGE_FIX),
        ("Fix it", {"main.py": "start(2)\n"}, Why.ROOT),
    ],
)
def test_a_doubtful_fix_is_left_out_with_its_reason(repo, fault, message, files, why):
    fix = repo.commit(files, message)
    found = find(repo.path)
    assert (found.cases, found.left_out) == ((), (LeftOut(commit=fix, why=why.value),))


@pytest.mark.parametrize(
    ("between", "day", "why"),
    [
        (FAULTY.replace("amount =", "amount: int ="), 1, Why.OLDER),
        (FAULTY.replace("'EUR'", "order.currency"), 40, Why.SURROUNDED),
        (FAULTY, 400, Why.UNPROVEN),
    ],
)
def test_later_edits_and_age_raise_doubt(repo, fault, on_day, between, day, why):
    repo.commit({"pay.py": between})
    on_day(day)
    repo.commit({"pay.py": between.replace("+", "-")}, "Fix the fee")
    assert reasons(find(repo.path)) == [why]


def test_an_edit_that_the_fix_undoes_is_the_fault(repo, on_day):
    repo.commit({"pay.py": FIXED}, "Add refunds")
    fault = repo.commit({"pay.py": FAULTY}, "Rework the fee")
    on_day(90)
    fix = repo.commit({"pay.py": FIXED}, "Fix the fee")
    assert pairs(find(repo.path)) == [(fault, fix)]


def test_two_writers_or_an_import_give_no_case(repo, fault):
    repo.commit({"tax.py": "rate = 0.2\n"})
    repo.commit({"tax.py": "rate = 0.19\n", "pay.py": FIXED}, "Fix sums")
    rows = "".join(f"row({n})\n" for n in range(3001))
    repo.commit({"old.py": rows}, "Import the old shop")
    repo.commit({"old.py": rows.replace("row(7)", "row(-7)")}, "Fix a row")
    assert reasons(find(repo.path)) == [Why.HUGE, Why.SEVERAL]


def test_controls_are_of_like_size_and_untouched_by_any_fix(repo, fault, on_day):
    repo.commit({"tax.py": "def tax(order):\n    rate = 0.2\n    return rate\n"})
    repo.commit({"large.py": "".join(f"row({n})\n" for n in range(200))})
    repo.commit({"docs/pay.md": "a\nb\nc\n"})
    clean = repo.commit({"ship.py": "def ship(order):\n    send(order)\n"})
    on_day(1)
    repo.commit(
        {"tax.py": "def tax(order):\n    check()\n    rate = 0.2\n    return rate\n"}, "Fix"
    )
    on_day(3)
    fix = repo.commit({"pay.py": FIXED}, "Fix the fee")

    found = find(repo.path, since=START + timedelta(days=2), controls=2)

    assert pairs(found) == [(fault, fix), (clean, None)]
    assert found.notes[0].startswith("Controls found: 1 of 2.")


def test_the_limit_keeps_the_newest_fixes_and_a_change_counts_once(repo, fault):
    other = repo.commit({"tax.py": "rate = 0.2\n"})
    oldest = repo.commit({"tax.py": "rate = 0.19\n"}, "Fix the rate")
    repo.commit({"pay.py": FIXED}, "Fix the fee")
    newest = repo.commit({"pay.py": FIXED.replace("EUR", "USD")}, "Fix the currency")
    found, first = find(repo.path), find(repo.path, limit=1)
    assert (pairs(found), reasons(found)) == ([(fault, newest), (other, oldest)], [Why.REPEATED])
    assert pairs(first) == [(fault, newest)]
    assert "not traced: 2." in first.notes[0]


def test_a_shallow_clone_says_how_to_deepen_it(repo, fault):
    repo.commit({"pay.py": FIXED}, "Fix the fee")
    repo.git("clone", "-q", "--depth=2", repo.path.as_uri(), "../shallow")
    found = find(repo.path.parent / "shallow")
    assert (reasons(found), found.notes[0]) == ([Why.SHALLOW], cases.SHALLOW)


def test_a_missing_blob_costs_only_its_own_case(repo, fault):
    fix = repo.commit({"pay.py": FIXED}, "Fix the fee")
    repo.commit({"tax.py": "rate = 0.2\n"})
    blob = repo.git("rev-parse", "HEAD:tax.py")
    repo.commit({"a.py": "first()\n", "tax.py": "rate = 0.19\n"}, "Fix the rate")
    (repo.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    found = find(repo.path)
    assert (pairs(found), reasons(found)) == ([(fault, fix)], [Why.MISSING])
    assert found.notes == (cases.PARTIAL,)


def test_no_fixes_no_commits_and_no_repository_are_explained(repo, tmp_path):
    note = find(repo.path).notes[0]
    assert "2024-01-01" in note and "Fixes:" in note
    with pytest.raises(ConfigError, match="no commit"):
        open_history(Repo(tmp_path / "empty").path)
    with pytest.raises(ConfigError, match="`git init`"):
        open_history(tmp_path)


def test_the_repository_runs_no_program_and_stays_as_it_is(repo, fault, tmp_path):
    files = {"pay.py": FIXED, ".gitattributes": "* diff=own filter=own\n"}
    fix = repo.commit(files, "Fix the fee")
    for key in ("diff.own.textconv", "diff.external", "filter.own.clean", "core.fsmonitor"):
        repo.git("config", key, f"touch {tmp_path}/ran; cat")
    repo.git("config", "blame.ignoreRevsFile", "absent")
    repo.write({"pay.py": "unsaved\n"})

    def state():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before = state()
    assert pairs(find(repo.path, controls=1)) == [(fault, fix)]
    assert state() == before


MERGES = {
    "GitHub": "Merge pull request #{n} from ann/{branch}\n\n{title}",
    "Gitea": "Merge pull request '{title}' (#{n}) from {branch} into main\n\nReviewed-on: x",
    "GitLab": "Merge branch '{branch}' into 'main'\n\n{title}\n\nSee merge request a/shop!{n}",
    "Bitbucket": "Merged in {branch} (pull request #{n})\n\n{title}\n\nApproved-by: Ann",
    "Data Center": "Pull request #{n}: {title}\n\nMerge in A/shop from {branch} to main",
}
WAYS = [
    *((form, "--no-ff") for form in MERGES.values()),
    *((MERGES[forge], "--squash") for forge in ("Bitbucket", "Data Center")),
    ("{title} (#{n})", "--squash"),
]


@pytest.mark.parametrize("target", ["main", "develop"])
@pytest.mark.parametrize(("form", "how"), WAYS)
def test_each_way_of_merging_gives_the_same_case(repo, form, how, target):
    repo.branch("develop")
    pulls = [
        ("release-refunds", "Add refunds", {"pay.py": FAULTY}),
        ("work", "docs: fix the start", {"main.py": "start(2)\n"}),
        ("1234", "Fix the fee", {"pay.py": FIXED}),
    ]
    merged = []
    for n, (branch, title, files) in enumerate(pulls, 1):
        repo.branch(branch, target)
        repo.commit(files, "Work")
        repo.switch(target)
        repo.git("merge", "-q", "--no-commit", how, branch)
        merged.append(repo.commit({}, form.format(n=n, branch=branch, title=title)))
    if target != "main":
        release = form if form in MERGES.values() else MERGES["GitHub"]
        merge(repo, target, release.format(n=9, branch=target, title="Release"))

    found = find(repo.path)

    assert (pairs(found), found.cases[0].change.pull) == ([(merged[0], merged[2])], 1)
    assert reasons(found) == [Why.COSMETIC]
