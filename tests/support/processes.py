"""Real processes for a test to start, watch and end."""

import subprocess
from contextlib import contextmanager, suppress

from workers.processes import fork, kill, reap


@contextmanager
def forked(main):
    pid = fork(main)
    try:
        yield pid
    finally:
        with suppress(ChildProcessError):  # the test has waited for it
            if reap(pid, block=False) is None:
                kill(pid)


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
