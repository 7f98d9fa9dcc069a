"""A model's tool loop over a draft: read, search, edit, run the checks."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from council_bot.change.source import Source
from council_bot.council.answers import TEXT, fields, listing, text_argument
from council_bot.domain.finding import Proof
from council_bot.domain.model_call import Image, Prompt, Tool, ToolCall
from council_bot.domain.shipment import Edit
from council_bot.domain.verdict import Failure
from council_bot.errors import Refused
from council_bot.fix import prompts
from council_bot.fix.checks import Checks, failure_text, run_on
from council_bot.fix.draft import Draft
from council_bot.fix.protection import Protected
from council_bot.llm.conversation import Conversations, Question
from council_bot.llm.parsing import Items, Text
from council_bot.llm.tool import Runner, Workspace, definitions, read_call
from council_bot.members.prices import takes_effort

MAX_TOKENS = 32_000
TOOL_TURNS = {"fixer": 25, "builder": 80}
SECONDS = {"fixer": 1_800, "builder": 5_400}

EDIT = Tool(
    "edit",
    "Replace `old`, which must stand exactly once in the file, with `new`.",
    fields(path=TEXT, old=TEXT, new=TEXT),
)
WRITE_FILE = Tool(
    "write_file", "Create a file, or replace all of one.", fields(path=TEXT, content=TEXT)
)
DELETE_FILE = Tool("delete_file", "Delete a file.", fields(path=TEXT))
RUN_CHECKS = Tool("run_checks", "Run the repository's checks on the edits so far.", fields())
RUN_TEST = Tool(
    "run_test",
    "Run one test or one file of tests on the edits so far. `command` is a shell command, such as "
    "`pytest -q tests/test_cart.py::test_total`. It runs offline in a copy, and nothing is kept.",
    fields(command=TEXT),
)
DONE = Tool(
    "done",
    "End the task. Call it once, last, and alone. `title` is one short sentence that says what "
    "you changed. It is the subject of the commit, and all that people read of a fix that works.",
    fields(
        ("title", "questions", "not_done"),
        summary=TEXT,
        title=TEXT,
        questions=listing(TEXT),
        not_done=listing(TEXT),
    ),
)


class Done(BaseModel):
    """What the model says when it ends a task."""

    summary: Text
    title: Text = ""
    questions: Items[Text] = []
    not_done: Items[Text] | None = None


@dataclass(frozen=True)
class Editor:
    """Has a model carry out one task after another on a draft."""

    draft: Draft
    conversations: Conversations
    shared: str
    images: Sequence[Image]  # the ticket's
    base: Source | None = None  # of the change under review; else the draft's own start
    commands: Runner | None = None  # runs one test

    async def work(
        self, key: str, role: str, task: str, checks: Checks | None, *, may_edit: bool = True
    ) -> Done | Failure:
        """Each edit is kept in the run under `key`. The draft has those that were made before."""
        patch = self.conversations.journal.run.patch
        made = patch.edits.setdefault(key, {})

        async def run_tool(call: ToolCall) -> str:
            if call.name == RUN_CHECKS.name and checks:
                results = await checks.now()
                return "\n".join(
                    f"`{r.command}` passed" if r.passed else failure_text(r) for r in results
                )
            if call.name == RUN_TEST.name and self.commands:
                test = Proof(command=text_argument(call, "command"), files={})
                ran = await run_on(self.draft.changes, test, self.commands)
                status = "It did not finish." if ran.code is None else f"Exit code {ran.code}."
                return f"{status}\n{ran.output}"
            edit = _edit_in(call)
            if edit is None:
                workspace = self._workspace()
                return await read_call(workspace, call).run_async(workspace)
            if not may_edit:
                raise Refused("Nothing is edited in this phase.")
            name = hashlib.sha256(repr(call).encode()).hexdigest()[:12]
            if name not in made:
                try:
                    self.draft.apply(edit)
                except Protected as error:
                    patch.refused = list(dict.fromkeys([*patch.refused, str(error)]))
                    raise
                made[name] = edit
            return "Done."

        model = self.draft.council.model
        tools = [*definitions(self._workspace()), EDIT, WRITE_FILE, DELETE_FILE]
        tools += [RUN_CHECKS] if checks else []
        tools += [RUN_TEST] if self.commands else []
        prompt = Prompt(
            model=model,
            effort="medium" if takes_effort(model) else None,
            max_tokens=min(MAX_TOKENS, self.draft.services.config.limits.context_tokens // 6),
            tools=(*tools, DONE),
            system=prompts.SYSTEM,
            shared=self.shared,
            images=self.images,
            role=f"Role: {role}\n{task}",
        )
        turns, seconds = TOOL_TURNS[role], SECONDS[role]
        question = Question(key, role, key, prompt, DONE.name, Done, run_tool, turns, seconds)
        return await self.conversations.ask(question)

    def _workspace(self) -> Workspace:
        """A new one for each call, as a source remembers what it has read."""
        base = self.base or self.draft.before
        return Workspace(self.draft.source(), base, outliner=self.draft.services.syntax)


def _edit_in(call: ToolCall) -> Edit | None:
    if call.name not in (EDIT.name, WRITE_FILE.name, DELETE_FILE.name):
        return None
    path = text_argument(call, "path").removeprefix("./")
    if call.name == EDIT.name:
        return Edit(path=path, old=text_argument(call, "old"), new=text_argument(call, "new"))
    content = text_argument(call, "content") if call.name == WRITE_FILE.name else None
    return Edit(path=path, new=content)
