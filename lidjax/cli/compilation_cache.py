"""Keeps compiled programs on disk, so that a later command with the same shapes starts quickly."""

import os

import jax

from lidjax.data.cache import cache_folder


def enable_compilation_cache() -> None:
    """Points JAX at lidjax's cache folder, unless the user has chosen another."""
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # Without a cache the command is slower, but gives the same results.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
