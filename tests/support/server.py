"""The demo's HTTP server with what the tests need: a log, staged faults and a clock."""

from dataclasses import replace
from datetime import UTC, datetime
from email.utils import formatdate

from integrations.fakes.server import DemoServer


class StandIn(DemoServer):
    """`intercept` stands between a call and its handler. None from it drops the connection."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.intercept = lambda call, handle: handle()
        self.log = []  # each call with its answer

    def date(self):
        """For each answer's Date header."""
        return datetime.now(UTC)

    def handle(self, call):
        answer = super().respond(call)
        self.log.append((call, answer))
        return answer

    def respond(self, call):
        answer = self.intercept(call, lambda: self.handle(call))
        if answer is None:
            raise ConnectionAbortedError
        date = formatdate(self.date().timestamp(), usegmt=True)
        return replace(answer, headers={"Date": date} | answer.headers)
