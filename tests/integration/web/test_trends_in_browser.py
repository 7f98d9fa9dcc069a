"""The figures of /trends and the marks, in headless Chromium. Each story is a project."""

import os
import secrets
from datetime import timedelta

import pytest

from council_bot.domain.finding import Claim
from council_bot.domain.model_call import Usage
from council_bot.domain.run import Override
from council_bot.domain.score import EscapedBug
from council_bot.reports.words import dollars
from tests.integration.web.test_browser import browser  # noqa: F401
from tests.support.pages import serving
from tests.support.runs import make_finding, make_pull, make_run, make_verdict
from workers.wiring import Wiring, now

TOKEN = secrets.token_hex(16)


def agreed(text, **confidences):
    about = {"severity": "warning", "category": "bug", "content": text}
    claims = [
        Claim(id=text + name, member=name, confidence=sure, analyzer=name == "ruff", **about)
        for name, sure in confidences.items()
    ]
    return make_finding(text, claims=claims, confidence=0.85).dropped("dismissed", "")


def review(project, days_ago=0, *, findings=(), dropped=(), decision="changes_requested", **fields):
    at = now() - timedelta(days=days_ago)
    return make_run(
        id=f"{project}-{days_ago}",
        project=project,
        pull=make_pull(f"acme/{project}"),
        head=str(days_ago),
        created_at=at - timedelta(seconds=262),
        finished_at=at,
        verdict=make_verdict(decision, findings=list(findings), dropped=list(dropped)),
        **fields,
    )


def stories():
    yield review("CLAIMS", dropped=[agreed("1", a=0.7, b=0.7), agreed("2", c=0.55, ruff=0.9)])
    twenty = [make_finding(f"Concern {n}.") for n in range(20)]
    yield review("OLD", 8, findings=twenty)
    yield review(
        "OLD", 2, findings=twenty[10:], dropped=[f.dropped("fixed", "") for f in twenty[:10]]
    )
    yield review("NOISE", dropped=[make_finding().dropped("refuted", "")])
    worked = Usage(cost_usd=0.42, seconds=22, interrupted_calls=1)
    yield review("RETRY", decision="approved", earlier_tries=["incomplete"], usage=worked)
    yield review("DISMISS", decision="approved", decision_as_given="changes_requested")
    override = Override(who="lead", reason="", at=now(), url="", head="0", base_branch="main")
    yield review("OVER", override=override)
    yield review("PAST", decision="approved", past=True)
    yield review("SHADOW", 1, findings=twenty[:4], shadow=True)
    yield review("SHADOW", findings=twenty[:10], shadow=True)
    yield review("MIXED", 3, findings=twenty[:12])
    fixed = [finding.dropped("fixed", "") for finding in twenty[:11]]
    yield review("MIXED", 2, findings=twenty[11:12], dropped=fixed)
    unseen = review("MIXED", 1, findings=twenty[:12], shadow=True)
    yield unseen.model_copy(update={"pull": make_pull("acme/other")})


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REDIS_URL", raising=False)
        patch.delenv("COUNCIL_CONFIG", raising=False)
        patch.setenv("COUNCIL_STATE_DIR", str(tmp_path_factory.mktemp("trends")))
        patch.setenv("COUNCIL_WEB_TOKEN", TOKEN)
        wiring, pull = Wiring(os.environ), make_pull()
        for run in stories():
            wiring.archive.save(run)
        about = {"pull": pull.ref, "pull_url": pull.url, "run": "OLD-2", "project": "OLD"}
        about |= {"at": now(), "fix": "", "ticket_url": "", "shadow": False, "explanation": "<b>"}
        for ticket, finding in [("PAY-2", None), ("PAY-3", None), ("PAY-4", "F-1a2b3c")]:
            wiring.scores.add_bug(EscapedBug(ticket=ticket, finding=finding, **about))
        with serving() as url:
            patch.undo()
            yield url


@pytest.fixture(scope="module")
def page(browser, url):  # noqa: F811
    login = {"username": "lead", "password": TOKEN}
    with browser.new_context(base_url=url, http_credentials=login) as context:
        yield context.new_page()


@pytest.mark.parametrize(
    ("query", "place", "expected"),
    [
        ("CLAIMS", "#claims tbody", "a 70% 1 0 of 1 b 70% 1 0 of 1 c 55% 1 0 of 1"),
        ("CLAIMS", "#calibration tbody", "60% 1 0 of 1 1 of 1 70\u201380% 2 0 of 2 2 of 2"),
        ("OLD&days=7", "#members", "no concern has been raised"),
        ("OLD&days=30", "#members tbody", "code-reviewer 20 50% (10) 0% (0) 0% (0) 10"),
        ("MIXED", "#members tbody", "code-reviewer 12 92% (11)"),
        ("MIXED&mode=shadow", "#members", "no concern has been raised"),
        ("NOISE", "#members tbody", "0 of 1 1 of 1 0"),
        ("RETRY", ".tiles", "Verdicts 2 Approved 1 50% of verdicts Time to verdict 22 s"),
        ("RETRY", ".tiles", "Spending at most $0.42"),
        ("DISMISS", ".tiles", "Verdicts 1 Approved 0"),
        ("OVER", ".tiles", "Approved 0 0% of verdicts Overridden 1"),
        ("PAST", ".tiles", "Verdicts 0 Approved 0 Time to verdict None yet Spending $0.42"),
        ("PAST&mode=live", ".empty", "To get a first review, move a ticket to In Review"),
        ("OLD", "#bugs", "Missed: 2. Flagged and merged anyway: 1."),
        ("OLD", "#bugs", "PAY-4 came with acme/shop#12: flagged and merged anyway. <b>"),
        ("OVER", "#bugs", "no fix of a Bug ticket was traced"),
    ],
)
def test_a_figure_is_the_one_worked_out_by_hand(page, query, place, expected):
    page.goto(f"/trends?project={query}")
    assert expected in " ".join(page.locator(place).first.inner_text().split())


def test_a_run_shows_the_time_worked_and_the_most_that_it_cost(page):
    page.goto("/runs/RETRY-0")
    assert page.locator(".figures dd").all_inner_texts()[-2:] == [
        "22 s",
        dollars(0.42, at_most=True),
    ]


def test_a_leads_marks_become_precision(page):
    for place in range(10):
        page.goto("/trends?project=SHADOW")
        assert f" {10 - place} finding" in page.inner_text("#unmarked strong")
        page.locator("#unmarked a").click()
        form = page.locator(":target .marks")
        with page.expect_navigation():
            form.get_by_role("button", name="Right" if place < 7 else "Wrong").click()
    marked = page.locator(".marks").last
    assert "lead" in marked.inner_text()
    assert [each.get_attribute("value") for each in marked.locator("button").all()] == [
        "right",
        "none",
    ]
    page.set_viewport_size({"width": 320, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.goto("/trends?project=SHADOW")
    assert page.inner_text("#precision tfoot").split()[-3:] == ["7", "3", "70%"]
    assert not page.locator("#unmarked").count()
    assert page.locator("#precision tbody").inner_text().split() == [
        "code-reviewer",
        "7",
        "3",
        "70%",
    ]
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
