"""How a review's CPU time and memory grow from a change of 3,000 lines to one of 30,000.

    python benchmarks/scale.py [--quick]

The standard council reviews each change against a scripted server, whose own work is not counted.
The change's own tests are not run, as their time is not the bot's.
A review of one file stands for start-up. Each figure is the least of its runs.
"""

import json

import sample
from harness import Bench, options, temporary_bench

from council_bot.council.prompts import REVIEW
from tests.support.model import ScriptedModel
from tests.support.repos import Repo

SIZES = {"start_up": 1, "small": 30, "large": 300}  # in files
RUNS = 5


def measure(bench: Bench, repo: Repo, files: dict[str, str]) -> dict[str, float]:
    with ScriptedModel(sample.members) as model:
        reviewed = sample.review_branch(bench, model, repo, checks={"test_timeout": 0})
    added = {
        (path, number, line)
        for path, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
    }
    first_round = [asked for asked in model.asked if REVIEW in asked.role_text]
    read = {line for asked in first_round for line in sample.added_lines(asked)}
    return {
        "lines": len(added),
        "lines_read": len(added & read),
        "calls": len(model.asked),
        "largest_request_tokens": max(
            sum(count for kind, count in asked.usage.items() if "input" in kind)
            for asked in model.asked
        ),
        "usd": reviewed.document["usage"]["cost_usd"],
        "cpu_seconds": round(reviewed.cpu_seconds, 2),
        "peak_mb": round(reviewed.peak_mb, 1),
    }


def measure_all(bench: Bench, runs: int) -> dict[str, dict[str, float]]:
    changes = {name: sample.change(files) for name, files in SIZES.items()}
    repos = {name: sample.branch_with(bench, files) for name, files in changes.items()}
    measure(bench, repos["start_up"], changes["start_up"])  # fills the state folder's caches
    # Sizes take turns, so that a busy spell on the machine falls on all of them.
    rounds = [{n: measure(bench, repos[n], changes[n]) for n in SIZES} for _ in range(runs)]
    return {
        name: {figure: min(each[name][figure] for each in rounds) for figure in figures}
        for name, figures in rounds[0].items()
    }


def growth(sizes: dict[str, dict[str, float]], figure: str) -> dict[str, float | None]:
    """The net ratio is None where the small change is lost in the noise of start-up."""
    start_up, small, large = (sizes[name][figure] for name in SIZES)
    net = round((large - start_up) / (small - start_up), 2) if small > start_up else None
    return {"ratio": round(large / small, 2), "net_ratio": net}


if __name__ == "__main__":
    quick = options(__doc__, quick=f"one run of each size, not {RUNS}").parse_args().quick
    with temporary_bench() as bench:
        sizes = measure_all(bench, 1 if quick else RUNS)
    ratios = {figure: growth(sizes, figure) for figure in ("lines", "cpu_seconds", "peak_mb")}
    print(f"{'':<24}" + "".join(f"{name:>11}" for name in [*SIZES, "ratio", "net ratio"]))
    for figure in sizes["large"]:
        cells = [*(size[figure] for size in sizes.values()), *ratios.get(figure, {}).values()]
        print(f"{figure:<24}" + "".join(f"{cell!s:>11}" for cell in cells))
    print(json.dumps({**sizes, "growth": ratios}))
