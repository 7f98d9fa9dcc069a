"""The real command, in headless Chromium."""

import os
import secrets

import pytest
from playwright.sync_api import sync_playwright

from council_bot.reports.standing import STATES
from integrations.fakes.github import DemoGitHub
from integrations.fakes.jira import DemoJira
from tests.support.needs import program
from tests.support.pages import detailed_run, made_up_history, serving
from tests.support.runs import run_saying
from tests.support.stories import LOG, LONG_LINE, OWNER, TEMPLATE, stories
from workers.wiring import Wiring, now

MARKUP = '"></pre><b id="live">`<img src=x>`</b><script>document.title=1</script>\u202e'
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
BROKEN_WORDS = """() => [...document.querySelectorAll("th, th *")]
    .flatMap(element => [...element.childNodes].filter(node => node.nodeType == Node.TEXT_NODE))
    .flatMap(node => [...node.data.matchAll(/[a-z]+/gi)].filter(word => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return range.getClientRects().length > 1;
    })).map(word => word[0])"""
TOKEN = secrets.token_hex(16)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REDIS_URL", raising=False)
        patch.delenv("COUNCIL_CONFIG", raising=False)
        patch.setenv("COUNCIL_STATE_DIR", str(tmp_path_factory.mktemp("pages")))
        patch.setenv("COUNCIL_WEB_TOKEN", TOKEN)
        odd = run_saying(MARKUP + "w" * 200)
        odd.id, odd.created_at, odd.finished_at = "odd", now(), now()
        odd.ticket, odd.project, odd.ticket_url = MARKUP, MARKUP, "javascript:void(0)"
        odd.verdict.findings[0].excerpt = [(10, MARKUP)]
        archive = Wiring(os.environ).archive
        for run in [*made_up_history(40), *stories(), detailed_run(), odd]:
            archive.save(run)
        with serving() as url:
            patch.undo()
            yield url


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome", package="chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser, url):
    login = {"username": "lead", "password": TOKEN}
    with browser.new_context(base_url=url, http_credentials=login) as context:
        page, complaints, asked = context.new_page(), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert not complaints  # what the security policy blocks is logged here
    assert all(address.startswith(url) for address in asked)


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/runs/run-1",
        "/runs/odd",
        "/runs/code",
        "/runs/ship",
        "/runs/fixed",
        "/tickets/PAY-7",
        "/pulls/git.example/acme/shop/12",
        "/trends",
        "/rules",
    ],
)
def test_a_page_fits_any_screen_in_light_and_dark(page, path):
    page.goto(path)
    backgrounds = set()
    for width, scheme in [(1280, "light"), (850, "light"), (320, "dark")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.parametrize("path", ["/trends", "/runs/run-1"])
def test_no_heading_of_a_table_breaks_inside_a_word_on_a_phone(page, path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(path)
    assert page.locator("th").count() and page.evaluate(BROKEN_WORDS) == []
    for box in page.locator(".scroll:visible").all():
        assert box.evaluate("box => box.scrollWidth - box.clientWidth") == 0


@pytest.mark.parametrize("path", ["/", "/runs/odd", "/pulls/git.example/acme/shop/12", "/trends"])
def test_text_from_outside_stays_text(page, path):
    page.goto(path)
    assert page.locator("#live, script, main img, a[href^=javascript]").count() == 0
    text = page.locator("main").text_content()
    assert "<script>document.title=1</script><U+202E>" in text and "\u202e" not in text


def test_a_finding_stands_beside_its_marked_line(page):
    page.goto("/runs/run-1")
    said, marked = page.locator(".said").first.bounding_box(), page.locator("mark")
    assert "SELECT * FROM orders" in marked.inner_text()
    assert marked.bounding_box()["x"] >= said["x"] + said["width"]


def test_the_keyboard_alone_filters_the_runs_and_opens_one(page):
    page.goto("/")
    for key in [
        "Tab",
        "Enter",
        *["Tab"] * 5,
        "ArrowDown",
        *["Tab"] * 4,
    ]:  # the fifth is the decision
        page.keyboard.press(key)
    with page.expect_navigation(url="**decision=approved*"):
        page.keyboard.press("Enter")
    for key in ["Tab", "Enter", *["Tab"] * 10]:
        page.keyboard.press(key)
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    with page.expect_navigation(url="**/runs/*"):
        page.keyboard.press("Enter")
    assert "Approved" in page.locator(".verdict").inner_text()


def test_each_series_of_a_chart_has_its_own_texture(page):
    page.goto("/trends")
    fills = page.locator(".legend").first.locator("rect")
    fills = fills.evaluate_all("all => all.map(rect => getComputedStyle(rect).fill)")
    assert len(set(fills)) == 4 and sum(fill.startswith("url") for fill in fills) == 3
    assert page.locator("#calibration circle").count() >= 3


def text_of(page, selector="main"):
    return " ".join(page.locator(selector).inner_text().split())


def listed(page):
    return page.locator(".runs a.id").all_inner_texts()


def test_a_ticket_has_one_verdict_a_next_step_its_whole_cost_and_its_story(page):
    page.goto("/tickets/pay-7")
    top = text_of(page, ".verdict")
    for part in ["Changes requested", "1 of 2", "Next: on acme/api#9, push a fix", "$2.52"]:
        assert part in top
    steps = page.locator(".steps a")
    assert steps.all_inner_texts() == [
        "Review",
        "Review",
        "Fix",
        "Re-review",
        "Dismissal",
        "Re-review",
        "Fix",
    ]
    steps.nth(4).click()
    assert f"/runs/second#{LOG.id}" in page.url and page.title().startswith("PAY-7")
    page.goto("/tickets/PAY-14")
    assert STATES["overridden"] in text_of(page, ".verdict")
    assert "lead" in text_of(page, ".steps p:has(a:text-is('Override'))")


def test_an_approved_pull_request_names_its_blocked_sibling(page):
    page.goto("/runs/approved")
    sibling = ".siblings li:has-text('acme/api#9') .badge"
    assert STATES["changes_requested"] in text_of(page, sibling)
    page.locator(".facts").get_by_text("acme/shop#41").click()
    assert "Approved" in text_of(page, ".verdict") and "$1.68" in text_of(page, ".verdict")
    assert STATES["changes_requested"] in text_of(page, sibling)


def test_a_search_finds_a_ticket_counts_its_runs_and_marks_the_replaced(page):
    page.goto("/")
    page.fill("#q", "pay-7")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert text_of(page, ".total").startswith("6 runs found")
    replaced = page.locator("tr", has_text="replaced").locator("a.id")
    assert replaced.all_inner_texts() == ["second", "first"]
    assert "Nothing fixed" in text_of(page, "tr:has-text('unfixed')")
    replaced.last.click()
    assert page.locator(".notice.note a.id").all_inner_texts() == ["second"]
    for query, wanted in {
        "repository=acme/api": ["unfixed", "blocked"],
        "state=failed": ["failed"],
        "mode=shadow&project=PAY": ["shadow"],
        "q=unescaped+sql+routes": ["blocked"],
    }.items():
        page.goto(f"/?{query}")
        assert listed(page) == wanted


def test_a_round_of_fixes_says_what_was_found_fixed_and_left(page):
    page.goto("/runs/fixed")
    assert "Applied 1 of 1, still blocked" in text_of(page, ".verdict")
    assert OWNER.content in text_of(page, ".fixes")
    left = text_of(page, ".standing")
    assert LOG.content in left and OWNER.content not in left
    page.goto("/runs/unfixed")
    assert "Nothing fixed" in text_of(page, ".verdict") and "Done" not in text_of(page)
    assert "pytest failed." in text_of(page, ".fixes") and "unescaped" in text_of(page, ".standing")


def test_ship_shadow_and_incomplete_runs_say_what_is_so(page):
    page.goto("/runs/ship")
    for part in ["May a refund exceed the order?", "Cost in all $0.34", "Changes requested"]:
        assert part in text_of(page)
    page.goto("/runs/shadow")
    assert page.locator(".notice.plain").count() == 1
    page.goto("/runs/incomplete")
    assert "Score" not in text_of(page) and "approves" not in text_of(page)


def test_code_is_shown_as_it_is(page):
    page.goto("/runs/code")
    long, deleted = page.locator(".finding").all()
    assert long.locator("mark code").inner_text() == LONG_LINE
    assert long.locator("code.as-block").inner_text().strip() == TEMPLATE
    assert "<b>bold</b> [a](https://a.example) __init__" in long.inner_text()
    assert deleted.locator("mark").count() == 30 and "Delete lines 2 to 31." in deleted.inner_text()


@pytest.mark.parametrize(("path", "name"), [("/", "decision"), ("/trends", "mode")])
def test_back_shows_the_filter_of_the_page_that_it_shows(page, path, name):
    page.goto(path)
    page.select_option(f"#{name}", index=1)
    with page.expect_navigation():
        page.click(".filters button")
    page.go_back()
    assert page.input_value(f"#{name}") == ""


def test_a_page_past_the_end_is_the_last_and_its_links_fit_a_finger(page):
    page.set_viewport_size({"width": 320, "height": 800})
    page.goto("/?project=PAY&page=99")
    assert page.url.endswith("?project=PAY&page=2") and "Page 2 of 2" in text_of(page, ".pager")
    assert page.locator(".runs a.id").first.bounding_box()["height"] >= 44
    page.goto("/?q=PAY-7&page=99")
    assert listed(page) and "Newer" not in text_of(page)


def test_empty_trends_say_how_to_get_a_first_review(page):
    page.goto("/trends?project=NEW")
    assert "In Review" in text_of(page, ".empty") and "council-bot review" in text_of(
        page, ".empty"
    )


def test_the_demos_ticket_pull_request_and_code_open_without_a_login(browser, tmp_path):
    with DemoJira() as jira, DemoGitHub(tmp_path) as github, browser.new_page() as page:
        jira.add_ticket(key := "DEMO-1", MARKUP)
        github.add_repository("acme/shop", {"a b.py": "one\n"})
        head = github.push("acme/shop", "work", {"a b.py": f"one\n{MARKUP}\n"})
        pull = github.open_pull("acme/shop", "work", "Add a line")
        github.comment(pull, "council-bot", "Changes requested")
        jira.link_pull(key, pull.url)
        assert page.goto(f"{jira.url}/browse/{key}").ok and MARKUP in page.text_content("h1")
        page.click("a")
        assert (
            "Changes requested" in page.text_content("body") and not page.locator("#live").count()
        )
        page.goto(f"{github.url}/acme/shop/blob/{head}/a%20b.py#L2")
        assert MARKUP in page.text_content(":target")
        assert page.goto(f"{jira.url}/rest/api/2/issue/{key}").status == 401
