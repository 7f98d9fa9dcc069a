"""The crash run's faults. Each waits for a call of its kind, and strikes whoever made it."""

import os
import resource
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from crash_model import newest_line
from rig import Process, Rig, family, kill, process_table

from integrations.fakes.server import Answer, Call
from tests.support.faults import is_write
from tests.support.model import Asked

# They differ, so that a fault finds some members answered and others not.
LATENCIES = {"security-auditor": 0.25, "test-strategist": 0.4, "performance-analyst": 0.55}
LATENCY = 0.1
RETRY_AFTER = {"Retry-After": "2"}
SECOND_POLLER_SECONDS = 10
SERVER_FAULTS = ("server killed", "server restarted", "disk full")
REFUSALS = ("429", "500", "529")
KILLED_AND_LEFT = "worker killed, and its review outdated"
STOPS_A_JOB = ("horse killed", "worker killed", "worker frozen", KILLED_AND_LEFT)

Handle = Callable[[], Answer]


@dataclass
class Fault:
    kind: str
    moment: str  # one that `moments_of` gives
    seconds: float = 0  # of an outage, or that a freeze outlasts the lease
    skip: int = 0  # such moments to let pass
    ticket: str | None = None  # it waits for a model call about this one
    then: Callable[[], object] = lambda: None  # what a person does as the worker dies


class Writes(list[tuple[Call, Answer]]):
    """A stand-in's log without the reads, whose answers would fill gigabytes."""

    def append(self, entry: tuple[Call, Answer]) -> None:
        if is_write(entry[0]):
            super().append(entry)


class Caller(NamedTuple):
    command: Process
    child: int  # the worker, or the poller
    horse: int | None


def moments_of(service: str, call: Call) -> set[str]:
    if service == "model":
        return {"model call", f"{Asked(call.json()).role} call"}
    if call.path.endswith("/search/jql"):
        return {"poll"}
    if call.path.endswith("git-upload-pack"):
        return {"fetch"}
    if not is_write(call):
        return {f"{service} read"}
    special = {"reviews": "review", "git-receive-pack": "push"}.get(call.path.rpartition("/")[2])
    if b"council-bot answer-" in call.body:
        special = "answer"
    return {f"{service} write", special or ""}


class Faults:
    def __init__(self, rig: Rig, lease_seconds: float, seconds_between_outages: float) -> None:
        self.armed: list[Fault] = []
        self.injected: Counter[str] = Counter()
        self.interrupted: list[tuple[str, float]] = []  # ticket and time, amid its model calls
        self.late_writes = 0
        self.reads: Counter[str] = Counter()  # of `issue/ID` and `pulls/N`, with which a try begins
        self._rig, self._lease_seconds = rig, lease_seconds
        self._seconds_between_outages = seconds_between_outages
        self._lock = threading.RLock()
        self._due: list[tuple[float, Callable[[], object]]] = []
        self._outages: dict[str, tuple[float, Answer]] = {}
        self._server_outages: list[tuple[float, float]] = []  # start and end
        self._frozen: set[int] = set()
        self._second_poller: Process | None = None
        for service, stand_in in (("jira", rig.jira), ("forge", rig.forge), ("model", rig.model)):
            stand_in.intercept = partial(self._intercept, service)
        rig.jira.log, rig.forge.log = Writes(), Writes()

    @property
    def over(self) -> bool:
        return not (self.armed or self._due or self._frozen)

    @property
    def waiting(self) -> bool:
        """Whether a fault has yet to strike that is not one ticket's own."""
        return any(not fault.ticket for fault in self.armed)

    def finish(self) -> None:
        """End the faults that last, so that the server can be read."""
        self.disarm()
        while self._due:
            self.tick()
            time.sleep(0.1)

    def disarm(self) -> None:
        with self._lock:
            self.armed.clear()

    def has_horses(self) -> bool:
        table, commands = process_table(), {each.pid for each in self._rig.started}
        return any(
            row.session in commands and not {pid, row.parent} & commands
            for pid, row in table.items()
        )

    def most_downtime(self, seconds: float) -> float:
        """How long the server was down in the worst period of this length."""
        outages = self._server_outages
        periods = (
            sum(max(0, min(end, first + seconds) - max(start, first)) for start, end in outages)
            for first, _ in outages
        )
        return max(periods, default=0)

    def tick(self) -> None:
        """From the main thread, which alone starts processes."""
        for entry in [entry for entry in self._due if entry[0] <= time.monotonic()]:
            entry[1]()
            self._due.remove(entry)
        # One that starts during an outage ends with an error, and a platform would start it again.
        running = self._second_poller and self._second_poller.poll() is None
        if not running and any(f.kind == "second poller" for f in self.armed):
            self._second_poller = self._rig.start("poll")

    def cuts_stream(self) -> bool:
        with self._lock:
            fault = next((f for f in self.armed if f.kind == "stream cut"), None)
            if fault:
                self._count(fault)
            return fault is not None

    def _intercept(self, service: str, call: Call, handle: Handle) -> Answer | None:
        if service == "model":
            time.sleep(LATENCIES.get(Asked(call.json()).role, LATENCY))
        with self._lock:
            self.reads["/".join(call.path.split("/")[-2:])] += call.method == "GET"
            until, refusal = self._outages.get(service, (0, None))
            if time.monotonic() < until:
                return refusal
            answer = self._strike(service, call, handle)
        return answer()

    def _strike(self, service: str, call: Call, handle: Handle) -> Callable[[], Answer | None]:
        moments, caller = moments_of(service, call), None
        for fault in [f for f in self.armed if f.moment in moments and f.kind != "stream cut"]:
            if fault.ticket and fault.ticket != _ticket_of(call):
                continue
            fault.skip -= 1
            if fault.skip >= 0 or not (caller := caller or self._caller(call)):
                continue
            if self._can_hit(fault, caller) and self._has_been_up(fault, service):
                self._count(fault, f"{call.method} {call.path}")
                if service == "model" and fault.kind in STOPS_A_JOB:
                    self.interrupted.append((_ticket_of(call), time.monotonic()))
                return self._hit(fault, caller, service, handle)
        return handle

    def _can_hit(self, fault: Fault, caller: Caller) -> bool:
        if (fault.kind == "second poller") != (caller.command is self._second_poller):
            return False
        if fault.kind == "second poller":
            return not self._is_due(self._stop_second_poller)
        if fault.kind in SERVER_FAULTS and any(map(self._is_due, (self._restart, self._make_room))):
            return False
        return caller.child not in self._frozen and bool(caller.horse or fault.moment == "poll")

    def _has_been_up(self, fault: Fault, service: str) -> bool:
        """False for an outage that would follow the last one of its service too soon."""
        if fault.kind in SERVER_FAULTS and self._server_outages:
            _, ended = self._server_outages[-1]
        elif fault.kind.endswith(REFUSALS) and service in self._outages:
            ended, _ = self._outages[service]
        else:
            return True
        return time.monotonic() >= ended + self._seconds_between_outages

    def _hit(
        self, fault: Fault, caller: Caller, service: str, handle: Handle
    ) -> Callable[[], Answer | None]:
        """Returns what becomes of the call. A write that a dying process had sent is stored."""
        kind = fault.kind.removeprefix(f"{service} ")
        if kind in SERVER_FAULTS:
            self._server_outages.append((time.monotonic(), time.monotonic() + fault.seconds))
        if kind in REFUSALS:
            refusal = Answer(int(kind), {"message": "Later"}, RETRY_AFTER if kind == "429" else {})
            self._outages[service] = time.monotonic() + fault.seconds, refusal
            return lambda: refusal
        if kind == "answer dropped":
            handle()
            return lambda: None
        if kind == "worker frozen":
            return self._freeze(fault, caller, handle)
        if kind == "server killed":
            kill(self._rig.server)
            self._later(fault.seconds, self._restart)
        elif kind == "server restarted":
            self._rig.server.terminate()
            self._later(fault.seconds, self._restart)
        elif kind == "disk full":
            self._limit_files(0)
            self._later(fault.seconds, self._make_room)
        elif kind == "clone damaged":
            self._empty_objects()
        elif kind == "second poller":
            self._later(min(SECOND_POLLER_SECONDS, self._lease_seconds), self._stop_second_poller)
        else:
            _signal(signal.SIGKILL, caller.horse if kind == "horse killed" else caller.child)
            fault.then()
            dying = caller.horse or caller.child
            self._rig.until(lambda: dying not in process_table(), 30, "a killed process to end")
        return handle

    def _freeze(self, fault: Fault, caller: Caller, handle: Handle) -> Callable[[], Answer]:
        """A write is held back as long, as if the worker had stopped just before sending it."""
        seconds, time_is_up = self._lease_seconds + fault.seconds, threading.Event()

        def wake() -> None:
            _signal(signal.SIGCONT, caller.child, caller.horse)
            self._frozen.remove(caller.child)

        def write_late() -> Answer:
            time_is_up.wait()
            answer = handle()
            self.late_writes += 1
            wake()
            return answer

        self._frozen.add(caller.child)
        _signal(signal.SIGSTOP, caller.child, caller.horse)
        writing = fault.moment not in ("model call", "answerer call", "fetch")
        self._later(seconds, time_is_up.set if writing else wake)
        return write_late if writing else handle

    def _restart(self) -> None:
        self._rig.server.wait()
        self._rig.start_server()

    def _limit_files(self, size: int) -> None:
        """For the rig's own processes alone. A second pass finds those forked during the first."""
        for process in 2 * [each for each in self._rig.started if each.poll() is None]:
            for pid in family(process):
                # A check has a lower hard limit of its own, and keeps it.
                with suppress(ProcessLookupError, PermissionError):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def _make_room(self) -> None:
        """The server ends at its first refused write, and a platform would start it again."""
        self._limit_files(resource.RLIM_INFINITY)
        kill(self._rig.server)
        self._rig.start_server()

    def _empty_objects(self) -> None:
        """As a power cut leaves the files that had not reached the disk."""
        with suppress(FileNotFoundError):  # the bot is removing the clone already
            for file in (self._rig.folder / "state/git").glob("repositories/*.git/objects/??/*"):
                file.chmod(0o600)
                os.truncate(file, 0)

    def _stop_second_poller(self) -> None:
        with self._lock:
            assert self._second_poller
            kill(self._second_poller)
            self._second_poller = None

    def _count(self, fault: Fault, call: str = "a model call") -> None:
        self._rig.note(f"Fault: {fault.kind} for {fault.seconds:.1f} s, at {call}")
        self.armed.remove(fault)
        self.injected[fault.kind] += 1

    def _later(self, seconds: float, action: Callable[[], object]) -> None:
        self._due.append((time.monotonic() + seconds, action))

    def _is_due(self, wanted: Callable[[], object]) -> bool:
        return any(action == wanted for _, action in self._due)

    def _caller(self, call: Call) -> Caller | None:
        """Among the rig's own processes alone. For git, it is the work horse that ran it."""
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        sockets = {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{call.port:04X}")}
        table = process_table()
        for command in [each for each in self._rig.started if each.poll() is None]:
            for pid in family(command):
                if pid in table and pid != command.pid and sockets & _open_files(pid):
                    line = [pid]
                    while line[0] in table and table[line[0]].parent != command.pid:
                        line.insert(0, table[line[0]].parent)
                    if line[0] in table:
                        return Caller(command, line[0], line[1] if line[1:] else None)
        return None


def _ticket_of(model_call: Call) -> str:
    return newest_line(Asked(model_call.json()).shared).key


def _open_files(pid: int) -> set[str]:
    names = set()
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                names.add(str(link.readlink()))
    return names


def _signal(number: int, *pids: int | None) -> None:
    for pid in filter(None, pids):
        with suppress(ProcessLookupError):
            os.kill(pid, number)
