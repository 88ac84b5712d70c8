"""The `lidjax` command. Slow libraries load only in the command that needs them."""

import argparse
import json
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import jax

from lidjax.data.cache import cache_folder
from lidjax.data.load import load
from lidjax.errors import InputError, check_choice
from lidjax.kernels.sharding import every_device, is_leader
from lidjax.measures.estimate import CONVENTIONS
from lidjax.measures.summary import MOST_EXACT, SAMPLE, measure
from lidjax.report.document import as_text, printable
from lidjax.version import __version__

_EXAMPLES = {
    "measure": """\
  lidjax measure cora
  lidjax measure edges.csv --features features.csv --labels labels.csv --out report
  lidjax measure --features embeddings.npy --json
""",
    "run": """\
  lidjax run
  lidjax run --config train:gat --config.data.source=cora --config.seeds=10 --workdir runs/gat
  lidjax run --config train --config.grid.train.learning_rate=0.01,0.003
""",
    "list": "  lidjax list datasets\n",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """0 on success, 2 for bad input, and 1 if a job failed or a file could not be written."""
    try:
        status = _main(arguments)
    except Exception:
        if not jax.distributed.is_initialized():
            raise
        traceback.print_exc()
        _tell("error: this process of the cluster, or another, failed. The same command resumes.")
        status = 1
    if status and jax.distributed.is_initialized():
        sys.stderr.flush()
        os._exit(status)  # A usual exit would wait for the others, while they wait for this one.
    return status


def _main(arguments: Sequence[str] | None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    try:
        if rest and options.command != "run":
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        if options.command == "list":
            return _list(options.what)
        _keep_compiled_programs()
        return _run(options, _overrides(rest)) if options.command == "run" else _measure(options)
    except InputError as error:
        _tell(f"error: {error}")
        return 2
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        _tell(
            f"error: {error}\nCheck that the folder can be written and has free space, then repeat "
            "the command. Finished results are kept."
        )
        return 1
    except KeyboardInterrupt:
        _tell("stopped. The same command goes on from here.")
        return 130


def _parser() -> argparse.ArgumentParser:
    def layout(examples: str) -> dict:
        formatter = argparse.RawDescriptionHelpFormatter
        return {
            "epilog": f"examples:\n{examples}",
            "formatter_class": formatter,
            "allow_abbrev": False,
        }

    parser = argparse.ArgumentParser(
        prog="lidjax",
        description="How hard a graph is to learn, what its edges add, and what a GNN does to it.",
        **layout("".join(_EXAMPLES.values())),
    )
    parser.add_argument("--version", action="version", version=f"lidjax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, **layout(_EXAMPLES[name])
        )

    measuring = command("measure", "Measure a graph, its features and its labels.")
    add = measuring.add_argument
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
    add = measuring.add_mutually_exclusive_group().add_argument
    add(
        "--sample",
        type=int,
        metavar="N",
        help=f"nodes for FLID and SLID (default: all, or {SAMPLE:,} of over {MOST_EXACT:,})",
    )
    add("--exact", dest="sample", action="store_const", const=sys.maxsize, help="take all nodes")

    add = command("run", "Run an experiment. --config.FIELD=VALUE sets any field.").add_argument
    add(
        "--config", default="quickstart", metavar="NAME_OR_FILE[:VARIANT]", help="see `lidjax list`"
    )
    add("--workdir", type=Path, metavar="DIR", help="where results go (default: under runs/)")
    add("--shard", default="0/1", metavar="I/N", help="run only share I, from 0, of N")
    add("--coordinator", metavar="HOST:PORT", help="in a cluster, where process 0 listens")
    add("--process", metavar="I/N", help="in a cluster, this is process I, from 0, of N")

    add = command("list", "List the datasets, models and configs.").add_argument
    add("what", nargs="?", help="datasets, models or configs (default: all)")
    return parser


def _measure(options: argparse.Namespace) -> int:
    from lidjax.report import measurement as report

    source = options.source or (None if options.features else "synthetic")
    if options.labels and not (options.source or options.features):
        raise InputError("--labels needs a graph or --features to go with it.")
    if options.out and options.out.exists() and not options.out.is_dir():
        raise InputError(f"--out needs a folder, but {options.out} is a file.")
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
        _tell(f"note: {warning}")
    tables = [report.summary_table(measurement), *report.advice_tables(measurement)]
    print(json.dumps(measurement.summary) if options.json else "\n\n".join(map(as_text, tables)))
    if options.out:
        report.write_measurement(measurement, options.out)
        _tell(f"wrote {options.out / 'report.html'}")
    return 0


def _run(options: argparse.Namespace, overrides: dict[str, str]) -> int:
    from lidjax.runs import cluster, configuration, runner

    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs each error that it raises.
    shard = cluster.share_of("--shard", options.shard)
    cluster.join(options.coordinator, options.process)
    fields = configuration.flatten(configuration.load_config(options.config))
    config = configuration.overridden(fields, overrides)
    workdir = options.workdir or runner.default_workdir(config)
    if workdir.is_file():
        raise InputError(f"--workdir needs a folder, but {workdir} is a file.")
    outcome = runner.run_experiment(config, workdir, shard)
    if not is_leader():
        return 0

    for table in outcome.headline:
        print(as_text(table), end="\n\n")
    for note in dict.fromkeys(filter(None, (row.get("note") for row in outcome.rows))):
        _tell(f"note: {note}")
    statuses = [row["status"] for row in outcome.rows]
    if diverged := statuses.count("diverged"):
        _tell(f"{diverged} runs diverged. Lower train.learning_rate, or scale the features.")
    if outcome.jobs_left:
        _tell(f"{outcome.jobs_left} jobs are left to other shards or processes.")
    _tell(f"wrote {workdir / 'report.html'}")
    return int(any(status.startswith("failed") for status in statuses))


def _overrides(arguments: list[str]) -> dict[str, str]:
    """Reads --config.FIELD=VALUE and --config.FIELD VALUE."""
    overrides, words = {}, iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if not name.startswith("--config."):
            raise InputError(f"Unknown argument {word}. Set a field with --config.FIELD=VALUE.")
        if not equals and (value := next(words, "--")).startswith("--"):
            raise InputError(f"{name} needs a value, as in {name}=VALUE.")
        overrides[name.removeprefix("--config.")] = value
    return overrides


def _list(what: str | None) -> int:
    from lidjax.cli.listing import LISTINGS

    if what is not None:
        check_choice("list", what, LISTINGS)
    print("\n\n".join(as_text(LISTINGS[name]()) for name in ([what] if what else LISTINGS)))
    return 0


def _keep_compiled_programs() -> None:
    """A later command with the same shapes then compiles nothing."""
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # Only time is lost.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _tell(message: str) -> None:
    print("lidjax:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
