"""Structural LID: how fast a node's neighbourhood grows with the number of hops."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from lidjax.errors import check_choice, check_count
from lidjax.kernels.reach import MOST_RADII, balls
from lidjax.measures.estimate import CONVENTIONS, Estimate, clipped_mean, masked_mean


def slid(
    graph: Any,
    r: int = 3,
    *,
    nodes: Any = None,
    edge_mask: Any = None,
    directed: bool = False,
    power: int = 1,
    method: str = "exact",
    key: PRNGKeyArray | None = None,
    convention: str = "equation",
) -> Estimate:
    """Eq. 4 of the LID paper. With B_h the number of other nodes within h hops,

        SLID = 1 / (r - mean hop) = B_r / (B_1 + ... + B_{r-1})

    An isolated node is not valid. Loops and repeated edges never count. `graph`, `nodes`,
    `edge_mask` and `directed` are as in `ball_sizes`.

    Args:
        power: Measure the graph's power A^p, in which one hop spans p.
        method: "exact".
        key: Not used by the exact method.
        convention: "equation", or "published" for what gives the paper's tables: the node counts
            itself, hop j spans 2^(j-1) hops, `power` multiplies that by 2^(p-1), and the mean
            runs over all nodes, clipped to ± 3σ.
    """
    check_choice("method", method, ("exact",))
    radii = slid_radii(r, power, convention)
    sizes = balls(graph, radii, nodes=nodes, edge_mask=edge_mask, directed=directed)
    return slid_from_balls(sizes, convention)


def slid_radii(r: int, power: int, convention: str) -> list[int]:
    """The true hops that steps 1 to r stand for."""
    check_count("r", r, least=2, most=MOST_RADII)
    check_count("power", power)
    check_choice("convention", convention, CONVENTIONS)
    if convention == "published":
        return [2 ** min(int(power) - 1 + step, 31) for step in range(r)]
    return [int(power) * step for step in range(1, r + 1)]


@functools.partial(jax.jit, static_argnums=1)
def slid_from_balls(sizes: Int[Array, "nodes r"], convention: str) -> Estimate:
    if convention == "published":
        valid = sizes[:, 0] > 0
        per_node = sizes[:, -1] / (1 + sizes[:, :-1].sum(axis=1, dtype=jnp.float32))
        value = clipped_mean(per_node, valid)
    else:
        valid = sizes[:, 0] > 1
        per_node = (sizes[:, -1] - 1) / (sizes[:, :-1] - 1).sum(axis=1, dtype=jnp.float32)
        value = masked_mean(per_node, valid)
    return Estimate(
        jnp.where(valid.any(), value, jnp.nan), jnp.where(valid, per_node, jnp.nan), valid
    )
