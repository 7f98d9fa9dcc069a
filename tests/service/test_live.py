from tests.support.model import hang
from tests.support.reviews import FILES, GUARDED, finds, overdraft


def test_a_ticket_goes_from_in_review_to_approval_on_real_parts_through_a_power_cut(live):
    finding = finds(overdraft())
    live.model.script = lambda asked: hang() if asked.role == "verifier" else finding(asked)
    pull = live.pull("PAY-1", FILES)
    live.start()
    live.jira.move("PAY-1", "In Review")
    live.until(lambda: any(asked.role == "verifier" for asked in live.model.asked))
    assert live.status(pull) == "pending"

    live.kill()
    live.model.script, before = finding, len(live.model.asked)
    live.start()
    live.settle()

    assert [asked.role for asked in live.model.asked[before:]] == ["verifier"]
    [verdict] = live.said("PAY-1")
    assert "changes requested" in verdict.splitlines()[0].lower()
    assert pull.head[:7] in verdict
    assert "overdraws the order" in verdict
    assert live.jira.labels("PAY-1") == ["council-changes-requested"]
    assert [(r.state, r.commit) for r in pull.reviews] == [("CHANGES_REQUESTED", pull.head)]
    assert [(c.author, c.path, c.line) for c in pull.inline] == [("bot", "refund.py", 2)]
    assert len(pull.comments) == 1
    assert live.status(pull) == "failure"

    live.model.script = finds(fixed=[live.runs()[0].verdict.findings[0].id])
    head = live.gitea.push(live.repository, pull.branch, {"refund.py": GUARDED})
    live.until(lambda: live.jira.labels("PAY-1") == ["council-approved"])
    live.settle()

    [verdict], [summary] = live.said("PAY-1"), pull.comments
    assert "approved" in verdict.splitlines()[0].lower()
    assert head[:7] in verdict
    assert head[:7] in summary.body
    assert (pull.reviews[-1].state, pull.reviews[-1].commit) == ("APPROVED", head)
    assert live.status(pull) == "success"
    assert live.stop() == 0
    assert "Traceback" not in live.log
