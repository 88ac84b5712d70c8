"""Balls in JAX, exactly by `bits` or roughly by `sketch`. Both send values along a `flow`."""
