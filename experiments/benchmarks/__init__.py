"""Times lidjax beside its peers, and checks that their answers agree. A job is one case.

A case is FAMILY:ARGUMENT:..., such as slid:cora; slid:cora@igraph races that peer only. Each
contender is timed alone, in a process of its own, so that no thread pool or cache of one touches
another, and its peak memory is its own.
"""

import contextlib
import statistics
from collections.abc import Callable, Sequence

from lidjax.data.disk.cache import content_hash
from lidjax.errors import check_count
from lidjax.experiments.benchmarks.cases import OURS, family_of
from lidjax.experiments.benchmarks.contender import Contender
from lidjax.experiments.benchmarks.tables import benchmark_page
from lidjax.report.document import Page
from lidjax.runs.runner import Config, Context, Job, Row


def groups(config: Config) -> list[list[Job]]:
    for case in config["cases"]:
        family_of(case)
    check_count("run.warm_together", config["run.warm_together"], least=0)
    size = config["run.warm_together"] or 1
    jobs = [Job(content_hash(case), {"case": case}, {"case": case}) for case in config["cases"]]
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def run(config: Config, jobs: Sequence[Job], context: Context) -> list[list[Row]]:
    cases = [job.spec["case"] for job in jobs]
    warm: dict[tuple[str, str], Contender] = {}
    with contextlib.ExitStack() as running:

        def enter(case: str, name: str, limit: float = 0) -> Contender:
            if (case, name) in warm:
                return warm[case, name]
            return running.enter_context(contextlib.closing(Contender(case, name, limit)))

        if config["run.warm_together"]:
            warm = {(c, name): enter(c, name) for c in cases for name in family_of(c)[0].contenders}
            for contender in warm.values():
                contender.wait_until_warm()
        return [_race(case, config, enter) for case in cases]


def report(config: Config, rows: Sequence[Row]) -> Page:
    return benchmark_page(rows)


def _race(case: str, config: Config, enter: Callable[[str, str, float], Contender]) -> list[Row]:
    family, arguments = family_of(case)
    rows: list[Row] = []
    answers, limit = {}, 0.0
    for name in family.contenders:
        timing = enter(case, name, limit).timing(
            config["calls"], config["seconds"], warmed_alone=not config["run.warm_together"]
        )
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
        if name != OURS and agrees and family.stops_slow_peers:  # Only the fastest peer counts.
            limit = min(limit or float("inf"), config["give_up_factor"] * min(calls) + 10)
    return rows
