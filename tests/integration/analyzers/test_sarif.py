import json
import subprocess
import sys
from pathlib import Path

import pytest

from council_bot.errors import ConfigError, TooLarge
from integrations.analyzers.sarif import MAX_BYTES, MAX_DEPTH, SarifFile


def result(uri="src/a b.py", line=2, base=None, **more):
    place = {"artifactLocation": {"uri": uri, "uriBaseId": base}, "region": {"startLine": line}}
    locations = [{"physicalLocation": place}]
    return {"ruleId": "R1", "message": {"text": "Bad"}, "locations": locations, **more}


def log(*results, tool="Semgrep OSS", rules=(), **more):
    run = {"tool": {"driver": {"name": tool, "rules": rules}}, "results": results, **more}
    return json.dumps({"version": "2.1.0", "runs": [run]})


@pytest.fixture
def read(changed):
    def findings(text, encoding="utf-8"):
        sarif = SarifFile(text.encode(encoding), "r.sarif", Path("/repo"))
        return sarif.analyze(*changed({"src/a b.py": "old\nnew\n"}, added=[2])).findings

    return findings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_result_on_an_added_line_is_a_finding(read, encoding):
    (found,) = read(log(result()), encoding)
    assert (found.place, found.quote, found.content) == ("src/a b.py:2", "new", "Bad (R1)")
    assert (found.severity, found.members) == ("warning", ["sarif:semgrep-oss"])


@pytest.mark.parametrize(
    "uri",
    ["./src/a%20b.py", "src\\a b.py", "file:///repo/src/a%20b.py", "file:///C:/ci/src/a%20b.py"],
)
def test_paths_are_found_as_tools_write_them(read, uri):
    assert [found.file for found in read(log(result(uri)))] == ["src/a b.py"]


def test_a_base_folder_is_followed(read):
    bases = {"SRC": {"uri": "src/", "uriBaseId": "TOP"}, "TOP": {"uri": "file:///repo/"}}
    assert len(read(log(result("a%20b.py", base="SRC"), originalUriBaseIds=bases))) == 1


@pytest.mark.parametrize(
    "left_out",
    [
        result(line=1),
        result(line=10**12),
        result("/repo/vendor/src/a b.py"),
        result("../src/a b.py"),
        result(locations=[]),
        result(kind="pass"),
        result(level="none"),
        result(baselineState="absent"),
        result(suppressions=[{"kind": "external"}]),
    ],
)
def test_what_does_not_fail_on_an_added_line_is_left_out(read, left_out):
    assert read(log(left_out)) == []


def test_a_rejected_suppression_does_not_count(read):
    assert len(read(log(result(suppressions=[{"status": "rejected"}])))) == 1


def test_level_category_and_wording_come_from_the_rule(read):
    rule = {
        "id": "sqli",
        "defaultConfiguration": {"level": "error"},
        "messageStrings": {"m": {"text": "{0} is tainted"}},
        "properties": {"security-severity": "9.1"},
    }
    found = result(ruleId=None, ruleIndex=0, message={"id": "m", "arguments": ["name"]})
    (found,) = read(log(found, rules=[rule]))
    assert (found.severity, found.category) == ("critical", "security")
    assert found.content == "name is tainted (sqli)"


@pytest.mark.parametrize("tool", ["secrets-scanner", "security-auditor", "ruff"])
def test_a_tool_cannot_pass_as_a_member(read, tool):
    (found,) = read(log(result(), tool=tool))
    assert found.members == [found.claims[0].member] == [f"sarif:{tool}"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Invalid JSON"),
        ("[]", "object"),
        ('{"version": "1.0.0", "runs": []}', "version"),
        (log(result(line="two")), "startLine"),
        (log(invocations=[{"executionSuccessful": False}]), "tool failed"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, text, cause):
    with pytest.raises(ConfigError, match=rf"r\.sarif .*{cause}"):
        read(text)


def test_a_file_past_a_limit_is_refused(read):
    large, deep = " " * (MAX_BYTES + 1), '{"x":' + "[" * 100_000
    for text, limit in ((large, f"{MAX_BYTES >> 20} MB"), (deep, f" {MAX_DEPTH} ")):
        with pytest.raises(TooLarge, match=limit):
            read(text)


def test_a_real_tools_file_is_read(changed, tmp_path):
    (tmp_path / "a b.py").write_text("import os\n")
    command = "-m ruff check --isolated --no-cache --select F --output-format sarif"
    done = subprocess.run([sys.executable, *command.split()], cwd=tmp_path, capture_output=True)
    sarif = SarifFile(done.stdout, "ruff.sarif", tmp_path)
    (found,) = sarif.analyze(*changed({"a b.py": "import os\n"})).findings
    assert (found.place, found.members) == ("a b.py:1", ["sarif:ruff"])


@pytest.fixture
def in_monorepo(changed):
    def examine(*uris, name="/elsewhere/r.sarif", more=()):
        paths = ["apps/till/src/orders.js", "apps/till/src/index.js", "apps/shop/src/index.js"]
        sarif = SarifFile(log(*map(result, uris)).encode(), name, Path("/repo"))
        found, notes, *_ = sarif.analyze(*changed(dict.fromkeys([*paths, *more], "old\nnew\n")))
        return sorted(finding.file for finding in found), notes

    return examine


@pytest.mark.parametrize("uri", ["src/orders.js", "./orders.js", "file:///app/src/orders.js"])
def test_a_path_relative_to_a_package_is_placed(in_monorepo, uri):
    assert in_monorepo(uri) == (["apps/till/src/orders.js"], [])


def test_the_other_paths_of_a_run_tell_which_package_is_meant(in_monorepo):
    uris = "src/index.js", "src/orders.js", "../../lib/a.js"
    found, notes = in_monorepo(*uris, more=["src/index.js", "lib/a.js"])
    assert (found, notes) == (["apps/till/src/index.js", "apps/till/src/orders.js", "lib/a.js"], [])


def test_the_folder_of_the_log_tells_which_package_is_meant(in_monorepo):
    found = in_monorepo("src/index.js", name="/repo/apps/shop/out/r.sarif", more=["src/index.js"])
    assert found == (["apps/shop/src/index.js"], [])


def test_with_no_other_clue_a_path_starts_at_the_root(in_monorepo):
    assert in_monorepo("src/index.js", more=["src/index.js"]) == (["src/index.js"], [])


@pytest.mark.parametrize(
    ("uri", "what"),
    [
        ("src/index.js", "more than one file"),
        ("dist/orders.js", "no file"),
        ("rc/orders.js", "no file"),
        ("/usr/lib/orders.js", "no file"),
    ],
)
def test_a_path_that_cannot_be_placed_is_named(in_monorepo, uri, what):
    found, (note,) = in_monorepo(uri)
    assert not found
    assert "r.sarif" in note and f"{what}: {uri}" in note
