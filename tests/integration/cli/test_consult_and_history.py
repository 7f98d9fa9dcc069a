import pytest

from council_bot.reports import terminal
from tests.support.model import error, report, say, use
from tests.support.reviewing import CODE, GUARD, SECURITY, TOKEN, cast, roles

ONE = ("--members", CODE)


@pytest.fixture(autouse=True)
def outside_a_repository(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def worry(severity, content="Tokens never\nexpire."):
    return {"severity": severity, "content": content, "suggestion": "Add a TTL.", "confidence": 0.9}


def test_the_builder_council_answers_outside_a_repository(council_bot, model):
    result = council_bot("consult", "Keep sessions in Redis?")
    assert (result.code, result.out.count("[Risk]: none")) == (0, 6)
    fields = [role.partition("-")[0] for role in roles(model)]
    assert fields == ["architecture", "code", "database", "security", "structure", "ui"]
    assert all("> Keep sessions in Redis?" in asked.shared for asked in model.asked)


@pytest.mark.parametrize(
    ("severity", "risk"), [("critical", "high"), ("warning", "medium"), ("info", "low")]
)
def test_a_named_member_gives_its_worst_concern_in_three_lines(council_bot, model, severity, risk):
    lesser = worry("info", "A nit.") | {"confidence": 0.6}
    model.script = cast({SECURITY: report([lesser, worry(severity)])})
    result = council_bot("consult", "Tokens?", "--members", "security-guard")
    assert result.out.splitlines()[:4] == [
        SECURITY,
        f"[Risk]: {risk}",
        "[Concern]: Tokens never expire.",
        "[Recommendation]: Add a TTL.",
    ]


def test_members_can_read_the_repository_that_they_are_asked_in(
    council_bot, model, cart, monkeypatch
):
    monkeypatch.chdir(cart.path)
    model.script = cast({CODE: [use("read_file", path="cart.py")]})
    council_bot("consult", "Is the mean safe?", *ONE)
    assert GUARD in model.asked[1].results[0]


@pytest.mark.parametrize("ending", ["", "EXIT\nNever asked\n"])
def test_the_prompt_loop_answers_each_line(council_bot, model, ending):
    result = council_bot("consult", *ONE, stdin=f"First?\n\nSecond?\r\n{ending}")
    assert (result.code, result.out.count("[Risk]")) == (0, 2)
    runs = council_bot("history", "--format", "json").json
    assert [run["question"] for run in runs] == ["Second?", "First?"]


@pytest.mark.parametrize(
    "reply",
    [
        error(401),
        say("banana"),
        say('{"fruit": "banana"}'),
        use("report", fruit="banana"),
        report([worry("dire")], vote="request_changes"),
    ],
)
def test_a_failing_model_never_reads_as_no_risk(council_bot, model, reply):
    model.script = lambda asked: reply
    result = council_bot("consult", "Drop the table?", *ONE)
    assert (result.code, "[Risk]: unknown" in result.out) == (2, True)
    assert council_bot("history", "--format", "json").json[0]["state"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "word"),
    [([" "], "empty"), (["x" * 300_000], "Shorten"), (["Why?", "--members", "nobody"], "nobody")],
    ids=["blank", "too long", "unknown member"],
)
def test_a_bad_consultation_is_refused_before_any_call(council_bot, model, arguments, word):
    result = council_bot("consult", *arguments)
    assert (result.code, word in result.err, model.asked) == (2, True, [])


def test_a_question_is_kept_without_its_secrets_or_broken_characters(council_bot, model):
    assert council_bot("consult", f"Is {TOKEN} safe in caf\udce9?", *ONE).code == 0
    (run,) = council_bot("history", "--format", "json").json
    assert run["question"] == "Is [masked secret] safe in caf??"
    assert TOKEN not in model.asked[0].text


def test_history_lists_reviews_and_consultations_newest_first(council_bot, review_cart):
    assert council_bot("history").out == f"{terminal.history([])}\n"
    review = review_cart().json
    council_bot("consult", "Cache [bold]it[/]?", *ONE)
    newest, oldest = council_bot("history", "--format", "json").json
    assert newest["kind"] == "consult"
    assert (oldest["id"], oldest["decision"]) == (review["id"], "approved")
    assert oldest["cost_usd"] == pytest.approx(review["usage"]["cost_usd"], abs=1e-6)
    text = council_bot("history").out
    assert text.index("Cache [bold]it[/]?") < text.index(review["id"])
    assert council_bot("history", "--format", "json", "--limit", 1).json == [newest]
