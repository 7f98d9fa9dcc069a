import re

from council_bot.tickets.markup import MAX_TEXT_CHARS
from tests.support.reviews import headlines


def test_a_comment_past_the_limit_is_named_in_the_log_once_and_holds_up_no_other(world, pull):
    world.command("PAY-1", "/jira:status\n".ljust(MAX_TEXT_CHARS + 1, "a"))
    world.command("PAY-1", "/jira:help")
    [warning] = world.warnings
    assert "PAY-1" in warning and f"{MAX_TEXT_CHARS:,}" in warning
    assert headlines(world) == ["Commands"]


def test_links_past_the_limit_are_refused_and_not_half_reviewed(world, monkeypatch):
    monkeypatch.setattr("council_bot.work.subject.MAX_LINKED", 1)
    world.pull("PAY-1", {"a.txt": "one\n"})
    world.github.push("acme/shop", "more", {"b.txt": "two\n"})
    world.jira.link_pull("PAY-1", world.github.open_pull("acme/shop", "more", "More").url)
    world.move("PAY-1")
    refusal = world.said("PAY-1")[-1].splitlines()[0]
    assert re.findall(r" (\d+)", refusal) == ["2", "1"], "the count, and the limit"
    assert (world.jira.labels("PAY-1"), world.model.asked) == ([], [])
