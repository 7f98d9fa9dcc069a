"""The table of commands, what comes before each of them, and those about the bot itself."""

from council_bot.config.values import nearest
from council_bot.domain.request import OpenRequest, Reschedule
from council_bot.domain.run import UNDER_WAY
from council_bot.insights.story import Stories
from council_bot.reports import words
from council_bot.reports.layout import REASON_CHARS
from council_bot.reports.message import command, notice, paragraph, what_next
from council_bot.reports.outline import Item, Line, Part, Span, filled
from council_bot.reports.standing import STATES
from council_bot.reports.text import clip
from council_bot.service.ask import answer, receive_question
from council_bot.service.fixing import iterate_ticket, note_merge, receive_ship, ship_ticket
from council_bot.service.job import HOUR, Command, Job, cancel_key
from council_bot.service.overruling import dismiss, override
from council_bot.service.recovery import report_loss
from council_bot.service.remember import forget, remember
from council_bot.service.review import note_push, receive_review, review_ticket, start_work
from council_bot.ship.report import status_line, waiting_for
from council_bot.work.permissions import Denied


async def receive(job: Job) -> Reschedule | None:
    """Apply the hourly limit and the right that the command needs, and then run its `receive`."""
    request, author, wanted = job.request, job.request.author, job.command
    if author is None or request.action == "lost":  # nobody gave it, so no limit applies
        return await wanted.receive(job)
    limit = job.context.services.config.limits.commands_per_hour
    place = job.ledger.count(f"commands:{author.id}", request.id, HOUR)
    if request.action == "cancel" and _open_work(job):
        place = 0  # cancelling saves money, so the limit does not apply
    if place == limit + 1:
        await job.post_notice(
            "Too many commands.",
            f"{author.name} has given {limit} commands in one hour, which is the limit "
            "(limits.commands_per_hour). The bot ignores further commands until the hour is over.",
        )
    if place > limit:
        return None
    try:
        if wanted.right:
            job.require(wanted.right, wanted.what or f"give /jira:{request.action}")
        return await wanted.receive(job)
    except Denied as denial:
        key = f"denied:{request.ticket_id}:{author.id}:{denial.what}"
        await job.post_daily(key, "Not allowed.", str(denial))
        return None


async def _help(job: Job) -> None:
    items = [
        Item([command(f"/jira:{name}"), f" {each.arguments}".rstrip(), f" — {each.help}"])
        for name, each in COMMANDS.items()
        if each.help
    ]
    *others, last = (name for name, each in COMMANDS.items() if each.right == "write")
    who = "Only the assignee and the project's configured groups"
    if job.pull:
        who = (
            "In a finding's thread you can leave out the id. "
            "Only people who may push here, and the leads,"
        )
    how = notice("Commands.", "To give a command, write it at the start of a line in a comment.")
    rights = paragraph([f"{who} may use {', '.join(others)} and {last}."])
    await job.answer([*how, Part("", items), rights])


async def _unknown(job: Job) -> None:
    word = job.context.services.masker.mask(job.request.arguments[0])
    problem = f'There is no command "{word[:40]}". {nearest(word, NAMES)} For the list, comment '
    await job.answer(notice("Not understood.", problem, command("/jira:help"), "."))


async def _status(job: Job) -> None:
    under_way = _open_work(job)
    stories = Stories(job.context.services.archive, job.records, job.open_requests())
    pull = job.pull
    story = stories.of_pull(pull.ref.key) if pull else stories.of_ticket(job.request.ticket_key)
    items = [Item([f"{_doing(entry)}: {_progress(entry)}."]) for entry in under_way]
    for each in story.standings:
        run = each.review if each.is_open else None
        if run and run.pull and run.state in UNDER_WAY:
            run = job.context.latest_review(run.pull.ref)
        if run and run.pull:
            facts = [words.DECISIONS[words.verdict_of(run).decision], *words.figures(run)]
            line: Line = [Span(run.pull.ref.label, url=run.pull.url), f": {words.DOT.join(facts)}"]
            items.append(Item(line, [[words.overridden(run.passed_by)]] if run.passed_by else []))
    now, idle = story.now, "" if under_way else " Nothing is running."
    state = status_line(now.ship) if now.ship and not now.why else f"{STATES[now.state]}."
    # Ship's error may name a repository that the readers of one pull request must not know of.
    if now.ship and now.ship.error and not (pull and job.context.ticket):
        items.append(Item([f"Why shipping stopped: {clip(now.ship.error, REASON_CHARS)}"]))
    last = [] if under_way and now.state == "unreviewed" else [what_next(now.step)]
    await job.answer([*notice("Status.", state + idle), *filled([Part("", items)]), *last])


async def _cancel(job: Job) -> None:
    author, given = job.asked.author, job.request.created_at
    # A run that is dated in the future began before the bot's clock was set back.
    entries = [each for each in _open_work(job) if not given < each.request.created_at <= job.now]
    if any(entry.request.author != author for entry in entries):
        job.require("write", "cancel a run")
    for entry in entries:
        job.ledger.remember(cancel_key(entry.request.id), author.name)
        job.ledger.wake(entry.request.id)
    if stopped := dict.fromkeys(_doing(entry).lower() for entry in entries):
        await job.answer(notice("Cancelled:", f"{', '.join(stopped)}."), "if new")
    else:
        idle = f"Nothing is running for this {'pull request' if job.pull else 'ticket'}."
        await job.answer(notice("Nothing to cancel.", idle), "if new")


def _open_work(job: Job) -> list[OpenRequest]:
    return [entry for entry in job.open_requests() if COMMANDS[entry.request.action].work]


def _doing(entry: OpenRequest) -> str:
    return COMMANDS[entry.request.action].doing


def _progress(entry: OpenRequest) -> str:
    if entry.state == "waiting" and entry.request.waiting_for:
        return f"waiting for {waiting_for(entry.request.waiting_for)}"
    return entry.state


COMMANDS = {
    "council": Command(
        receive_review,
        "[preset] [fresh]",
        "The council reviews the change.",
        work=review_ticket,
        doing="The council's review",
        verb="review",
        reviews=True,
    ),
    "review": Command(
        receive_review,
        help="A single reviewer reviews it, for less money.",
        work=review_ticket,
        doing="The review",
        verb="review",
        reviews=True,
    ),
    "iterate": Command(
        start_work,
        "[ids] [#number] [instruction]",
        "The bot fixes the findings, runs the checks, pushes and reviews again.",
        right="write",
        work=iterate_ticket,
        lane="fixes",
        doing="Fixing the findings",
        verb="fix",
        reviews=True,
    ),
    "ship": Command(
        receive_ship,
        "[repository] [instruction]",
        "The bot builds the ticket if needed, then reviews and fixes it.",
        right="write",
        work=ship_ticket,
        lane="fixes",
        doing="Shipping",
        verb="ship",
        reviews=True,
    ),
    "dismiss": Command(
        dismiss,
        "ID reason",
        "The bot dismisses a finding, and does not report it again.",
        right="write",
        what="dismiss a finding",
        doing="The dismissal",
        verb="dismiss",
    ),
    "ask": Command(
        receive_question,
        "question",
        "The bot reads the code and answers.",
        right="spend",
        what="ask the bot a question",
        work=answer,
        doing="The answer to a question",
        verb="answer",
    ),
    "remember": Command(
        remember,
        "[paths:GLOB] rule",
        "The bot keeps a rule for later reviews.",
        right="write",
        what="have a rule remembered",
    ),
    "forget": Command(
        forget, "ID", "The bot removes a rule.", right="write", what="have a rule forgotten"
    ),
    "override": Command(
        override,
        "reason",
        "A lead who is not the author passes this one commit.",
        right="lead",
        what="override the council",
        doing="The override",
        verb="override",
    ),
    "status": Command(_status, help="The bot shows what is running, and the latest verdict."),
    "cancel": Command(_cancel, help="The bot stops what is running."),
    "help": Command(_help, help="The bot shows this list."),
    "push": Command(
        note_push, work=review_ticket, doing="The review of a new commit", verb="review"
    ),
    "merged": Command(note_merge, verb="move the ticket"),
    "unknown": Command(_unknown),
    "lost": Command(report_loss),
}
NAMES = tuple(name for name, each in COMMANDS.items() if each.help)  # what people can write
