"""What a contender's call is, and what it may return."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

Call = Callable[[], Any]  # Returns its answer, or a `Timed` one.


class Timed(NamedTuple):
    """The answer of a call that times itself, as when it does only a share of the work."""

    answer: Any
    seconds: float


def timed(call: Call) -> Timed:
    start = time.perf_counter()
    answer = call()
    return Timed(answer, time.perf_counter() - start)
