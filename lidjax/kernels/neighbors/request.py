"""What every method of the search is asked, and what it answers."""

import dataclasses
from typing import Any, NamedTuple

from jaxtyping import Float, Int


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `knn`, checked. If `queries` is `rows`, no row is its own neighbour.

    `rows` and `queries` are `CheckedRows` at first, and `Cloud`s for the methods that read those.
    """

    rows: Any
    queries: Any
    k: int
    skip_copies: bool
    recall: float = 1.0
    method: str = "auto"

    @property
    def among_themselves(self) -> bool:
        return self.queries is self.rows

    @property
    def sides(self) -> list[Any]:
        """The rows and, unless they are their own queries, the queries."""
        return [self.rows] if self.among_themselves else [self.rows, self.queries]


class Answer(NamedTuple):
    """Each query's nearest rows, from the nearest. A missing one has the distance inf."""

    rows: Int[Any, "queries k"]
    distances: Float[Any, "queries k"]
    recall: float = 1.0
    method: str | None = None  # `choose.search` fills this in.
