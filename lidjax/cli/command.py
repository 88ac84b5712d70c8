"""What every command is made of, and how it talks to the user."""

import argparse
import dataclasses
import sys
from collections.abc import Callable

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


def tell(message: str) -> None:
    """Prints a message on standard error, which leaves standard output to the results."""
    lines = [printable(line) for line in message.split("\n")]
    print("lidjax:", "\n".join(lines), file=sys.stderr)
