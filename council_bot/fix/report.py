"""The texts of a round of fixes: for its commit, the ticket and the pull request."""

from collections.abc import Sequence

from council_bot.change.examination import some_of
from council_bot.domain.pull_request import Dialect, PullRef
from council_bot.domain.run import Run
from council_bot.domain.verdict import Fix, FixState
from council_bot.fix.draft import Draft
from council_bot.fix.tasks import MAX_ROUNDS
from council_bot.reports import markdown, terminal, words
from council_bot.reports.message import notice, paragraph
from council_bot.reports.outline import Item, Part
from council_bot.reports.text import clip, safe

LINES_SHOWN = 8
IDS_SHOWN = 10
LINE_CHARS = 700  # room for the end of a failed command's output, and the remedy after it
AROUND_THE_DIFF = 12_000
_STATE_ORDER: tuple[FixState, ...] = ("applied", "planned", "fix-failed", "skipped")


def account(
    rounds: Sequence[Run], stops: Sequence[str], notes: Sequence[str], *, on_pull: bool = False
) -> list[Part]:
    """What each round did, what was left alone, and why the rounds stopped.

    On the pull request, a pushed round has a comment of its own already.
    """
    parts = []
    for run in rounds:
        lines = [] if on_pull and run.patch.commit else details(run)
        if run.pull and _failed(run) and run.options.get("post", True):
            lines.append("The diff of each failed fix is in a comment on the pull request.")
        items = [Item([line], kind="line") for line in lines]
        parts += [Part(headline(run), items)] if items else notice(headline(run))
    parts += [paragraph([note]) for note in notes]
    parts += [part for stop in stops for part in notice("Stopped.", stop)]
    return parts or [paragraph(["There was nothing to fix."])]


def on_the_terminal(rounds: Sequence[Run], stops: Sequence[str], notes: Sequence[str] = ()) -> str:
    """The rounds as plain text, with the diff of each fix that was not pushed or written."""
    unseen = [safe(run.patch.diff) for run in rounds if run.patch.has("planned")]
    for fix in (fix for run in rounds for fix in _failed(run)):
        unseen += ["", *map(safe, _on_a_failed_fix(fix)), safe(fix.diff)]
    return "\n".join([terminal.plain(account(rounds, stops, notes)), *unseen, ""])


def headline(run: Run) -> str:
    """What became of a round's fixes, in one sentence."""
    reviewed = "the work tree"
    if pull := run.pull:
        reviewed = f"{pull.ref.label} at {words.short(run.head or pull.head)}"
    if run.patch.commit:
        return f"Pushed the fix {words.short(run.patch.commit)} on top of {reviewed}."
    if run.patch.has("planned"):
        if run.patch.dry_run:
            mode = "Shadow mode" if run.shadow else "Dry run"
            return f"{mode}: the fix for {reviewed} was made only on a copy."
        held = "Not pushed" if run.pull else "Not written"
        return f"{held}: the fix for {reviewed} is offered as a suggestion."
    return f"Edited {reviewed}." if run.patch.has("applied") else f"No fix was made to {reviewed}."


def details(run: Run, without: Sequence[Fix] = ()) -> list[str]:
    """One line for each group of fixes that have the same state and reason."""
    fixes = [fix for fix in run.patch.fixes if fix not in without]
    alike: dict[tuple[FixState, str], list[str]] = {}
    for fix in sorted(fixes, key=lambda fix: _STATE_ORDER.index(fix.state)):
        alike.setdefault((fix.state, fix.why), []).append(fix.finding)
    lines = [
        f"{words.FIXES[state]} {some_of(ids, IDS_SHOWN)}" + (f": {why}" if why else "")
        for (state, why), ids in alike.items()
    ]
    more = sum(map(len, list(alike.values())[LINES_SHOWN:]))
    lines[LINES_SHOWN:] = [f"And {more} more."] if more else []
    lines += not_done(fixes)
    first = [] if without else [run.patch.on_tests]
    return [clip(line, LINE_CHARS) for line in (*first, *run.notes, *lines, *checks(run)) if line]


def on_changed_tests(draft: Draft) -> str:
    """What a reader must learn first of work that changes existing tests."""
    changed = draft.changed_tests()
    names = some_of(list(dict.fromkeys(map(str, changed))), IDS_SHOWN)
    if any(test.on_base for test in changed):
        return f"This changes what existing tests expect, so a person must look at: {names}."
    return f"This changes a test that is new on this branch: {names}." if changed else ""


def as_sentence(text: str) -> str:
    text = clip(text, LINE_CHARS)
    return text if not text or text.endswith((".", "!", "?", "…")) else f"{text}."


def first_of(lines: Sequence[str], shown: int, ending: str = "") -> list[str]:
    """The first few, and a line that counts the rest."""
    more = len(lines) - shown
    return [*lines[:shown], f"And {more} more{ending}."] if more > 0 else list(lines)


def not_done(fixes: Sequence[Fix]) -> list[str]:
    """One line for each thing that the fixer says it left out."""
    items = dict.fromkeys(item for fix in fixes for item in fix.not_done or ())
    return first_of([f"Not done: {item}" for item in items], LINES_SHOWN, " things were not done")


def checks(run: Run) -> list[str]:
    """One line for the result of each check."""
    kept = "Without the failed fixes, check" if run.patch.has("fix-failed") else "Check"
    return [f"{kept} {line}." for line in run.patch.checks]


def suggestions(run: Run, dialect: Dialect) -> str:
    """For the pull request: the diff of a round that was not pushed."""
    room = dialect.max_chars - AROUND_THE_DIFF
    items = "\n".join(f"- {markdown.inline(line)}" for line in details(run))
    heading = f"**{markdown.inline(headline(run))}**"
    return "\n\n".join([heading, items, *_diff_within(run.patch.diff, room)])


def failed_fixes(run: Run, dialect: Dialect) -> str:
    """For the pull request: each fix that was undone, for a person to finish."""
    parts: list[str] = []
    room = dialect.max_chars - AROUND_THE_DIFF
    for place, fix in enumerate(failed := _failed(run)):
        heading, *lines = map(markdown.inline, _on_a_failed_fix(fix))
        part = [f"**{heading}**", *lines, *_diff_within(fix.diff, room // 2)]
        if parts and sum(map(len, parts + part)) > room:
            parts.append(f"The diffs of {len(failed) - place} more are too long to show.")
            break
        parts += part
    return "\n\n".join(parts)


def no_progress(where: str) -> str:
    return f"The last round resolved nothing in {where}, so a person must fix the rest."


def out_of_rounds(what: str) -> str:
    return f"{what} has had {MAX_ROUNDS} rounds of fixes, so a person must fix the rest."


def overtaken(what: str) -> str:
    return f"Someone else has pushed to {what}. To fix the new commit too, give the command again."


def left_alone(ref: PullRef) -> str:
    return (
        f"{ref.label} is approved, so the bot did not work on its findings. "
        f"To change it all the same, put {ref.label} right after the command."
    )


def outsiders_left_out(ref: PullRef) -> str:
    return (
        f"{ref.label} is public, so the bot left out comments by people who are not known to "
        "have write access. To have such a comment fixed, repeat it in your own words."
    )


def _diff_within(diff: str, room: int) -> list[str]:
    block = markdown.block(diff[:room], "diff")
    return [block, "The rest of the diff is too long to show."] if len(diff) > room else [block]


def _failed(run: Run) -> list[Fix]:
    return [fix for fix in run.patch.fixes if fix.diff]


def _on_a_failed_fix(fix: Fix) -> list[str]:
    lines = [f"The fix for {fix.finding} failed, so it is only offered as a diff.", fix.why]
    lines += [f"The fixer says: {fix.explanation}"] if fix.explanation else []
    return [clip(line, 2 * LINE_CHARS) for line in lines]
