import os
import re
import secrets
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest

from council_bot.domain.finding import Claim
from council_bot.errors import ConfigError
from council_bot.insights.digest import MOST_ENTRIES, UNCHECKED
from integrations.fakes.server import Answer
from tests.support.runs import NOON, make_finding, make_pull, make_run, make_verdict, run_with
from tests.support.server import StandIn
from workers.digest import CHAT, open_digest
from workers.wiring import Wiring

DUE = NOON + timedelta(hours=21)  # Tuesday, 09:00


@pytest.fixture
def chat(monkeypatch):
    with StandIn() as server:
        server.status, server.texts, server.path = 200, [], "/" + secrets.token_hex(8)

        def receive(call):
            if server.status == 200:
                server.texts.append(call.json()["text"])
            return Answer(server.status)

        server.route("POST", server.path, receive)
        monkeypatch.setenv("COUNCIL_DIGEST_WEBHOOK", server.url + server.path)
        yield server


@pytest.fixture
def tick(world, chat):
    """One look by a poller that has just started. The first was at noon on Monday."""
    world.jira.add_ticket("PAY-1", "Digests", "")
    world.configure(digest={"issue": "PAY-1"})

    def tick(moment, memory=None):
        open_digest(world.wiring, moment).send_if_due(memory or world.ledger, moment)

    tick(NOON)
    return tick


def save(world, *runs):
    for number, run in enumerate(runs):
        world.wiring.archive.save(run.model_copy(update={"id": f"run-{number}"}))


def test_it_goes_once_when_due_however_many_pollers_run(world, chat, tick):
    tick(DUE - timedelta(seconds=1))
    assert (world.said("PAY-1"), chat.texts) == ([], [])
    with ThreadPoolExecutor(4) as pollers:
        list(pollers.map(tick, [DUE] * 8))
    assert (len(world.said("PAY-1")), len(chat.texts)) == (1, 1)
    tick(DUE + timedelta(days=3))
    assert (len(world.said("PAY-1")), len(chat.texts)) == (2, 2)
    assert "03 Mar 09:00 to 06 Mar 09:00 UTC" in chat.texts[1]


def test_a_failed_send_is_made_up_for_where_it_failed(world, chat, tick, caplog):
    chat.status = 500
    tick(DUE)
    assert CHAT in caplog.text and " 500" in caplog.text and chat.path not in caplog.text
    chat.status = 200
    tick(DUE + timedelta(minutes=2))
    assert (len(world.said("PAY-1")), len(chat.texts)) == (1, 1)


@pytest.mark.parametrize("days_down", [0, 2])
def test_a_crash_after_the_comment_does_not_repeat_it(world, chat, tick, days_down):
    dying = world.ledger
    dying.remember = lambda key, value: sys.exit()
    with pytest.raises(SystemExit):
        tick(DUE, dying)
    tick(DUE + timedelta(days=days_down))
    assert (len(world.said("PAY-1")), len(chat.texts)) == (1, 1)


def test_it_tells_what_waits_what_is_vetoed_what_was_fixed_and_the_cost(world, chat, tick):
    about = {"severity": "critical", "category": "injection", "confidence": 0.9}
    claim = Claim(id="F-1", member="security-auditor", content="", veto=True, **about)
    mended, other = make_finding("No timeout."), make_pull(number=13)
    fixed = make_verdict("approved", dropped=[mended.dropped("fixed", "")])
    save(
        world,
        run_with(make_finding("Injection.", claims=[claim]), ticket="PAY-12"),
        run_with(mended, pull=other, created_at=NOON - timedelta(days=1)),
        make_run(pull=other, verdict=fixed),
        make_run(pull=other, verdict=fixed),
    )
    tick(DUE)
    for text in (world.said("PAY-1")[0], chat.texts[0]):
        _, waiting, vetoes, mends, totals = text.split("\n\n")[:5]
        assert "PAY-12 acme/shop#12" in waiting and "#13" not in waiting
        assert "Injection." in vetoes and mends.count("No timeout.") == 1
        assert "3 runs cost $1.26." in totals


def test_a_long_list_is_cut_and_counted(world, chat, tick):
    save(world, *(make_run(pull=make_pull(number=n)) for n in range(MOST_ENTRIES + 3)))
    tick(DUE)
    assert "And 3 more." in chat.texts[0]


def test_text_stays_text(world, chat, tick):
    reason = "<!channel> @all [~lead] [x](https://a.example) !a.png!\n/jira:ship"
    save(world, make_run(verdict=make_verdict(reason=reason)))
    tick(DUE)
    body = world.jira.comments("PAY-1")[0].body
    assert not any(live in body for live in ["[~lead]", "!a.png!", "\n/jira:ship"])
    assert not any(live in chat.texts[0] for live in ["<", "@all", "](", "https://a.example"])


def test_shadow_mode_keeps_it_off_jira_and_keeps_findings_out(world, chat, tick):
    world.configure(projects={"PAY": {"shadow": True}})
    save(world, make_run(shadow=True, ticket="PAY-12"))
    tick(DUE)
    assert world.said("PAY-1") == []
    assert "shadow mode: 1" in chat.texts[0] and "PAY-12" not in chat.texts[0]


@pytest.mark.parametrize(
    "cron", ["61 9 * * *", "0 9 * * 8", "0 9 * * fri-sun", "0 9 * * 5-1", "0 9 30 2 *", "a b c d *"]
)
def test_a_bad_cron_line_stops_the_start(world, council_bot, monkeypatch, cron):
    monkeypatch.setenv("REDIS_URL", "unix:///unused")
    world.configure(digest={"issue": "PAY-1", "cron": cron})
    result = council_bot("poll")
    assert result.code == 2 and f'digest.cron "{cron}"' in result.err


def test_a_digest_needs_a_sound_destination(configure):
    assert open_digest(Wiring(os.environ), NOON) is None
    configure(digest={"timezone": "UTC"})
    with pytest.raises(ConfigError, match=r"digest\.issue.*COUNCIL_DIGEST_WEBHOOK"):
        open_digest(Wiring(os.environ), NOON)
    with pytest.raises(ConfigError, match="whole address"):
        open_digest(Wiring(os.environ | {"COUNCIL_DIGEST_WEBHOOK": "hooks/abc"}), NOON)


def test_a_message_whose_answer_is_lost_is_not_repeated(world, chat, tick, monkeypatch, caplog):
    post = httpx2.post

    def unanswered(url, **options):
        post(url, **options)
        raise httpx2.ReadTimeout("")

    with monkeypatch.context() as patch:
        patch.setattr(httpx2, "post", unanswered)
        tick(DUE)
    tick(DUE + timedelta(minutes=2))
    assert len(chat.texts) == 1 and "may not" in caplog.text


@pytest.mark.parametrize("days_down", [0, 1])
def test_a_crash_after_the_message_does_not_repeat_it(world, chat, tick, days_down):
    dying, remember = world.ledger, world.ledger.remember
    dying.remember = lambda key, value: sys.exit() if chat.texts else remember(key, value)
    with pytest.raises(SystemExit):
        tick(DUE, dying)
    tick(DUE + timedelta(days=days_down))
    assert len(chat.texts) == 1 + days_down
    assert ("03 Mar 09:00 to 04 Mar 09:00" in chat.texts[-1]) == bool(days_down)


def test_merged_and_closed_pull_requests_do_not_wait(world, chat, tick):
    forges = world.wiring.forges()
    pulls = [world.pull(f"PAY-{n}", {"a.py": "a = 1\n"}) for n in (2, 3, 4)]
    refs = [forges.locate(pull.url) for pull in pulls]
    runs = [make_run(pull=forges.of(ref).pull(ref)) for ref in refs]
    save(world, *runs, make_run(pull=make_pull("acme/gone")))
    pulls[0].merged = pulls[1].closed = True
    tick(DUE)
    waiting = chat.texts[0].split("\n\n")[1]
    assert re.findall(r"acme/\w+#\d+", waiting) == ["acme/shop#3", "acme/gone#12"]
    assert waiting.count(UNCHECKED.strip()) == 1
