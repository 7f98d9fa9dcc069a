import logging
import os
import random
import string

from integrations.sandbox.server import Answer
from tests.support.faults import answering, writes
from tests.support.model import approve, concern, error, report, use
from tests.support.reviews import FILES, headlines, standing
from workers.logs import _Formatter

PLACES = ("code", "base", "rules", "summary", "description", "criteria", "title", "body")
SAID = ("thread", "reason", "preset", "id", "answer", "error")


def token(place):
    return "ghp_" + "".join(random.Random(place).choices(string.ascii_letters + "0123456789", k=36))


def test_no_token_reaches_a_log_a_prompt_a_comment_the_archive_or_an_error(
    world, council_bot, caplog
):
    caplog.set_level(logging.INFO, "workers")
    caplog.handler.setFormatter(_Formatter(world.wiring.loading_scanner.result().mask, plain=False))
    own = [world.jira.token, world.github.token, os.environ["ANTHROPIC_API_KEY"]]
    planted = {place: token(place) for place in (*PLACES, *SAID)}

    def leak(place):
        return " ".join([planted[place], *own])

    def script(asked):
        if asked.role == "code-reviewer" and asked.turn == 0 and not asked.ids:
            return use("read_file", path="settings.py") + use("search", text="ghp_")
        if asked.role == "code-reviewer":
            return report([concern("refund.py", 3, "order.save()", f"Logs {leak('answer')}")])
        return error(400, message=leak("error")) if "test" in asked.role else approve(asked)

    base = {"settings.py": f'KEY = "{leak("base")}"\n', "AGENTS.md": leak("rules")}
    world.github.push("acme/shop", "main", base)
    description = f"{leak('description')}\nh2. Acceptance criteria\n* Use {leak('criteria')}\n"
    files = FILES | {"keys.py": f'KEY = "{leak("code")}"\n'}
    pull = world.pull("PAY-1", files, description, body=leak("body"))
    pull.title += f" {leak('title')}"
    world.jira.edit("PAY-1", summary=leak("summary"))
    world.model.script = script
    world.move("PAY-1")
    assert headlines(world) == ["Changes requested"]

    [thread] = [comment for comment in pull.inline if comment.path == "refund.py"]
    world.github.reply(pull, "author", thread, f"By design {leak('thread')}")
    thread.resolved = True
    world.push(pull, {"keys.py": files["keys.py"] + "MORE = 1\n"})
    for command in (
        f"dismiss {standing(world)[0].id} {leak('reason')}",
        f"dismiss {planted['id']} by design",
        f"council {planted['preset']}",
        world.jira.token,
        "status",
    ):
        world.command("PAY-1", f"/jira:{command}", "lead")
    printed = [council_bot("review", "PAY-1", "--format", form) for form in ("text", "json")]
    with answering(world.github, Answer(403, {"message": f"Not for {world.github.token}"})):
        world.command("PAY-1", "/jira:council")
        printed.append(council_bot("review", pull.url))

    outlets = {
        "log": [caplog.text],
        "prompt": [asked.text for asked in world.model.asked],
        "comment": [call.body.decode() for call in writes(world.jira, world.github)],
        "archive": [run.model_dump_json() for run in world.runs()],
        "terminal": [result.out + result.err for result in printed],
        "health": [world.ledger.health().model_dump_json(), *world.warnings],
    }
    secrets = planted | dict(zip(("jira", "forge", "model"), own, strict=True))
    assert len(world.runs()[0].dismissals) == 2
    assert [
        (place, outlet)
        for outlet, texts in outlets.items()
        for place, secret in secrets.items()
        if secret.lower() in "\n".join(texts).replace("\\", "").lower()
    ] == []
