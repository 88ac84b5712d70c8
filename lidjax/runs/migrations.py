"""How the work folders of older formats are read. Nothing here follows today's defaults.

Format 2 added the checksums and the folder `inputs/`.
Format 3 added the manifest's `left_at_default`, and the remainder of a regression's mean.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lidjax.runs.configuration import Config


def migrated_arrays(arrays: Mapping[str, np.ndarray], version: int) -> dict[str, np.ndarray]:
    """The arrays of stored parameters or of a checkpoint, under their key paths."""
    means = [name for name in arrays if version < 3 and name.endswith("targets-mean")]
    remainders = {name.removesuffix("mean") + "remainder": 0 * arrays[name] for name in means}
    return {**arrays, **remainders}


def defaults_of_format(config: Config, version: int) -> dict[str, Any]:
    """What formats 1 and 2 did not record: those of their defaults that are no longer ours."""
    defaults: dict[str, Any] = {"data.scaling": "none"}
    if config["experiment"] == "quickstart" and version == 1:
        defaults |= {"train.rlid_relative": False, "grid.train.rlid_weight": [0.0, 0.01]}
    return defaults
