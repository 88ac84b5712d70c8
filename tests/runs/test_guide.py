"""The guide in docs/training.md, followed block by block."""

import csv
import re
import shlex
import sys
from pathlib import Path

from lidjax.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "training.md"


def test_the_guide_leads_from_csv_files_to_right_predictions_on_new_nodes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    guide = PAGE.read_text("utf-8").partition("## From CSV files")[2].partition("\n## ")[0]
    for language, code in re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL):
        if file_name := re.match(r"# (\w+\.py)\n", code):
            Path(file_name[1]).write_text(code)
        elif language == "bash":
            assert main(shlex.split(code.replace("\\\n", ""))[1:]) == 0
        else:
            exec(code, {})
    del sys.modules["my_model"]

    with Path("predictions.csv").open() as file:
        predicted = {row["id"]: row["prediction"] for row in csv.DictReader(file)}
    correct = [predicted[f"paper{i}"] == ["art", "law", "math"][i % 3] for i in range(300, 360)]
    assert sum(correct) >= 54
    assert Path("runs/papers/figures/paired-train.learning_rate-edges.csv.pdf").exists()
