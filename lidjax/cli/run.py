"""`lidjax run`: runs an experiment in a work folder."""

import argparse
import logging
from pathlib import Path

from lidjax.cli.command import Command, tell
from lidjax.errors import InputError
from lidjax.kernels.sharding import is_leader
from lidjax.report.document import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--config", default="quickstart", metavar="NAME_OR_FILE[:VARIANT]", help="see `lidjax list`"
    )
    add("--workdir", type=Path, metavar="DIR", help="where results go (default: under runs/)")
    add("--shard", default="0/1", metavar="I/N", help="run only share I, from 0, of N")
    add("--coordinator", metavar="HOST:PORT", help="in a cluster, where process 0 listens")
    add("--process", metavar="I/N", help="in a cluster, this is process I, from 0, of N")


def execute(options: argparse.Namespace) -> int:
    from lidjax.runs import cluster, configuration, runner

    overrides = _overrides(options.extra_arguments)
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
        tell(f"note: {note}")
    statuses = [row["status"] for row in outcome.rows]
    if diverged := statuses.count("diverged"):
        tell(f"{diverged} runs diverged. Lower train.learning_rate, or scale the features.")
    if outcome.jobs_left:
        tell(f"{outcome.jobs_left} jobs are left to other shards or processes.")
    tell(f"wrote {workdir / 'report.html'}")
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


COMMAND = Command(
    name="run",
    summary="Run an experiment. --config.FIELD=VALUE sets any field.",
    examples=(
        "lidjax run",
        "lidjax run --config train:gat --config.data.source=cora --config.seeds=10 "
        "--workdir runs/gat",
        "lidjax run --config train --config.grid.train.learning_rate=0.01,0.003",
    ),
    add_arguments=add_arguments,
    execute=execute,
    takes_extra_arguments=True,
)
