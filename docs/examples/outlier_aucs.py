"""Prints the ROC AUC of each outlier score, on tables whose outliers are known.

python docs/examples/outlier_aucs.py FOLDER/*.npz

Each file has rows `X` and labels `y`, with 1 for an outlier, as ADBench's files do.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

import lidjax

K = 20
METHODS = ("distance", "dao", "lof")


def aucs(x: np.ndarray, is_outlier: np.ndarray) -> list[float]:
    """For each method, and then for LID itself as a score."""
    scores = [lidjax.outlier_scores(x, K, method=method) for method in METHODS]
    local_dimensions = np.asarray(lidjax.lid(x, K).per_node)
    # Where distances tie, the estimate is NaN because the dimension would be infinite.
    scores.append(np.nan_to_num(local_dimensions, nan=np.finfo(np.float32).max))
    return [roc_auc_score(is_outlier, score) for score in scores]


def print_row(*cells: str | float) -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def main(paths: list[str]) -> None:
    print_row("Table", "Rows", *METHODS, "LID")
    results = []
    for path in map(Path, paths):
        with np.load(path) as table:
            results.append(aucs(scale(table["X"]), table["y"]))
            print_row(path.stem, f"{len(table['y']):,}", *results[-1])
    print_row("Mean", "", *np.mean(results, axis=0))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
