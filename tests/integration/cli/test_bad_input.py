import errno
import os
import socket

import pytest

from council_bot.domain.verdict import Why
from integrations.fakes.server import Answer
from tests.support.model import cut, error, hang, out_of_tokens, refusal, say
from tests.support.reviewing import SECURITY, cast, command_process


def assert_refused(result, *words):
    assert (result.code, result.out, result.err.count("error: ")) == (2, "", 1), result
    assert all(word in result.err for word in words), result.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--preset", "standrd"], ["standrd", "standard"]),
        (["--members", "code-reviwer"], ["code-reviewer"]),
        (["--members", "secrets-scanner"], ["--no-model"]),
        (["--lead", "nobody"], ["nobody"]),
        (["--threshold", "75"], ["--threshold"]),
        (["--threshold", "nan"], ["--threshold"]),
        (["--timeout", "0"], ["--timeout"]),
        (["--diff-base", "nowhere"], ["nowhere", "git fetch"]),
        (["--resume", "abc"], ["abc", "history"]),
        (["--sarif", "missing.sarif"], ["missing.sarif"]),
        (["--config", "missing.yaml"], ["missing.yaml"]),
        (["--post"], ["pull request"]),
    ],
)
def test_a_bad_flag_gets_one_message_and_costs_nothing(review_cart, model, flags, words):
    assert_refused(review_cart(*flags), *words)
    assert not model.asked


def test_no_key_names_no_model(council_bot, cart):
    assert_refused(council_bot("review", cart.path), "ANTHROPIC_API_KEY", "--no-model")


def test_a_model_without_a_price_is_refused(review_cart, configure):
    configure(council={"model": "local-model"})
    assert_refused(review_cart(), "local-model", "prices")


def test_a_target_that_is_no_repository_is_refused(council_bot, model, tmp_path):
    assert_refused(council_bot("review", tmp_path), "git init")
    assert_refused(council_bot("review", tmp_path / "missing"), "does not exist")
    assert_refused(council_bot("review", ""), "Name a target")


def test_a_shallow_clone_is_told_how_to_deepen(council_bot, model, cart, tmp_path):
    clone = tmp_path / "shallow"
    cart.git("clone", "-q", "--depth=1", "--no-single-branch", cart.path.as_uri(), str(clone))
    result = council_bot("review", clone, "--diff-base", "origin/main")
    assert_refused(result, "git fetch --unshallow")


def test_a_ci_clone_of_one_branch_is_not_taken_for_an_empty_change(
    council_bot, model, cart, tmp_path
):
    clone = tmp_path / "shallow"
    cart.switch("main")
    cart.git("clone", "-q", "--depth=1", "--branch=work", cart.path.as_uri(), str(clone))
    assert_refused(council_bot("review", clone, "--changed-only"), "git fetch --unshallow")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(401), "Check ANTHROPIC_API_KEY"),
        (Answer(200, ""), "Check ANTHROPIC_BASE_URL"),
        (cut(), "ended early"),
        (out_of_tokens(), "cut off"),
        (refusal(), "refused to answer"),
        (say("banana banana"), "the tool `report`"),
        (hang(), "No answer within"),
        (hang(begins=False), "No answer within"),
    ],
)
def test_r12_a_model_that_gives_no_answer_is_never_an_approval(review_cart, model, reply, cause):
    model.script = lambda asked: reply
    waits = cause == "No answer within"
    result = review_cart("--preset", "pre-merge", "--timeout", 0.1 if waits else 60)
    assert (result.code, result.json["decision"], result.json["score"]) == (2, "incomplete", None)
    assert cause in result.json["reason"]
    assert result.json["files"][0]["state"] == "unread"


def test_a_wrong_key_is_named_once_in_the_progress(review_cart, model):
    model.script = lambda asked: error(401)
    result = review_cart(form="text")
    assert result.err.count("ANTHROPIC_API_KEY") == 1
    assert "ANTHROPIC_API_KEY" in result.out


def test_r12_a_failed_security_auditor_alone_holds_back_approval(review_cart, model):
    model.script = cast({SECURITY: error(400)})
    result = review_cart()
    assert (result.code, result.json["decision"]) == (1, "reviewed")
    assert result.json["cause"] == {"kind": Why.SILENT_VETO_HOLDER, "values": {"member": SECURITY}}


def test_an_unreachable_server_is_named(review_cart, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        result = review_cart("--preset", "single")
    assert (result.code, result.json["decision"]) == (2, "incomplete")
    assert result.json["cause"]["kind"] == Why.NO_QUORUM
    assert [failure["cause"] for failure in result.json["failed_members"]] == ["outage"]
    assert "127.0.0.1" in result.json["reason"] and "ANTHROPIC_BASE_URL" in result.json["reason"]


@pytest.mark.parametrize("flags", [[], ["--format", "json"], ["--dry-run"]])
def test_a_closed_pipe_is_an_error_and_no_verdict(cart, flags):
    reading, writing = os.pipe()
    os.close(reading)
    with command_process("review", cart.path, "--no-model", *flags, stdout=writing) as process:
        os.close(writing)
        err = process.communicate()[1]
    assert process.returncode == 2
    last = err.splitlines()[-1]
    assert last.startswith("error: ") and os.strerror(errno.EPIPE) in last
