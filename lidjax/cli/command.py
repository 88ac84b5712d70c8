"""What every command is made of, and what the commands share."""

import argparse
import dataclasses
import sys
from collections.abc import Callable
from typing import Any

from lidjax.data.options import OPTIONS as READING_OPTIONS
from lidjax.report.document import printable


@dataclasses.dataclass(frozen=True)
class Command:
    """One subcommand of `lidjax`.

    Attributes:
        name: The word that selects it.
        summary: One sentence for `--help`.
        examples: Command lines for `--help`.
        add_arguments: Adds the command's own arguments to its parser.
        execute: Does the work and returns the exit status. It imports slow libraries itself, so
            that the other commands start quickly.
        takes_extra_arguments: Whether arguments that the parser does not know are passed on in
            `options.extra_arguments`. Otherwise they are an error.
    """

    name: str
    summary: str
    examples: tuple[str, ...]
    add_arguments: Callable[[argparse.ArgumentParser], None]
    execute: Callable[[argparse.Namespace], int]
    takes_extra_arguments: bool = False


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds a flag for each option of `load` that settles how a file is read."""
    group = parser.add_argument_group("how to read the files")
    for option in READING_OPTIONS:
        details: dict[str, Any] = {"metavar": option.metavar}
        if option.type is bool:
            details = {"action": "store_true"}
        elif option.bare is not None:
            details |= {"nargs": "?", "const": option.bare}
        group.add_argument(option.flag, help=option.help, **details)


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The values of those flags, as keyword arguments for `load`."""
    return {option.name: getattr(arguments, option.name) for option in READING_OPTIONS}


def tell(message: str) -> None:
    """Prints a message on standard error, which leaves standard output to the results."""
    lines = [printable(line) for line in message.split("\n")]
    print("lidjax:", "\n".join(lines), file=sys.stderr)
