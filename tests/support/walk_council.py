"""A scripted council that answers badly on purpose, and records what it was shown and said."""

import re
import threading
from dataclasses import dataclass

from tests.support.model import concern, error, refuted, report, say, stands, verify

MEMBERS = ("code-reviewer", "security-auditor", "test-strategist", "performance-analyst")
VETO_HOLDERS = ("code-reviewer", "security-auditor", "generalist")
NOTE = {"type": "observation", "severity": "info", "category": "naming", "confidence": 0.9}

# What each way of writing a concern changes in a sound one.
FORMS = {
    "sound": lambda fault: {},
    "severity high": lambda fault: {"severity": "high"},
    "a range for a line": lambda fault: {"line_start": f"{fault.line - 1}-{fault.line}"},
    "backticks": lambda fault: {"quote": f"`{fault.accused}`"},
    "short path": lambda fault: {"file": fault.path.removeprefix("src/")},
    "invented quote": lambda fault: {"quote": "nothingLikeThis();"},
    "invented file": lambda fault: {"file": "lib/nowhere.js", "quote": "nothingLikeThis();"},
    "no quote": lambda fault: {"quote": ""},
    "unsure": lambda fault: {"confidence": 0.3},
    "after 200 notes": lambda fault: {},
    "beside a question": lambda fault: {},
}
RULINGS = ("stands", "can wait", "evidence", "brace", "accused line", "invented quote", "silence")


@dataclass(frozen=True)
class Behaviour:
    """How the council answers during one step. The generalist speaks whenever anybody does."""

    speakers: tuple = ()
    act: str = "raise"  # or "ask", "withdraw", "bare vote"
    severity: str = "critical"
    form: str = "sound"
    vote: str = "request_changes"
    repair: str = "same"  # or "mend", "leave out"
    looks_around: bool = False  # it also finds faults in lines that it was not shown
    silent: tuple = ()
    ruling: str = "stands"

    def __str__(self):
        unusual = {k: v for k, v in vars(self).items() if v != getattr(Behaviour, k)}
        return ", ".join(f"{name}={value}" for name, value in unusual.items()) or "no objection"


def random_behaviour(random):
    if random.random() < 0.3:  # so that the verifier often has a sound veto to rule on
        return Behaviour((random.choice(VETO_HOLDERS[:2]),), ruling=random.choice(RULINGS))
    return Behaviour(
        speakers=tuple(random.sample(MEMBERS, random.choice([0, 1, 1, 1, 2, 4]))),
        act=random.choices(["raise", "ask", "withdraw", "bare vote"], [12, 2, 2, 1])[0],
        severity=random.choice(["critical", "critical", "warning"]),
        form=random.choice(["sound"] * 5 + list(FORMS)),
        vote=random.choice(["request_changes", "request_changes", "comment", "approve"]),
        repair=random.choice(["same", "mend", "leave out"]),
        looks_around=random.random() < 0.4,
        silent=random.choices(
            [(), (random.choice(MEMBERS),), (*MEMBERS, "generalist")], [12, 2, 1]
        )[0],
        ruling=random.choice(["stands", *RULINGS]),
    )


@dataclass
class Raised:
    """A concern that is neither withdrawn nor refuted."""

    member: str
    fault: object
    critical: bool
    how: str  # for the message of a failure

    @property
    def veto(self):
        return self.critical and self.member in VETO_HOLDERS


class Council:
    def __init__(self, faults):
        self.faults = faults
        self.behaviour = Behaviour()
        self.read = set()  # (path, sign, line), as shown to a member that then reported
        self.raised = {}  # by member, name of the fault, and whether it is critical
        self.bare_votes = set()
        self._gave_a_reason = set()
        self._lock = threading.Lock()

    def __call__(self, asked):
        with self._lock:
            return self._verify(asked) if asked.role == "verifier" else self._report(asked)

    def _report(self, asked):
        how, member = self.behaviour, asked.role
        if member in how.silent:
            return say("Looks fine.") if how.repair == "same" else error(400)
        shown = lines_in(asked.shared)
        self.read |= shown
        if not (member in how.speakers or (member == "generalist" and how.speakers)):
            return report()
        if how.act == "bare vote":
            self.bare_votes |= {member} - self._gave_a_reason
            return report(vote="request_changes")
        if how.act == "withdraw":
            return self._withdraw(member)
        faults = [
            fault
            for fault in self.faults
            if not fault.fixed
            if how.looks_around or (fault.path, "-+"[not fault.removed], fault.accused) in shown
        ]
        if how.act == "ask":
            return report(map(question, faults))
        if not faults or (asked.turn and how.repair == "leave out"):
            return report()
        form = "sound" if asked.turn and how.repair == "mend" else how.form
        entries = [self._raise(member, fault, form) for fault in faults]
        if form == "after 200 notes":
            entries[:0] = [NOTE | {"content": f"Rename variable v{n}."} for n in range(200)]
        if form == "beside a question":
            entries[:0] = map(question, faults)
        return report(entries, vote=how.vote)

    def _raise(self, member, fault, form):
        entry = accusation(fault, self.behaviour.severity) | FORMS[form](fault)
        critical = entry["severity"] == "critical"
        self._gave_a_reason.add(member)
        if form.startswith("invented") and self.behaviour.repair == "leave out":
            return entry  # it is sent back, and an approval without it then withdraws it
        if form == "unsure" and not critical:
            self._close(lambda raised: (raised.member, raised.fault) == (member, fault))
        else:
            how = "a removed line" if fault.removed and form == "sound" else form
            self.raised[member, fault.name, critical] = Raised(member, fault, critical, how)
        return entry

    def _withdraw(self, member):
        own = [r for r in self.raised.values() if r.member == member and not r.fault.fixed]
        self._close(lambda raised: raised in own)
        return report(
            accusation(r.fault, "critical" if r.critical else "warning") | {"confidence": 0}
            for r in own
        )

    def _verify(self, asked):
        if self.behaviour.ruling == "silence":
            return error(400)
        return verify(*(self._rule(name, asked.role_text) for name in asked.ids))

    def _rule(self, name, task):
        entry = task.partition(name)[2]
        named = [fault for fault in self.faults if fault.complaint in entry]
        fault = min(named, key=lambda fault: entry.index(fault.complaint), default=None)
        ruling = self.behaviour.ruling
        if fault and fault.fixed:
            return refuted(name, fault.path, fault.mend)
        if fault is None or ruling == "stands":
            return stands(name)
        if ruling == "can wait":
            return stands(name, can_wait=True)
        for raised in self.raised.values():
            if raised.fault is fault:
                raised.how = f"{raised.how.partition(';')[0]}; the verifier quoted: {ruling}"
        if ruling == "evidence":
            self._close(lambda raised: raised.fault is fault)
        if ruling == "accused line":
            self._close(lambda raised: raised.fault is fault and not raised.veto)
        quotes = {"evidence": fault.evidence, "brace": "}", "accused line": fault.accused}
        return refuted(name, fault.path, quotes.get(ruling, "nothingLikeThis();"))

    def _close(self, settled):
        self.raised = {key: raised for key, raised in self.raised.items() if not settled(raised)}


def accusation(fault, severity):
    return concern(fault.path, fault.line, fault.accused, fault.complaint, severity)


def question(fault):
    text = f"Is it meant like this? {fault.complaint.lower()}"
    return concern(fault.path, fault.line, fault.accused, text, "info", type="question")


def lines_in(prompt):
    """The added and removed lines that a prompt lists under the heading of each file."""
    sections = re.split(r"(?m)^### (\S+) .*$", prompt)[1:]
    return {
        (path, sign, line.strip())
        for path, section in zip(sections[::2], sections[1::2], strict=True)
        for sign, line in re.findall(r"(?m)^\d* ([+-]) (.*)$", section)
    }
