"""The error for bad input, and the checks that every layer shares."""

import difflib
from collections.abc import Collection
from numbers import Integral


class InputError(ValueError):
    """Input that the user can correct. The message gives the cause and the remedy.

    It is a `ValueError`. The commands print its message and exit with status 2.

    Attributes:
        args: The message, as in any exception.

    >>> import lidjax
    >>> try:
    ...     lidjax.load()
    ... except lidjax.InputError as error:
    ...     print(error)
    Nothing to load. Give a dataset's name, a graph, or features.
    """


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuses a value outside `choices`, and suggests the nearest one."""
    if isinstance(value, str) and value in choices:
        return
    nearest = difflib.get_close_matches(str(value).lower(), list(choices), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def check_count(name: str, value: object, least: int = 1, most: int | None = None) -> None:
    """Refuses anything but a plain whole number within these bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(
            f"{name} must be a whole number, not {value!r}. Under jit, make it a static argument."
        )
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, but is {value}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} can be at most {most:,}, but is {value}. Lower it.")
