"""Regenerates the two calibrations that ship with lidjax, in about 15 minutes of one core.

    python -m lidjax.experiments.beyond.calibration runs/calibration

It writes calibration.npz for `dimension`, and danco.csv for DANCo, over those of the package. The
folder keeps the clouds' surveys, so a second run only fits. Empty it after changing the clouds or
the survey.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from lidjax.experiments.beyond.calibration import balls, fit
from lidjax.experiments.beyond.calibration.clouds import NUM_CLOUDS
from lidjax.experiments.beyond.calibration.surveys import BATCH, labelled_features
from lidjax.measures.dimension import calibration
from lidjax.measures.estimators import danco

_HELD_OUT = 10  # One cloud in so many only sets the width of the intervals.


def calibrate_dimension(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    numbers = tqdm(range(NUM_CLOUDS // BATCH), disable=None)
    batches = [labelled_features(number, folder) for number in numbers]
    clouds = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
    held_out = np.arange(NUM_CLOUDS) % _HELD_OUT == 0
    features, dimensions, kinds = jax.tree.map(lambda array: array[held_out], clouds)
    fitted = fit.fit(*jax.tree.map(lambda array: array[~held_out], clouds[:2]))
    parameters = fit.with_coverage(fitted, features, dimensions)
    stored = {name: np.float16(array) for name, array in parameters.items()}
    np.savez_compressed(str(calibration.FILE), allow_pickle=False, **stored)

    errors = abs(np.exp(fit.predictions(parameters, features)[:, 0]) / dimensions - 1)
    for kind in np.unique(kinds):
        print(f"Mean error on held-out {kind} clouds: {errors[kinds == kind].mean():.1%}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Regenerate the calibrations of lidjax.")
    parser.add_argument("folder", type=Path, help="keeps the surveys of the clouds")
    parser.add_argument("--only", choices=["dimension", "danco"], help="regenerate just this one")
    options = parser.parse_args(arguments)
    if options.only != "danco":
        calibrate_dimension(options.folder)
    if options.only != "dimension":
        Path(str(danco.TABLE)).write_text(balls.table_text(), "utf-8")


if __name__ == "__main__":
    main()
