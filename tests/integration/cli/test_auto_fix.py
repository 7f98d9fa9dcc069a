import pytest

from tests.support.fixing import checks
from tests.support.model import concern
from tests.support.reviews import finds
from tests.support.world import SHOP

COMPILES = "python3 -m compileall -qf ."
UNUSED = "import json\nx = 1\n"


def states(result):
    return sorted(fix["state"] for fix in result.json["fixes"])


@pytest.fixture
def auto_fix(council_bot, repo, configure):
    configure(sandbox="none", council=checks(COMPILES))

    def run(files, flag="--auto-fix", model=False):
        if files:
            repo.commit(files)
        return council_bot(
            "review", repo.path, flag, "--format=json", *["--no-model"] * (not model)
        )

    return run


@pytest.mark.parametrize(
    ("category", "confidence", "state"),
    [
        *((name, 0.85, "applied") for name in ("format", "imports", "types", "null-check")),
        ("types", 0.84, "skipped"),
        ("bug", 0.99, "skipped"),
    ],
)
def test_only_confident_mechanical_replacements_are_applied(
    auto_fix, repo, model, category, confidence, state
):
    found = concern("a.py", 1, "x = 1", "It lacks a type.", "info", category, confidence)
    model.script = finds(found | {"replacement": "x: int = 1"})
    result = auto_fix({"a.py": "x = 1\n"}, model=True)
    assert states(result) == [state]
    assert ((repo.path / "a.py").read_text() == "x: int = 1\n") == (state == "applied")
    assert "fixer" not in [asked.role for asked in model.asked]


def test_a_finding_that_was_just_fixed_gets_no_advice(council_bot, auto_fix, repo):
    repo.commit({"a.py": UNUSED})
    printed = " ".join(council_bot("review", repo.path, "--auto-fix", "--no-model").out.split())
    assert ("fixed since" in printed, "Delete line" in printed) == (True, False)


def test_a_failing_fix_and_a_skipped_path_are_left_and_the_rest_lands(auto_fix, repo, configure):
    configure(
        sandbox="none", council=checks(f"grep json needed.py && {COMPILES}", skip_patterns=["old/"])
    )
    names = ("needed.py", "old/a.py", "free.py")
    result = auto_fix(dict.fromkeys(names, UNUSED))
    assert states(result) == ["applied", "fix-failed", "skipped"]
    assert [(repo.path / name).read_text() for name in names] == [UNUSED, UNUSED, "x = 1\n"]
    assert all(fix["finding"].startswith("F-") and fix["why"] for fix in result.json["fixes"])


def test_two_fixes_on_the_same_lines_are_not_both_applied(auto_fix, repo, model):
    first = concern("a.py", 2, "x=f(y)", "Spaces are missing.", "info", "format", 0.9)
    second = concern("a.py", 2, "x=f(y)", "An absent value crashes it.", "warning", "null-check")
    model.script = finds(
        first | {"replacement": "x = f(y)"}, second | {"replacement": "x=y and f(y)"}
    )
    result = auto_fix({"a.py": "f = y = 0\nx=f(y)\n"}, model=True)
    assert states(result) == ["applied", "skipped"]
    fixes = {fix["state"]: fix for fix in result.json["fixes"]}
    assert fixes["applied"]["finding"] in fixes["skipped"]["why"]
    assert (repo.path / "a.py").read_text() == "f = y = 0\nx=y and f(y)\n"


def test_uncommitted_edits_the_index_and_the_file_mode_are_kept(auto_fix, repo):
    repo.commit({"a.py": UNUSED, "b.txt": "committed\n"})
    repo.write({"a.py": UNUSED + "staged = 1\n"})
    repo.git("add", "a.py")
    repo.write({"a.py": UNUSED + "unstaged = 1\n", "b.txt": "edited\n", "new.txt": "untracked\n"})
    (repo.path / "a.py").chmod(0o750)
    index, head = (repo.path / ".git/index").read_bytes(), repo.git("rev-parse", "HEAD")

    assert states(auto_fix({})) == ["applied"]

    files = {path.name: path.read_text() for path in repo.path.iterdir() if path.name != ".git"}
    assert files == {"a.py": "x = 1\nunstaged = 1\n", "b.txt": "edited\n", "new.txt": "untracked\n"}
    assert (repo.path / "a.py").stat().st_mode & 0o777 == 0o750
    assert ((repo.path / ".git/index").read_bytes(), repo.git("rev-parse", "HEAD")) == (index, head)


def test_a_file_saved_while_the_checks_run_is_not_overwritten(auto_fix, repo, configure):
    save = f"grep -q json b.py || echo 'mine = 1' > {repo.path}/b.py"
    configure(sandbox="none", council=checks(f"{save}; {COMPILES}"))
    names = ("a.py", "b.py", "c.py")
    result = auto_fix(dict.fromkeys(names, UNUSED))
    assert states(result) == ["planned"] * 3
    assert "b.py was edited" in result.out
    assert [(repo.path / name).read_text() for name in names] == [UNUSED, "mine = 1\n", UNUSED]


@pytest.mark.parametrize(
    "saved",
    [
        b"a = 0\r\n%s\r\nb = 2\r\n",
        b"a = 0\n%s\r\nb = 2\n",
        b"\xef\xbb\xbf%s\n",
        b"# coding: latin-1\n# caf\xe9\n%s\n",
        b"a = 0\r\n%s",
    ],
    ids=["crlf", "mixed", "bom", "latin-1", "no-final-newline"],
)
def test_line_endings_and_encoding_stay_as_they_were(auto_fix, repo, model, saved):
    found = concern("a.py", 1, "x=1", "Spaces are missing.", "info", "format", replacement="x = 1")
    model.script = finds(found)
    auto_fix({"a.py": saved % b"x=1"}, model=True)
    assert (repo.path / "a.py").read_bytes() == saved % b"x = 1"


@pytest.mark.parametrize(
    ("sections", "state", "note"),
    [
        ({"council": checks()}, "applied", "untested"),
        ({"sandbox": ["no-such-wrapper"]}, "planned", "not on PATH"),
        ({"checks": {"setup": "false"}}, "planned", "checks.setup"),
    ],
)
def test_a_fix_that_cannot_be_checked_says_so(auto_fix, repo, configure, sections, state, note):
    configure(**{"sandbox": "none", "council": checks(COMPILES)} | sections)
    result = auto_fix({"a.py": UNUSED})
    assert states(result) == [state]
    assert note in " ".join(result.json["notes"])
    assert ((repo.path / "a.py").read_text() == UNUSED) == (state == "planned")


def test_a_dry_run_shows_the_diff_and_changes_nothing(auto_fix, repo):
    result = auto_fix({"a.py": UNUSED}, "--fix-dry-run")
    assert states(result) == ["planned"]
    assert "-import json" in result.err
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("flags", "state"),
    [
        ("--auto-fix", "planned"),
        ("--fix-dry-run --post", "planned"),
        ("--auto-fix --post", "applied"),
    ],
)
def test_on_a_pull_request_it_pushes_only_with_post(world, council_bot, flags, state):
    world.configure(council=checks(COMPILES))
    pull = world.pull("PAY-1", {"a.py": UNUSED})
    result = council_bot("review", pull.url, "--no-model", "--format=json", *flags.split())
    assert states(result) == [state]
    assert (world.github.read(SHOP, pull.head, "a.py") == UNUSED) == (state == "planned")
    assert ("Add --post" in result.out) == (flags == "--auto-fix")
