"""Permanent names for the functions that jobs run.

A job's id is a hash of its function's name, its dataset and its arguments, and results are stored
under that id. The name is given by a decorator, so moving or renaming the function keeps them.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_FUNCTIONS: dict[str, Callable[..., Any]] = {}


def job(name: str) -> Callable[[Function], Function]:
    """Gives a function the permanent name under which its results are stored.

    Never change the name, the names of the function's arguments, or the keys of its result. If the
    function must compute something else, give it a new name.
    """

    def register(function: Function) -> Function:
        if name in _FUNCTIONS:
            raise ValueError(f"Two functions have the job name {name!r}. Rename the newer one.")
        _FUNCTIONS[name] = function
        return function

    return register


def name_of(function: Callable[..., Any]) -> str:
    """The name that `job` gave to this function."""
    for name, registered in _FUNCTIONS.items():
        if registered is function:
            return name
    raise TypeError(
        f"{function.__name__} has no permanent name to store its results under. "
        'Decorate it with @registry.job("study:name").'
    )


def function_named(name: str) -> Callable[..., Any]:
    """The function that has this name. Its study must have been imported."""
    return _FUNCTIONS[name]
