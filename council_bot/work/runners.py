"""Whether reviewers may run commands, and the runner that they get."""

import asyncio
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from council_bot.change.diff import Change
from council_bot.change.repository import Masker, Repository
from council_bot.change.source import Source
from council_bot.change.text import as_utf8, decoded, encoded_like, require_inside
from council_bot.domain.finding import Execution, Side
from council_bot.domain.pull_request import PullRequest
from council_bot.errors import Refused, TooLarge
from council_bot.llm.tool import Runner
from council_bot.patterns import matches
from council_bot.ports import Checkout
from council_bot.reports.words import counted
from council_bot.work.copies import Copies, NoSlot, SandboxFailed, Setup, SetupFailed
from council_bot.work.ecosystems import worked_out_setup
from council_bot.work.services import Services

MAX_OUTPUT = 8_000  # characters, as are the next three
MAX_SETUP_OUTPUT = 600
MAX_COMMAND = 20_000
MAX_FILES_TEXT = 1_000_000
MAX_FILES = 200

_OUT_OF_TIME = "their time ran out first."
_NO_SLOT = "other commands took every slot. Raise `checks.runs_at_once`, or use fewer workers."
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


def why_nothing_runs(services: Services, pull: PullRequest | None) -> str | None:
    """A sentence for the report, where reviewers may not run anything."""
    config = services.config
    choice = config.checks.reviewers_may_run
    if choice == "never":
        cause = "`checks.reviewers_may_run` is set to `never`"
    elif choice == "auto" and config.sandbox == "none":
        cause = "`sandbox` is set to `none`"
    elif choice == "auto" and pull and pull.fork:
        cause = "this pull request comes from a fork"
    elif services.why_not_run:
        cause = services.why_not_run
    elif not services.sandbox.works():
        cause = "the sandbox does not work on this machine (`council-bot doctor` says why)"
    else:
        return None
    return f"The reviewers did not run any code, because {cause}."


def reviewers_runner(
    services: Services, checkout: Checkout, pull: PullRequest | None, made_up: tuple[str, ...] = ()
) -> Runner | None:
    """None where reviewers may not run anything. `made_up` matches files with harmless secrets."""
    if why_nothing_runs(services, pull):
        return None
    masked = partial(_without_new_secrets, checkout, services.masker, made_up)
    return ReviewersRunner(copies_of(services, checkout, pull, masked), services.masker)


def _without_new_secrets(
    checkout: Checkout, masker: Masker, made_up: tuple[str, ...]
) -> dict[str, bytes]:
    """The files to which the change adds a secret, masked, as a command may encode what it prints.

    A line that the base has too stays, or a proof could take the mask for a fault of the change.
    """
    files, base = {}, checkout.merge_base
    for file in checkout.change.files:
        if file.kind != "text" or checkout.excluded(file.path) or matches(file.path, made_up):
            continue
        with suppress(TooLarge):  # the report names such a file as not scanned
            content = checkout.head.read(file.path) or b""
            if (masked := masker.mask(text := decoded(content))) == text:
                continue
            before = base.read(file.old_path or file.path) if base else None
            old, lines = set(decoded(before or b"").split("\n")), as_utf8(content).split(b"\n")
            pairs = enumerate(zip(text.split("\n"), masked.split("\n"), strict=True))
            new = {at: safe for at, (line, safe) in pairs if line != safe and line not in old}
            for at, safe in new.items():
                lines[at] = BOM_UTF8 * lines[at].startswith(BOM_UTF8) + safe.encode()
            if new:
                files[file.path] = encoded_like(content, b"\n".join(lines))
    return files


def notes_on_runs(runner: Runner | None) -> list[str]:
    """What could not run, and what the copies lacked, for the report. Ask after the last run."""
    if not isinstance(runner, ReviewersRunner):
        return []
    causes = Counter((side, cause) for (side, _), cause in runner.not_run.items())
    notes = [
        f"The reviewers could not run {counted(number, 'command')} on the {side}, because {cause}"
        for (side, cause), number in causes.items()
    ]
    return [*notes, *runner.lacks]


def is_distrusted(services: Services, pull: PullRequest | None) -> bool:
    """Whether it is a fork's code, which the operator has not allowed to run."""
    return bool(pull and pull.fork) and services.config.checks.reviewers_may_run != "always"


def setup_for(services: Services, files: Repository) -> Setup:
    """What brings the dependencies of these files. The operator's setting wins, also if empty."""
    setup = services.config.checks.setup
    return worked_out_setup(files) if setup is None else Setup(setup)


def copies_of(
    services: Services,
    checkout: Checkout,
    pull: PullRequest | None,
    masked: Callable[[], Mapping[str, bytes]] = dict,
) -> Copies:
    origin = f"{pull.ref.key.rpartition('#')[0]} {pull.base_branch}" if pull else None
    if checkout.past:  # shared dependencies may have been made from later code
        origin = f"as of {checkout.change.head}"
    setup, distrusted = partial(setup_for, services), is_distrusted(services, pull)
    return services.sandbox.open(checkout, origin, setup, distrusted=distrusted, masked=masked)


def copies_of_commit(
    services: Services, files: Repository, origin: str, excluded: Callable[[str], bool]
) -> Copies:
    """For a commit of a base branch. `origin` names that branch and its repository."""
    checkout = Checkout(Change(None, "", ()), files, None, files, excluded=excluded)
    return services.sandbox.open(checkout, origin, partial(setup_for, services))


@dataclass
class ReviewersRunner:
    """Checks what a model asks for, and masks and bounds what it gets back."""

    copies: Copies
    masker: Masker
    not_run: dict[tuple[Side, str], str] = field(default_factory=dict)  # each command's cause
    lacks: list[str] = field(default_factory=list)
    _installed: dict[Side, Source] = field(default_factory=dict)

    async def run(
        self, command: str, side: Side = "head", files: Mapping[str, str] | None = None
    ) -> Execution:
        _check(command, files or {})
        laid = {path: text.encode("utf-8", "replace") for path, text in (files or {}).items()}
        try:
            ended = await self.copies.run(command, side, laid)
        except (SetupFailed, SandboxFailed) as failure:
            cause = f"{str(failure)[0].lower()}{str(failure)[1:]} Its output ended with: "
            cause += last_words(failure.output, self.masker)
            self.not_run[side, command] = cause
            raise Refused(f"Nothing can run on the {side}, because {cause}") from None
        except (NoSlot, asyncio.CancelledError) as error:
            self.not_run[side, command] = _NO_SLOT if isinstance(error, NoSlot) else _OUT_OF_TIME
            raise
        self.not_run.pop((side, command), None)
        # Masked before it is cut, as half of a secret would not be recognised.
        output = await asyncio.to_thread(self.masker.mask, ended.output)
        for note in map(self.masker.mask, ended.notes):
            self.lacks += [] if note in self.lacks else [note]
            output += f"\n[{note}]" if ended.code else ""
        return Execution(code=ended.code, output=_ends(output, ended.left_out))

    async def dependencies(self, side: Side = "head") -> Source:
        if side not in self._installed:
            self._installed[side] = Source(await self.copies.installed(side), self.masker)
        return self._installed[side]


def last_words(output: str, masker: Masker) -> str:
    """The end of a failed command's output, masked and on one line."""
    words = " ".join(masker.mask(output).split())
    cut = "..." if len(words) > MAX_SETUP_OUTPUT else ""
    return cut + words[-MAX_SETUP_OUTPUT:] or "(no output)"


def _ends(output: str, left_out: int) -> str:
    """The first error is usually at the start, and the summary at the end."""
    if len(output) <= MAX_OUTPUT:
        return output
    start, cut = MAX_OUTPUT // 4, left_out + len(output) - MAX_OUTPUT
    return f"{output[:start]}\n[about {cut:,} characters left out]\n{output[start - MAX_OUTPUT :]}"


def _check(command: str, files: Mapping[str, str]) -> None:
    if not command.strip() or _NOT_TEXT.search(command) or len(command) > MAX_COMMAND:
        raise Refused(f"Give a command of 1 to {MAX_COMMAND:,} characters of plain text.")
    if len(files) > MAX_FILES or sum(map(len, files.values())) > MAX_FILES_TEXT:
        raise Refused(f"Give at most {MAX_FILES} files, with {MAX_FILES_TEXT:,} characters in all.")
    for path in files:
        require_inside(path)
