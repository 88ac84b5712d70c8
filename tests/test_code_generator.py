"""The other tests take XLA's quicker code generator. These run on the one that users get."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SELECTIONS = {
    "exactness": [
        "kernels/test_neighbors.py::test_distances_match_a_float64_search",
        "kernels/test_neighbors.py::test_a_traced_bad_row_is_left_out_under_vmap",
        "kernels/test_compiled_tiles.py::test_awkward_clouds_match_float64",
        "kernels/test_sparse.py",
    ],
    "training": ["-m", "optimised", "training/test_scaling.py", "runs/test_stored.py"],
}


@pytest.mark.skipif(not os.environ.get("XLA_FLAGS"), reason="every test runs without flags")
@pytest.mark.parametrize("selection", SELECTIONS)
def test_without_any_flag(selection):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    environment = os.environ | {"XLA_FLAGS": ""}
    done = subprocess.run(
        [*command, *SELECTIONS[selection]],
        cwd=TESTS,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
