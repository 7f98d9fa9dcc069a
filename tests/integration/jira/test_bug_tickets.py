"""The Bug tickets that a backtest takes its fixes from."""

from datetime import timedelta

from council_bot.backtest.fixes import Bug, find_bugs
from integrations.git.history import open_history
from tests.support.repos import Repo


def test_bugs_come_with_their_pull_requests_in_this_repository(site, connect, tmp_path):
    repo = Repo(tmp_path)
    repo.commit({}, "PAY-2 Subtract the fee")
    repo.git("remote", "add", "origin", "git@forge.test:Acme/shop.git")
    for key in ("PAY-2", "PAY-3"):
        site.add_ticket(key, "Wrong refund")
        site.edit(key, issuetype={"name": "Bug"})
    site.link_pull("PAY-3", "https://forge.test/acme/shop/pull/8")
    site.link_pull("PAY-3", "https://forge.test/acme/workshop/pull/9")
    site.link_remote("PAY-3", "https://forge.test/acme/shop/-/merge_requests/10")
    now = site.clock()
    rest = (open_history(repo.path), now - timedelta(days=1), now)

    found = find_bugs(connect(site), ["PAY"], *rest)
    bugs, [note] = find_bugs(connect(site), ["GONE"], *rest)

    assert found == ([Bug(key="PAY-2"), Bug(key="PAY-3", pulls=(8, 10))], [])
    assert not bugs
    assert "Bug" in note and "GONE" in note
