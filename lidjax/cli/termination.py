"""Turns SIGTERM, by which a cluster pre-empts a job, into a request to stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def noting_sigterm() -> Iterator[Callable[[], bool]]:
    """Inside this block SIGTERM does not end the process. The function tells whether one came.

    Enter it after joining a cluster, since `jax.distributed` sets a handler of its own.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # It may not set handlers.
        yield lambda: False
        return
    former_handler = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        yield lambda: bool(received)
    finally:
        signal.signal(signal.SIGTERM, former_handler or signal.SIG_DFL)
