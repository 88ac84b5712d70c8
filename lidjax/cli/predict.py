"""`lidjax predict`: applies a trained run to a graph, and writes a table by node id."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lidjax.cli.command import Command, add_reading_arguments, reading_options, tell
from lidjax.cli.process import prepare_for_runs
from lidjax.data.disk.atomic import write_atomically
from lidjax.errors import InputError, check_choice
from lidjax.report.document import counted
from lidjax.report.outputs import check_writable_folder, refuse_overwriting_inputs
from lidjax.report.spreadsheet import write_columns

if TYPE_CHECKING:
    from lidjax.runs.predict.prediction import Prediction
    from lidjax.runs.predict.saved import SavedRun

# For `run` and for `measure`: a file that marks its folder, and the results that it keeps there.
_RESULTS_BY_MARKER = {
    "config.json": ("results.csv", "report.html", "jobs", "parameters", "checkpoints", "inputs"),
    "summary.json": ("nodes.csv", "report.html"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("workdir", type=Path, help="a work folder of `lidjax run`")
    add("source", nargs="?", help="a graph file or a dataset's name (default: the run's own)")
    add("--features", metavar="FILE", help="the features, with their columns in any order")
    add("--seed", type=int, metavar="N", help="which run to use (default: the first)")
    add(
        "--where",
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="such as model=gcn, or a swept field; the best on validation is taken among the rest",
    )
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="the predictions: .csv or .parquet",
    )
    add("--embeddings", type=Path, metavar="FILE", help="the last hidden layer, also as .npy")
    add_reading_arguments(parser)


def execute(options: argparse.Namespace) -> int:
    from lidjax.runs.predict import finding, prediction, saved

    prepare_for_runs()
    outputs = _checked_outputs(options)
    run = finding.open_run(options.workdir, options.seed, _where(options) or "best")
    _refuse_overwriting(
        outputs, [*saved.training_files(run.record), options.source, options.features]
    )

    reading = {name: value for name, value in reading_options(options).items() if value}
    changes: list[str] = []
    if options.source or options.features:
        dataset = prediction.load_as_in_training(run, options.source, options.features, **reading)
    elif reading:
        raise InputError("The flags that say how to read files need a graph or --features.")
    else:
        dataset, changes = saved.load_training_data(run)
    _refuse_overwriting(outputs, list(dataset.files))
    for sentence in dataset.readings:
        tell(f"read {sentence}")

    found = prediction.predict(run, dataset)
    for note in (*dataset.notes, *changes, *found.notes):
        tell(f"note: {note}")
    _write_table(options.out, _prediction_columns(found))
    if options.embeddings:
        _write_embeddings(options.embeddings, found)
    tell(f"wrote {options.out}: {counted(len(found.node_ids), 'node')}, by {_describe(run)}.")
    return 0


def _where(options: argparse.Namespace) -> dict[str, Any]:
    """Reads each FIELD=VALUE in the type that the field has in the work folder."""
    from lidjax.runs.config import configuration, model_lists
    from lidjax.runs.predict import saved

    if not options.where:
        return {}
    config = saved.read_manifest(options.workdir)["config"]
    pairs = [text.removeprefix("config.").partition("=") for text in options.where]
    texts = {name: text for name, _, text in pairs}
    where: dict[str, Any] = {"model": texts.pop("model")} if "model" in texts else {}
    configs = model_lists.by_model(config).values()
    fields = {name: value for own in configs for name, value in own.items()}
    for name, text in texts.items():
        check_choice("config field", name, fields)
        where[name] = configuration.parse(name, text, fields[name])
    return where


def _checked_outputs(options: argparse.Namespace) -> dict[str, Path]:
    """The files to write, by flag."""
    outputs = {"--out": options.out}
    if options.embeddings:
        outputs["--embeddings"] = options.embeddings
        if options.embeddings.resolve() == options.out.resolve():
            raise InputError("--out and --embeddings name the same file. Give each its own.")
    for flag, path in outputs.items():
        suffixes = (".csv", ".parquet") if flag == "--out" else (".csv", ".parquet", ".npy")
        if path.is_dir():
            raise InputError(f"{flag} needs a file, but {path} is a folder.")
        if _is_result_of_another_command(path.resolve()):
            raise InputError(f"{path} holds the results of another command. Change {flag}.")
        if path.suffix.lower() not in (*suffixes, ".txt", ""):
            raise InputError(f"{flag} writes {' or '.join(suffixes)} files, not {path.suffix}.")
        check_writable_folder(path.parent, flag)
    return outputs


def _is_result_of_another_command(path: Path) -> bool:
    for place in (path, *path.parents):
        for marker, results in _RESULTS_BY_MARKER.items():
            has_results = all((place.parent / name).exists() for name in (marker, results[0]))
            if has_results and place.name in (marker, *results):
                return True
    return False


def _refuse_overwriting(outputs: dict[str, Path], inputs: list[Any]) -> None:
    for flag, path in outputs.items():
        refuse_overwriting_inputs([path], inputs, flag)


def _prediction_columns(found: "Prediction") -> dict[str, Any]:
    """The id, the prediction, and a probability for each class."""
    columns: dict[str, Any] = {"id": found.node_ids.tolist()}
    names = found.class_names
    if found.probabilities is None:  # Regression.
        headings = ["prediction"] if len(names) == 1 else [f"prediction_{name}" for name in names]
        return columns | dict(zip(headings, found.logits.T, strict=True))

    if found.predicted.ndim == 1:
        columns["prediction"] = found.predicted.tolist()
    else:
        columns["prediction"] = [";".join(np.compress(row, names)) for row in found.predicted]
    prefix = "p_" if columns.keys() & set(names) else ""
    headings = [prefix + name for name in names]
    return columns | dict(zip(headings, found.probabilities.T, strict=True))


def _write_table(path: Path, columns: dict[str, Any]) -> None:
    """Parquet keeps every id as it is. CSV marks text that a spreadsheet would run."""
    if path.suffix.lower() != ".parquet":
        write_columns(path, columns)
        return
    import pyarrow as pa
    from pyarrow import parquet

    with write_atomically(path) as temporary:
        parquet.write_table(pa.table(columns), temporary)


def _write_embeddings(path: Path, found: "Prediction") -> None:
    if path.suffix.lower() == ".npy":  # Its rows are in the order of the predictions.
        with write_atomically(path) as temporary, temporary.open("wb") as stream:
            np.save(stream, found.embeddings)
    else:
        columns = {f"h{index}": column for index, column in enumerate(found.embeddings.T)}
        _write_table(path, {"id": found.node_ids.tolist(), **columns})


def _describe(run: "SavedRun") -> str:
    """Such as "gcn with seed 0, train.learning_rate=0.01"."""
    fields = run.record.fields
    setting = [f"{name}={value}" for name, value in run.record.setting.items()]
    return ", ".join([f"{fields['model.name']} with seed {fields['seed']}", *setting])


COMMAND = Command(
    name="predict",
    summary="Apply a trained run to its own graph, a grown one or a new one.",
    examples=(
        "lidjax predict runs/gat --out predictions.csv",
        "lidjax predict runs/gat edges.csv --features features.csv --out predictions.csv",
        "lidjax predict runs/study --where model=gcn --out predictions.csv",
    ),
    add_arguments=add_arguments,
    execute=execute,
)
