"""Cheap random numbers for dropout."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32


def uniform_at(key: PRNGKeyArray, counters: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A number in [0, 1) for each counter, the same for equal counters.

    A keyed integer hash that fuses into its consumer. On a CPU, `jax.random` would take longer to
    draw a GCN's dropout masks than the rest of the epoch takes.
    """
    first, second = jax.random.bits(key, (2,), jnp.uint32)
    bits = _mix(_mix(counters.astype(jnp.uint32) + first) ^ second)
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def _mix(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """A bijection in which each input bit sways every output bit, with MurmurHash3's constants."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ (bits >> shift)) * jnp.uint32(factor)
    return bits ^ (bits >> 16)
