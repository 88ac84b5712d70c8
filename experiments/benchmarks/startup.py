"""Short commands, from start to exit, beside a process that only starts JAX."""

import os
import subprocess
import sys
import tempfile

from lidjax.errors import check_choice
from lidjax.experiments.benchmarks.timing import Call, Timed, timed

_JAX_ALONE = "import jax.numpy as jnp; print(jnp.ones(8).sum())"
# The arguments of each command. It runs in an empty folder.
_COMMANDS = {
    "measure": ("measure", "cora"),
    "quickstart": ("run", "--workdir", "quickstart"),
}


def our_command(command: str, launch: str) -> Call:
    """A first launch finds no compiled programs, and a second finds those of the first."""
    check_choice("command", command, _COMMANDS)
    check_choice("launch", launch, ("first", "second"))
    kept_cache = tempfile.TemporaryDirectory()  # It lasts as long as the call below refers to it.

    def call() -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            cache = kept_cache.name if launch == "second" else folder
            return _python(["-m", "lidjax", *_COMMANDS[command]], folder, cache)

    if launch == "second":
        call()
    return call


def jax_alone(command: str, launch: str) -> Call:
    """The least that any program written in JAX takes."""

    def call() -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            return _python(["-c", _JAX_ALONE], folder, folder)

    return call


def _python(arguments: list[str], folder: str, cache: str) -> Timed:
    """The answer is the exit status."""
    variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    command = [sys.executable, *arguments]
    return timed(
        lambda: subprocess.check_call(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
    )
