"""Several models in one work folder, on a split that the user gives."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from lidjax import InputError, training
from lidjax.cli import main
from lidjax.models.methods import METHODS
from lidjax.runs.config.configuration import flatten, load_config
from lidjax.runs.config.model_lists import by_model, with_overrides
from lidjax.runs.train import experiment

PARTS = np.array(["train"] * 27 + ["val"] * 12 + ["test"] * 12 + [""] * 9)
GIVEN_SPLIT = "--config.data.split_files=train.csv,val.csv,test.csv"
OWN_MODULE = """
import flax.linen as nn
from lidjax.models import Output

class Net(nn.Module):
    num_classes: int
    width: int = 5

    @nn.compact
    def __call__(self, graph, x, *, train):
        h = nn.relu(nn.Dense(self.width)(x))
        return Output(nn.Dense(self.num_classes)(h), h)
"""


@pytest.fixture
def project(project, monkeypatch):
    for part in ("train", "val", "test"):
        project.write(f"{part}.csv", ["id"], [[f"n{n}"] for n in np.flatnonzero(part == PARTS)])
    Path("listed.py").write_text(OWN_MODULE)
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.path)])
    yield project
    sys.modules.pop("listed", None)


def configs_of(name, **overrides):
    overrides = {name.replace("__", "."): text for name, text in overrides.items()}
    return by_model(with_overrides(flatten(load_config(name)), overrides))


def records(workdir="runs/a"):
    return {path.name: json.loads(path.read_text()) for path in Path(workdir).glob("jobs/*")}


@pytest.mark.parametrize("recipe", ["train", "classic"])
def test_each_model_keeps_the_config_that_it_has_alone(recipe, project):
    names = ["gat", "label_propagation", "mlp", "listed:Net"]
    alone = {name: flatten(load_config(f"{recipe}:{name}")) for name in names}
    assert configs_of(f"{recipe}:{', '.join(names)}") == alone


def test_a_field_goes_to_the_models_that_have_it():
    changes = {"model__heads": "2", "grid__model__hidden": "4,8", "train__epochs": "9"}
    changes["models__gcn__train__epochs"] = "3"
    configs = configs_of("train:logistic,gcn,gat", **changes).values()
    assert [config.get("model.heads") for config in configs] == [None, None, 2]
    assert [config.get("grid.model.hidden") for config in configs] == [None, [4, 8], [4, 8]]
    assert [config["train.epochs"] for config in configs] == [9, 3, 9]


def test_a_config_file_sets_fields_likewise():
    config = load_config("train:logistic,gat")
    config.model.heads, config.grid.model.hidden, config.train.learning_rate = 2, (4, 8), 1
    config.models.gat.train.epochs = 3
    logistic, gat = by_model(flatten(config)).values()
    assert "model.heads" not in logistic and "grid.model.hidden" not in logistic
    assert (gat["model.heads"], gat["grid.model.hidden"], gat["train.epochs"]) == (2, [4, 8], 3)
    assert repr(logistic["train.learning_rate"]) == "1.0" and logistic["train.epochs"] == 500


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config=train:mlp,gcnn"], "Did you mean 'gcn'"),
        (["--config=train:mlp,mlp"], "List each model once"),
        (["--config.model.heads=2"], "Unknown config field 'model.heads'"),
        (["--config.models.gat.model.hidden=2"], "Unknown listed model 'gat'"),
        (["--config.models.gcn.data.train=0.5"], "data.train cannot be set for gcn alone"),
        (["--config.models.gcn.train.score=macro_f1"], "by one score"),
        (["--config.model.name=listed:Net"], "List the models in --config"),
        ([GIVEN_SPLIT, "--config.data.split=per_class"], "Leave one out"),
    ],
)
def test_bad_input_is_explained_before_anything_is_written(project, capsys, flags, message):
    assert project.run("--config=train:mlp,gcn", *flags) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


@pytest.mark.parametrize(
    "names",
    [
        ["logistic", "listed:Net"],
        *(
            pytest.param([name, "logistic"], marks=pytest.mark.slow)
            for name in METHODS
            if name != "logistic"
        ),
    ],
    ids=",".join,
)
def test_every_model_uses_the_given_split_and_no_label_outside_train_and_val(project, names):
    """The labels are wrong on the test nodes alone, and then on those in no part."""
    runs = []
    for index, is_wrong in enumerate([PARTS == "?", PARTS == "test", PARTS == ""]):
        project.write_labels((project.classes[:60] + is_wrong) % 3)
        flags = [f"--config=train:{','.join(names)}", GIVEN_SPLIT]
        assert project.run(*flags, workdir=f"runs/{index}") == 0
        by_name = {r["spec"]["model.name"]: r["rows"][0] for r in records(f"runs/{index}").values()}
        runs.append([by_name[name] for name in names])

    for name, true, wrong_tests, wrong_others in zip(names, *runs, strict=True):
        assert true["curves"] == wrong_tests["curves"] == wrong_others["curves"]
        assert true["test_accuracy"] == wrong_others["test_accuracy"]
        with pytest.warns(UserWarning, match="changed"):
            run = training.load_run("runs/1", where={"model": name})
        predicted, classes = np.argmax(run.predict().logits, axis=1), project.classes[:60]
        for row, labels in ((true, classes), (wrong_tests, (classes + 1) % 3)):
            is_correct = (predicted == labels)[PARTS == "test"]
            assert row["test_accuracy"] == pytest.approx(is_correct.mean())
    assert runs[0][names.index("logistic")]["test_accuracy"] > 0.9


def test_adding_a_model_only_adds_jobs_and_predict_takes_the_best(project, monkeypatch, capsys):
    flags = [GIVEN_SPLIT, "--config.seeds=2"]
    assert project.run("--config=train:logistic", *flags) == 0
    before, trained, run = records(), [], experiment.run
    monkeypatch.setattr(
        experiment, "run", lambda c, jobs, x: trained.extend(jobs) or run(c, jobs, x)
    )
    flags += ["--config=train:listed:Net,logistic", "--config.grid.model.width=5"]
    flags += ["--config.models.listed:Net.train.weight_decay=0.0002"]
    for shard in ("1/2", "0/2"):
        assert project.run(*flags, f"--shard={shard}") == 0
    assert [job.columns["model"] for job in trained] == ["listed:Net"] * 2
    assert before.items() < records().items()
    table = project.read("runs/a/results.csv")
    assert list(table[0])[:4] == ["dataset", "model", "seed", "model.width"]
    assert [row["model.width"] for row in table] == ["", "", "5", "5"]

    for refused in ("logistic", "listed:Net,mlp"):
        assert project.run(f"--config=train:{refused}", *flags[:2]) == 2
        assert "list them all, as in --config train:logistic,listed:Net" in capsys.readouterr().err
    assert project.run(*flags, "--config.models.listed:Net.train.patience=3") == 2
    assert "train.patience: 200 there, 3 here" in capsys.readouterr().err

    Path("val.csv").unlink()  # The runs keep their split.
    for winner in ("logistic", "listed:Net"):
        for name, record in records().items():
            is_winner = record["spec"]["model.name"] == winner
            record["rows"][0] |= {"val_accuracy": 0.5 + is_winner / 4, "test_accuracy": -is_winner}
            del record["checksum"]
            Path("runs/a/jobs", name).write_text(json.dumps(record | {"checksum": None}))
        assert main(["predict", "runs/a", "--out=out.csv"]) == 0
        assert f"by {winner} with seed 0" in capsys.readouterr().err
    assert main(["predict", "runs/a", "--out=out.csv", "--where", "model=logistic"]) == 0
    assert "by logistic with seed 0." in capsys.readouterr().err
    assert main(["predict", "runs/a", "--out=train.csv"]) == 2
    with pytest.raises(InputError, match="Unknown model 'gat'"):
        training.load_run("runs/a", where={"model": "gat"})
