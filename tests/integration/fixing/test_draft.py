import base64
import json
import os
import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from council_bot.change.source import MASK
from council_bot.config.council import AutoFix, Council
from council_bot.domain.shipment import Edit
from council_bot.errors import Refused
from council_bot.fix.draft import Draft
from council_bot.fix.protection import Protected
from council_bot.work.edits import applied
from integrations.git.local import local_checkout
from tests.support.fixing import TOKEN
from tests.support.repos import Link
from workers.wiring import Wiring

SETTINGS = AutoFix(skip_patterns=("legacy/",), checks=("sh check.sh",))
PROTECTED = {
    "check.sh": "what a check runs",
    "tests/test_app.py": "an existing test",
    "src/app.spec.ts": "an existing test",
    "src/OrderTest.java": "an existing test",
    "db/Migrations/0001.py": "a migration",
    "api_pb2.py": "generated",
    "client.py": "generated",
    "package-lock.json": "a lock file",
    ".github/workflows/ci.yml": "CI or repository config",
    "Jenkinsfile": "CI or repository config",
    ".jira/council-config.yaml": "the council's config",
    "conftest.py": "config of the checks",
    "legacy/old.py": "under skip_patterns",
}


@pytest.fixture
def draft_of(repo, loaded_rules):
    def make(files, settings=SETTINGS, **options):
        repo.commit(files)
        head = local_checkout(repo.path, changed_only=False, diff_base=None).checkout.head
        masker = Wiring(os.environ).loading_scanner.result()
        services = SimpleNamespace(masker=masker, syntax=None)
        copies = SimpleNamespace(check_paths=head.check_edits)
        return Draft(services, Council(auto_fix=settings), head, copies, **options)

    return make


@pytest.mark.parametrize(("path", "what"), PROTECTED.items())
def test_no_fix_edits_replaces_or_deletes_a_protected_file(draft_of, path, what):
    draft = draft_of({path: "# @generated\n" * (path == "client.py") + "x = 1\n"})
    for change in ({"old": "x = 1", "new": "x = 2"}, {"new": ""}, {"new": None}):
        with pytest.raises(Refused, match=f"it is {what}"):
            draft.apply(Edit(path=path, **change))
    assert not draft.changes


def test_a_fix_may_add_a_test_but_no_migration_ci_or_tool(draft_of):
    draft = draft_of({"app.py": "x = 1\n"})
    for path in (
        "migrations/2.py",
        ".gitlab-ci.yml",
        "a/conftest.py",
        ".council-home/.local/bin/t",
    ):
        with pytest.raises(Protected, match=path):
            draft.apply(Edit(path=path, new="x = 1\n"))
    draft.apply(Edit(path="tests/test_new.py", new="x = 1\n"))
    assert list(draft.changes) == ["tests/test_new.py"]


def test_no_edit_leaves_the_work_tree_or_follows_a_symlink(draft_of, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "a.py").write_text("mine\n")
    links = {"folder": Link(str(outside)), "file.py": Link(str(outside / "a.py"))}
    draft = draft_of({"src/app.py": "x = 1\n"} | links)
    escapes = ("../a.py", str(outside / "a.py"), "folder/a.py", "file.py", ".git/config", "src", "")
    for path in escapes:
        with pytest.raises(Refused):
            draft.apply(Edit(path=path, new="theirs\n"))
    assert not draft.changes
    assert (outside / "a.py").read_text() == "mine\n"


def test_a_secret_can_be_removed_but_not_written_or_moved(draft_of):
    draft = draft_of({"app.py": f'key = "{TOKEN}"\n'})
    for old, new in (("key", "name"), ("key", f'a = "{TOKEN}"\nkey')):
        with pytest.raises(Refused, match="secret cannot"):
            draft.apply(Edit(path="app.py", old=old, new=new))
    draft.apply(Edit(path="app.py", old=f'"{MASK}"', new="read_key()"))
    assert draft.changes == {"app.py": b"key = read_key()\n"}
    assert TOKEN not in draft.diff()


def test_cutting_the_head_off_a_key_does_not_lay_the_rest_bare(draft_of):
    body = base64.encodebytes(random.Random(1).randbytes(900)).decode()
    fence = "-----{} RSA PRIVATE " + "KEY-----\n"
    draft = draft_of({"key.txt": f"top\n{fence.format('BEGIN')}{body}{fence.format('END')}"})
    first = draft.source().lines("key.txt")[1]
    with pytest.raises(Refused, match="part of"):
        draft.apply(Edit(path="key.txt", old=first, new="", line=2))


LINES = st.lists(
    st.tuples(
        st.sampled_from([b"", b"same", b"\tcaf\xc3\xa9", b"caf\xe9", b"a\x0cb", b"\xe2\x80\xa8"]),
        st.sampled_from([b"\n", b"\r\n"]),
    ).map(b"".join),
    max_size=5,
).map(b"".join)


@given(
    st.sampled_from([b"", b"\xef\xbb\xbf"]), LINES, LINES, st.sampled_from([b"\n", b"\r\n", b""])
)
def test_an_edit_leaves_all_other_bytes_alone(bom, above, below, ending):
    def file(line):
        return bom + above + line + (ending and ending + below)

    edits = [
        Edit(path="f", old="OLD", new="NEW"),
        Edit(path="f", old="x = OLD", new="x = NEW", line=above.count(b"\n") + 1),
        *([Edit(path="f", old="OLD\n", new="NEW\n")] if ending else []),
    ]
    for edit in edits:
        assert applied(edit, file(b"x = OLD"), str) == file(b"x = NEW")


@pytest.mark.parametrize(
    ("content", "change", "result"),
    [
        (b"a\r\nb", {"old": "b", "new": "", "line": 2}, b"a"),
        (b"a\r\nb", {"old": "b", "new": "b\nc"}, b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", {"new": "a\nb\nd\n"}, b"a\r\nb\nd\r\n"),
        (b"a\r\n", {"old": "a\n", "new": "a\nb\n"}, b"a\r\nb\r\n"),
        (b"a", {"old": "a", "new": "", "line": 1}, b""),
    ],
)
def test_new_lines_take_the_ending_of_their_place(content, change, result):
    assert applied(Edit(path="f", **change), content, str) == result


@pytest.mark.parametrize(
    ("content", "change", "why"),
    [
        (b"a # caf\xe9\n", {"old": "a #", "new": "b #"}, "not UTF-8"),
        ("a\n".encode("utf-16-le"), {"new": "b"}, "UTF-16"),
        ("a\n".encode("utf-16") + b"x", {"new": "b"}, "damaged"),
        (b"a\na\n", {"old": "a", "new": "b"}, "stands 2 times"),
        (b"a\n", {"old": "b", "new": "c", "line": 1}, "has changed"),
        (None, {"old": "a", "new": "b"}, "no file"),
    ],
)
def test_an_edit_that_cannot_be_made_exactly_is_refused(content, change, why):
    with pytest.raises(Refused, match=why):
        applied(Edit(path="f", **change), content, str)


TOOLS = {
    **dict.fromkeys(["app.py", "server.js", "lint.py", "gate.py", "hook.js", "tools/style.py"], ""),
    **dict.fromkeys(["scripts/gate", "tools/check.sh", "strict.toml", "vale.ini", "go/a.go"], ""),
    "all.sh": '# app.py\nset -e\n. "$(dirname "$0")/tools/check.sh"\npython gate.py app.py\n',
    "Makefile": "test: style\n\truff check app.py\nstyle:\n\t@python gate.py\n"
    "serve:\n\tpython app.py\n",
    "package.json": json.dumps({"scripts": {"test": "node hook.js", "start": "node server.js"}}),
}


@pytest.mark.parametrize(
    ("command", "protected"),
    [
        ("./scripts/gate app.py", "scripts/gate"),
        ("timeout -s KILL 60 ./scripts/gate app.py", "scripts/gate"),
        ("cd tools && CI=1 bash -e 'check.sh' app.py", "tools/check.sh"),
        ("bash -o pipefail tools/check.sh", "tools/check.sh"),
        ("cat tools/check.sh | sh", "tools/check.sh"),
        ("sh <scripts/gate", "scripts/gate"),
        ("bash -ec 'scripts/gate app.py && ruff check server.js'", "scripts/gate"),
        ("ruff check app.py; uv run python3.12 lint.py app.py", "lint.py"),
        ("uv run --with rich lint.py app.py", "lint.py"),
        ("python -W error gate.py app.py", "gate.py"),
        ("python -m coverage run gate.py app.py", "gate.py"),
        ("python -m tools.style app.py", "tools/style.py"),
        ("node --require ./hook.js gate.py server.js", "gate.py hook.js"),
        ("go run ./go app.py", "go/a.go"),
        ("ruff check --config=strict.toml app.py", "strict.toml"),
        ("eslint -c hook.js server.js", "hook.js"),
        ("vale app.py", "vale.ini"),
        ("sh all.sh", "all.sh gate.py tools/check.sh"),
        ("make -j2 test", "Makefile gate.py"),
        ("npm test", "hook.js package.json"),
        ("python -m py_compile app.py && ! grep -n TODO app.py && python -m app", ""),
        ("ruff check . app.py && shellcheck tools/check.sh", ""),
    ],
)
def test_what_a_check_runs_is_protected_and_what_it_examines_is_not(draft_of, command, protected):
    draft = draft_of(TOOLS, AutoFix(checks=(command,)))
    refused = [path for path, text in TOOLS.items() if is_refused(draft, path, f"{text}\n")]
    assert sorted(refused) == protected.split()


def is_refused(draft, path, text):
    try:
        draft.apply(Edit(path=path, new=text))
    except Refused:
        return True
    return False


PROJECT = '[project]\ndependencies = []\n[tool.ruff.lint]\nselect = ["E", "F"]\n'
NODE = '{"dependencies": {}, "jest": {"roots": ["src"]}}'


@pytest.mark.parametrize("building", [False, True])
@pytest.mark.parametrize(
    ("path", "old", "new", "refused"),
    [
        ("pyproject.toml", PROJECT, PROJECT.replace(', "F"', ""), True),
        ("pyproject.toml", PROJECT, PROJECT + "[tool.unheard-of]\nstrict = false\n", True),
        ("pyproject.toml", PROJECT, PROJECT + "[", True),
        ("pyproject.toml", PROJECT, None, True),
        ("pyproject.toml", PROJECT, PROJECT.replace("[]", '["rich"]'), False),
        ("api/pyproject.toml", None, "[tool.ruff]\n", True),
        ("setup.cfg", "[flake8]\nselect = E,F\n", "[flake8]\nselect = E\n", True),
        ("setup.cfg", "[metadata]\nversion = 1\n", "[metadata]\nversion = 2\n", False),
        ("package.json", NODE, NODE.replace("src", "none"), True),
        ("package.json", NODE, NODE.replace("{}", '{"left-pad": "1"}'), False),
        ("Cargo.toml", "[dependencies]\n", '[lints.rust]\nunused = "allow"\n', True),
        ("Cargo.toml", "[dependencies]\n", '[dependencies]\nlog = "0.4"\n', False),
        *((path, None, "x\n", True) for path in ("tsconfig.json", "a/.pylintrc", ".gitignore")),
        ("pytest.py", None, "x\n", True),
        (".env.example", None, "PORT=1\n", False),
        (".well-known/security.txt", None, "x\n", False),
        ("app.py", "import os\n", "import os  # noqa: F401\n", True),
        ("app.py", "a = 1  # noqa: E501\n", "a = 1  # noqa\n", True),
        ("app.py", "a = 1  # noqa: E501\n", "a = 2  # noqa: E501\n", False),
        ("app.ts", "f()\n", "// @ts-nocheck\nf()\n", True),
    ],
)
def test_no_edit_changes_the_settings_of_a_check(draft_of, building, path, old, new, refused):
    settings = AutoFix(checks=("python -m pytest",))
    draft = draft_of({"README": ""} | ({path: old} if old else {}), settings, building=building)
    assert is_refused(draft, path, new) == refused
