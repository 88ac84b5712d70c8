"""`lidjax measure`: measures a graph, its features and its labels."""

import argparse
import json
import sys
from pathlib import Path

from lidjax.cli.command import Command, tell
from lidjax.cli.compilation_cache import enable_compilation_cache
from lidjax.data.load import load
from lidjax.errors import InputError
from lidjax.kernels.sharding import every_device
from lidjax.measures.estimate import CONVENTIONS
from lidjax.measures.summary import MOST_EXACT, SAMPLE, measure
from lidjax.report.document import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", help="a dataset's name or a graph file (default: synthetic)")
    add("--features", metavar="FILE", help="a table of id and numbers, or a matrix")
    add("--labels", metavar="FILE", help="a table of id and label")
    add("-k", type=int, default=4, help="neighbours for FLID (default: 4)")
    add("-r", type=int, default=3, help="hops for SLID (default: 3)")
    add("--directed", action="store_true", help="for SLID, follow edges one way only")
    add(
        "--convention",
        choices=CONVENTIONS,
        default="equation",
        help="the papers' equations or tables",
    )
    add("--json", action="store_true", help="print one JSON object")
    add("--out", type=Path, metavar="DIR", help="write nodes.csv, summary.json and report.html")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--sample",
        type=int,
        metavar="N",
        help=f"nodes for FLID and SLID (default: all, or {SAMPLE:,} of over {MOST_EXACT:,})",
    )
    add("--exact", dest="sample", action="store_const", const=sys.maxsize, help="take all nodes")


def execute(options: argparse.Namespace) -> int:
    from lidjax.report import measurement as report

    source = options.source or (None if options.features else "synthetic")
    if options.labels and not (options.source or options.features):
        raise InputError("--labels needs a graph or --features to go with it.")
    if options.out and options.out.exists() and not options.out.is_dir():
        raise InputError(f"--out needs a folder, but {options.out} is a file.")
    enable_compilation_cache()
    with every_device():
        measurement = measure(
            load(source, features=options.features, labels=options.labels),
            k=options.k,
            r=options.r,
            directed=options.directed,
            convention=options.convention,
            most_neighbors=report.MOST_NEIGHBORS if options.out else 0,
            sample=options.sample,
        )
    for warning in report.data_warnings(measurement):
        tell(f"note: {warning}")
    tables = [report.summary_table(measurement), *report.advice_tables(measurement)]
    print(json.dumps(measurement.summary) if options.json else "\n\n".join(map(as_text, tables)))
    if options.out:
        report.write_measurement(measurement, options.out)
        tell(f"wrote {options.out / 'report.html'}")
    return 0


COMMAND = Command(
    name="measure",
    summary="Measure a graph, its features and its labels.",
    examples=(
        "lidjax measure cora",
        "lidjax measure edges.csv --features features.csv --labels labels.csv --out report",
        "lidjax measure --features embeddings.npy --json",
    ),
    add_arguments=add_arguments,
    execute=execute,
)
