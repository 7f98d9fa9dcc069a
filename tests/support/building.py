"""A small ticket, and a scripted Builder and council that take it through the four phases."""

from collections import Counter

from council_bot.ship import builder, checkpoint
from tests.support.model import approve, concern, report, use

KEY = "PAY-1"
BRANCH = f"council-bot/{KEY}"
WISH = "Add total(prices) to shop.py."
PLAN = "1. Add `total` to shop.py.\n2. Test it."
CHECK = "! grep -rq BROKEN --include=*.py . || exit 1; python3 -m compileall -qf ."
CHECKS = {"auto_fix": {"checks": [CHECK]}}
RIGHT = "def total(prices):\n    return sum(prices)\n"
WRONG = RIGHT + "# BROKEN\n"
PANEL = ["security-auditor", "code-reviewer"]  # those whom this plan concerns


def done(summary="Done.", *questions):
    return use("done", summary=summary, questions=list(questions))


def write(path, content):
    return use("write_file", path=path, content=content)


def risk(text, severity="critical", advice="Count in cents."):
    raised = concern(None, None, "", text, severity, suggestion=advice)
    return report([raised], vote="request_changes" if severity == "critical" else "comment")


def phase_of(asked):
    """Whose turn it is in the build: "plan", ..., "mend", "plan checkpoint", ..., or "review"."""
    task = asked.role_text
    if asked.role == "builder":
        tasks = {
            "mend": builder.MEND,  # first, because it comes with the task of its phase
            "plan": builder.PLAN,
            "schema": builder.SCHEMA,
            "build": builder.BUILD,
        }
        return next((name for name, text in tasks.items() if text in task), "pre-done")
    for phase, question in checkpoint.QUESTIONS.items():
        if question in task:
            return f"{phase} checkpoint"
    return "fix" if asked.role == "fixer" else "review"


class Crew:
    """`turns` are the Builder's replies in a phase; `voices` speak for a (phase, member)."""

    def __init__(self, model):
        self.model = model
        self.turns = {"plan": [done(PLAN)], "build": [write("shop.py", RIGHT)]}
        self.voices = {}
        self.otherwise = approve
        model.script = self

    def __call__(self, asked):
        phase = phase_of(asked)
        voice = self.voices.get((phase, asked.role))
        if reply := voice and voice(asked):
            return reply
        if asked.role not in ("builder", "fixer"):
            return self.otherwise(asked)
        turns = self.turns.get(phase, [])
        return turns[asked.turn] if asked.turn < len(turns) else done()

    def says(self, phase, member, *replies):
        """One reply each time it is asked, and then the usual."""
        left = list(replies)
        self.voices[phase, member] = lambda asked: left.pop(0) if left else None

    def asked(self, phase):
        return [asked for asked in self.model.asked if phase_of(asked) == phase]

    def heard(self, phase):
        return Counter(asked.role for asked in self.asked(phase))

    def repeated(self):
        """The finished calls that were made more than once."""
        calls = Counter(
            (asked.role_text, asked.shared, asked.turn)
            for asked in self.model.asked
            if asked.delivered
        )
        return [role for (role, _, _), times in calls.items() if times > 1]
