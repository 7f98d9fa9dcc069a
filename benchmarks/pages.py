"""How long the pages take with 10,000 made-up runs: python -m benchmarks.pages"""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx2

from tests.support.pages import made_up_history, serving
from workers.private_server import private_server
from workers.wiring import Wiring

RUNS = 10_000
PATHS = ["/", "/?page=190", "/metrics", "/trends", "/healthz"]


def milliseconds(client: httpx2.Client, path: str) -> float:
    return client.get(path).raise_for_status().elapsed.total_seconds() * 1000


def measure(store: str) -> None:
    archive = Wiring(os.environ).archive
    for run in made_up_history(RUNS // 2):
        archive.save(run)
    with serving() as url, httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
        client.get("/healthz")
        began = time.monotonic()
        first = {path: milliseconds(client, path) for path in PATHS}
        while "Still reading" in client.get("/trends").text:
            time.sleep(0.5)
        print(f"{store}: the archive is read {time.monotonic() - began:.1f} s after the start")
        for path in PATHS:
            later = median(milliseconds(client, path) for _ in range(9))
            print(f"  {path:12} first {first[path]:5.0f} ms, then a median of {later:4.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in ("REDIS_URL", "COUNCIL_CONFIG", "COUNCIL_WEB_TOKEN"):
            os.environ.pop(name, None)
        os.environ["COUNCIL_STATE_DIR"] = folder
        measure("SQLite")
        with private_server(Path(folder)) as os.environ["REDIS_URL"]:
            measure("Redis")
