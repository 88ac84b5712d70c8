"""Where a study asks for its results. What it asks for is what defines its jobs.

A study is called once with no results, to list the jobs, and once more for the report. So what it
asks must not depend on any answer, and a result that is lacking reads as NaN.
"""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float

from lidjax.data.cache import content_hash
from lidjax.experiments.studies import sources
from lidjax.runs.runner import Config, Job, Row

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Values:
    row: Row

    def get(self, name: str, *shape: int) -> Any:
        return np.broadcast_to(np.array(self.row.get(name), float), shape)


@dataclasses.dataclass(frozen=True)
class Runs:
    rows: Sequence[Row]  # One for each seed.

    @property
    def val(self) -> Float[np.ndarray, "seeds"]:
        return 100 * self.get("val")

    @property
    def test(self) -> Float[np.ndarray, "seeds"]:
        return 100 * self.get("test")

    def get(self, name: str, *shape: int) -> Float[np.ndarray, "seeds ..."]:
        return np.array([Values(row).get(name, *shape) for row in self.rows])


def best(candidates: Iterable[Runs]) -> Runs:
    """Chosen for each seed on its own validation nodes, since those are others' test nodes."""
    by_seed = zip(*(runs.rows for runs in candidates), strict=True)
    # A run that is lacking wins, so that the choice is lacking too.
    return Runs([max(rows, key=lambda row: row.get("val", np.inf)) for rows in by_seed])


@dataclasses.dataclass(frozen=True)
class Lab:
    budget: Config
    rows: Mapping[str, Row]  # By job.
    asked: dict[str, Job] = dataclasses.field(default_factory=dict)

    def few(self, items: Iterable[Item]) -> list[Item]:
        """All, or on a tiny budget the first and the last. For whatever needs a compilation."""
        listed = list(items)
        return listed[:: max(len(listed) - 1, 1)] if self.budget["tiny"] else listed

    def measured(self, function: Callable[..., Row], source: str = "", **arguments: Any) -> Values:
        """`function(dataset, **arguments)`, or without a source, `function(**arguments)`."""
        spec = {"function": name_of(function), "source": self._own(source), "arguments": arguments}
        return Values(self._ask(spec, {"function": spec["function"]}, sources.size(source) / 2e4))

    def trained(
        self,
        method: str,
        source: str,
        fields: Config,
        seeds: Iterable[int] | None = None,
        build: Callable[..., Any] | None = None,
    ) -> Runs:
        """`fields` are those of the train config. `build` takes the place of `recipe.build`."""
        spec = {"model.name": method, "source": self._own(source), **fields}
        spec |= {"build": name_of(build)} if build else {}
        work = fields.get("train.epochs", 1) * fields.get("model.layers", 2)
        cost = sources.size(source) * work / 1e7
        return Runs(
            [
                self._ask({**spec, "seed": seed}, {"model": method, "seed": seed, **fields}, cost)
                for seed in (range(self.budget["seeds"]) if seeds is None else seeds)
            ]
        )

    def _own(self, source: str) -> str:
        return sources.TINY + source if source and self.budget["tiny"] else source

    def _ask(self, spec: Config, columns: Row, cost: float) -> Row:
        text = json.dumps(spec, sort_keys=True)
        job_id = content_hash(text)
        columns = {"job": job_id, "dataset": spec["source"], **columns}
        self.asked[job_id] = Job(job_id, json.loads(text), columns, 1 + cost)
        return self.rows.get(job_id, {})


def name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__.removeprefix('lidjax.experiments.')}:{function.__name__}"
