"""The `lidjax` command. Each subcommand has a file of its own, and a place in `COMMANDS`."""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence

import jax

from lidjax.cli import listing, measure, predict, run
from lidjax.cli.command import tell
from lidjax.cli.failures import explain_failure
from lidjax.cli.process import cached_compilation, fewer_collections
from lidjax.errors import InputError
from lidjax.version import __version__

COMMANDS = (measure.COMMAND, run.COMMAND, predict.COMMAND, listing.COMMAND)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status.

    The status is 0 on success, 2 for bad input, and 1 if a job failed, a file could not be
    written, or memory ran out.
    """
    try:
        status = _execute(_parse(arguments))
    except Exception:
        if not jax.distributed.is_initialized():
            raise
        traceback.print_exc()
        tell("error: this process of the cluster, or another, failed. The same command resumes.")
        status = 1
    if status and jax.distributed.is_initialized():
        sys.stderr.flush()
        os._exit(status)  # A usual exit would wait for the others, while they wait for this one.
    return status


def _execute(options: argparse.Namespace) -> int:
    """Runs the chosen command, and turns the failures that a user can fix into messages."""
    try:
        with cached_compilation(), fewer_collections():
            status = options.command.execute(options)
        sys.stdout.flush()  # A failure to write shows here, and not while Python exits.
    except InputError as error:
        tell(f"error: {error}")
        return 2
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        _discard_unwritten_output()
        return 0
    except KeyboardInterrupt:
        tell("stopped. `lidjax run` resumes when you repeat the same command.")
        return 130
    except Exception as error:
        explanation = explain_failure(error)
        if explanation is None:
            raise
        tell(f"error: {explanation}")
        _discard_unwritten_output()
        return 1
    return status


def _discard_unwritten_output() -> None:
    """If standard output cannot be written, keeps Python from failing on it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options, extra_arguments = parser.parse_known_args(arguments)
    if extra_arguments and not options.command.takes_extra_arguments:
        parser.error(f"unrecognized arguments: {' '.join(extra_arguments)}")
    options.extra_arguments = extra_arguments
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lidjax",
        description="How hard a graph is to learn, what its edges add, and what a GNN does to it.",
        epilog=_examples_section([line for command in COMMANDS for line in command.examples]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lidjax {__version__}")
    subparsers = parser.add_subparsers(required=True)
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name,
            help=command.summary,
            description=command.summary,
            epilog=_examples_section(command.examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        subparser.set_defaults(command=command)
        command.add_arguments(subparser)
    return parser


def _examples_section(examples: Sequence[str]) -> str:
    return "examples:\n" + "".join(f"  {example}\n" for example in examples)
