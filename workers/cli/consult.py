"""`council-bot consult`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from council_bot.ask.consult import as_material, consult, consultation_plan
from council_bot.change.source import Source
from council_bot.domain.run import Consultation
from council_bot.errors import ConfigError
from council_bot.reports import terminal
from council_bot.work.guard import Guard
from council_bot.work.review_input import with_repository_config
from council_bot.work.running import Standalone, running
from integrations.git.local import local_files
from workers.cli.output import progress, show
from workers.cli.session import Session
from workers.wiring import Wiring


def run_consult(wiring: Wiring, question: str | None, members: Sequence[str]) -> int:
    if question is not None and not question.strip():
        raise ConfigError("The question is empty. Give one, or leave it out to be prompted.")
    session = Session(wiring)
    files, trusted = local_files(Path.cwd())
    _, council = session.settings_in(Path.cwd())
    council, _ = with_repository_config(council, trusted)
    plan = consultation_plan(council, members)
    services = session.services()

    async def ask(text: str) -> bool:
        text = text.encode(errors="replace").decode()  # a terminal can hand over half a character
        shared = as_material(services, text)
        asked = Consultation(question=services.masker.mask(text))
        run = services.new_run(
            kind="consult", target=str(Path.cwd()), consultation=asked, plan=plan
        )
        source = Source(files, services.masker, council.excludes)
        with running(Standalone(services), run):
            conversations = services.conversations(run, Guard())
            asked.advice = await consult(services, plan, conversations, source, shared)
            unanswered = [advice for advice in run.advice if advice.risk is None]
            if 2 * len(unanswered) >= len(run.advice):
                run.error = unanswered[0].concern
        show(terminal.advice(run))
        return run.state == "done"

    questions = [question] if question else _prompts()
    answered = [session.run(ask(text)) for text in questions]
    return 0 if all(answered) else 2


def _prompts() -> Iterator[str]:
    progress("Ask a question or describe a plan. To stop, press Ctrl-D or type `exit`.")
    while True:
        print("council> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line or line.strip().lower() in ("exit", "quit"):
            return
        if line.strip():
            yield line.strip()
