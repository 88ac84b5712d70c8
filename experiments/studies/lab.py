"""The `Lab`, which a study asks for measurements and training runs. Each request is a job.

A study is called twice: first without results, to list its jobs, and then with results, to write
its report. So its requests must not depend on any result, and a missing result reads as NaN.
"""

import dataclasses
import difflib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float

from lidjax.data.disk.cache import content_hash
from lidjax.experiments.studies import sources
from lidjax.experiments.studies.registry import name_of
from lidjax.runs.config.configuration import Config
from lidjax.runs.jobs import Job, Row

Item = TypeVar("Item")

# Rough amounts of work that take as long as the smallest job. They only steer the progress bar.
_MEASUREMENT_WORK_UNIT = 2e4
_TRAINING_WORK_UNIT = 1e7


def is_missing(row: Row) -> bool:
    """Whether a job has no result, because it has not run or because it failed."""
    return not row or row.get("status", "").startswith("failed")


@dataclasses.dataclass(frozen=True)
class Values:
    """The result of one job.

    Attributes:
        row: The values that the job stored. Empty if it has not run.
    """

    row: Row

    def get(self, key: str, *shape: int) -> Any:
        """The value under `key` as a float array of `shape`, or all NaN if the job is missing.

        Raises:
            KeyError: If the job has a result, but nothing under `key`.
        """
        if is_missing(self.row):
            return np.full(shape, np.nan)
        if key not in self.row:
            similar = difflib.get_close_matches(key, list(self.row), n=1)
            hint = f" Did you mean {similar[0]!r}?" if similar else ""
            raise KeyError(f"This result has no {key!r}.{hint} It has: {', '.join(self.row)}.")
        return np.broadcast_to(np.array(self.row[key], float), shape)


@dataclasses.dataclass(frozen=True)
class Runs:
    """The results of training with one setting.

    Attributes:
        rows: One row for each seed.
    """

    rows: Sequence[Row]

    @property
    def val(self) -> Float[np.ndarray, "seeds"]:
        """The validation scores, in percent."""
        return 100 * self.get("val")

    @property
    def test(self) -> Float[np.ndarray, "seeds"]:
        """The test scores, in percent."""
        return 100 * self.get("test")

    def get(self, key: str, *shape: int) -> Float[np.ndarray, "seeds ..."]:
        """`Values.get` for each seed."""
        return np.array([Values(row).get(key, *shape) for row in self.rows])


def best_on_validation(candidates: Iterable[Runs]) -> Runs:
    """For each seed, the run with the best validation score. If any run is missing, it is NaN.

    Each seed chooses for itself, because one seed's validation nodes are other seeds' test nodes.
    """
    chosen: list[Row] = []
    for rows in zip(*(runs.rows for runs in candidates), strict=True):
        if any(is_missing(row) for row in rows):
            chosen.append({})
        else:
            chosen.append(max(rows, key=lambda row: row["val"]))
    return Runs(chosen)


@dataclasses.dataclass(frozen=True)
class Lab:
    """Answers a study's requests from stored results, and records each request as a job.

    Attributes:
        budget: The config's `budget` fields, such as the number of seeds.
        rows: The results so far, by job id.
        jobs: The jobs requested so far, by id.
    """

    budget: Config
    rows: Mapping[str, Row]
    jobs: dict[str, Job] = dataclasses.field(default_factory=dict)

    def subset(self, items: Iterable[Item]) -> list[Item]:
        """All the items. On the tiny budget only the first and the last, to compile less."""
        items = list(items)
        if self.budget["tiny"] and len(items) > 2:
            return [items[0], items[-1]]
        return items

    def close_seeds(self) -> range:
        """The seeds for a comparison that the usual number leaves too close to tell."""
        return range(max(self.budget["seeds"], self.budget["close_seeds"]))

    def measure(self, function: Callable[..., Row], source: str = "", **arguments: Any) -> Values:
        """Requests `function(dataset, **arguments)`, or `function(**arguments)` without a source.

        Args:
            function: Decorated with `registry.job`. It returns numbers or arrays by name.
            source: A dataset, as `sources.load_source` reads it.
            arguments: Plain values that JSON can hold.
        """
        name = name_of(function)
        spec = {"function": name, "source": self._for_budget(source), "arguments": arguments}
        cost = sources.layer_work(source) / _MEASUREMENT_WORK_UNIT
        return Values(self._request(spec, {"function": name}, cost))

    def train(
        self,
        method: str,
        source: str,
        fields: Config,
        seeds: Iterable[int] | None = None,
        build: Callable[..., Any] | None = None,
    ) -> Runs:
        """Requests one training run for each seed.

        Args:
            method: A variant of the classic config, such as "gcn".
            source: A dataset, as `sources.load_source` reads it.
            fields: The fields of that config to change, such as {"model.hidden": 16}. With
                {"best_rlid": True}, the result also has the best epoch's RLID under that key.
                With {"reported": "roc_auc"}, its scores are those, however the epoch was chosen.
            seeds: By default, as many as the budget has.
            build: Replaces `recipe.build`. It must be decorated with `registry.job`.
        """
        spec = {"model.name": method, "source": self._for_budget(source), **fields}
        if build is not None:
            spec["build"] = name_of(build)
        if seeds is None:
            seeds = range(self.budget["seeds"])

        layer_passes = fields.get("train.epochs", 1) * fields.get("model.layers", 2)
        cost = sources.layer_work(source) * layer_passes / _TRAINING_WORK_UNIT
        rows = []
        for seed in seeds:
            columns = {"model": method, "seed": seed, **fields}
            rows.append(self._request({**spec, "seed": seed}, columns, cost))
        return Runs(rows)

    def _for_budget(self, source: str) -> str:
        return sources.TINY + source if source and self.budget["tiny"] else source

    def _request(self, spec: Config, columns: Row, cost: float) -> Row:
        # Users' work folders are keyed by this id, so it must never change for the same request.
        text = json.dumps(spec, sort_keys=True)
        job_id = content_hash(text)
        columns = {"job": job_id, "dataset": spec["source"], **columns}
        self.jobs[job_id] = Job(job_id, json.loads(text), columns, 1 + cost)
        return self.rows.get(job_id, {})
