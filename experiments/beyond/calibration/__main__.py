"""Regenerates the two calibrations that ship with lidjax, in under two hours of one core.

    python -m lidjax.experiments.beyond.calibration runs/calibration

It needs the `peers` extra and Fashion-MNIST, and downloads a network from Hugging Face. It writes
calibration.npz for `dimension`, and danco.csv for DANCo, over those of the package. The folder
keeps the clouds' features, so a second run only fits. Empty it after changing the clouds or the
features.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lidjax.experiments.beyond.calibration import balls, fit
from lidjax.experiments.beyond.calibration.examples import (
    RAW_VARIANTS,
    calibration_clouds,
    fine_clouds,
    grouped_clouds,
    noisy_clouds,
    rare_clouds,
    raw_clouds,
    symmetric_clouds,
    validation_clouds,
)
from lidjax.experiments.beyond.calibration.surveys import Examples, joined, stored_examples
from lidjax.measures.dimension import calibration
from lidjax.measures.estimators import danco

_BATCHES = {
    calibration_clouds: 240,
    noisy_clouds: 20,
    rare_clouds: 16,
    fine_clouds: 10,
    symmetric_clouds: 8,
    grouped_clouds: 4,
    raw_clouds: 2,
}
_VALIDATION_BATCHES = 8
_HELD_OUT = 20  # One seed in so many is kept for the printed errors.


def calibrate_dimension(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    examples = joined(*(stored_examples(*each, folder) for each in _BATCHES.items()))
    validation = stored_examples(validation_clouds, _VALIDATION_BATCHES, folder)
    is_held_out = examples.seeds % _HELD_OUT == 0

    fitted_on = with_raw_labels(examples.where(~is_held_out))
    fitted = fit.fit(fitted_on.features, fitted_on.dimensions, is_guessed=fitted_on.kinds == "raw")
    parameters = fit.with_coverage(fitted, validation.features, validation.dimensions)
    stored = {name: np.float16(array) for name, array in parameters.items()}
    np.savez_compressed(str(calibration.FILE), allow_pickle=False, **stored)

    held_out = examples.where(is_held_out & (examples.kinds != "raw"))
    for name, part in {"held-out": held_out, "validation": validation}.items():
        values = np.exp(fit.predictions(parameters, part.features)[:, 0])
        errors = abs(values / part.dimensions - 1)
        for kind in np.unique(part.kinds):
            print(f"Mean error on {name} clouds, {kind}: {errors[part.kinds == kind].mean():.1%}")


def with_raw_labels(examples: Examples) -> Examples:
    """Real rows of unknown dimension get the estimate of a quick first fit to the other clouds.

    Their variants get that plus the dimensions that were added, so the final fit learns that near
    copies change nothing, and that independent columns add up.
    """
    is_raw = examples.kinds == "raw"
    known, raw = examples.where(~is_raw), examples.where(is_raw)
    first_fit = fit.fit(known.features, known.dimensions, networks=2, steps=fit.STEPS // 3)
    estimates = np.exp(fit.predictions(first_fit, raw.features)[:, 0])
    plain, with_copies, *_ = estimates.reshape(-1, RAW_VARIANTS).T
    dimensions = examples.dimensions.astype(float)
    dimensions[is_raw] += np.sqrt(plain * with_copies).repeat(RAW_VARIANTS)
    return examples._replace(dimensions=dimensions)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Regenerate the calibrations of lidjax.")
    parser.add_argument("folder", type=Path, help="keeps the features of the clouds")
    parser.add_argument("--only", choices=["dimension", "danco"], help="regenerate just this one")
    options = parser.parse_args(arguments)
    if options.only != "danco":
        calibrate_dimension(options.folder)
    if options.only != "dimension":
        Path(str(danco.TABLE)).write_text(balls.table_text(), "utf-8")


if __name__ == "__main__":
    main()
