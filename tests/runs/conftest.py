import csv
import dataclasses
from pathlib import Path

import numpy as np
import pytest

from lidjax.cli import main
from lidjax.runs import runner

CLASSES = np.array(["ant", "bee", "cat"])
COLUMNS = ("age", "height", "income")


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the figures takes longer than these small runs do."""
    monkeypatch.setattr(runner, "write_page", lambda page, folder: None)


@dataclasses.dataclass(frozen=True)
class Project:
    """A user's folder of CSV files. Three classes show in features of very different units."""

    path: Path
    size: int = 80

    @property
    def ids(self):
        return [f"n{node}" for node in range(self.size)]

    @property
    def classes(self):
        return np.arange(self.size) % 3

    @property
    def features(self):
        noise = np.random.default_rng(0).normal(size=(self.size, 3))
        return np.round((0.3 * noise + np.eye(3)[self.classes]) * [1, 10, 100] + [0, 50, 999], 2)

    def write(self, name, header, rows):
        with (self.path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return str(self.path / name)

    def write_edges(self, name, nodes):
        """A ring through each class, with a few chords between classes."""
        pairs = [(a, a + step) for a in nodes for step in (3, 6, 1) if step > 1 or a % 4 == 0]
        rows = [(f"n{a}", f"n{b}") for a, b in pairs if b in nodes]
        return self.write(name, ["source", "target"], rows)

    def write_features(self, name, nodes, columns=(0, 1, 2)):
        rows = [(f"n{node}", *self.features[node, list(columns)]) for node in nodes]
        return self.write(name, ["id", *(COLUMNS[column] for column in columns)], rows)

    def write_labels(self, classes):
        rows = zip(self.ids, CLASSES[classes], strict=False)
        return self.write("labels.csv", ["id", "label"], rows)

    def write_training_files(self):
        """The first 60 nodes. The other 20 are for a grown graph."""
        self.write_edges("edges.csv", range(60))
        self.write_features("features.csv", range(60))
        self.write_labels(self.classes[:60])
        return self

    def run(self, *flags, workdir="runs/a"):
        """`lidjax run` on the training files, which it names relative to the current directory."""
        data = {"source": "edges.csv", "features": "features.csv", "labels": "labels.csv"}
        command = ["run", "--config=train", f"--workdir={workdir}", "--config.seeds=1"]
        command += [f"--config.data.{field}={name}" for field, name in data.items()]
        command += ["--config.data.scaling=standard", "--config.train.rlid_every=0"]
        command += ["--config.train.epochs=40", "--config.train.learning_rate=0.05"]
        return main([*command, *flags])

    def read(self, name):
        with (self.path / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def project(tmp_path, monkeypatch, no_report):
    """The training files, in the current directory."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return Project(tmp_path / "project").write_training_files()


@pytest.fixture
def trained(project):
    """The project, with a GCN in runs/a. Only the first use compiles it."""
    assert project.run("--config.train.stop_on=loss") == 0
    return project
