import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from lidjax.experiments.runner import shed_compiled_programs

SHARED = Path(os.environ.get("LIDJAX_SHARED", Path(__file__).resolve().parents[2] / "shared"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Most of a test's time is compilation. Exactness is tested on fully optimised programs."""
    hasty = item.path.parent.name not in ("kernels", "measures")
    jax.config.update("jax_disable_most_optimizations", hasty)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(hasty)  # For child processes.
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
def benchmark_data(shared, private_folders, monkeypatch):
    """Makes the benchmark graphs load by name."""
    monkeypatch.setenv("LIDJAX_DATA", str(shared / "data"))
