"""Reads and prepares the data of a launch once, however many of its jobs need it."""

import functools
import json

import jax

from lidjax.data.dataset import Dataset
from lidjax.data.disk.cache import content_hash
from lidjax.runs.config.configuration import Config, section
from lidjax.runs.store.fingerprints import code_hash, dataset_hashes
from lidjax.runs.train import recipe
from lidjax.runs.train.checks import CODE_FIELDS
from lidjax.runs.train.recipe import Recipe


class Loader:
    """Keeps the latest dataset and recipe, for as long as the jobs that hold it."""

    def __init__(self) -> None:
        read = functools.lru_cache(maxsize=1)(_read)

        def prepare(data_json: str, model_json: str) -> Recipe:
            dataset, _ = read(data_json)
            return recipe.build(dataset, json.loads(data_json), json.loads(model_json))

        self._read, self._prepare = read, functools.lru_cache(maxsize=1)(prepare)

    def dataset(self, fields: Config) -> Dataset:
        return self._read(_as_json(fields, "data"))[0]

    def recipe(self, fields: Config) -> Recipe:
        return self._prepare(_as_json(fields, "data"), _as_json(fields, "model"))

    def fingerprint(self, fields: Config) -> str:
        """A hash of the data and of the user's code that a run depends on."""
        _, data_hash = self._read(_as_json(fields, "data"))
        return content_hash(data_hash, [code_hash(fields[name]) for name in CODE_FIELDS])


def _read(data_json: str) -> tuple[Dataset, str]:
    dataset = recipe.load_dataset(json.loads(data_json))
    # A split in a table's columns is in the files that each job's id already hashes.
    masks = [] if dataset.split_columns else jax.tree.leaves(dataset.splits)
    return dataset, content_hash(dataset_hashes(dataset), dataset.node_ids, *masks)


def _as_json(fields: Config, name: str) -> str:
    """A section of the fields as JSON, which unlike a dict can be hashed."""
    return json.dumps(section(fields, name), sort_keys=True)
