"""A progress bar for neighbour searches that take long enough to need one."""

import contextlib
import sys
from collections.abc import Iterator

from lidjax.kernels.threads import Progress

_TERMINAL_DELAY_SECONDS = 2.0
_LOG_INTERVAL_SECONDS = 60.0
_LAYOUT = "Finding neighbours {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"


@contextlib.contextmanager
def search_progress_bars() -> Iterator[Progress]:
    """Gives a `progress` with which each long search shows a bar on standard error.

    In a terminal the bar vanishes when the search ends. In a log file it takes a line a minute.
    """
    from tqdm import tqdm

    if sys.stderr.isatty():
        layout, delay, interval = _LAYOUT, _TERMINAL_DELAY_SECONDS, 0.1
    else:
        layout, delay, interval = _LAYOUT + "\n", _LOG_INTERVAL_SECONDS, _LOG_INTERVAL_SECONDS
    bar = None

    def close() -> None:
        nonlocal bar
        if bar is not None:
            bar.close()
        bar = None

    def show(share_done: float) -> None:
        nonlocal bar
        if bar is not None and share_done < bar.n:  # The next search has begun.
            close()
        if bar is None:
            pace = {"delay": delay, "mininterval": interval, "miniters": 0, "smoothing": 0}
            bar = tqdm(total=1, initial=share_done, bar_format=layout, leave=False, **pace)
        bar.update(min(share_done, 1) - bar.n)

    try:
        yield show
    finally:
        close()
