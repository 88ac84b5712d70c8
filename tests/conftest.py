import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from lidjax.cli.process import shed_compiled_programs

SHARED = Path(os.environ.get("LIDJAX_SHARED", Path(__file__).resolve().parents[2] / "shared"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# With these flags a program compiles in three fifths of the time. JAX 0.11 no longer has the
# first. test_code_generator.py repeats the tests marked `optimised` without them.
if jax.__version_info__ < (0, 11):
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Most of a test's time is compilation. Exactness is tested on fully optimised programs."""
    is_about_exactness = item.path.parent.name in ("kernels", "measures")
    unoptimised = not is_about_exactness and not item.get_closest_marker("optimised")
    jax.config.update("jax_disable_most_optimizations", unoptimised)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(unoptimised)  # For child processes.
    shed_compiled_programs()


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference values, beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"needs the benchmark data in {SHARED}")
    return SHARED


@pytest.fixture(autouse=True)
def private_folders(monkeypatch, tmp_path_factory):
    """Keeps every test out of the user's own datasets and cache."""
    monkeypatch.setenv("LIDJAX_DATA", str(tmp_path_factory.getbasetemp() / "data"))
    monkeypatch.setenv("LIDJAX_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def float64():
    """Turns on JAX's 64-bit numbers. `jax.enable_x64` is missing from the oldest JAX allowed."""
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture
def benchmark_data(shared, private_folders, monkeypatch):
    """Makes the benchmark graphs load by name."""
    monkeypatch.setenv("LIDJAX_DATA", str(shared / "data"))
