"""The Builder: plan, schema and API, build, pre-done. The run is saved after every step."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from council_bot.council.material import (
    SECTION_SHARE,
    quoted,
    requirement_section,
    rules_section,
    section,
)
from council_bot.council.rules import BUILDER, rules_for
from council_bot.domain.run import Run
from council_bot.domain.shipment import Edit, Phase, Risk, Waiting
from council_bot.domain.ticket import Requirement
from council_bot.domain.verdict import Failure
from council_bot.errors import CouncilError
from council_bot.fix.checks import Checks, failure_text
from council_bot.fix.draft import Draft
from council_bot.fix.editor import Done, Editor
from council_bot.fix.evidence import Evidence, what_failed
from council_bot.fix.report import on_changed_tests
from council_bot.llm.budget import BYTES_PER_TOKEN
from council_bot.ship import report
from council_bot.ship.checkpoint import checkpoint
from council_bot.ship.preflight import BaseCommit
from council_bot.ship.questions import ask_for_a_yes, ask_questions, objections, only_a_yes_is_new
from council_bot.ship.runs import record_requirement
from council_bot.work.context import RunContext
from council_bot.work.requirements import requirement_of
from council_bot.work.runners import copies_of_commit
from council_bot.work.running import postpone_if_blocked, watched

MAX_RISK_FIXES = 3
MAX_CHECK_FIXES = 5
MAX_QUESTIONS = 5
NEXT_PHASE: dict[Phase, Phase] = {
    "plan": "schema",
    "schema": "build",
    "build": "pre-done",
    "pre-done": "pull",
}

PLAN = """\
Plan the ticket; edit nothing yet. Read enough of the repository to name the files that \
change, the schema and API changes, and the tests that will prove each acceptance criterion. \
Put the plan in `summary`, in under 300 words. If the ticket leaves open something that a \
wrong guess would waste the work on, ask it in `questions`. Do not ask what the repository can \
answer."""
SCHEMA = """\
Write only the plan's schema and API: migrations, types, routes and signatures. If it has \
none, edit nothing. Say in `summary` what you wrote."""
BUILD = """\
Build the rest of the plan, with new tests for each acceptance criterion. Change what an \
existing test expects only where the ticket asks for other behaviour. Run the checks when you \
are done. Say in `summary` what you built."""
MEND = """\
Mend what is listed below, and say in `summary` what you changed. If you cannot, say there what \
stands in the way: a person will read it."""
_TASKS = {"plan": PLAN, "schema": SCHEMA, "build": BUILD}
_REPLAN = "See to what is listed below, and give the whole plan again in `summary`."
_ACCOUNT = (
    "Your `summary` and `title` become the commit and the pull request. In `not_done`, list all "
    "that the ticket asks of this repository and that is still missing, each with the reason."
)


@dataclass
class Builder:
    """Builds the ticket's part in one repository."""

    context: RunContext
    run: Run
    base: BaseCommit
    report: Callable[[], Awaitable[None]]  # saves the run too

    def __post_init__(self) -> None:
        context, run = self.context, self.run
        self.shipment, self.draft = run.the_shipment, draft_on(context, self.base, run.patch.edits)
        self._checks = Checks(self.draft, self.base.council.auto_fix.checks)
        self._evidence = Evidence(self._checks)
        self._requirement = requirement_of(context)
        self.shipment.unread = list(self._requirement.unread)
        services, ticket = self.draft.services, context.the_ticket
        conversations = services.conversations(run, context.guard, build=ticket.id)
        self._editor = Editor(self.draft, conversations, self._material(), self._requirement.images)

    async def build(self) -> None:
        """Take steps until the last phase is over. Raises `Waiting` when it needs a person."""
        if self.shipment.plan_shown:
            self._take_reply_to_plan()
        while self.shipment.phase in NEXT_PHASE:
            await self.report()
            await watched(self.context, self._checks.set_up())  # before a model is paid
            await self._step()

    async def _step(self) -> None:
        """The Builder works, then the checks or the council say whether the phase is over."""
        context, shipment = self.context, self.shipment
        if shipment.feedback or shipment.phase in _TASKS:
            done = await watched(context, self._run_builder())
            if shipment.phase == "plan":
                shipment.plan = done.summary or shipment.plan
            else:
                self._take_account(done)
            if questions := [text for text in done.questions if text.strip()]:
                self._ask(questions[:MAX_QUESTIONS])
        if shipment.phase in ("build", "pre-done") and await watched(context, self._needs_rework()):
            return
        if shipment.phase != "build":
            await checkpoint(context, self.run, self.draft, self._for_the_council())
        self._finish_step()

    def _take_account(self, done: Done) -> None:
        account, phase = self.shipment.account, self.shipment.phase
        worked = phase == "build" or self.run.patch.edits.get(self._key)
        account.last_words = done.summary or account.last_words
        if worked and done.summary and done.summary not in account.built:
            account.built.append(done.summary)
        if phase == "schema":  # its title and its gaps are not those of the whole work
            return
        account.title = account.title or done.title
        if done.not_done is not None:
            account.not_done = [item for item in done.not_done if item.strip()]

    def _take_reply_to_plan(self) -> None:
        if self.shipment.parts and only_a_yes_is_new(self.context, self.shipment):
            record_requirement(self.shipment, self._requirement)
        if wanted := objections(self.context, self.shipment):
            self.shipment.answers += wanted
            self._next_step("\n".join(["People want the plan changed.", *wanted]))
        else:
            self._next_phase()

    async def _run_builder(self) -> Done:
        shipment = self.shipment
        if shipment.phase in _TASKS and not (shipment.parts or shipment.mends):
            record_requirement(shipment, self._requirement)
        advice = [_risk_line(risk) for risk in shipment.risks if risk.level != "high"]
        sections = {
            "The plan so far": [shipment.plan],
            "Lesser risks to keep in mind": advice,
            "Files that you have changed": sorted(self._changed_before_this_step()),
            "What you listed as not done": shipment.account.not_done,
            "Instructions from the person who asked for the build": shipment.instructions,
            "To see to now": [shipment.feedback],
        }
        texts = {title: "\n".join(lines) for title, lines in sections.items()}
        again = _REPLAN if shipment.phase == "plan" else MEND
        task = [_TASKS.get(shipment.phase, ""), again if shipment.feedback else ""]
        task += [_ACCOUNT if shipment.phase in ("build", "pre-done") else "", self._its_part()]
        task += [f"{title}:\n{quoted(text)}" for title, text in texts.items() if text]
        text, may_edit = "\n".join(filter(None, task)), shipment.phase != "plan"
        answer = await self._editor.work(
            self._key, "builder", text, self._checks, may_edit=may_edit
        )
        if isinstance(answer, Failure):
            postpone_if_blocked(self.context, self.run)
            raise CouncilError(f"The Builder could not continue. {answer.why}")
        return answer

    async def _needs_rework(self) -> bool:
        """True if the Builder has to correct its work before it is shown to anyone."""
        shipment = self.shipment
        problem = await self._problem()
        if problem is None:
            self.run.patch.checks = await self._checks.summary()
            shipment.account.on_tests = on_changed_tests(self.draft)
            return False
        what, details = problem
        if shipment.mends >= MAX_CHECK_FIXES:
            raise CouncilError(report.failed_build(self.run, MAX_CHECK_FIXES, what, details))
        shipment.note(f"The work went back to the Builder. {what}")
        shipment.mends += 1
        self._next_step(f"{what}\n{details}".strip())
        return True

    async def _problem(self) -> tuple[str, str] | None:
        """What is wrong with the work so far, and the output of the checks that show it."""
        if not self.draft.changes:
            return "No file has been changed.", ""
        if why := self.draft.why_unparsable({}):
            return why, ""
        if command := self.base.council.auto_fix.format:
            edits = await self._checks.format_by_edits(command)
            self.run.patch.edits.setdefault(self._key, {}).update(edits)
        if failing := await self._checks.broken():
            what = f"{await what_failed(self._checks, failing[0])}."
        elif doubt := await self._evidence.doubt():
            what, failing = doubt, [r for r in await self._checks.now() if not r.passed]
        else:
            return None
        return what, "\n".join(map(failure_text, failing))

    def _finish_step(self) -> None:
        shipment, risks = self.shipment, self.shipment.open_risks
        if not risks:
            if shipment.phase == "plan" and self.context.project.ship.approve_plan:
                if self.context.guard.writes:
                    shipment.feedback = ""
                    ask_for_a_yes(self.context, shipment)
                shipment.note("In shadow mode, nobody is asked for a yes on the plan.")
            return self._next_phase()
        feedback = "\n".join(["Resolve each high risk.", *map(_risk_line, risks)])
        if shipment.tries >= MAX_RISK_FIXES:
            shipment.tries, shipment.feedback = 0, feedback
            stays = f"This high risk remains after {MAX_RISK_FIXES} attempts. What should be done?"
            self._ask([f"{stays}\n{_risk_line(risk)}" for risk in risks])
        shipment.tries += 1
        return self._next_step(feedback)

    def _next_phase(self) -> None:
        shipment = self.shipment
        shipment.phase, shipment.tries, shipment.mends = NEXT_PHASE[shipment.phase], 0, 0
        self._next_step("")

    def _next_step(self, feedback: str) -> None:
        self.shipment.step += 1
        self.shipment.feedback = feedback

    def _ask(self, questions: list[str]) -> None:
        ask_questions(self.context, self.shipment, questions)
        self._next_step(self.shipment.feedback)
        raise Waiting("an answer")

    @property
    def _key(self) -> str:
        return f"step {self.shipment.step + 1}, {self.shipment.phase}"

    def _changed_before_this_step(self) -> set[str]:
        """The same after a restart in the middle of the step, so its saved turns stay valid."""
        earlier = [edits for key, edits in self.run.patch.edits.items() if key != self._key]
        return {edit.path for edits in earlier for edit in edits.values()}

    def _its_part(self) -> str:
        forges, urls = self.context.services.forges, self.shipment.repositories
        if len(urls) == 1:
            return ""
        names = ", then ".join(forges.repository(url).name for url in urls)
        return (
            f"The ticket is built in these repositories, one after another: {names}. "
            f"This work is only the part that belongs in {self.base.repo.name}."
        )

    def _for_the_council(self) -> Requirement:
        shipment = self.shipment
        asked = [f"Instructions for the build: {text}" for text in shipment.instructions]
        parts = [self._requirement.text, *shipment.answers, *asked, self._its_part()]
        return replace(self._requirement, text="\n\n".join(filter(None, parts)))

    def _material(self) -> str:
        services = self.context.services
        size = int(services.config.limits.context_tokens * BYTES_PER_TOKEN * SECTION_SHARE)
        paths = sorted(self.base.files.paths())
        answers = "\n\n".join(self.shipment.answers)
        source = self.draft.before
        remembered = services.archive.rules.book(self.base.repo.url).rules
        sections = [
            rules_section(rules_for(self.base.council, source, paths, BUILDER, remembered), size),
            requirement_section(self._requirement),
            section("What people told the Builder", quoted(answers), size) if answers else "",
            section("The repository's files", quoted("\n".join(paths)), 2 * size),
            *(
                section(f"Already built in {part.repository}", quoted(part.diff), 2 * size)
                for part in self.shipment.parts
            ),
        ]
        return "\n\n".join(filter(None, sections))


def draft_on(
    context: RunContext, base: BaseCommit, edits: Mapping[str, Mapping[str, Edit]]
) -> Draft:
    """The base, with the edits so far."""
    services, excluded = context.services.in_repository(base.repo), base.council.excludes
    origin = f"{base.repo.url.lower()} {base.branch}"
    copies = copies_of_commit(services, base.files, origin, excluded)
    draft = Draft(services, base.council, base.files, copies, excluded, building=True)
    draft.replay(edits.values())
    return draft


def _risk_line(risk: Risk) -> str:
    return f"{risk.member}: {risk.concern} {risk.recommendation}".strip()
