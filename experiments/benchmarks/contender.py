"""One contender on one case, in a process of its own. It warms up, and is timed when told to."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any

import jax
import numpy as np

from lidjax.experiments.benchmarks.cases import family_of
from lidjax.experiments.benchmarks.device import check_blas, peak_mb
from lidjax.experiments.benchmarks.timing import Timed

_READY = "warmed up\n"


class Contender:
    """Starts at once. A first call that takes longer than `limit` seconds, if given, ends it."""

    def __init__(self, case: str, name: str, limit: float = 0) -> None:
        self.title, self.errors = f"{name} on {case}", tempfile.TemporaryFile("w+")  # noqa: SIM115
        main = f"import sys; from {__name__} import serve; serve(*sys.argv[1:])"
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", main, case, name, str(limit)],
            env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},  # They share the card.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
        )

    def wait_until_warm(self) -> None:
        while self.process.stdout.readline() not in (_READY, ""):
            pass

    def timing(self, calls: int, seconds: float, *, warmed_alone: bool) -> dict[str, Any] | None:
        """None if it passed its limit."""
        output = self.process.communicate(json.dumps([calls, seconds, warmed_alone]))[0]
        if self.process.returncode == -signal.SIGALRM:
            return None
        if self.process.returncode:
            self.errors.seek(0)
            cause = self.errors.read().strip().rpartition("\n")[2]
            hint = ' The peers come with pip install ".[peers]".' * ("ModuleNotFound" in cause)
            raise RuntimeError(f"{self.title}: {cause}.{hint}")
        return json.loads(output.splitlines()[-1])

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.errors.close()


def serve(case: str, name: str, limit: str) -> None:
    family, arguments = family_of(case)
    call = family.contenders[name](*arguments)

    def one_call() -> tuple[float, float, np.ndarray]:
        """The seconds that count, those that passed, and the answer."""
        start = time.perf_counter()
        result = call()
        answer = np.asarray(result.answer if isinstance(result, Timed) else result)
        passed = time.perf_counter() - start
        return result.seconds if isinstance(result, Timed) else passed, passed, answer

    compiling: list[float] = []

    def on_event(event: str, duration_secs: float, **_: object) -> None:
        if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
            compiling.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(on_event)
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    first, passed, answer = one_call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    check_blas()
    print(_READY, end="", flush=True)

    most_calls, most_seconds, warmed_alone = json.load(sys.stdin)
    # A first call only warms up, unless it is too long to repeat.
    too_long = warmed_alone and passed - sum(compiling) > 4 * most_seconds
    calls, spent = ([first - sum(compiling)], passed) if too_long else ([], 0.0)
    while len(calls) < most_calls and spent < most_seconds:
        seconds, passed, answer = one_call()
        calls.append(seconds)
        spent += passed
    result = {"calls": calls, "compile_seconds": sum(compiling), "peak_mb": peak_mb()}
    print(json.dumps({**result, "answer": answer.tolist()}))
