"""Times lidjax beside its peers, and checks that their answers agree. A job is one case.

A case is FAMILY:ARGUMENT:..., such as slid:cora; slid:cora@igraph races that peer only. Each
contender runs alone in a process of its own, so that no thread pool or cache of one touches
another, and its peak memory is its own.
"""

import json
import signal
import statistics
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from lidjax.data.cache import content_hash
from lidjax.experiments.benchmarks.cases import OURS, family_of
from lidjax.experiments.benchmarks.tables import benchmark_page
from lidjax.experiments.runner import Config, Context, Job, Row
from lidjax.report.document import Page


def groups(config: Config) -> list[list[Job]]:
    for case in config["cases"]:
        family_of(case)
    return [[Job(content_hash(case), {"case": case}, {"case": case})] for case in config["cases"]]


def run(config: Config, jobs: Sequence[Job], context: Context) -> list[list[Row]]:
    return [_race(job.spec["case"], config) for job in jobs]


def report(config: Config, rows: Sequence[Row]) -> Page:
    return benchmark_page(rows)


def _race(case: str, config: Config) -> list[Row]:
    family, arguments = family_of(case)
    rows: list[Row] = []
    answers, limit = {}, 0.0
    for name in family.contenders:
        timing = _time_alone(case, name, config, limit)
        if timing is None:
            rows.append({"contender": name, "status": f"stopped after {limit:.0f} s"})
            continue
        answers[name], calls = timing.pop("answer"), timing.pop("calls")
        each = [seconds / family.units for seconds in calls]
        times = {"seconds": statistics.median(each), "least": min(each), "most": max(each)}
        agrees = family.agree(answers[OURS], answers[name])
        status = "ok" if agrees else "failed: its answer differs from ours"
        rows.append({"contender": name, **times, "calls": len(calls), **timing, "status": status})
        rows[-1] |= family.describe(answers[name], *arguments)
        if name != OURS and agrees:  # Only the fastest peer counts, so a far slower one is stopped.
            limit = min(limit or float("inf"), config["give_up_factor"] * min(calls) + 10)
    return rows


def _time_alone(case: str, contender: str, config: Config, limit: float) -> dict[str, Any] | None:
    """None if its first call took longer than the limit."""
    numbers = map(str, (config["calls"], config["seconds"], limit))
    command = [sys.executable, "-m", f"{__name__}.worker", case, contender, *numbers]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == -signal.SIGALRM:
        return None
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        hint = ' The peers come with pip install ".[peers]".' * ("ModuleNotFound" in cause)
        raise RuntimeError(f"{contender} on {case}: {cause}.{hint}")
    return json.loads(done.stdout.splitlines()[-1])
