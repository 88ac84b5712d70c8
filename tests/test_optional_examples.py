"""The manual's examples that need other libraries or a download. They are fenced as ```py."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page):
    return re.findall(r"```py(?:thon)?\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_the_torch_example_runs():
    pytest.importorskip("torch")
    (example,) = (block for block in blocks("networks.md") if "torch_penalty" in block)
    exec(example, {})


@pytest.mark.slow
def test_the_umap_example_runs():
    pytest.importorskip("umap")
    exec("\n".join(blocks("outliers.md")), {})


@pytest.mark.slow
def test_a_real_model_s_last_layer_is_most_like_the_one_before(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(DOCS / "examples" / "layer_dimensions.py"))
    assert np.argmax(script["overlaps"][:-1]) == np.argmin(script["imbalances"][:-1]) == 5
    assert np.argmax(script["alignments"][:-1]) == 5 and (tmp_path / "layers.png").exists()


@pytest.mark.slow
def test_the_script_gives_the_auc_of_scikit_learn_s_lof(shared):
    from sklearn.metrics import roc_auc_score
    from sklearn.neighbors import LocalOutlierFactor

    table = np.load(shared / "data" / "outliers" / "wilt.npz")
    lof = -LocalOutlierFactor(20).fit(table["X"]).negative_outlier_factor_
    aucs = runpy.run_path(str(DOCS / "examples" / "outlier_aucs.py"))["aucs"]
    assert aucs(table["X"], table["y"])[2] == pytest.approx(roc_auc_score(table["y"], lof), 1e-3)
