"""Keeps Python's search for garbage from slowing a short command.

JAX, flax and matplotlib make half a million objects that last as long as the process. By default
Python would go through all of them every second or so, and again at exit.
"""

import atexit
import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_PER_COLLECTION = 10_000  # The default is 700, or 2,000 from Python 3.13.


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """Inside this block garbage is collected less often, and at exit not at all."""
    atexit.register(gc.freeze)
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
