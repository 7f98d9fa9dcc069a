import socket

import pytest

from council_bot.errors import ConfigError, CutShort, LoginFailed, Refused, TooLong, Unavailable
from integrations.claude import connection
from integrations.claude.model import Claude
from integrations.fakes.server import Answer
from tests.support.model import cut, error, frame

START = frame("message_start", message={"usage": {"input_tokens": 5}})
TOOL = frame(
    "content_block_start",
    index=0,
    content_block={"type": "tool_use", "id": "toolu_1", "name": "report", "input": {}},
)
END = frame("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": 7})
OVERLOADED = frame("error", error={"type": "overloaded_error", "message": "Overloaded"})
SPEND_LIMIT = {"error_code": "enforced_spend_limit_reached"}


def stream(*frames, **headers):
    return Answer(headers={"Content-Type": "text/event-stream", **headers}, chunks=frames)


def fragment(text):
    delta = {"type": "input_json_delta", "partial_json": text}
    return frame("content_block_delta", index=0, delta=delta)


FAILURES = {
    "wrong key": (error(401), LoginFailed, "ANTHROPIC_API_KEY"),
    "forbidden": (error(403), LoginFailed, "ANTHROPIC_API_KEY"),
    "bad request": (error(400, message="no such field"), Refused, "no such field"),
    "too long": (error(400, message="prompt is too long"), TooLong, "limits.context_tokens"),
    "too long locally": (error(400, message="exceeds the available context size"), TooLong, "long"),
    "no workspace": (
        error(400, message="anthropic-workspace-id is required"),
        Refused,
        "ANTHROPIC_WORKSPACE_ID",
    ),
    "no credit": (error(402), Refused, "spend limit"),
    "no such model": (error(404), Refused, "council.model"),
    "too large": (error(413), TooLong, "smaller change"),
    "spend limit": (error(429, details=SPEND_LIMIT), Refused, "spend limit"),
    "rate limit": (error(429), Unavailable, "429"),
    "overloaded": (error(529), Unavailable, "529"),
    "gateway page": (Answer(502, chunks=[b"<html>"]), Unavailable, "502"),
    "redirect": (Answer(307, headers={"Location": "/login"}), Refused, "ANTHROPIC_BASE_URL"),
    "web page": (Answer(chunks=[b"<html>"]), Refused, "ANTHROPIC_BASE_URL"),
    "plain json": (Answer(data={"choices": []}), Refused, "ANTHROPIC_BASE_URL"),
    "another api": (stream(b'data: {"choices": []}\n\n'), CutShort, "ANTHROPIC_BASE_URL"),
    "empty stream": (stream(), CutShort, "no Messages API event"),
    "error first": (stream(OVERLOADED), Unavailable, "Overloaded"),
    "error later": (stream(START, OVERLOADED), CutShort, "Overloaded"),
    "ended early": (cut(), CutShort, "ended early"),
    "cut body": (stream(START, **{"Content-Length": "9999"}), CutShort, "was interrupted"),
    "bad event": (stream(START, b"event: message_delta\ndata: {\n\n"), CutShort, "malformed"),
    "bad bytes": (stream(START, b"event: \xff\n\n"), CutShort, "malformed"),
    "no start": (stream(TOOL, END), CutShort, "malformed"),
    "no block": (stream(START, fragment("{}"), END), CutShort, "malformed"),
    "half an input": (stream(START, TOOL, fragment('{"a": [1'), END), CutShort, "malformed"),
    "input is a list": (stream(START, TOOL, fragment("[]"), END), CutShort, "malformed"),
}


@pytest.mark.parametrize(("reply", "kind", "words"), FAILURES.values(), ids=FAILURES)
def test_r12_a_failure_is_named_after_one_attempt(server, send, reply, kind, words):
    with pytest.raises(kind, match=words) as caught:
        send(reply)
    assert type(caught.value) is kind
    assert len(server.log) == 1


def test_a_stream_may_leave_out_its_stop_events_and_cache_counts(send):
    reply = send(stream(START, TOOL, END))
    assert (reply.calls[0].input, reply.usage.input_tokens, reply.usage.output_tokens) == ({}, 5, 7)


@pytest.mark.parametrize(("header", "seconds"), [(3600, 3600), ("soon", None), ("inf", None)])
def test_retry_after_is_passed_on_and_not_slept(send, header, seconds):
    with pytest.raises(Unavailable) as caught:
        send(error(429, retry_after=header))
    assert caught.value.retry_after == seconds


def test_a_key_that_the_server_echoes_stays_out_of_the_message(server, send):
    key = server.environ()["ANTHROPIC_API_KEY"]
    with pytest.raises(LoginFailed, match=r"Bad key \[key\]"):
        send(error(401, message=f"Bad key {key}."))


def test_a_silent_stream_is_cut_short(server, send, monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.1)
    server.latency = 300
    with pytest.raises(CutShort):
        send()


def test_a_request_that_was_taken_and_dropped_counts_as_billed(server, send):
    server.intercept = lambda call, handle: None
    with pytest.raises(CutShort, match=r"127\.0\.0\.1"):
        send()


def test_a_server_that_cannot_be_reached_has_billed_nothing(server, send):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        with pytest.raises(Unavailable, match="ANTHROPIC_BASE_URL") as caught:
            send(via=Claude("anthropic", server.environ() | address))
    assert type(caught.value) is Unavailable


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ANTHROPIC_API_KEY": " "}, "--no-model"),
        ({"ANTHROPIC_API_KEY": "two\nlines"}, "line break"),
        ({"ANTHROPIC_API_KEY": "“quoted”"}, "outside ASCII"),
        ({"ANTHROPIC_BASE_URL": "localhost:8080"}, "ANTHROPIC_BASE_URL"),
        ({"ANTHROPIC_BASE_URL": "http://localhost:port"}, "ANTHROPIC_BASE_URL"),
    ],
)
def test_a_wrong_variable_is_named_before_any_call(server, change, words):
    with pytest.raises(ConfigError, match=words):
        Claude("anthropic", server.environ() | change)


def test_the_workspace_is_named_in_each_call(server, send):
    send(via=Claude("anthropic", server.environ() | {"ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}))
    assert server.log[0][0].headers["anthropic-workspace-id"] == "wrkspc_1"


def test_a_key_saved_with_its_line_ending_works(server, send):
    send(via=Claude("anthropic", server.environ() | {"ANTHROPIC_API_KEY": "saved\r\n"}))
    assert server.log[0][0].headers["Authorization"] == "Bearer saved"
