"""The compiled search for rows of a low dimension, which scores only the tiles within reach.

It plans nothing on the host. The data decides how often its loops run, and no shape. Whatever it
leaves in doubt goes to the search of all pairs: a few queries, or all if pruning does not pay.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from lidjax.kernels.neighbors.compiled import all_pairs, program, tiling, visits
from lidjax.kernels.neighbors.compiled.candidates import Found, Task
from lidjax.kernels.neighbors.compiled.metrics import Points, Queries
from lidjax.kernels.neighbors.compiled.tiling import Tiles
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.rows import CheckedRows
from lidjax.kernels.threads import Progress

_LEAST_TILE = 64
_TRIAL_BLOCKS = 8
_MOST_SHARE_SCORED = 0.4  # If the trial scores more of its pairs, scoring all of them is faster.

build = all_pairs.build


def search(x: CheckedRows, request: Request, progress: Progress) -> Answer:
    """One program reports no progress."""
    return program.search(search_tiles, request)


def search_tiles(task: Task, asked: Queries) -> Found:
    """Indices and distances of each asked query's k nearest rows; inf where there are too few."""
    x, q = task.metric.points
    tiles = _tiled(x)
    blocks = tiles if task.q is task.x else _tiled(q)
    found, doubt = _search_blocks(task, tiles, blocks)

    places = jnp.argsort(blocks.members.ravel())[asked]
    rows, distances, doubt = (each.reshape(-1, *each.shape[3:])[places] for each in (*found, doubt))
    return _settled(task, asked, (rows, distances), doubt)


def _tiled(points: Points) -> Tiles:
    """Tiles grow with the root of the rows, so that a table of all pairs of them stays small."""
    num_rows = len(points.used)
    count = max(min(num_rows / _LEAST_TILE, 4 * math.sqrt(num_rows)), visits.PAGE)
    return tiling.cut(jnp.asarray(points.values), points.used, round(math.log2(count)))


def _search_blocks(task: Task, tiles: Tiles, blocks: Tiles) -> tuple[Found, Array]:
    """For each place of the blocks, in batches. The first batches are the trial."""
    num_blocks, block_size = blocks.real.shape
    fitting = task.blocks.met // (visits.PAGE * tiles.real.shape[1] * block_size)
    batch = min(1 << (max(fitting, 1).bit_length() - 1), num_blocks // _TRIAL_BLOCKS)

    def reaches_of(tile: Tiles) -> Float[Array, "blocks"]:
        return tiling.advances(tile, blocks.centres).greatest()

    reaches = lax.map(reaches_of, tiles, batch_size=batch if batch > 1 else None).T
    batches = jax.tree.map(lambda a: a.reshape(-1, batch, *a.shape[1:]), (blocks, reaches))
    search_block = functools.partial(visits.search_block, task, tiles, _blur(task))
    num_batches, num_tried = num_blocks // batch, -(-_TRIAL_BLOCKS // batch)
    tried = (2 * np.arange(num_tried) + 1) * num_batches // (2 * num_tried)
    order = jnp.int32(np.r_[tried, np.setdiff1d(np.arange(num_batches), tried)])

    def search_batch(state: tuple[Array, Array, tuple]) -> tuple[Array, Array, tuple]:
        done, excess, results = state
        some_blocks, their_reaches = jax.tree.map(lambda a: a[order[done]], batches)
        *answers, scored = _mapped(search_block, some_blocks, their_reaches)
        results = jax.tree.map(lambda a, new: a.at[order[done]].set(new), results, tuple(answers))
        too_many = jnp.float32(scored) - _MOST_SHARE_SCORED * len(task.x.used)
        excess += (done < num_tried) * (too_many[:, None] * some_blocks.real).sum()
        return done + 1, excess, results

    def goes_on(state: tuple[Array, Array, tuple]) -> Bool[Array, ""]:
        done, excess, _ = state
        return (done < num_tried) | ((done < num_batches) & (excess <= 0))

    real = batches[0].real
    shape = (*real.shape, task.k)
    nothing = jnp.zeros(shape, jnp.int32), jnp.full(shape, jnp.inf, tiles.rows.dtype)
    return lax.while_loop(goes_on, search_batch, (jnp.int32(0), jnp.float32(0), (nothing, real)))[2]


def _mapped(search_block: Callable[..., tuple], blocks: Tiles, reaches: Array) -> tuple:
    """`vmap`, but not over one block: a batched loop would select among copies of its state."""
    if len(reaches) > 1:
        return jax.vmap(search_block)(blocks, reaches)
    result = search_block(*jax.tree.map(lambda a: a[0], (blocks, reaches)))
    return jax.tree.map(lambda a: a[None], result)


def _blur(task: Task) -> Float[Array, ""]:
    """Tiles hold the rows without their residuals."""
    residuals = [jnp.asarray(p.residual) for p in task.metric.points if p.residual is not None]
    return jnp.float32(sum(jnp.linalg.norm(each, axis=1).max() for each in residuals))


def _settled(task: Task, asked: Queries, found: Found, doubt: Bool[Array, "queries"]) -> Found:
    """Searches the queries that are in doubt again, against all rows."""
    size = min(task.blocks.queries, len(asked))
    doubtful = jnp.flatnonzero(doubt, size=len(asked))

    def settle(step: Array, found: Found) -> Found:
        some = lax.dynamic_slice_in_dim(doubtful, step * size, size)
        again = all_pairs.search_groups(task, asked[some])
        return jax.tree.map(lambda a, new: a.at[some].set(new.astype(a.dtype)), found, again)

    return lax.fori_loop(0, -(-doubt.sum() // size), settle, found)
