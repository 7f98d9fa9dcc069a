"""What a round of fixes has to say: in its commit, on the ticket and on the pull request."""

from collections.abc import Sequence

from council_bot.council.run import Run
from council_bot.council.verdict import Fix
from council_bot.errors import HeadMoved
from council_bot.pulls import Dialect
from council_bot.reports import markdown, wiki, words
from council_bot.reports.text import clip

FIXES_SHOWN = 8
WHY_CHARS = 300
AROUND_THE_DIFF = 8_000


def commit_message(run: Run) -> str:
    """Ids alone: a model's words here could close an issue, skip CI or command Jira."""
    fixed = [fix.finding for fix in run.fixes if fix.state == "applied"]
    subject = " ".join(
        filter(None, [run.ticket, "Fix", words.counted(len(fixed), "review finding")])
    )
    return f"{subject}\n\nResolves: {', '.join(fixed)}\nCouncil-Run: {run.id}\n"


def headline(run: Run) -> str:
    assert run.head
    where = f"{run.pull.ref.label} at " if run.pull else ""
    reviewed = f"{where}{words.short(run.head)}"
    if run.commit:
        return f"Pushed the fix {words.short(run.commit)} on top of {reviewed}."
    if any(fix.state == "planned" for fix in run.fixes):
        held = "Not pushed" if run.pull else "Not written"
        return f"{held}: the fix for {reviewed} is offered as a suggestion."
    applied = any(fix.state == "applied" for fix in run.fixes)
    return "Edited the work tree." if applied else f"No fix was made to {reviewed}."


def details(run: Run) -> list[str]:
    fixes = sorted(run.fixes, key=lambda fix: fix.state == "skipped")
    more = len(fixes) - FIXES_SHOWN
    return [
        *map(_outcome, fixes[:FIXES_SHOWN]),
        *([f"And {more} more."] if more > 0 else []),
        *(f"Check {line}." for line in run.checks),
        *(f"Why: {note}" for note in run.notes),
    ]


def on_the_ticket(rounds: Sequence[Run], stops: Sequence[str]) -> list[str]:
    """Lines of wiki markup."""
    lines = []
    for run in rounds:
        lines.append(f"*{wiki.inline(headline(run))}*")
        lines += [f"* {wiki.inline(clip(line, 2 * WHY_CHARS))}" for line in details(run)]
    if cost := sum(run.usage.cost_usd for run in rounds):
        lines.append(wiki.inline(f"Fixing cost {words.dollars(cost)}."))
    lines += [f"*Stopped.* {wiki.inline(stop)}" for stop in stops]
    return [*lines, ""] if lines else ["There was nothing to fix."]


def on_the_terminal(rounds: Sequence[Run], stops: Sequence[str]) -> str:
    """With the diff of whatever was not pushed or written."""
    unseen = [run.diff for run in rounds if any(fix.state == "planned" for fix in run.fixes)]
    return "\n".join([wiki.plain("\n".join(on_the_ticket(rounds, stops))), *unseen, ""])


def after_a_move(error: HeadMoved, rounds: Sequence[Run]) -> str:
    pushed = [headline(run) for run in rounds if run.commit]
    nothing = "Nothing more was pushed." if pushed else "Nothing was pushed."
    return " ".join([*pushed, str(error), nothing, "Give the command again for the new commit."])


def suggestions(run: Run, dialect: Dialect) -> str:
    room = dialect.max_chars - AROUND_THE_DIFF
    cut = ["The rest is left out for length."] if len(run.diff) > room else []
    return "\n\n".join(
        [
            f"**{markdown.inline(headline(run))}**",
            "\n".join(f"- {markdown.inline(clip(line, WHY_CHARS))}" for line in details(run)),
            markdown.block(run.diff[:room], "diff"),
            *cut,
        ]
    )


def _outcome(fix: Fix) -> str:
    why = f": {clip(fix.why, WHY_CHARS)}" if fix.why else ""
    return f"{words.FIXES[fix.state]} {fix.finding}{why}"
