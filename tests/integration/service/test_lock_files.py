import pytest

from council_bot.change.lock_files import MAX_CHANGES
from council_bot.domain.verdict import Why
from tests.support.model import concern, report
from tests.support.reviewing import cast, roles
from tests.support.world import SHOP, lines_with

AUDITOR = "dependency-auditor"


def lock(version, source="registry+https://crates.example"):
    return {
        "Cargo.lock": f'[[package]]\nname = "pad"\nversion = "{version}"\nsource = "{source}"\n'
    }


def test_a_lock_file_alone_is_reviewed_by_the_auditor_from_a_summary(world):
    world.github.push(SHOP, "main", lock("1.0.0"))
    pull = world.pull("PAY-1", lock("1.0.1"))
    world.move("PAY-1")

    assert roles(world.model) == [AUDITOR]
    assert "pad 1.0.0 -> 1.0.1" in world.model.asked[0].text
    assert "[[package]]" not in world.model.asked[0].text
    assert world.status(pull) == "success"

    moved = concern("Cargo.lock", 4, "git+https://other.example", "It has an unknown source.")
    world.model.script = cast({AUDITOR: report([moved], vote="request_changes")})
    world.push(pull, lock("1.0.0", "git+https://other.example"))

    assert lines_with(world.model.asked[1].text, "SAME VERSION", "pad 1.0.0", "source: git+")
    assert world.status(pull) == "failure"
    assert lines_with(world.said("PAY-1")[-1], "Cargo.lock:4", moved["content"])


@pytest.mark.parametrize(
    ("files", "shown"),
    [(lock("1.0.1"), "added: pad 1.0.1"), ({"Package.resolved": "other.example\n"}, "other.ex")],
    ids=["summary", "lines"],
)
def test_another_file_does_not_keep_a_lock_file_from_the_auditor(world, files, shown):
    world.configure(council={"default_preset": "quick"})
    pull = world.pull("PAY-1", files | {"README.md": "# The shop\n"})
    world.move("PAY-1")

    assert {AUDITOR, "code-reviewer"} <= set(roles(world.model))
    assert shown in next(asked.text for asked in world.model.asked if asked.role == AUDITOR)
    assert {file.state for file in world.runs()[0].verdict.files} == {"reviewed"}
    assert world.status(pull) == "success"


def test_a_long_lock_file_that_cannot_be_summarised_is_not_approved(world):
    files = {"mix.lock": "%{}\n" * (MAX_CHANGES + 1), "README.md": "# The shop\n"}
    pull = world.pull("PAY-1", files)
    world.move("PAY-1")

    assert world.status(pull) == "failure"
    said = world.said("PAY-1")[-1]
    verdict = world.verdict_in(said)
    [unread] = [file for file in verdict.files if file.state == "unread"]
    assert (verdict.cause.kind, unread.path) == (Why.UNREADABLE_FILES, "mix.lock")
    assert "kind" in unread.why and lines_with(said, "mix.lock", unread.why)
