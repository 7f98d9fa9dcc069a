"""What shipping says: its progress comment, and the pull request that it opens."""

from collections.abc import Sequence

from council_bot.council.run import Run
from council_bot.fixing.shipment import Awaited, Phase, Risk, Shipment
from council_bot.pulls import Dialect
from council_bot.reports import markdown, wiki, words
from council_bot.reports.text import clip

RISKS_SHOWN = 6
EVENTS_SHOWN = 10
LINE_CHARS = 600
TITLE_CHARS = 200

_PHASES: dict[Phase, str] = {
    "preflight": "preflight",
    "plan": "planning",
    "schema": "schema and API",
    "build": "building",
    "pre-done": "the council reads the whole change",
    "pull": "opening the pull request",
    "ci": "CI",
    "review": "review",
    "merge": "merging",
}
_AGAIN = wiki.code("/jira:ship")
_WHILE_WAITING: dict[Awaited | None, str] = {
    "an answer": "the assignee, or a member of the project's groups, answers in a comment.",
    "a person's approval": "approve the pull request, and the bot merges it.",
}


def standing(run: Run) -> str:
    shipment = _of(run)
    if run.state == "done":
        return "Shipping is done."
    if run.state in ("failed", "cancelled"):
        ended = "was cancelled" if run.state == "cancelled" else "stopped"
        return f"Shipping {ended} at: {_PHASES[shipment.phase]}."
    if shipment.waiting_for and run.state == "waiting":
        return f"Shipping is waiting for {shipment.waiting_for}."
    return f"Shipping: {_PHASES[shipment.phase]}."


def progress_comment(run: Run) -> str:
    lines, step = around_a_verdict(run)
    return "\n".join([*lines, *([f"*Next:* {step}"] if step else [])]).strip()


def around_a_verdict(run: Run) -> tuple[list[str], str | None]:
    """Lines of wiki markup, and the next step where shipping has one of its own."""
    shipment = _of(run)
    phase = f" Phase: {_PHASES[shipment.phase]}." if run.state == "waiting" else ""
    pull = f" {wiki.link(run.pull.ref.label, run.pull.url)}" if run.pull else ""
    cost = run.usage.cost_usd + sum(shipment.costs.values())
    lines = [
        f"*{standing(run)}*{phase}{pull}",
        *_list("Why", (run.error or "").splitlines()),
        *_list("Questions", shipment.questions),
        *_list("What the council caught", _caught(shipment)),
        *_list("So far", shipment.log[-EVENTS_SHOWN:]),
        "",
        f"Shipping has cost {words.dollars(cost)}.",
        "",
    ]
    return lines, _next_step(run)


def waited_in_vain(awaited: Awaited, hours: float, project: str | None) -> str:
    no_ci = f" If the repository has no CI, list it under projects.{project}.ship.no_ci."
    return f"It waited {hours:g} hours for {awaited}." + (no_ci if awaited == "CI" else "")


def title(key: str, summary: str) -> str:
    return clip(f"{key} {summary}", TITLE_CHARS)


def description(run: Run, dialect: Dialect) -> str:
    shipment = _of(run)
    ticket = f"[{run.ticket}]({run.ticket_url})"
    parts = [
        f"Built by council-bot for {ticket}. It merges only after a person's approval.",
        "### Plan",
        markdown.block(shipment.plan),
        "### What the council caught",
        _bullets(_caught(shipment) or ["No risk was raised."]),
        "### Checks",
        _bullets(run.checks[:EVENTS_SHOWN]),
    ]
    return "\n\n".join(parts)[: dialect.max_chars]


def _next_step(run: Run) -> str | None:
    shipment = _of(run)
    if run.state in ("failed", "cancelled"):
        kept = "" if shipment.phase == "preflight" else " The work so far is kept."
        first = "put that right, then " if run.state == "failed" else ""
        return f"{first}comment {_AGAIN} to go on.{kept}"
    if run.state == "done":
        if any(event.startswith("Merged ") for event in shipment.log):
            return "nothing: it is merged."
        return "a person looks at the pull request, and merges it when it is ready."
    return _WHILE_WAITING.get(
        shipment.waiting_for, f"nothing; {wiki.code('/jira:cancel')} stops it."
    )


def _caught(shipment: Shipment) -> list[str]:
    risks = sorted(shipment.risks, key=lambda risk: ("high", "medium", "low").index(risk.level))
    more = len(risks) - RISKS_SHOWN
    return [*map(_risk, risks[:RISKS_SHOWN]), *([f"And {more} lesser."] if more > 0 else [])]


def _risk(risk: Risk) -> str:
    fate = (", resolved" if risk.resolved else ", open") if risk.level == "high" else ""
    return f"{risk.level.capitalize()} risk{fate} ({risk.member}, {risk.phase}): {risk.concern}"


def _list(heading: str, items: Sequence[str]) -> list[str]:
    lines = [f"* {wiki.inline(clip(item, LINE_CHARS))}" for item in items[:EVENTS_SHOWN]]
    return ["", f"*{heading}*", *lines] if lines else []


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {markdown.inline(clip(item, LINE_CHARS))}" for item in items)


def _of(run: Run) -> Shipment:
    assert run.shipment
    return run.shipment
