import threading
import time
import traceback
from types import SimpleNamespace

import pytest

from council_bot.config.operator import JiraSettings
from council_bot.errors import ConfigError, LoginFailed, Refused, TooLarge, Unavailable
from integrations.fakes.server import Answer
from integrations.jira import api
from integrations.jira.tracker import JiraTracker

PAGE = {"Content-Type": "text/html"}


@pytest.mark.parametrize("fault", [None, Answer(502), Answer(503, headers={"Retry-After": "0"})])
def test_a_write_whose_answer_is_lost_is_not_repeated(cloud, connect, fault):
    tracker = connect(cloud)
    ticket = tracker.ticket("PAY-1")
    cloud.intercept = lambda call, handle: handle() and fault
    with pytest.raises(Unavailable, match="JIRA_URL"):
        tracker.add_comment(ticket, "Verdict")
    assert len(cloud.comments("PAY-1")) == 1


def test_a_read_outlasts_a_brief_fault(cloud, connect):
    faults = [None, Answer(500)]
    cloud.intercept = lambda call, handle: faults.pop() if faults else handle()
    assert connect(cloud).whoami().name == "council-bot"


def test_a_read_waits_for_a_rate_limit_that_is_nearly_over(cloud, connect, monkeypatch):
    faults, slept = [Answer(429, None, {"Retry-After": "2"})], []
    monkeypatch.setattr(api, "time", SimpleNamespace(sleep=slept.append))
    cloud.intercept = lambda call, handle: faults.pop() if faults else handle()
    assert (connect(cloud).whoami().name, slept) == ("council-bot", [2])


FAR_OFF = pytest.approx(4_102_444_800 - time.time(), abs=86_400)


@pytest.mark.parametrize(
    ("status", "header", "wait"),
    [
        (429, "90", 90),
        (503, "7", 7),
        (429, "soon", 30),
        (429, "Fri, 01 Jan 2100 00:00:00 GMT", FAR_OFF),
    ],
)
def test_a_long_wait_is_handed_to_the_caller(cloud, connect, status, header, wait):
    cloud.intercept = lambda call, handle: (
        handle() and Answer(status, None, {"Retry-After": header})
    )
    with pytest.raises(Unavailable) as raised:
        connect(cloud).whoami()
    assert (raised.value.retry_after, len(cloud.log)) == (wait, 1)


def test_a_server_that_never_answers_is_given_up_on(cloud, connect, monkeypatch):
    monkeypatch.setattr(api, "TIMEOUT_SECONDS", 0.05)
    released = threading.Event()
    cloud.intercept = lambda call, handle: released.wait() and None
    with pytest.raises(Unavailable, match=r"0\.05 s"):
        connect(cloud).whoami()
    released.set()


@pytest.mark.parametrize(
    ("answer", "error", "remedy"),
    [
        (Answer(200, headers=PAGE, chunks=[b"<html>"]), ConfigError, "JIRA_URL"),
        (Answer(302, headers={"Location": "/login"}), ConfigError, "JIRA_URL"),
        (Answer(200, {"hello": "world"}), ConfigError, "JIRA_URL"),
        (Answer(404, headers=PAGE, chunks=[b"<html>"]), Refused, "JIRA_URL"),
        (Answer(403, [1]), Refused, "permissions"),
        (Answer(401), LoginFailed, "JIRA_EMAIL"),
        (
            Answer(403, None, {"X-Seraph-LoginReason": "AUTHENTICATION_DENIED"}),
            LoginFailed,
            "CAPTCHA",
        ),
    ],
)
def test_a_strange_answer_names_the_remedy(cloud, connect, answer, error, remedy):
    cloud.intercept = lambda call, handle: answer
    with pytest.raises(error, match=remedy):
        connect(cloud).ticket("PAY-1")


def test_an_echoed_token_reaches_no_error(site, connect):
    site.intercept = lambda call, handle: Answer(400, {"errorMessages": [f"Bad {site.token}"]})
    with pytest.raises(Refused) as raised:
        connect(site).whoami()
    assert site.token not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "url",
    ["", "site.example", "https://", "https://a:hidden@site.example", "http://[", "http://a:b"],
)
def test_a_malformed_address_is_refused_and_not_shown(url):
    with pytest.raises(ConfigError, match="JIRA_URL") as raised:
        JiraTracker(url, None, "token", JiraSettings())
    assert "hidden" not in str(raised.value)


@pytest.mark.parametrize("token", ["", "a\nb", "“quoted”"])
def test_a_garbled_token_is_refused(cloud, token):
    with pytest.raises(ConfigError, match="JIRA_API_TOKEN"):
        JiraTracker(cloud.url, cloud.email, token, JiraSettings())


def test_pasted_spaces_and_a_final_slash_do_no_harm(site):
    tracker = JiraTracker(f"{site.url}/ ", site.email or "", f"{site.token}\r\n", JiraSettings())
    assert tracker.whoami().id == site.users[site.bot].id


def test_endless_pages_end_in_an_error(cloud, connect, monkeypatch):
    monkeypatch.setattr(api, "MAX_PAGES", 3)
    tracker = connect(cloud)
    ticket = tracker.ticket("PAY-1")
    comment = {"id": "1", "created": "2026-01-01T00:00:00.000+0000"}
    cloud.intercept = lambda call, handle: Answer(200, {"total": 10**9, "comments": [comment]})
    with pytest.raises(TooLarge):
        tracker.comments(ticket)
