"""The Builder: plan, schema and API, build, pre-done. The run is saved after every step."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from council_bot.change.source import Source
from council_bot.council.budget import BYTES_PER_TOKEN
from council_bot.council.material import SECTION_SHARE, quoted, rules_section, section, team_rules
from council_bot.council.run import Run
from council_bot.council.verdict import Failure
from council_bot.errors import CouncilError
from council_bot.fixing import prompts
from council_bot.fixing.checks import Checks, failure_text
from council_bot.fixing.draft import Draft
from council_bot.fixing.editor import Done, Editor
from council_bot.fixing.shipment import Phase, Shipment, Waiting
from council_bot.flows.assignment import Assignment
from council_bot.flows.pull_review import put_off_if_blocked
from council_bot.flows.ship_checkpoint import checkpoint
from council_bot.flows.ship_preflight import Base

MAX_TRIES = 3
MAX_MENDS = 5
MAX_QUESTIONS = 5
NEXT: dict[Phase, Phase] = {
    "plan": "schema",
    "schema": "build",
    "build": "pre-done",
    "pre-done": "pull",
}
_TASKS = {"plan": prompts.PLAN, "schema": prompts.SCHEMA, "build": prompts.BUILD}


@dataclass
class Builder:
    work: Assignment
    run: Run
    shipment: Shipment
    base: Base
    draft: Draft  # with the run's edits so far
    report: Callable[[], Awaitable[None]]

    def __post_init__(self) -> None:
        services, config = self.work.services, self.work.services.config
        commands, mask = self.base.council.auto_fix.checks, services.masker.mask
        self._checks = Checks(self.draft, services.sandbox, commands, config.checks.setup, mask)
        self._editor = Editor(
            self.draft,
            self._checks,
            services.conversations(self.run, self.work.guard, build=True),
            self.base.council.model,
            config.limits.context_tokens,
            self._material(),
        )

    async def build(self) -> None:
        while self.shipment.phase in NEXT:
            await self.report()
            await self._step()
            self.work.services.save(self.run, self.work.guard)

    async def _step(self) -> None:
        """The Builder works, then the checks or the council say whether the phase is over."""
        shipment = self.shipment
        if shipment.feedback or shipment.phase in _TASKS:
            done = await self._have_built()
            if shipment.phase == "plan":
                shipment.plan = done.summary or shipment.plan
            if questions := [text for text in done.questions if text.strip()]:
                self._ask(questions[:MAX_QUESTIONS])
        if shipment.phase in ("build", "pre-done") and (faults := await self._faults()):
            return self._mend(faults)
        if shipment.phase != "build":
            await checkpoint(
                self.work, self.run, self.base.council, self.draft, self._ticket_text()
            )
        return self._conclude()

    async def _have_built(self) -> Done:
        shipment = self.shipment
        advice = [
            f"{r.member}: {r.concern} {r.recommendation}"
            for r in shipment.risks
            if r.level != "high"
        ]
        told = {
            "The plan so far": shipment.plan,
            "Lesser risks to keep in mind": "\n".join(advice),
            "Files that you have changed": "\n".join(sorted(self._changed_before_this_step())),
            "To see to now": shipment.feedback,
        }
        task = [_TASKS.get(shipment.phase, ""), prompts.MEND if shipment.feedback else ""]
        task += [f"{title}:\n{quoted(text)}" for title, text in told.items() if text]
        key, may_edit = self._key, shipment.phase != "plan"
        answer = await self._editor.work(
            key, "builder", "\n".join(filter(None, task)), may_edit=may_edit
        )
        if isinstance(answer, Failure):
            put_off_if_blocked(self.work, self.run)
            raise CouncilError(f"The Builder could not go on. {answer.why}")
        return answer

    async def _faults(self) -> str:
        if not self.draft.changes:
            return "No file has been changed yet."
        results, failing = await self._checks.now(), await self._checks.broken()
        if not any(result.passed for result in results):
            failing = results
        self.run.checks = [] if failing else await self._checks.summary()
        return "\n".join(map(failure_text, failing))

    def _mend(self, faults: str) -> None:
        shipment = self.shipment
        if shipment.mends >= MAX_MENDS:
            raise CouncilError(f"After {MAX_MENDS} tries at mending the build: {faults[:500]}")
        shipment.note(f"Mended in the {shipment.phase} phase: {faults.partition(':')[0]}")
        shipment.mends += 1
        self._again(faults)

    def _conclude(self) -> None:
        shipment = self.shipment
        risks = [f"{r.member}: {r.concern} {r.recommendation}" for r in shipment.open_risks]
        if not risks:
            shipment.phase, shipment.tries, shipment.mends = NEXT[shipment.phase], 0, 0
            return self._again("")
        feedback = "\n".join(["Resolve each high risk.", *risks])
        if shipment.tries >= MAX_TRIES:
            shipment.tries, shipment.feedback = 0, feedback
            opening = f"{MAX_TRIES} tries have not resolved this high risk. How should it be met?"
            self._ask([f"{opening} {risk}" for risk in risks])
        shipment.tries += 1
        return self._again(feedback)

    def _again(self, feedback: str) -> None:
        self.shipment.step += 1
        self.shipment.feedback = feedback

    def _ask(self, questions: list[str]) -> None:
        shipment, tracker = self.shipment, self.work.services.tracker
        shipment.comments_seen = [comment.id for comment in tracker.comments(self.work.the_ticket)]
        shipment.questions = questions
        self._again(shipment.feedback)
        raise Waiting("an answer")

    @property
    def _key(self) -> str:
        return f"step {self.shipment.step + 1}, {self.shipment.phase}"

    def _changed_before_this_step(self) -> set[str]:
        """The same after a restart in the middle of the step, so that its turns still fit."""
        earlier = [edits for key, edits in self.run.edits.items() if key != self._key]
        return {edit.path for edits in earlier for edit in edits.values()}

    def _ticket_text(self) -> str:
        ticket = self.work.the_ticket
        parts = [ticket.summary, ticket.description, ticket.criteria_field, *self.shipment.answers]
        return self.work.services.masker.mask("\n\n".join(filter(None, parts)))

    def _material(self) -> str:
        services = self.work.services
        size = int(services.config.limits.context_tokens * BYTES_PER_TOKEN * SECTION_SHARE)
        paths = sorted(self.base.files.paths())
        source = Source(self.base.files, services.masker)
        sections = [
            rules_section(team_rules(self.base.council.instructions, source, paths), size),
            section("The ticket (material)", quoted(self._ticket_text()), 5 * size),
            section("The repository's files", quoted("\n".join(paths)), 2 * size),
        ]
        return "\n\n".join(filter(None, sections))
