"""Secrets outside the added lines, and the allow list for made-up ones."""

import json

import pytest

from council_bot.change.diff import MAX_FILE_BYTES, MAX_LINE_BYTES
from council_bot.change.source import MASK
from council_bot.config.load import REPOSITORY_CONFIG
from council_bot.domain.finding import SECRETS_SCANNER
from council_bot.domain.verdict import Why
from council_bot.review.secrets import REVOKE, SETTING
from tests.integration.council.test_secrets_stay_masked import TELLING, archived
from tests.support.model import use
from tests.support.repos import Link
from tests.support.reviewing import CODE, TOKEN, cast
from tests.support.reviews import standing

KEY = f'key = "{TOKEN}"\n'
FIXTURE = "tests/fixtures/key.txt"
ALLOWING = {
    REPOSITORY_CONFIG: json.dumps({"council": {"secrets": {"allow_paths": ["tests/fixtures/"]}}})
}


def on_main(repo, files):
    repo.switch("main")
    repo.commit(files)
    repo.switch("work")
    repo.git("merge", "-q", "--no-edit", "main")


@pytest.mark.parametrize("form", ["text", "json", "sarif"])
@pytest.mark.parametrize(
    "files",
    [{f"keys/{TOKEN}.py": "needle = missing\n"}, {"link": Link(f"needle/{TOKEN}")}],
    ids=["name", "symlink"],
)
def test_a_secret_in_a_name_or_a_link_is_masked_and_reported(
    council_bot, review_cart, cart, model, files, form
):
    cart.commit(files)
    model.script = cast({CODE: [use("search", query="needle")]})
    result = review_cart("--members", CODE, form=form)
    [run] = council_bot("history", "--format=json").json
    cause = council_bot("show", run["id"], "--format=json").json["cause"]
    assert (cause["kind"], cause["values"]["members"]) == (Why.VETO, SECRETS_SCANNER)
    assert (result.code, SECRETS_SCANNER in result.out) == (1, True)
    assert "needle" in model.asked[0].text
    said = (asked.text + "".join(asked.results) for asked in model.asked)
    for text in (result.out, result.err, archived(), *said):
        assert TELLING not in text


def test_an_old_secret_in_a_name_is_masked_and_no_veto(review_cart, cart, model):
    on_main(cart, {f"{TOKEN}/a.txt": "one\n", f"{TOKEN}/b.txt": "gone\n"})
    cart.commit({f"{TOKEN}/a.txt": "two\n", f"{TOKEN}/b.txt": None})
    result = review_cart()
    assert result.json["decision"] == "approved"
    assert " - one\n1 + two" in model.asked[0].text
    assert TELLING not in result.out + model.asked[0].text + archived()


def test_a_push_to_a_file_with_a_masked_name_is_read(world):
    world.github.push("acme/shop", "main", {f"{TOKEN}.txt": "one\n"})
    pull = world.pull("PAY-1", {f"{TOKEN}.txt": "two\n"})
    world.move("PAY-1")
    world.push(pull, {f"{TOKEN}.txt": "the third version\n"})
    assert "the third version" in world.model.asked[-1].text
    assert not any(TELLING in asked.text for asked in world.model.asked)


def test_a_plain_password_is_a_veto(review_cart, cart, model):
    cart.commit({"settings.py": 'password = "kT9#mq2Lw!x7"\n'})
    assert review_cart().json["decision"] == "changes_requested"
    assert f'password = "{MASK}"' in model.asked[0].text


@pytest.mark.parametrize("start", ["\0\n", "x" * (MAX_LINE_BYTES + 1)], ids=["binary", "wide"])
@pytest.mark.parametrize(("old", "decision"), [("", "changes_requested"), (KEY, "approved")])
def test_an_excluded_file_with_no_diff_is_scanned(
    review_cart, cart, configure, start, old, decision
):
    configure(council={"exclude": ["vendor/"]})
    on_main(cart, {"vendor/a.js": f"{start}\n{old}"})
    cart.commit({"vendor/a.js": f"{start};\n{KEY}"})
    assert review_cart().json["decision"] == decision


@pytest.mark.parametrize("files", [{"a.py": KEY}, {f"{TOKEN}.txt": "text\n"}], ids=["text", "name"])
def test_a_secret_that_a_later_commit_removes_must_be_revoked(review_cart, cart, files):
    commit = cart.commit(files)
    cart.commit(dict.fromkeys(files))
    result = review_cart()
    [found] = result.json["findings"]
    assert result.json["decision"] == "changes_requested"
    assert commit[:7] in found["content"]
    assert "history" in found["content"] and REVOKE in found["suggestion"]
    assert TELLING not in result.out + archived()


def test_a_pull_requests_history_is_scanned(world):
    pull = world.pull("PAY-1", {"a.py": KEY})
    world.github.push(pull.repository, pull.branch, {"a.py": "key = None\n"})
    world.move("PAY-1")
    assert (world.status(pull), len(standing(world))) == ("failure", 1)
    [found] = standing(world)
    assert "history" in found.content and found.content in world.said("PAY-1")[0]


def test_a_secret_that_stays_is_reported_once(review_cart, cart):
    cart.commit({"a.py": KEY})
    cart.commit({"a.py": None, "b.py": KEY + "more = 1\n"})
    assert [found["file"] for found in review_cart().json["findings"]] == ["b.py"]


def test_removing_a_secret_of_the_base_branch_is_no_fault(review_cart, cart):
    on_main(cart, {"a.py": KEY})
    cart.commit({"a.py": KEY + "more = 1\n"})
    cart.commit({"a.py": "more = 1\n"})
    assert review_cart().json["decision"] == "approved"


def test_an_earlier_version_too_large_to_scan_holds_back_approval(review_cart, cart):
    cart.commit({"dump.sql": "x" * (MAX_FILE_BYTES + 1)})
    cart.commit({"dump.sql": None})
    result = review_cart().json
    assert result["decision"] == "reviewed"
    assert "dump.sql in" in result["findings"][0]["content"]


def test_the_veto_says_how_to_allow_a_made_up_secret(review_cart, cart, model):
    cart.commit({FIXTURE: KEY})
    [found] = review_cart().json["findings"]
    assert f"council.secrets.allow_paths in {REPOSITORY_CONFIG}" in found["suggestion"]

    on_main(cart, ALLOWING)
    result = review_cart().json
    assert (result["decision"], result["findings"][0]["severity"]) == ("approved", "info")
    assert not any(TELLING in asked.text for asked in model.asked)

    cart.commit({"app.py": KEY})
    assert review_cart().json["decision"] == "changes_requested"


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({FIXTURE: KEY} | ALLOWING, "This change adds the file to council.secrets.allow_paths"),
        ({FIXTURE: f"{KEY.strip()}  # gitleaks:allow\n"}, "A comment marks it to be ignored"),
    ],
)
def test_a_change_cannot_allow_its_own_secret(review_cart, cart, files, told):
    cart.commit(files)
    result = review_cart().json
    assert result["decision"] == "changes_requested"
    assert told in result["findings"][0]["content"]


def test_a_new_entry_in_the_allow_list_is_pointed_out(review_cart, cart):
    cart.commit(ALLOWING)
    assert any(
        "tests/fixtures/" in note and SETTING in note for note in review_cart().json["notes"]
    )


def vetoes(world):
    return [finding.id for finding in world.runs()[0].verdict.findings if finding.vetoes]


@pytest.mark.parametrize("merge", [False, True], ids=["commit", "merge"])
def test_a_secret_in_a_commit_message_is_a_veto_until_it_is_reworded(review_cart, cart, merge):
    if merge:
        on_main(cart, {"other.txt": "text\n"})
    cart.git("commit", "-q", "--amend", "-m", f"Use {TOKEN}")
    result = review_cart()
    [found] = result.json["findings"]
    assert (result.json["decision"], found["category"]) == ("changes_requested", "secret")
    assert TELLING not in result.out + result.err + archived()

    cart.git("commit", "-q", "--amend", "-m", f"Log in\n\nThe token is {TOKEN}")
    assert [each["id"] for each in review_cart().json["findings"]] == [found["id"]]
    cart.git("commit", "-q", "--amend", "-m", "Log in")
    assert review_cart().json["findings"] == []


@pytest.mark.parametrize("part", ["title", "body"])
def test_a_secret_edited_into_a_pull_request_is_a_veto_until_it_is_dismissed(world, part):
    pull = world.pull("PAY-1", {"a.py": "one = 1\n"})
    world.move("PAY-1")
    asked = len(world.model.asked)
    setattr(pull, part, f"PAY-1 Log in with {TOKEN}")
    world.command("PAY-1", "/jira:council")
    [found] = vetoes(world)
    assert (world.status(pull), len(world.model.asked)) == ("failure", asked)
    assert TELLING not in "".join(world.said("PAY-1")) + world.runs()[0].model_dump_json()

    setattr(pull, part, "PAY-1 Log in")
    world.push(pull, {"a.py": "one = 2\n"})
    assert (world.status(pull), vetoes(world)) == ("failure", [found])

    world.command("PAY-1", f"/jira:dismiss {found} It is revoked.", author="lead")
    setattr(pull, part, f"PAY-1 The old token was {TOKEN}")
    world.push(pull, {"a.py": "one = 3\n"})
    assert (world.status(pull), vetoes(world)) == ("success", [])
