"""`lidjax run`: runs an experiment in a work folder."""

import argparse
import importlib
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from lidjax.cli import hosts, process
from lidjax.cli.command import Command, tell
from lidjax.errors import InputError, check_choice
from lidjax.kernels.sharding import is_leader
from lidjax.report.document import as_text, counted
from lidjax.report.outputs import check_writable_folder

# The module of each experiment. It is imported only when a config asks for it.
EXPERIMENTS = {
    "train": "lidjax.runs.train.experiment",
    "quickstart": "lidjax.experiments.quickstart",
    "benchmarks": "lidjax.experiments.benchmarks",
    "papers": "lidjax.experiments.papers",
    "beyond": "lidjax.experiments.beyond",
}
_OUT_OF_MEMORY = re.compile("MemoryError|RESOURCE_EXHAUSTED|Out of memory")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--config", default="quickstart", metavar="NAME_OR_FILE[:VARIANT]", help="see `lidjax list`"
    )
    add("--workdir", type=Path, metavar="DIR", help="where results go (default: under runs/)")
    add("--deterministic", action="store_true", help="make a GPU repeat each run bit for bit")
    add("--shard", metavar="I/N", help="work alone, on share I, from 0, of N")
    add("--coordinator", metavar="HOST:PORT", help="in a cluster, where process 0 listens")
    add("--process", metavar="I/N", help="in a cluster, this is process I, from 0, of N")


def execute(options: argparse.Namespace) -> int:
    from lidjax.runs import runner
    from lidjax.runs.config import configuration, model_lists
    from lidjax.runs.jobs import Stopped
    from lidjax.runs.store import resuming

    overrides = _read_overrides(options.extra_arguments)
    process.prepare_for_runs()
    is_shard = options.shard is not None
    shard = hosts.parse_share("--shard", options.shard) if is_shard else (0, 1)
    process.join_cluster(options.coordinator, options.process, is_shard=is_shard)

    fields = configuration.flatten(configuration.load_config(options.config))
    config = model_lists.with_overrides(fields, overrides)
    config, workdir = resuming.config_and_workdir(config, overrides, options.workdir, tell)
    if options.deterministic:
        config = {**config, "run.deterministic": True}
    if config.get("run.deterministic"):
        process.require_deterministic_gpu()  # Before anything else starts JAX.
    check_choice("experiment", config["experiment"], EXPERIMENTS)
    experiment = importlib.import_module(EXPERIMENTS[config["experiment"]])
    if is_leader():
        check_writable_folder(workdir, "--workdir")
    with process.noting_sigterm() as was_terminated:
        try:
            outcome = runner.run_experiment(
                experiment,
                config,
                workdir,
                shard,
                tell,
                was_terminated,
                process.shed_compiled_programs,
            )
        except Stopped:
            if is_leader():
                tell("stopped by SIGTERM. The progress is saved, and the same command resumes.")
            jax.distributed.shutdown()  # The other processes wait here until the leader has saved.
            return 128 + signal.SIGTERM
    if not is_leader():
        return 0

    for table in outcome.headline:
        print(as_text(table), end="\n\n")
    _tell_of_problems(outcome.rows)
    if outcome.jobs_left:
        jobs_are = "1 job is" if outcome.jobs_left == 1 else f"{outcome.jobs_left} jobs are"
        tell(f"{jobs_are} left to other shards or processes.")
    tell(f"wrote {workdir / 'report.html'}")
    return int(any(row["status"].startswith("failed") for row in outcome.rows))


def _tell_of_problems(rows: Sequence[Mapping[str, Any]]) -> None:
    from lidjax.report.training import flag_notes

    for note in flag_notes(rows):
        tell(f"note: {note}")
    statuses = [row["status"] for row in rows]
    if diverged := statuses.count("diverged"):
        tell(
            f"{counted(diverged, 'run')} diverged. Lower train.learning_rate, or scale the "
            "features with data.scaling=auto."
        )
    if out_of_memory := sum(bool(_OUT_OF_MEMORY.search(status)) for status in statuses):
        tell(
            f"{counted(out_of_memory, 'job')} ran out of memory. Lower run.group_size or "
            "run.memory_gb and repeat the command, or train a smaller model, or in mini-batches "
            "with train.batch_size. Finished results are kept."
        )


def _read_overrides(arguments: list[str]) -> dict[str, str]:
    """Reads --config.FIELD=VALUE and --config.FIELD VALUE."""
    overrides, words = {}, iter(arguments)
    for word in words:
        name, has_equals_sign, value = word.partition("=")
        if not name.startswith("--config."):
            raise InputError(f"Unknown argument {word}. Set a field with --config.FIELD=VALUE.")
        if not has_equals_sign:
            value = next(words, "--")
            if value.startswith("--"):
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
        "lidjax run --config train:mlp,gcn,sage_mean --config.train.inside_every=20",
        "lidjax run --config train --config.grid.train.learning_rate=0.01,0.003",
    ),
    add_arguments=add_arguments,
    execute=execute,
    takes_extra_arguments=True,
)
