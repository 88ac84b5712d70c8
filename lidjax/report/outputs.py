"""Checks, before any work starts, that a command's output files are safe to write."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

from lidjax.errors import InputError


def refuse_overwriting_inputs(outputs: Iterable[Path], inputs: Iterable[object], flag: str) -> None:
    """Raises `InputError` if an output is one of the input files, under any name or link.

    Args:
        outputs: The files that the command will write.
        inputs: What the command reads. Anything that is not the path of a file is skipped.
        flag: The option that the user should change, such as "--out".
    """
    paths = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    input_files = [path.expanduser() for path in paths if _exists(path)]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in input_files):
            raise InputError(f"{output} is an input, and would be overwritten. Change {flag}.")


def check_writable_folder(folder: Path, flag: str) -> None:
    """Raises unless `folder` can be written to, or can be created."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{flag} needs a folder, but {existing} is a file.")
    if not os.access(existing, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(existing))


def _exists(path: Path) -> bool:
    try:
        return path.expanduser().exists()
    except (OSError, RuntimeError):  # The name is too long, or starts with an unknown ~user.
        return False
