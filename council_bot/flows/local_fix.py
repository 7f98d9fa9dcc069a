"""Fixing a user's work tree. Checks run on a copy, so a failed fix never touches their files."""

from collections.abc import Sequence

from council_bot.council.run import Run
from council_bot.fixing.checks import NO_CHECKS, SetupFailed
from council_bot.fixing.draft import Draft
from council_bot.fixing.tasks import Task
from council_bot.flows.fix_setup import workshop_for
from council_bot.flows.guard import Guard
from council_bot.flows.subject import Subject
from council_bot.ports import Sandbox, WorkTree


async def fix_in_place(
    subject: Subject,
    run: Run,
    tasks: Sequence[Task],
    trees: tuple[WorkTree, WorkTree],
    sandbox: Sandbox | None,
    *,
    write: bool,
) -> None:
    """`trees` are the user's and its copy. With no sandbox, no check is run."""
    tree, copy = trees
    settings = subject.council.auto_fix
    draft = Draft(tree.files, copy, subject.services.masker, settings.skip_patterns)
    obstacle = sandbox.unusable() if sandbox and settings.checks else None
    usable = sandbox if settings.checks and not obstacle else None
    workshop = workshop_for(subject, run, draft, usable, Guard())
    try:
        await workshop.fix(tasks)
    except SetupFailed as error:
        run.notes.append(f"Nothing was fixed. {error}")
        return
    if not draft.changes:
        return
    run.diff = draft.diff()
    if workshop.checks:
        run.checks = await workshop.checks.summary()
        run.notes += [f"Check {line}." for line in run.checks]
    if moved := [path for path in draft.changes if tree.files.read(path) != draft.originals[path]]:
        obstacle = f"{moved[0]} was edited meanwhile. Run the command again."
    if write and not obstacle:
        for path, content in draft.changes.items():
            tree.write(path, content)
        run.notes += [] if settings.checks else [f"The fixes are untested, as {NO_CHECKS}."]
        return
    run.notes += [f"No file was changed. {obstacle}"] if obstacle else []
    for fix in run.fixes:
        fix.state = "planned" if fix.state == "applied" else fix.state
