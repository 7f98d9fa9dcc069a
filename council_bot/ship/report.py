"""The texts of a ship run: its progress comment, and the pull request that it opens."""

import re
from collections.abc import Iterable, Sequence

from council_bot.change.text import cut
from council_bot.commits import Section, filled, inert
from council_bot.domain.pull_request import Dialect, PullRequest
from council_bot.domain.run import Run
from council_bot.domain.shipment import Awaited, Phase, Risk, Shipment
from council_bot.domain.shipment import Part as BuiltPart
from council_bot.fix.report import first_of
from council_bot.reports import markdown, words
from council_bot.reports.message import paragraph, what_next
from council_bot.reports.outline import Item, Part, Span
from council_bot.reports.standing import ship_step
from council_bot.reports.text import clip, stamp_markdown

RISKS_SHOWN = 6
ITEMS_SHOWN = 10
DETAILS_SHOWN = 8
REFUSALS_SHOWN = 3
LINE_CHARS = 600
OUTPUT_CHARS = 300

_PHASES: dict[Phase, str] = {
    "preflight": "the setup checks",
    "plan": "the plan",
    "schema": "the schema and API",
    "build": "the build",
    "pre-done": "the final check",
    "pull": "opening the pull request",
    "ci": "CI",
    "review": "the review",
    "merge": "the merge",
}
_AWAITED = {"the branch to rest": "the pull request to stop changing"}
_STOPPED = ("failed", "cancelled", "interrupted")
_LIST_MARK = re.compile(r"^\s*(?:[-*+]|\d+[.)]|#+)\s+")
MARKER = "built"
AROUND_THE_SECTIONS = 1_000
_LATER = "If the bot adds a commit, it says in a comment what changed."
_CUT = "\n\nThe rest is too long to show."

# The headings of a template that ask for each section.
_CHECKED = r"\btest|\bchecked|verif|validat|\bqa\b"
_NOT_DONE = r"not done|left out|out of scope|limitation|known issue|follow.?up|\btodo\b|remaining"
_BUILT = (
    rf"^(?!.*(type|kind|breaking|{_CHECKED}|{_NOT_DONE})).*"
    r"(summary|descri|\bwhat\b|\bchanges\b|overview)"
)


def progress_comment(run: Run) -> list[Part]:
    """The whole comment, while there is no verdict to show."""
    return [
        *progress(run),
        _list("Notes", [*run.the_shipment.unread, *run.notes]),  # a verdict has its own
        what_next(ship_step(run)),
        paragraph([words.total_cost(cost(run), run.cost_is_bound)], rank=0),
    ]


def progress(run: Run) -> list[Part]:
    """Where the run stands and what it has done. A verdict has this as its preface."""
    shipment = run.the_shipment
    status: list[str | Span] = [Span(status_line(run), "strong")]
    for pull in shipment.pulls or filter(None, [run.pull]):
        status += [" ", Span(pull.ref.label, url=pull.url)]
    return [
        paragraph(status, rank=0),
        *(paragraph([p.account.on_tests], rank=0) for p in shipment.parts if p.account.on_tests),
        _list("Why it stopped", (run.error or "").splitlines()),
        _list("Questions", shipment.questions),
        _plan(shipment),
        _list("What was not done", _not_done(shipment)),
        _list("What the council caught", _risk_lines(shipment.risks, advice=False)),
        _list("So far", shipment.log[-ITEMS_SHOWN:]),
    ]


def status_line(run: Run) -> str:
    shipment = run.the_shipment
    phase = _PHASES[shipment.phase]
    if run.state == "done":
        return "Shipping is done."
    if run.state in _STOPPED:
        where = "before the review" if shipment.phase == "ci" else f"at {phase}"
        return f"Shipping {'stopped' if run.state == 'failed' else f'was {run.state}'} {where}."
    if shipment.waiting_for and run.state == "waiting":
        about = f" about {phase}" if shipment.waiting_for == "an answer" else ""
        return f"Shipping is waiting for {waiting_for(shipment.waiting_for)}{about}."
    return f"Shipping is at {phase}."


def cost(run: Run) -> float:
    """In dollars, with its consultations, reviews and fixes."""
    return run.usage.cost_usd + sum(run.the_shipment.costs.values())


def _plan(shipment: Shipment) -> Part:
    """All of it, because a person is asked to agree to it."""
    where = f" for {shipment.repository}" if len(shipment.repositories) > 1 else ""
    shown = _steps(shipment.plan) if shipment.plan_shown else []
    return Part(f"The plan{where}", [Item([step], kind="step") for step in shown])


def _not_done(shipment: Shipment) -> list[str]:
    several = len(shipment.repositories) > 1
    items = [
        f"In {part.repository.rpartition('/')[2]}: {item}" if several else item
        for part in shipment.parts
        for item in part.account.not_done
    ]
    fits = len(items) <= ITEMS_SHOWN
    return items if fits else first_of(items, ITEMS_SHOWN - 1, ", in the pull request")


def _list(title: str, texts: Sequence[str]) -> Part:
    """A text's further lines stand under its first."""
    items = []
    for text in filter(str.strip, texts[:ITEMS_SHOWN]):
        first, *rest = ([clip(line, LINE_CHARS)] for line in text.splitlines() if line.strip())
        items.append(Item(first, rest[: DETAILS_SHOWN - 1]))
    return Part(title, items)


def description(run: Run, part: BuiltPart, dialect: Dialect, template: str) -> str:
    """The body of the pull request for one repository, in its template if it has one."""
    account, ticket = part.account, f"[{run.ticket}]({run.ticket_url})"
    built = [step for summary in account.built for step in _steps(summary)]
    checked = f"The bot ran these checks. Nobody has tried it by hand.\n\n{_bullets(part.checks)}"
    left_out = _bullets(account.not_done) or "The Builder listed nothing as left out."
    risks = _bullets(_risk_lines(part.risks, advice=True)) or "No risk was raised."
    sections = [
        Section("What was built", _bullets(built) or "The Builder gave no summary.", _BUILT),
        Section("How it was checked", checked, _CHECKED),
        Section("What was not done", left_out, _NOT_DONE),
        Section("What the council caught", risks, r"\brisk"),
    ]
    if part.plan:
        sections.append(Section("Plan", _bullets(_steps(part.plan))))
    if re.search(r"(?im)^(#+|\*\*).*\b(ticket|jira|related)\b", template):
        sections.append(Section("Ticket", ticket, r"\b(ticket|jira|related)\b"))
    opening = [
        f"Built by council-bot for {ticket}. The bot never merges it without a person's approval."
    ]
    if account.on_tests:
        opening.insert(0, f"**{markdown.inline(inert(account.on_tests))}**")
    if part.commit:
        opening.append(f"This describes commit {part.commit[:7]}. {_LATER}")
    if others := [url for url in run.the_shipment.repositories if url != part.repository]:
        opening.append(f"The ticket has another part in {' and '.join(others)}.")
    room = dialect.max_chars - AROUND_THE_SECTIONS - len(" ".join(opening))
    if len(template) > room // 2:
        opening.append("The repository's template is too long to follow.")
        template = ""
    share = (room - len(template)) // len(sections)
    fitted = [each._replace(text=cut(each.text, share, _CUT, at="\n")) for each in sections]
    return stamp_markdown(f"{' '.join(opening)}\n\n{filled(template, fitted)}", MARKER, dialect)


def links(run: Run, pull: PullRequest) -> str:
    """A comment, as the first pull request is opened before the next has an address."""
    lines = [f"{run.ticket} needs all of these pull requests. They were built in this order:", ""]
    for number, each in enumerate(run.the_shipment.pulls, 1):
        link = f"[{markdown.inline(each.ref.label)}]({each.url})"
        lines.append(f"{number}. {'this one' if each.ref == pull.ref else link}")
    return "\n".join(lines)


def _bullets(items: Iterable[str]) -> str:
    """A squash merge may copy the description into a commit, so it holds no command either."""
    return "\n".join(
        f"{'  -' if place else '-'} {markdown.inline(inert(line))}"
        for item in items
        for place, line in enumerate(filter(str.strip, item.splitlines()))
    )


def failed_build(run: Run, tries: int, what: str, output: str) -> str:
    """One line each for what failed, what the Builder was refused, and its own explanation."""
    lines = [f"The build still fails after {tries} attempts to fix it. {what}"]
    if output:
        text = " ".join(word for word in output.split() if len(word) < 4 or word.strip("-=_"))
        lines.append(f"The output ends with: {text[-OUTPUT_CHARS:]}")
    refused = run.patch.refused[-REFUSALS_SHOWN:]
    lines += [f"The Builder was refused an edit. {why}" for why in refused]
    if said := run.the_shipment.account.last_words:
        lines.append(f"The Builder says: {clip(said, None)}")
    return "\n".join(lines)


def merged(pull: PullRequest) -> str:
    return f"{pull.ref.label} was merged at {words.short(pull.head)} into {pull.base_branch}."


def retargeted(pull: PullRequest) -> str:
    return f"The target of {pull.ref.label} is now {pull.base_branch}, so the review starts again."


def wait_timed_out(awaited: Awaited, hours: float, project: str | None) -> str:
    no_ci = f" If the repository has no CI, list it under projects.{project}.ship.no_ci."
    return f"It waited {hours:g} h for {waiting_for(awaited)}." + (
        no_ci if project and awaited == "CI" else ""
    )


def waiting_for(awaited: str) -> str:
    return _AWAITED.get(awaited, awaited)


def _steps(text: str) -> list[str]:
    """The lines of a model's list, without their marks."""
    return list(filter(None, (_LIST_MARK.sub("", line).strip() for line in text.splitlines())))


def _risk_lines(raised: Sequence[Risk], *, advice: bool) -> list[str]:
    risks = sorted(raised, key=lambda risk: ("high", "medium", "low").index(risk.level))
    return first_of([_risk(risk, advice) for risk in risks], RISKS_SHOWN, ", in the history")


def _risk(risk: Risk, advice: bool) -> str:
    state = (", resolved" if risk.resolved else ", open") if risk.level == "high" else ""
    concern, remedy = (clip(text, LINE_CHARS) for text in (risk.concern, risk.recommendation))
    line = f"{risk.level.capitalize()} risk{state} ({risk.member}, {risk.phase}): {concern}"
    return f"{line}\nRecommendation: {remedy}" if advice and remedy else line
