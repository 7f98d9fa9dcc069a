"""A change with marked faults, a council that finds them, and a fixer that follows a script.

A line that ends in `# bug: NAME` is a veto, until a line `# mended: NAME` stands in the file.
"""

import json
import os
import random
import re
import string

from council_bot.config.operator import Config
from council_bot.fix.report import headline
from integrations.checks.sandbox import isolation_for
from tests.support.model import concern, refuted, report, stands, use, verify
from tests.support.needs import missing, program
from tests.support.world import tells

FAULTS = {
    "overdraft": ("balance = 100 - 500", "A refund larger than the balance overdraws the order."),
    "currency": ("unit = 'USD'", "Every price is taken for dollars, whatever its currency."),
    "leak": ("handle = open(__file__)", "This handle is never closed, so descriptors run out."),
    "clock": ("day = 86400", "Daylight saving makes some days an hour longer than this."),
}
CHECK = "! grep -n BROKEN app.py && python3 -m app"
TOKEN = "ghp_" + "".join(random.Random(4).choices(string.ascii_letters + string.digits, k=36))


def bug(name):
    return f"{FAULTS[name][0]}  # bug: {name}"


def mended(name):
    return f"{name} = None  # mended: {name}"


def app(*names):
    return {"app.py": "".join(f"{bug(name)}\n" for name in names)}


def edit(old, new, path="app.py"):
    return use("edit", path=path, old=old, new=new)


def mend(name, more=""):
    return edit(bug(name), mended(name) + more)


class Script:
    """`turns[name]` are the fixer's replies before `done`. One may be a function of the request."""

    def __init__(self, **turns):
        self.turns = turns

    def __call__(self, asked):
        if asked.role == "fixer":
            return self._fix(asked)
        if asked.role == "verifier":
            return verify(*(self._ruling(asked, name) for name in asked.ids))
        present = [n for n in FAULTS if re.search(rf"(?m)^ *\d+ ?\+.*# bug: {n}", asked.shared)]
        if asked.role != "code-reviewer" or not present:
            return report()
        found = [concern("app.py", 1, bug(n), FAULTS[n][1], "critical") for n in present]
        return report(found, vote="request_changes")

    def _ruling(self, asked, finding_id):
        name = _fault_in(asked.role_text.partition(finding_id)[2])
        gone = mended(name) in asked.shared and not re.search(
            rf"(?m)^ *\d+ ?\+.*# bug: {name}", asked.shared
        )
        return refuted(finding_id, "app.py", mended(name)) if gone else stands(finding_id)

    def _fix(self, asked):
        name = _fault_in(asked.role_text) or "other"
        turns = self.turns.get(name, [mend(name)] if name in FAULTS else [])
        if asked.turn >= len(turns):
            return use("done", summary=f"Saw to the {name}.")
        turn = turns[asked.turn]
        return turn(asked) if callable(turn) else turn


def _fault_in(text):
    places = {text.find(words): name for name, (_, words) in FAULTS.items() if words in text}
    return places[min(places)] if places else None


def fixer_calls(model):
    return [asked for asked in model.asked if asked.role == "fixer"]


def states(run):
    return [fix.state for fix in run.patch.fixes]


def round_in(team, said):
    """The latest round of fixes. That comment must tell of it, and name its commit."""
    run = team.runs("iterate")[0]
    assert tells(said, headline(run)) and (run.patch.commit or "")[:7] in said, said
    return run


def checks(*commands, **more):
    """The `council` section of a config."""
    return {"default_preset": "quick", "auto_fix": {"checks": list(commands), **more}}


def everything_kept(team):
    rows = team.wiring.archive.summaries()
    return json.dumps([team.wiring.archive.load(row.id).model_dump(mode="json") for row in rows])


def put_bubblewrap_on_path(monkeypatch, folder):
    (folder / "bin").mkdir()
    (folder / "bin" / "bwrap").symlink_to(program("bwrap", package="bubblewrap"))
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
    if problem := isolation_for(Config(), os.environ).unusable():
        missing(problem)
