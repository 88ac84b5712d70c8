"""What `load` asks of one of its arguments, and what it gets back."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any, Literal

from lidjax.data.dataset import Dataset
from lidjax.data.options import Options, Role


@dataclasses.dataclass(frozen=True)
class Request:
    """What one file or object is to be read for.

    Attributes:
        role: Edges, features or labels.
        options: The user's choices, which are the same for all files.
        known_ids: The ids in the files read so far. They help to tell a header from a row.
        holds_labels: Whether this table of features is the table of labels too.
    """

    role: Role
    options: Options
    known_ids: Collection[str] = frozenset()
    holds_labels: bool = False

    @property
    def has_header(self) -> bool | None:
        """None unless the user has said."""
        if self.role in self.options.header:
            return True
        return False if self.role in self.options.no_header else None

    @property
    def has_no_ids(self) -> bool:
        return self.role != "edges" and self.role in self.options.no_ids

    @property
    def named_columns(self) -> set[str]:
        """What the options call the columns of this table. A header has those names."""
        options = self.options
        if self.role == "edges":
            named = {*options.edge_columns, options.weight_column, *options.edge_features}
        else:
            named = {options.id_column, *options.label_columns, *options.split_columns}
        if self.role == "features":
            named |= {*options.feature_columns, *options.ignore_columns, *options.one_hot}
        return {name for name in named if name and name not in ("all", "last")}

    def with_options(self, **changes: Any) -> "Request":
        return dataclasses.replace(self, options=dataclasses.replace(self.options, **changes))


@dataclasses.dataclass(frozen=True)
class Part:
    """What one argument of `load` gave.

    Attributes:
        dataset: Its content.
        form: How it knows its nodes. A "whole" graph has them in an order of its own. An "array"
            has a row for each node but no ids. A "list", of edges or of rows, mentions some by id.
        origin: The file or the argument, for messages.
        has_id_column: Whether the column that the user named for the ids was found here.
        is_reordered: Whether a graph numbers its nodes in another order than it lists them.
        label_names: The names of the columns that the labels come from.
        counts_from_one: Whether its format makes node 1 the first row of any array.
    """

    dataset: Dataset
    form: Literal["whole", "array", "list"]
    origin: str = ""
    has_id_column: bool = False
    is_reordered: bool = False
    label_names: tuple[str, ...] = ()
    counts_from_one: bool = False

    @functools.cached_property
    def id_set(self) -> set[str]:
        return set(self.dataset.node_ids.tolist())

    def with_dataset(self, **changes: Any) -> "Part":
        """The part with some fields of its dataset replaced."""
        return dataclasses.replace(self, dataset=dataclasses.replace(self.dataset, **changes))

    def noting(self, *notes: str) -> "Part":
        return self.with_dataset(notes=(*self.dataset.notes, *notes))

    def reading(self, *phrases: str) -> "Part":
        return self.with_dataset(readings=(*self.dataset.readings, *phrases))


def counted(number: int, noun: str) -> str:
    """As in "1 edge", "1,200 edges" or "2 classes"."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """The names for a message. Of a long list, the first few and the last."""
    if len(names) > most:
        return f"{', '.join(names[:3])}, ..., {names[-1]}"
    return ", ".join(names)
