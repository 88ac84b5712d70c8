"""Messages for a command that the machine could not finish: out of memory, space or file size."""

import errno
import os
from collections.abc import Iterator

import jax

_RESUME = "Finished results are kept."
_OUT_OF_SPACE = f"Free some space, or write to another disk, then repeat the command. {_RESUME}"
_REMEDY_BY_ERRNO = {
    errno.EFBIG: (
        "A file outgrew the limit on file size. Raise the limit (see `ulimit -f`), or write to "
        f"another disk, then repeat the command. {_RESUME}"
    ),
    errno.ENOSPC: f"The disk is full. {_OUT_OF_SPACE}",
    errno.EDQUOT: f"Your disk quota is used up. {_OUT_OF_SPACE}",
}
_OUT_OF_MEMORY = (
    "There is not enough memory. Check that the input is as large as you meant. If it is, use a "
    "machine with more memory (see also `ulimit -v`), measure fewer nodes with --sample, or train "
    f"in mini-batches with --config.train.batch_size. {_RESUME}"
)
_OTHER_FILE_ERROR = f"Check that the folder can be written, then repeat the command. {_RESUME}"


def explain_failure(error: BaseException) -> str | None:
    """The cause and the remedy, or None if the error is a bug and should keep its traceback."""
    for cause in _causes(error):
        if remedy := _exhausted_resource(cause):
            return f"{_first_line(cause)}\n{remedy}"
    if isinstance(error, OSError):
        return f"{error}\n{_OTHER_FILE_ERROR}"
    return None


def _exhausted_resource(error: BaseException) -> str | None:
    """The remedy, if the error says that memory or disk space ran out."""
    if isinstance(error, MemoryError):
        return _OUT_OF_MEMORY
    if isinstance(error, OSError) and error.errno is not None:
        return _OUT_OF_MEMORY if error.errno == errno.ENOMEM else _REMEDY_BY_ERRNO.get(error.errno)

    # XLA and orbax's storage are written in C++, and give the reason only as text.
    text = str(error)
    for code, remedy in _REMEDY_BY_ERRNO.items():
        if os.strerror(code) in text:
            return remedy
    is_from_xla = isinstance(error, jax.errors.JaxRuntimeError)
    if text.startswith("RESOURCE_EXHAUSTED") or (is_from_xla and "Out of memory" in text):
        return _OUT_OF_MEMORY
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then each one that it was raised from."""
    while error is not None:
        yield error
        error = error.__cause__


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__
