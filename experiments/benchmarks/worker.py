"""Times one contender on one case, and prints the result as JSON."""

import json
import resource
import signal
import sys
import time
from pathlib import Path

import jax
import numpy as np

from lidjax.experiments.benchmarks.cases import family_of


def main(case: str, contender: str, most_calls: str, most_seconds: str, limit: str) -> None:
    family, arguments = family_of(case)
    call = family.contenders[contender](*arguments)

    def timed() -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        answer = np.asarray(call())
        return time.perf_counter() - start, answer

    compiling: list[float] = []

    def on_event(event: str, duration_secs: float, **_: object) -> None:
        if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
            compiling.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(on_event)
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    first, answer = timed()
    signal.setitimer(signal.ITIMER_REAL, 0)
    # A first call only warms up, unless it is too long to repeat.
    calls = [first - sum(compiling)] if first - sum(compiling) > float(most_seconds) else []
    while len(calls) < int(most_calls) and sum(calls) < float(most_seconds):
        calls.append(timed()[0])
    result = {"calls": calls, "compile_seconds": sum(compiling), "peak_mb": _peak_mb()}
    print(json.dumps({**result, "answer": answer.tolist()}))


def _peak_mb() -> float:
    """Of this process or its children. Linux's rusage would count the parent's memory as ours."""
    unit = 1e6 if sys.platform == "darwin" else 1e3
    own, children = (
        resource.getrusage(who).ru_maxrss / unit
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    if sys.platform == "linux":
        own = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / unit
    return max(own, children)


if __name__ == "__main__":
    main(*sys.argv[1:])
