"""The real command, run in a folder of its own with none of the user's settings."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from council_bot.errors import CouncilError

# Last, so that the installed product is the one measured and only `tests.support` comes from here.
sys.path.append(str(Path(__file__).resolve().parents[1]))

KEPT_VARIABLES = ("PATH", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH", "TMPDIR")
MAXRSS_PER_MB = 1024**2 if sys.platform == "darwin" else 1024


class ReviewResult(NamedTuple):
    document: dict[str, Any]
    cpu_seconds: float  # with git and the analyzers
    peak_mb: float  # of the largest process


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / "state"

    def review(
        self, *arguments: object, environ: Mapping[str, str], fresh: bool = True, **config: Any
    ) -> ReviewResult:
        """`config` holds the sections of the operator's config."""
        settings, out, err = (self.folder / name for name in ("config.yaml", "out", "err"))
        settings.write_text(json.dumps(config))
        command = [sys.executable, "-P", "-m", "workers.cli", "review", *map(str, arguments)]
        variables = {
            **{name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ},
            **environ,
            "HOME": str(self.folder),
            "XDG_CACHE_HOME": str(user_cache_path()),  # for the scanner's compiled rules
            "COUNCIL_CONFIG": str(settings),
            "COUNCIL_STATE_DIR": str(self.state),
        }
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                [*command, "--format", "json", *(["--fresh"] if fresh else [])],
                env=variables,
                stdout=stdout,
                stderr=stderr,
            )
            _, status, used = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if not out.stat().st_size:
            raise CouncilError(f"The review gave no result. {err.read_text().strip()}")
        cpu_seconds = used.ru_utime + used.ru_stime
        return ReviewResult(
            json.loads(out.read_text()), cpu_seconds, used.ru_maxrss / MAXRSS_PER_MB
        )


@contextmanager
def temporary_bench() -> Iterator[Bench]:
    """A benchmark's outer edge."""
    try:
        with tempfile.TemporaryDirectory(prefix="council-benchmark-") as folder:
            yield Bench(Path(folder))
    except CouncilError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def options(description: str | None, quick: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help=quick)
    return parser
