"""Sample runs. Each builder takes any field of its type as a keyword."""

from dataclasses import replace
from datetime import UTC, datetime

from council_bot.domain.finding import Claim, Dropped, Finding, finding_id
from council_bot.domain.model_call import Usage
from council_bot.domain.pull_request import PullRef, PullRequest
from council_bot.domain.run import Patch, Plan, Run
from council_bot.domain.verdict import Criterion, Failure, FileState, Fix, Section, Verdict, Vote
from council_bot.reports.layout import single_outcome
from council_bot.reports.terminal import ticket_report

NOON = datetime(2026, 3, 2, 12, 0, tzinfo=UTC)
HEAD = "1a2b3c4d" * 5
EARLIER_HEAD = "9f8e7d6c" * 5


def make_finding(content="The refund is not checked against the order's owner.", **fields):
    defaults = {
        "id": finding_id(content),
        "severity": "warning",
        "category": "bug",
        "file": "shop/refunds.py",
        "line_start": 10,
        "confidence": 0.8,
        "members": ["code-reviewer"],
        "verified": True,
    }
    return Finding(content=content, **defaults | fields)


def make_dropped(content, cause, why, **fields):
    return Dropped(**dict(make_finding(content, **fields)), cause=cause, why=why)


def make_pull(repository="acme/shop", number=12, **fields):
    home = f"https://git.example/{repository}"
    defaults = {
        "ref": PullRef(forge="https://git.example", repository=repository, number=number),
        "url": f"{home}/pull/{number}",
        "title": "PAY-12 Refund an order",
        "author": "author",
        "head": HEAD,
        "head_branch": "PAY-12-refund",
        "base_branch": "main",
        "updated_at": NOON,
        "file_url": f"{home}/blob/{HEAD}/{{path}}#L{{line}}",
    }
    return PullRequest(**defaults | fields)


def make_plan(**fields):
    defaults = {"preset": "standard", "protocol": "blackboard", "members": [], "timeout": 180}
    return Plan(**defaults | {"model": "claude-sonnet-5-5"} | fields)


def make_file(path, state="reviewed", why=None):
    return FileState(path=path, added=20, deleted=2, state=state, why=why)


def make_verdict(decision="changes_requested", **fields):
    reason = "No concern stands." if decision == "approved" else "A serious concern stands."
    defaults = {
        "reason": reason,
        "score": 0.91 if decision == "approved" else 0.31,
        "confidence": 0.88,
        "files": [make_file("shop/refunds.py")],
    }
    return Verdict(decision=decision, **defaults | fields)


def make_run(**fields):
    pull = fields.get("pull", make_pull())
    defaults = {
        "id": "run-1",
        "state": "done",
        "created_at": NOON,
        "finished_at": NOON,
        "target": pull.url if pull else ".",
        "pull": pull,
        "head": HEAD,
        "plan": make_plan(),
        "verdict": make_verdict(),
        "usage": Usage(input_tokens=9000, output_tokens=800, cost_usd=0.42, seconds=48),
    }
    assert fields.keys() <= Run.model_fields.keys()
    return Run(**defaults | fields)


def run_with(*findings, **fields):
    return make_run(verdict=make_verdict(findings=list(findings)), **fields)


def failed_run(error="The model refused the key. Check ANTHROPIC_API_KEY.", **fields):
    return make_run(state="failed", verdict=None, error=error, usage=Usage(), **fields)


def rich_findings():
    injection = "`order_id` goes into the SQL string unescaped, so a caller can read any order."
    claims = [
        Claim(id="F-1", member=who, severity=severity, category="bug", confidence=0.9, content=said)
        for who, severity, said in [
            ("security-auditor", "critical", injection),
            ("code-reviewer", "warning", "The query is built by string formatting."),
        ]
    ]
    return [
        make_finding(
            injection,
            severity="critical",
            category="injection",
            suggestion="Pass it as a parameter.",
            replacement='    row = db.execute("SELECT * FROM orders WHERE id = ?", [order_id])',
            members=["security-auditor", "code-reviewer"],
            claims=claims,
            consensus=True,
        ),
        make_finding(
            "Each line of the order is fetched with its own query.",
            category="n-plus-one",
            line_start=31,
            line_end=34,
            members=["performance-analyst"],
            verified=False,
        ),
        make_finding("The name `tmp2` says nothing.", severity="info", line_start=40),
    ]


def rich_run(**fields):
    """A run with something in every part of a report."""
    verdict = make_verdict(
        reason="security-auditor vetoes: a critical injection stands.",
        holds=["One file was not read.", "An acceptance criterion is not met."],
        findings=rich_findings(),
        dropped=[
            make_dropped("The amount may be negative.", "refuted", "Line 4 rejects it."),
            make_dropped("Refunds are not logged.", "dismissed", "lead: the gateway logs them."),
        ],
        votes=[
            Vote(member="security-auditor", decision="request_changes", confidence=0.9, weight=0.9),
            Vote(member="code-reviewer", decision="comment", confidence=0.8, weight=1),
        ],
        failed_members=[Failure(member="test-strategist", why="no answer within 180 s")],
        scopes={"quality": 92.0, "security": 61.5},
        files=[
            make_file("shop/refunds.py"),
            make_file("shop/ledger.py", "unread", "the run's budget was spent"),
            make_file("uv.lock", "skipped", "lock file"),
            make_file("logo.png", "skipped", "binary"),
            make_file("icon.png", "skipped", "binary"),
        ],
        criteria=[
            Criterion(text="An order can be refunded", state="met", file="shop/refunds.py", line=8),
            Criterion(text="The buyer gets an email", state="unmet", explanation="None is sent."),
        ],
        sections=[Section(title="Attacks and defences", lines=["A quote in the id: conceded."])],
    )
    defaults = {
        "ticket": "PAY-12",
        "plan": make_plan(preset="security", protocol="red-blue-team", why="payment code changed"),
        "verdict": verdict,
        "patch": Patch(
            fixes=[Fix(finding="F-0a0b0c", state="fix-failed", why="pytest failed afterwards")]
        ),
        "notes": ["The key limits in the repository's config was ignored."],
    }
    return make_run(**defaults | fields)


def run_saying(text):
    """A run with this text wherever a model, a ticket or a pull request has a say."""
    claims = [
        Claim(id="F-1", member="a", severity=severity, category="bug", confidence=1, content=said)
        for severity, said in [("critical", text), ("info", text + "?")]
    ]
    finding = make_finding(text, file=text, suggestion=text, replacement=text, claims=claims)
    verdict = make_verdict(
        reason=text,
        holds=[text + " too"],
        findings=[finding],
        dropped=[make_dropped(text, cause, text) for cause in ("dismissed", "refuted")],
        votes=[Vote(member=text, decision="comment", confidence=1, weight=1, summary=text)],
        failed_members=[Failure(member="a", why=text)],
        files=[make_file(text, "unread", text), make_file("a", "skipped", text)],
        criteria=[Criterion(text=text, explanation=text, file=text)],
        sections=[Section(title=text, lines=[text])],
    )
    fixes = [Fix(finding="F-1", state="skipped", why=text)]
    return make_run(
        verdict=verdict, notes=[text], patch=Patch(fixes=fixes), plan=make_plan(why=text)
    )


def in_a_terminal(run):
    return ticket_report(replace(single_outcome(run), key=""))
