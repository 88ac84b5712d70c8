import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings
from jax._src import compiler

from lidjax.runs.runner import shed_compiled_programs

SHARED = Path(os.environ.get("LIDJAX_SHARED", Path(__file__).resolve().parents[2] / "shared"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# With these, a program compiles in three fifths of the time. JAX 0.11 no longer has the first.
QUICK_CODEGEN = {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}
usual_options = compiler.get_compile_options


def quick_options(*arguments, **options):
    return usual_options(*arguments, **options | {"env_options_overrides": QUICK_CODEGEN})


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Most of a test's time is compilation. Exactness is tested on fully optimised programs."""
    hasty = item.path.parent.name not in ("kernels", "measures")
    jax.config.update("jax_disable_most_optimizations", hasty)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(hasty)  # For child processes.
    if jax.default_backend() == "cpu" and jax.__version_info__ < (0, 11):
        compiler.get_compile_options = quick_options if hasty else usual_options
        flags = (f"--{name}={value}".lower() for name, value in QUICK_CODEGEN.items())
        os.environ["XLA_FLAGS"] = " ".join(flags)  # This process has read its own by now.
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
