"""`council-bot demo`: starts the stand-ins and the real service, and plays the developer."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from council_bot.config.operator import Config
from council_bot.errors import CouncilError
from council_bot.reports import wiki
from council_bot.reports.text import without_stamps
from integrations.checks.sandbox import isolation_for
from integrations.claude.endpoint import KEY_VARIABLES
from integrations.fakes.github import DemoGitHub
from integrations.fakes.jira import DemoJira
from workers.cli.output import progress
from workers.demo import shop
from workers.private_server import fake_server
from workers.web.access import address_of, listen, pages_token, sign_in_link
from workers.wiring import Wiring

PROJECT = "DEMO"
DEVELOPER = "developer"
_OPERATORS_OWN = ("JIRA_", "GITHUB_", "GITEA_", "GITLAB_", "BITBUCKET_", "REDIS_", "COUNCIL_")
KEY = f"{PROJECT}-1"
BRANCH = f"{KEY}-refunds"
TIMEOUT_SECONDS = 1800
NO_MODEL = (
    "No model runs, so the bot only scans the change and runs the tests that it touches.\n"
    "With ANTHROPIC_API_KEY set and without --no-model, the AI reviewers take part too."
)
NO_SANDBOX = "bubblewrap does not run here, so the demo runs its shop's tests without a sandbox."
NOT_SHOWN = (
    "A model's commands need a sandbox, so the review runs no code, and cannot show an old test\n"
    "that fails on the new code. To see that, add --no-model, or install bubblewrap on Linux."
)


def run_demo(environ: Mapping[str, str], flow: str, *, once: bool, no_model: bool) -> None:
    with_model = not no_model and any(environ.get(name, "").strip() for name in KEY_VARIABLES)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    progress("Starting stand-ins for Jira and GitHub, and the real service against them.")
    with ExitStack() as stack:
        demo = _start(stack, environ, with_model)
        demo.play(flow, with_model)
        if not once:
            with suppress(KeyboardInterrupt):
                demo.take_comments()


def _start(stack: ExitStack, environ: Mapping[str, str], with_model: bool) -> "_Demo":
    """The stand-ins, and the real `council-bot up` against them. The stack stops them."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="council-demo-")))
    jira = stack.enter_context(DemoJira())
    github = stack.enter_context(DemoGitHub(folder / "github"))
    github.add_repository(shop.REPOSITORY, shop.MAIN)
    variables = {name: v for name, v in environ.items() if not name.startswith(_OPERATORS_OWN)}
    unproxied = environ.get("no_proxy") or environ.get("NO_PROXY")
    variables |= {
        "JIRA_URL": jira.url,
        "JIRA_EMAIL": jira.email,
        "JIRA_API_TOKEN": jira.token,
        "GITHUB_TOKEN": github.token,
        "COUNCIL_STATE_DIR": str(folder / "state"),
        "COUNCIL_CONFIG": str(folder / "config.yaml"),
        "no_proxy": f"127.0.0.1,{unproxied}" if unproxied else "127.0.0.1",
    }
    notes = [] if with_model else [NO_MODEL]
    if not (shutil.which("valkey-server") or shutil.which("redis-server")):
        variables["REDIS_URL"] = stack.enter_context(fake_server())
        notes.append("No Valkey or Redis server is on PATH, so the queue is on fakeredis.")
    isolated = isolation_for(Config(), variables).unusable() is None
    if not isolated:
        notes += [NO_SANDBOX, NOT_SHOWN] if with_model else [NO_SANDBOX]
    with listen("127.0.0.1", 0, variables) as free:  # the config needs the port beforehand
        pages, variables["PORT"] = address_of(free), str(free.getsockname()[1])
    config = {
        "council": {"auto_fix": {"checks": ["python3 -m unittest"]}},
        "projects": {PROJECT: {"repositories": [shop.REPOSITORY]}},
        "forges": [github.settings().model_dump(exclude_none=True)],
        "sandbox": "bubblewrap" if isolated else "none",
        # With no model, all the code that can run is the demo's own.
        "checks": {"reviewers_may_run": "auto" if with_model else "always"},
        "service": {"workers": 2, "poll_seconds": 0.5, "quiet_seconds": 1},
        "web": {"public_url": pages},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    log = folder / "service.log"
    service = subprocess.Popen(
        [sys.executable, "-m", "workers.cli", "up", *([] if with_model else ["--no-model"])],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=stack.enter_context(log.open("wb")),
        stderr=subprocess.STDOUT,
    )
    stack.callback(service.wait)
    stack.callback(service.terminate)
    print("\n".join([*notes, ""]), flush=True)
    return _Demo(jira, github, Wiring(variables), service, log)


@dataclass
class _Demo:
    jira: DemoJira
    github: DemoGitHub
    wiring: Wiring  # the service's own, to look into its ledger
    service: subprocess.Popen[bytes]
    log: Path
    log_read: int = 0  # lines
    shown: dict[str, str] = field(default_factory=dict)  # each comment's body, by its id

    def play(self, flow: str, with_model: bool) -> None:
        self.github.on_push = self._pass_ci
        self._wait_for_first_poll()
        if flow == "ship" and with_model:
            self.jira.add_ticket(
                KEY, shop.TOTAL_SUMMARY, shop.TOTAL_DESCRIPTION, assignee=DEVELOPER
            )
        elif flow == "ship":
            self._open_pull(shop.nearly_right_refunds())
        else:
            self._open_pull(shop.faulty_refunds())
            progress("It hides a bug from CI: an old test was edited to fit the new code.")
            progress(f"{KEY} moves to In Review.")
            self.jira.move(KEY, "In Review", DEVELOPER)
            self._show_what_the_bot_does()  # now, as the next verdict replaces this one
        if flow != "review":
            self._comment(f"/jira:{flow}")

    def take_comments(self) -> None:
        link = sign_in_link(str(self.wiring.config.web.public_url), pages_token(self.wiring))
        print(f"\nThe pages are at {link}", flush=True)
        progress(f"Type a comment for {KEY}, such as /jira:iterate or /jira:help. Ctrl-C stops.")
        for line in filter(None, map(str.strip, sys.stdin)):
            self._comment(line)
        self.service.wait()

    def _open_pull(self, files: Mapping[str, str]) -> None:
        self.jira.add_ticket(KEY, shop.REFUND_SUMMARY, shop.REFUND_DESCRIPTION, assignee=DEVELOPER)
        self._pass_ci(shop.REPOSITORY, BRANCH, self.github.push(shop.REPOSITORY, BRANCH, files))
        pull = self.github.open_pull(shop.REPOSITORY, BRANCH, f"{KEY} {shop.REFUND_SUMMARY}")
        self.jira.link_pull(KEY, pull.url)
        progress(f'A developer opens a pull request for {KEY}, "{shop.REFUND_SUMMARY}".')

    def _pass_ci(self, repository: str, branch: str, commit: str) -> None:
        """The stand-in has no CI of its own, so the demo marks each commit as passed."""
        self.github.set_status(repository, commit, "ci", "success")

    def _comment(self, text: str) -> None:
        progress(f"The developer comments: {text}")
        self.jira.comment(KEY, DEVELOPER, text)
        self._show_what_the_bot_does()

    def _wait_for_first_poll(self) -> None:
        for _ in self._ticks():
            if (url := self.wiring.ledger_url()) is not None:
                self._ledger = self.wiring.ledger(url)
                if self._ledger.health().polled_at:
                    return

    def _show_what_the_bot_does(self) -> None:
        """Waits until a poll has seen all that happened so far, and what it queued is done."""
        began = time.time()
        for _ in self._ticks():
            polled = self._ledger.health().polled_at
            if polled and polled.timestamp() > began and not self._is_busy():
                break
        labels = ", ".join(self.jira.labels(KEY)) or "no label"
        print(f"\n=== {KEY} | {self.jira.status(KEY)} | {labels} ===")
        for comment in self.jira.comments(KEY):
            if self.shown.get(comment.id) != comment.body:
                self.shown[comment.id] = comment.body
                text = wiki.plain(without_stamps(comment.body)).strip()
                print(f"\n--- {comment.author} ---\n{text}", flush=True)

    def _is_busy(self) -> bool:
        return any(
            entry.state != "waiting" or entry.request.waiting_for != "an answer"
            for entry in self._ledger.open_requests()
        )

    def _ticks(self) -> Iterator[None]:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            last = self._relay_log()
            if self.service.poll() is not None:
                raise CouncilError(f"The demo's service stopped. {last or self._relay_log()}")
            yield
            time.sleep(0.1)
        raise CouncilError("The demo did not finish. Its log above says what it was waiting for.")

    def _relay_log(self) -> str:
        lines = self.log.read_text().split("\n")[:-1]
        news, self.log_read = lines[self.log_read :], len(lines)
        for line in news:
            progress("  " + (json.loads(line)["message"] if line.startswith("{") else line))
        return "".join(news[-1:])
