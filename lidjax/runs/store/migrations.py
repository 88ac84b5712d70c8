"""How the work folders of older formats are read.

Format 2 added the checksums and the folder `inputs/`.
Format 3 added the manifest's `left_at_default`, and the remainder of a regression's mean.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lidjax.runs.config.configuration import flatten, load_config

# Format 1's quick start had the absolute penalty.
FIRST_QUICKSTART = {"train.rlid_relative": False, "grid.train.rlid_weight": [0.0, 0.01]}


def migrated_arrays(arrays: Mapping[str, np.ndarray], version: int) -> dict[str, np.ndarray]:
    """The arrays of stored parameters or of a checkpoint, under their key paths."""
    means = [name for name in arrays if version < 3 and name.endswith("targets-mean")]
    remainders = {name.removesuffix("mean") + "remainder": 0 * arrays[name] for name in means}
    return {**arrays, **remainders}


def older_defaults(method: str) -> dict[str, Any]:
    """Formats 1 and 2 trained by the classic recipe. A field that they lack has its value."""
    return flatten(load_config(f"classic:{method}"))
