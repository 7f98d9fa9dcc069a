"""Whatever a model answers, the review ends in an honest verdict."""

import json
from functools import reduce

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from council_bot.council.answers import Report
from council_bot.council.protocols import PROTOCOLS
from council_bot.llm.conversation import REMINDER
from council_bot.llm.parsing import MAX_ITEMS, MAX_TEXT
from tests.support.model import report, say, stands, use
from tests.support.reviewing import CODE, DIVISION, GUARD, SECURITY, cast, fault

ALONE = ("--members", CODE)
VOTE = {"decision": "approve", "confidence": 0.9}


def test_a_malformed_finding_costs_no_other_finding(review_cart, model):
    broken = [fault(severity="dire", content="Dire."), fault(content=""), "text", None]
    model.script = cast({CODE: report([*broken, fault("info")])})
    result = review_cart(*ALONE).json
    assert [finding["severity"] for finding in result["findings"]] == ["info"]
    assert [finding["cause"] for finding in result["dropped"]] == ["malformed"] * 3
    assert (len(model.asked), result["failed_members"]) == (2, [])


@pytest.mark.parametrize(
    "reply",
    [
        use("report", findings=json.dumps([fault("info")]), vote=json.dumps(VOTE)),
        say(f"```json\n{json.dumps({'findings': [fault('INFO')], 'vote': VOTE})}\n```"),
    ],
)
def test_a_report_written_as_text_is_understood(review_cart, model, reply):
    model.script = cast({CODE: reply})
    assert len(review_cart(*ALONE).json["findings"]) == len(model.asked) == 1


@pytest.mark.parametrize("first", [say("Looks fine."), use("report", findings=[])])
def test_a_member_that_does_not_report_is_reminded(review_cart, model, first):
    model.script = cast({CODE: [first, report()]})
    assert review_cart(*ALONE).json["decision"] == "approved"
    assert [REMINDER in asked.text for asked in model.asked] == [False, True]


def test_there_is_only_one_reminder(review_cart, model):
    model.script = cast({CODE: say("Approved!")})
    result = review_cart(*ALONE).json
    assert (result["decision"], len(model.asked)) == ("incomplete", 2)
    assert "the tool `report`" in result["failed_members"][0]["why"]


@pytest.mark.parametrize(
    ("depth", "effort", "turns"),
    [("shallow", "low", 2), ("standard", "medium", 12), ("deep", "high", 24)],
)
def test_depth_sets_the_effort_and_ends_an_endless_search(review_cart, model, depth, effort, turns):
    model.script = cast({CODE: use("search", query=GUARD)})
    assert review_cart(*ALONE, "--depth", depth).json["decision"] == "incomplete"
    assert sum(asked.results == [f"cart.py:2 |     {GUARD}"] for asked in model.asked) == turns
    assert model.asked[0].body["output_config"]["effort"] == effort


@pytest.mark.parametrize(
    "call",
    [
        use("read_file", path="../outside.txt"),
        use("read_file", path=".git/config"),
        use("read_file", path="cart.py", start="top"),
        use("search", query=""),
        use("write_file", path="cart.py"),
    ],
)
def test_a_bad_tool_call_is_an_error_for_the_model_alone(review_cart, model, tmp_path, call):
    (tmp_path / "outside.txt").write_text("Not in the repository.")
    model.script = cast({CODE: [call]})
    assert review_cart(*ALONE).code == 0
    assert model.asked[1].body["messages"][-1]["content"][0]["is_error"]


def test_a_reply_nested_too_deeply_to_archive_fails_its_member(review_cart, model):
    deep = reduce(lambda inner, _: [inner], range(280), [])
    model.script = cast({CODE: use("search", query=deep)})
    [failure] = review_cart(*ALONE).json["failed_members"]
    assert failure["cause"] == "answer" and "nested" in failure["why"]


ODD = [
    "",
    " ",
    "\0",
    "\ud800",
    "\x1b[2J",
    "[/]",
    "{",
    "[]",
    "cart.py",
    ".",
    "/",
    ":(top)",
    DIVISION,
]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(ODD),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


def damaged(sound):
    damage = st.dictionaries(st.sampled_from(list(sound)), st.sampled_from(ODD) | JUNK, max_size=2)
    return damage.map(lambda fields: sound | fields)


def calling(tool, inputs):
    return inputs.map(lambda fields: use(tool, **fields))


FINDINGS = st.lists(
    st.sampled_from([fault(), fault("critical"), fault("info", type="approval")]).flatmap(damaged),
    max_size=3,
)
POSITIONS = st.lists(damaged({"id": "ID", "stance": "dispute", "explanation": "No."}), max_size=2)
VERDICTS = st.lists(damaged(stands("ID", stands=False, file="cart.py", quote=GUARD)), max_size=2)
REPORTS = st.fixed_dictionaries(
    {"findings": FINDINGS, "positions": POSITIONS, "vote": st.just(VOTE), "summary": st.text()}
)
REPLIES = st.one_of(
    calling("report", REPORTS.flatmap(damaged)),
    calling("verify", st.fixed_dictionaries({"verdicts": VERDICTS | JUNK})),
    calling("read_file", damaged({"path": "cart.py", "start": 1, "end": 2})),
    calling("search", damaged({"query": GUARD, "path": ""})),
    JUNK.map(json.dumps).map(say),
)


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(
    opening=calling("report", REPORTS),
    replies=st.lists(REPLIES, min_size=1, max_size=3),
    protocol=st.sampled_from(list(PROTOCOLS)),
    form=st.sampled_from(["text", "markdown", "json", "sarif"]),
)
def test_no_reply_crashes_a_review(review_cart, model, opening, replies, protocol, form):
    def script(asked):
        if asked.role == CODE and not asked.ids:
            return opening
        reply = replies[asked.turn % len(replies)]
        blocks = json.dumps(reply.blocks).replace('"ID"', json.dumps("".join(asked.ids[:1])))
        return type(reply)(tuple(json.loads(blocks)), reply.stop_reason)

    model.script = script
    flags = ("--members", f"{CODE},{SECURITY}", "--protocol", protocol, "--depth", "shallow")
    result = review_cart(*flags, form=form)
    assert result.out
    assert "\nerror:" not in result.err


def test_a_reply_is_read_up_to_its_limits():
    findings = [fault(content="a" * (MAX_TEXT + 1))] * (MAX_ITEMS + 1)
    read = Report.model_validate({"findings": findings, "vote": VOTE}).findings
    assert (len(read[:-1]), len(read[0].content)) == (MAX_ITEMS, MAX_TEXT)
    assert read[-1].content.endswith("1 was cut.")
