"""The search in JAX, which works under `jit`, `vmap`, `grad` and a mesh, on any device."""
