"""The compiled search of all pairs: exact neighbours under any metric, for blocks of queries."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from lidjax.kernels.backend import Blocks
from lidjax.kernels.neighbors.compiled import program
from lidjax.kernels.neighbors.compiled.candidates import Found, Task, shortlist, top
from lidjax.kernels.neighbors.compiled.metrics import Candidates, Points, Queries, pad_rows
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.rows import CheckedRows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.kernels.threads import Progress


def build(request: Request) -> CheckedRows:
    """The program lays the rows out itself, in a form that suits the queries too."""
    return request.rows


def search(x: CheckedRows, request: Request, progress: Progress) -> Answer:
    """One program reports no progress."""
    return program.search(search_groups, request)


def search_groups(task: Task, asked: Queries) -> Found:
    """Indices and distances of each asked query's k nearest rows; inf where there are too few.

    Rows come in groups. The best scores lie in the groups with the best maxima, so only those
    are read again. Their best rows are measured exactly, which settles a query if no other row's
    score allows it to be nearer. Any other query visits the groups, best first, until none can be.
    Queries that equal one row share a visit, since a dead layer or a blank record can have many.
    """
    metric, count = task.metric, task.k + task.blocks.spare
    num_rows, num_queries = len(task.x.used), len(asked)
    blocks = _fitted_to_memory(task.blocks, task.x, task.q, count)
    bias = pad_rows(jnp.where(task.x.used, metric.bias, -jnp.inf), blocks.group, -jnp.inf)
    bias = bias.reshape(-1, blocks.group)

    def members(groups: Int[Array, "queries groups"]) -> Candidates:
        rows = groups[:, :, None] * blocks.group + jnp.arange(blocks.group)
        return rows.reshape(len(groups), -1)

    def visit_groups(
        queries: Queries, maxima: Float[Array, "queries groups"], like: Found
    ) -> Found:
        """Measures whole groups, a page at a time from the best, until no query is in doubt."""
        page = min(blocks.page, maxima.shape[1])
        maxima = jnp.pad(maxima, ((0, 0), (0, page)), constant_values=-jnp.inf)
        order = jnp.argsort(-maxima, axis=1)
        ranked = jnp.take_along_axis(maxima, order, axis=1)

        def visit(state: tuple[Array, Found]) -> tuple[Array, Found]:
            start, found = state
            rows = members(lax.dynamic_slice_in_dim(order, start, page, axis=1))
            return start + page, task.nearest(queries, rows, found)[0]

        def unfinished(state: tuple[Array, Found]) -> Array:
            floor = metric.floor(queries, ranked[:, state[0]])
            return task.in_doubt(queries, state[1], floor).any()

        nothing = (like[0], jnp.full_like(like[1], jnp.inf))
        return lax.while_loop(unfinished, visit, (jnp.int32(0), nothing))[1]

    def best_rows(
        queries: Queries, scores: Float[Array, "groups group queries"], maxima: Array
    ) -> tuple[Candidates, Float[Array, "queries"]]:
        """Each query's best rows, and how near any other can be."""
        floors_of = jax.vmap(lambda of_row: metric.floor(queries, of_row))
        if len(scores) <= count + 1:
            of_all = (scores + bias[:, :, None]).reshape(-1, len(queries))
            return shortlist(floors_of(of_all), count)
        groups = _best_of_many(maxima, count + 1, blocks)
        within = scores[groups, :, jnp.arange(len(queries))[:, None]] + bias[groups]
        picked, floor = shortlist(floors_of(within.reshape(len(queries), -1).T), count)
        return jnp.take_along_axis(members(groups), picked, axis=1), floor

    def search_block(queries: Queries) -> Found:
        """Measures the best-scored rows, and then settles the queries that remain in doubt."""
        scores = metric.scores(queries).reshape(-1, blocks.group, len(queries))
        maxima = (scores + bias[:, :, None]).max(axis=1).T
        rows, floor = best_rows(queries, scores, maxima)
        found, twin = task.nearest(queries, rows)
        # Queries that equal the same row get the same label, and so share one answer.
        shares = (twin < num_rows) & (task.skip_copies and metric.equal_at_zero)
        kind = jnp.where(shares, twin, -1 - queries)

        # A loop, not a cond: under vmap a cond would run its slow branch for every query.
        def settle(state: tuple[Found, Array]) -> tuple[Found, Array]:
            (rows, distances), doubt = state
            some = lax.top_k(jnp.float32(doubt), min(blocks.doubtful, len(queries)))[1]
            some = jnp.where(doubt[some], some, some[0])
            again = visit_groups(queries[some], maxima[some], (rows[some], distances[some]))
            alike = doubt[:, None] & (kind[:, None] == kind[some])
            settled, source = alike.any(axis=1, keepdims=True), alike.argmax(axis=1)
            rows = jnp.where(settled, again[0][source], rows)
            distances = jnp.where(settled, again[1][source], distances)
            return (rows, distances), doubt & ~settled[:, 0]

        doubt = task.in_doubt(queries, found, floor)
        return lax.while_loop(lambda state: state[1].any(), settle, (found, doubt))[0]

    size = min(num_queries, blocks.queries)
    starts = jnp.arange(0, num_queries, size, dtype=jnp.int32)
    queries = jnp.minimum(starts[:, None] + jnp.arange(size, dtype=jnp.int32), num_queries - 1)
    found = lax.map(search_block, asked[queries])
    rows, distances = (a.reshape(-1, task.k)[:num_queries] for a in found)
    return rows, distances


def _fitted_to_memory(blocks: Blocks, x: Points, q: Points, candidates: int) -> Blocks:
    """Many rows, or wide sparse ones, get smaller steps of about `blocks.scores` numbers."""

    def how_many_fit(size: int, most: int) -> int:
        return min(max(blocks.scores // size, 1), most)

    query_size = pair_size = 1  # Dense rows are measured without being copied.
    if isinstance(x.values, SparseMatrix) and isinstance(q.values, SparseMatrix):
        # A sparse query is made dense, and then multiplied by every entry of the rows.
        query_size = max(x.values.shape[1], len(x.values.values) if blocks.scatters else 0)
        pair_size = q.values.widest + x.values.widest
    per_query = max(len(x.used), query_size, candidates * pair_size)
    queries = min(blocks.queries, 16 * how_many_fit(16 * per_query, blocks.queries))
    per_group = blocks.group * pair_size
    page = how_many_fit(per_group, blocks.page)
    doubtful = how_many_fit(page * per_group, blocks.doubtful)
    return dataclasses.replace(blocks, queries=queries, page=page, doubtful=doubtful)


def _best_of_many(values: Float[Array, "queries items"], k: int, blocks: Blocks) -> Array:
    """The items of `top`, in two short steps: the best bundles, and then the best within them."""
    num_queries, num_items = values.shape
    if num_items <= max(blocks.ranked, 4 * k):
        return top(values, k)[1]
    size = 2 ** round(math.log2(num_items / k) / 2)
    padded = jnp.pad(values, ((0, 0), (0, -num_items % size)), constant_values=-jnp.inf)
    bundles = padded.reshape(num_queries, -1, size)
    # In order, so that among equal values the first items win, and so never the padding.
    chosen = jnp.sort(top(bundles.max(axis=2), k)[1], axis=1)
    members = jnp.take_along_axis(bundles, chosen[:, :, None], axis=1)
    picked = top(members.reshape(num_queries, -1), k)[1]
    return jnp.take_along_axis(chosen, picked // size, axis=1) * size + picked % size
