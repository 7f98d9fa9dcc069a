"""A small change to review through the real command, and scripts for the members who read it."""

import random
import string
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.model import approve, concern
from tests.support.needs import ROOT

CODE, SECURITY = "code-reviewer", "security-auditor"
TESTS, SPEED = "test-strategist", "performance-analyst"
STANDARD = [CODE, SECURITY, TESTS, SPEED]

GUARD = "if not prices:"
DIVISION = "return total / len(prices)"
_TOP = f"def mean(prices):\n    {GUARD}\n        return 0\n    total = 0\n"
_TOP += "    total += 0\n" * 14
CART_BEFORE = f"{_TOP}    return total\n"
CART = f"{_TOP}    total = sum(prices)\n    {DIVISION}\n"
DIVISION_LINE = 20

TOKEN = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))


def fault(severity="warning", **more):
    content = "An empty list of prices makes this divide by zero."
    return concern("cart.py", DIVISION_LINE, DIVISION, content, severity) | more


def cast(replies):
    """A script from replies by role. A list holds one for each round; the rest approve."""
    rounds = {role: list(reply) for role, reply in replies.items() if isinstance(reply, list)}

    def script(asked):
        reply = replies.get(asked.role, approve)
        if isinstance(reply, list):
            reply = rounds[asked.role].pop(0) if rounds[asked.role] else approve
        return reply(asked) if callable(reply) else reply

    return script


def roles(model):
    return sorted(asked.role for asked in model.asked)


def asked_of(model, role):
    return [asked for asked in model.asked if asked.role == role]


@pytest.fixture
def cart(repo):
    """On a branch whose change to cart.py lies well below that file's guard."""
    repo.commit({"cart.py": CART_BEFORE})
    repo.branch("work")
    repo.commit({"cart.py": CART})
    return repo


@pytest.fixture
def review_cart(council_bot, model, cart):
    def run(*flags, form="json"):
        return council_bot("review", cart.path, "--changed-only", "--format", form, *flags)

    return run


@contextmanager
def command_process(*arguments, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "workers.cli", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=stdout, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()
