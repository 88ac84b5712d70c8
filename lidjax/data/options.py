"""The options that settle how files are read, in one table for `load`, flags and configs."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Literal

from lidjax.errors import InputError, check_choice

Role = Literal["edges", "features", "labels"]  # What a file or an object is read for.
ROLES: tuple[Role, ...] = ("edges", "features", "labels")
TASKS = ("classification", "regression", "multilabel")


@dataclasses.dataclass(frozen=True)
class Option:
    """One keyword argument of `load`.

    Attributes:
        name: The keyword, which is also the config's field.
        type: `bool` for a switch, or `str`. False and "" mean that the option is not given.
        metavar: What stands for the value in a command's help.
        help: One line for that help.
        bare: The value of a flag that is given without one, if that is allowed.
    """

    name: str
    type: type
    metavar: str
    help: str
    bare: str | None = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


_TABLES = "edges, features, labels or all"
OPTIONS = (
    Option("edge_columns", str, "A,B", "the two ends of an edge: names, or positions from 1"),
    Option("id_column", str, "COLUMN", "the ids in the tables of features and labels"),
    Option("label_column", str, "COLUMN", "the labels: a name, a position, 'last', or several"),
    Option("weight_column", str, "COLUMN", "the edges' weights (default: a column named weight)"),
    Option("edge_features", str, "A,B", "the columns of numbers that are the edges' features"),
    Option(
        "split_column", str, "COLUMN", "train, val or test for each node; or three masks, A,B,C"
    ),
    Option("split_files", str, "FILES", "files of ids, TRAIN,VAL,TEST; or a table of id and part"),
    Option("feature_columns", str, "A,B", "the only columns that are features"),
    Option("ignore_columns", str, "A,B", "columns that are not features"),
    Option("header", str, "TABLES", f"these begin with a header: {_TABLES}", bare="all"),
    Option("no_header", str, "TABLES", f"these have no header: {_TABLES}", bare="all"),
    Option("no_ids", str, "TABLES", "these have no ids: features, labels or all", bare="all"),
    Option("ids", str, "FILE", "an id on each line, for the rows of a matrix that has none"),
    Option("one_hot", str, "A,B", "code these features one-hot (default: all words)", bare="all"),
    Option("fill_median", bool, "", "fill a missing feature with the median of its column"),
    Option("arrays", str, "ROLE=NAME", "which array of a file is what: features=X_pca,labels=y"),
    Option("graph_format", str, "NAME", "edges, matrix, adjlist, ... (default: by the suffix)"),
)


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of `load`, checked. A list of columns is empty if it was not given."""

    edge_columns: tuple[str, ...] = ()
    id_column: str | None = None
    label_columns: tuple[str, ...] = ()
    weight_column: str | None = None
    edge_features: tuple[str, ...] = ()
    split_columns: tuple[str, ...] = ()
    split_files: tuple[str, ...] = ()
    feature_columns: tuple[str, ...] = ()
    ignore_columns: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    no_header: tuple[str, ...] = ()
    no_ids: tuple[str, ...] = ()
    one_hot: tuple[str, ...] = ()
    fill_median: bool = False
    arrays: dict[str, str] = dataclasses.field(default_factory=dict)
    graph_format: str | None = None
    feature_coding: dict[str, Any] = dataclasses.field(default_factory=dict)
    task: str = "classification"


def checked_options(**given: Any) -> Options:
    """Brings what users type to one form: "a,b" and ["a", "b"] are the same, and True is "all"."""
    options = Options(
        edge_columns=_as_list(given["edge_columns"]),
        id_column=_as_name(given["id_column"]),
        label_columns=_as_list(given["label_column"]),
        weight_column=_as_name(given["weight_column"]),
        edge_features=_as_list(given["edge_features"]),
        split_columns=_as_list(given["split_column"]),
        split_files=_as_list(given["split_files"]),
        feature_columns=_as_list(given["feature_columns"]),
        ignore_columns=_as_list(given["ignore_columns"]),
        header=_as_roles("--header", given["header"]),
        no_header=_as_roles("--no-header", given["no_header"]),
        no_ids=_as_roles("--no-ids", given["no_ids"]),
        one_hot=_as_list(given["one_hot"]),
        fill_median=bool(given["fill_median"]),
        arrays=_as_arrays(given["arrays"]),
        graph_format=_as_name(given["graph_format"]),
        feature_coding=dict(given["feature_coding"] or {}),
        task=given["task"] or "classification",
    )
    check_choice("task", options.task, TASKS)
    if len(options.edge_columns) not in (0, 2):
        raise InputError(
            "--edge-columns takes two columns, as in 'source,target' or '1,3', "
            f"not {','.join(options.edge_columns)!r}."
        )
    if len(options.split_columns) not in (0, 1, 3):
        raise InputError(
            "--split-column takes one column of train, val and test, or three masks in that "
            f"order, not {','.join(options.split_columns)!r}."
        )
    if len(options.split_files) not in (0, 1, 3):
        raise InputError(
            "--split-files takes three files of ids, as TRAIN,VAL,TEST, or one table of ids and "
            f"parts, not {','.join(options.split_files)!r}."
        )
    if len(options.split_files) == 3 and options.split_columns:
        raise InputError("Both --split-files and --split-column give a split. Leave one out.")
    if both := [role for role in options.header if role in options.no_header]:
        raise InputError(
            f"Both --header and --no-header apply to the {both[0]}. Say which tables each is for, "
            "as in --header labels --no-header edges."
        )
    return options


def _as_name(value: Any) -> str | None:
    if value is None or value is False:
        return None
    return str(value).strip() or None


def _as_list(value: Any) -> tuple[str, ...]:
    if value is None or value is False:
        return ()
    if value is True or (isinstance(value, str) and value.lower() == "true"):
        return ("all",)
    is_text = isinstance(value, str | Integral | os.PathLike)
    items: Sequence[Any] = str(value).split(",") if is_text else value
    return tuple(name for name in map(_as_name, items) if name)


def _as_arrays(value: Any) -> dict[str, str]:
    """From "features=X,labels=y", or from a dict."""
    if isinstance(value, Mapping):
        value = [f"{role}={name}" for role, name in value.items()]
    arrays: dict[str, str] = {}
    for item in _as_list(value):
        role, _, name = item.partition("=")
        if role not in ROLES or not name:
            raise InputError(
                f"--arrays takes edges=NAME, features=NAME or labels=NAME, not {item!r}."
            )
        arrays[role] = name
    return arrays


def _as_roles(flag: str, value: Any) -> tuple[str, ...]:
    roles = _as_list(value)
    for role in roles:
        if role not in (*ROLES, "all"):
            raise InputError(
                f"{flag} takes {_TABLES}, not {role!r}. If that is a file, put the flag after it."
            )
    return ROLES if "all" in roles else roles
