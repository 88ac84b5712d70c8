import os

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from lidjax.cli.process import cached_compilation


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LIDJAX_CACHE", str(tmp_path))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    before = jax.config.jax_compilation_cache_dir
    compilation_cache.reset_cache()
    yield tmp_path / "compiled"
    jax.config.update("jax_compilation_cache_dir", before)
    compilation_cache.reset_cache()


def compile_and_run():
    def tripled(x):  # A new function each time, which only the cache on disk can know.
        return 3 * x

    return jax.jit(tripled)(np.float32(2))


@pytest.mark.filterwarnings("ignore:Error reading persistent compilation cache")
@pytest.mark.parametrize("damage", [lambda b: b[:40], lambda b: b[:200] + bytes(8) + b[208:]])
def test_a_damaged_entry_costs_only_a_compilation(folder, damage):
    with cached_compilation():
        compile_and_run()
    [entry] = folder.glob("jit_tripled-*")
    entry.write_bytes(damage(entry.read_bytes()))
    with cached_compilation():
        assert compile_and_run() == 6


def test_the_least_recently_used_entries_go_until_the_rest_fit(folder):
    folder.mkdir()
    for name, (read, written) in {"a": (9, 1), "b": (2, 2), "c": (3, 3), "d": (4, 4)}.items():
        (folder / f"{name}-cache").write_bytes(bytes(100))
        os.utime(folder / f"{name}-cache", (read, written))
    with cached_compilation(max_bytes=250):
        pass
    assert {entry.name for entry in folder.iterdir()} == {"a-cache", "d-cache"}
