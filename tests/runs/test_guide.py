"""The guides in docs/training.md and docs/study.md, followed block by block."""

import csv
import re
import shlex
import sys
from pathlib import Path

import pytest

from lidjax.cli import main

DOCS = Path(__file__).parents[2] / "docs"
# Compiling a search for each model's RLID would be most of the time.
FEWER_SEARCHES = [
    "--config.train.rlid_every=0",
    "--config.models.mlp.train.inside_every=0",
    "--config.models.sage_mean.train.inside_every=0",
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def follow(page, run_flags=()):
    guide = (DOCS / page).read_text("utf-8").partition("\n## From ")[2].partition("\n## ")[0]
    for language, code in re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL):
        if file_name := re.match(r"# (\w+\.py)\n", code):
            Path(file_name[1]).write_text(code)
        elif language == "bash":
            for command in code.replace("\\\n", "").splitlines():
                words = shlex.split(command)[1:]
                assert main([*words, *run_flags] if words[0] == "run" else words) == 0
        elif language != "text":
            exec(code, {})


def share_correct(path, papers):
    with Path(path).open() as file:
        predicted = {row["id"]: row["prediction"] for row in csv.DictReader(file)}
    return sum(predicted[f"paper{i}"] == ["art", "law", "math"][i % 3] for i in papers) / len(
        papers
    )


def test_the_guide_leads_from_csv_files_to_right_predictions_on_new_nodes():
    follow("training.md")
    del sys.modules["my_model"]
    assert share_correct("predictions.csv", range(300, 360)) >= 0.9
    assert Path("runs/papers/figures/paired-train.learning_rate-edges.csv.pdf").exists()


@pytest.mark.parametrize("flags", [FEWER_SEARCHES, pytest.param([], marks=pytest.mark.slow)])
def test_the_study_leads_from_four_files_to_a_ranking_and_predictions(flags, capsys):
    follow("study.md", flags)
    assert re.search(r"\n +3 +mlp .* behind\n", capsys.readouterr().out)
    assert (
        share_correct("mlp.csv", range(300))
        < 0.8
        < 0.9
        < share_correct("predictions.csv", range(300))
    )
    assert "Inside the models" in Path("runs/study/report.html").read_text("utf-8")
    assert Path("runs/study/figures/inside-energy-by-epoch-edges.csv.png").exists()
