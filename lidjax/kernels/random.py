"""Cheap random numbers for dropout."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32


def uniform_at(key: PRNGKeyArray, counters: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A uniform number in [0, 1) for each counter. Equal counters get equal numbers.

    This is a keyed integer hash, which XLA fuses into the operation that reads it. On a CPU,
    `jax.random` would take longer to draw a GCN's dropout masks than the rest of the epoch takes.
    """
    first_salt, second_salt = jax.random.bits(key, (2,), jnp.uint32)
    bits = _mix(_mix(counters.astype(jnp.uint32) + first_salt) ^ second_salt)
    top_24_bits = (bits >> 8).astype(jnp.int32)  # As many as float32 holds exactly.
    return top_24_bits.astype(jnp.float32) * 2.0**-24


def _mix(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """A bijection in which each input bit affects all output bits, with MurmurHash3's constants."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ (bits >> shift)) * jnp.uint32(factor)
    return bits ^ (bits >> 16)
