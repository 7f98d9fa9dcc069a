"""Faults between the bot and a forge."""

import socket
import time
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from council_bot.errors import Refused, TooLarge, Unavailable
from integrations.fakes.server import Answer
from integrations.forges import client
from tests.support.server import StandIn

pytestmark = pytest.mark.parametrize("scene", ["github"], indirect=True)


def answer_with(scene, *answers):
    """The next calls get these answers. Returns the list that all calls are added to."""
    calls, left = [], list(answers)

    def intercept(call, handle):
        calls.append(call)
        return left.pop(0) if left else handle()

    scene.server.intercept = intercept
    return calls


def test_a_read_outlasts_a_dropped_connection_and_a_bad_gateway(scene):
    answer_with(scene, None, Answer(502))
    assert scene.forge.pull(scene.pull.ref) == scene.pull


def test_a_read_gives_up_after_three_tries(scene):
    calls = answer_with(scene, *[Answer(503)] * 4)
    with pytest.raises(Unavailable, match="503"):
        scene.forge.pull(scene.pull.ref)
    assert len(calls) == 3


@pytest.mark.parametrize("fault", [Answer(502), None])
def test_f4_a_review_that_was_stored_and_not_confirmed_is_not_sent_again(scene, fault):
    def store_then_fail(call, handle):
        answer = handle()
        return fault if call.method == "POST" else answer

    scene.server.intercept = store_then_fail
    with pytest.raises(Unavailable):
        scene.forge.submit_review(scene.pull, "request_changes", "the review", [])
    assert scene.bodies() == ["the review"]


@pytest.mark.parametrize(
    ("answer", "wait"),
    [
        (Answer(429, headers={"Retry-After": "7"}), 7),
        (Answer(403, headers={"Retry-After": "7"}), 7),
        (Answer(403, {"message": "You have exceeded a secondary rate limit"}), 60),
        (Answer(429, headers={"Retry-After": "soon"}), 60),
        (Answer(429, headers={"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1715"}), 1715),
    ],
)
def test_a_rate_limit_says_how_long_to_wait_and_is_not_retried(scene, answer, wait):
    calls = answer_with(scene, answer)
    with pytest.raises(Unavailable) as failure:
        scene.forge.pull(scene.pull.ref)
    assert (failure.value.retry_after, len(calls)) == (wait, 1)


@pytest.mark.parametrize(
    "answer",
    [
        Answer(429, headers={"Retry-After": "1"}),
        Answer(403, headers={"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}),
    ],
)
def test_a_read_waits_for_a_rate_limit_that_is_nearly_over(scene, monkeypatch, answer):
    slept = []
    monkeypatch.setattr(client, "time", SimpleNamespace(time=time.time, sleep=slept.append))
    answer_with(scene, answer)
    assert (scene.forge.pull(scene.pull.ref), slept) == (scene.pull, [1])


@pytest.mark.parametrize("status", [429, 503])
def test_a_wait_may_be_given_as_a_date(scene, status):
    until = formatdate(time.time() + 900, usegmt=True)
    answer_with(scene, Answer(status, headers={"Retry-After": until}))
    with pytest.raises(Unavailable) as failure:
        scene.forge.pull(scene.pull.ref)
    assert failure.value.retry_after == pytest.approx(900, abs=60)


def test_f6_a_refusal_with_quota_left_is_no_rate_limit(scene):
    scene.forge.mentions()  # it learns its login before its first write
    quota = {"X-RateLimit-Remaining": "4999", "X-RateLimit-Reset": str(int(time.time()) + 600)}
    answer_with(scene, Answer(403, {"message": "Resource not accessible"}, quota))
    with pytest.raises(Refused, match="Commit statuses: write"):
        scene.forge.set_status(scene.pull, "success", "Approved", None)


def test_neither_a_next_link_nor_a_redirect_leads_to_another_host(scene):
    for number in range(11):
        scene.server.comment(scene.theirs, "lead", str(number))
    with StandIn() as other:

        def link_elsewhere(call, handle):
            answer = handle()
            moved = {k: v.replace(scene.server.url, other.url) for k, v in answer.headers.items()}
            return replace(answer, headers=moved)

        scene.server.intercept = link_elsewhere
        assert len(scene.bodies()) == 11
        answer_with(scene, Answer(301, headers={"Location": other.url}))
        with pytest.raises(Refused, match="new address"):
            scene.forge.pull(scene.pull.ref)
        assert other.log == []


def test_a_list_that_never_ends_is_an_error(scene, monkeypatch):
    monkeypatch.setattr(client, "MAX_PAGES", 3)
    answer_with(scene, *[Answer(200, [], {"Link": '<?page=1>; rel="next"'})] * 3)
    with pytest.raises(TooLarge, match="3 pages"):
        scene.forge.search(scene.name, "PAY-12")


@pytest.mark.parametrize(
    "answer",
    [Answer(200, chunks=[b"<html>Sign in</html>"]), Answer(200, {"other": "thing"}), Answer(200)],
)
def test_a_server_that_is_no_such_forge_points_at_the_config(scene, answer):
    answer_with(scene, answer)
    with pytest.raises(Refused, match="`kind`"):
        scene.forge.pull(scene.pull.ref)


def test_a_token_that_the_forge_repeats_stays_out_of_the_message(scene):
    answer_with(scene, Answer(401, {"message": f"unknown token {scene.server.token}"}))
    with pytest.raises(Refused, match=r"unknown token \*\*\*"):
        scene.forge.pull(scene.pull.ref)


def test_a_forge_that_is_down_is_named(scene):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(Unavailable, match=f"{host}.*`url`"):
            scene.connect(url=f"http://{host}").whoami()
