"""Trades a few of the true neighbours for speed, and measures how many."""

import dataclasses

import numpy as np

from lidjax.kernels.neighbors import workers
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request
from lidjax.kernels.neighbors.plan import Method
from lidjax.kernels.neighbors.pruned import TileIndex
from lidjax.kernels.neighbors.rounding import TOLERANCE

Answer = tuple[Found, float | None]  # With the measured recall, if one was asked for.

_LEAST_SHARE = 1e-3
_SAMPLE = 400  # Queries that set the shortcut, and as many others that measure the recall.
_LEAST_QUERIES = 8 * _SAMPLE  # With fewer, the exact samples would cost what the shortcut saves.


def search(method: Method, request: Request, recall: float | None) -> Answer:
    """With a `recall` below 1, queries pass over the tiles that barely reach into their radius."""
    shortcut = isinstance(method, TileIndex) and len(request.queries) >= _LEAST_QUERIES
    if recall is None or recall == 1 or not shortcut:
        return method.search(request), None if recall is None else 1.0
    assert isinstance(method, TileIndex)

    sample = np.random.default_rng(0).choice(len(request.queries), 2 * _SAMPLE, replace=False)
    rows, distances = _exact_answers(method, request, sample)
    setting, checking = slice(_SAMPLE), slice(_SAMPLE, None)
    shares = method.shares_needed(
        request.queries.take(sample[setting]), rows[setting], distances[setting, -1]
    )
    # The margin of two standard errors makes it unlikely that the recall falls short.
    margin = 2 * np.sqrt(recall * (1 - recall) / shares.size)
    share = float(np.quantile(shares, min(recall + margin, 1), method="higher"))
    found = method.search(
        dataclasses.replace(request, radius_share=min(max(share, _LEAST_SHARE), 1))
    )

    # Among equal distances any row will do.
    true_radius = distances[checking, -1:] * (1 + 2 * TOLERANCE)
    return found, float((found[1][sample[checking]] <= true_radius).mean())


def _exact_answers(method: Method, request: Request, sample: np.ndarray) -> Found:
    own = request.among_themselves and not request.skip_copies  # Each finds itself first.
    asked = dataclasses.replace(request, queries=request.queries.take(sample), k=request.k + own)
    with workers.reporting_progress(None):
        rows, distances = method.search(asked)
    return rows[:, int(own) :], distances[:, int(own) :]
