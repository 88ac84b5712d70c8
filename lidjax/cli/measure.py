"""`lidjax measure`: measures a graph, its features and its labels."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

from lidjax.cli.command import Command, add_reading_arguments, reading_options, tell
from lidjax.cli.progress import search_progress_bars
from lidjax.data.load import load
from lidjax.data.transforms import SCALINGS
from lidjax.errors import InputError
from lidjax.kernels.sharding import every_device
from lidjax.measures.estimate import CONVENTIONS
from lidjax.measures.options import LOCAL_ESTIMATORS, METRICS, Options
from lidjax.measures.summary import SAMPLE
from lidjax.report.measurement import measure
from lidjax.report.measurement_folder import check_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", help="a dataset's name or a graph file (default: synthetic)")
    add("--features", metavar="FILE", help="a table of id and numbers, or a matrix")
    add("--labels", metavar="FILE", help="a table of id and label")
    add("--json", action="store_true", help="print one JSON object")
    add("--out", type=Path, metavar="DIR", help="write nodes.csv, summary.json and report.html")
    _add_measuring_arguments(parser.add_argument_group("how to measure"))
    add_reading_arguments(parser)


def _add_measuring_arguments(group: Any) -> None:
    """A flag for each field of `Options`."""
    group.set_defaults(**dataclasses.asdict(Options()))
    add = group.add_argument
    add("-k", type=int, help="neighbours for FLID (default: %(default)s)")
    add("-r", type=int, help="hops for SLID (default: %(default)s)")
    add("--directed", action="store_true", help="for SLID, follow edges one way only")
    add("--weighted", action="store_true", help="count edges by their weights, except in SLID")
    add("--convention", choices=CONVENTIONS, help="the papers' equations (default) or their tables")
    add("--scaling", choices=SCALINGS, help="none (default), rows sum to 1, or standard columns")
    add("--metric", choices=METRICS, help="the distance between rows (default: %(default)s)")
    estimators = ", ".join(LOCAL_ESTIMATORS)
    add("--estimator", metavar="NAME", help=f"for FLID: {estimators} (default: %(default)s)")
    add("--recall", type=float, metavar="SHARE", help="for FLID, search approximately, as in 0.95")
    add("--no-forecast", dest="forecast", action="store_false", help="skip the models' forecast")

    add = group.add_mutually_exclusive_group().add_argument
    sample_help = f"nodes for FLID and SLID (default: all, or {SAMPLE:,} if that is too slow)"
    add("--sample", type=int, metavar="N", help=sample_help)
    add("--exact", action="store_true", help="measure all nodes, however many there are")


def execute(arguments: argparse.Namespace) -> int:
    given = vars(arguments)
    options = Options(**{field.name: given[field.name] for field in dataclasses.fields(Options)})
    reading = reading_options(arguments)
    if arguments.labels and not (arguments.source or arguments.features):
        raise InputError("--labels needs a graph or --features to go with it.")
    if arguments.out:
        inputs = (arguments.source, arguments.features, arguments.labels, arguments.ids)
        check_folder(arguments.out, inputs, "--out")

    source = arguments.source or (None if arguments.features else "synthetic")
    dataset = load(source, features=arguments.features, labels=arguments.labels, **reading)
    for sentence in dataset.readings:  # Before the search, so that a wrong reading costs no time.
        tell(f"read {sentence}")

    with every_device(), search_progress_bars() as progress:
        measurement = measure(dataset, progress=progress, **dataclasses.asdict(options))
    for note in measurement.notes:
        tell(f"note: {note}")
    print(json.dumps(measurement.summary) if arguments.json else measurement, flush=True)
    if arguments.out:
        measurement.write(arguments.out)
        tell(f"wrote {arguments.out / 'report.html'}")
    return 0


COMMAND = Command(
    name="measure",
    summary="Measure a graph, its features and its labels.",
    examples=(
        "lidjax measure cora",
        "lidjax measure edges.csv --features features.csv --labels labels.csv --out report",
        "lidjax measure --features embeddings.npy --metric cosine --json",
    ),
    add_arguments=add_arguments,
    execute=execute,
)
