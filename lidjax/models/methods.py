"""The table of the methods that a config can name, and the lookup of a user's own module."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

import flax.linen as nn

from lidjax.errors import InputError, check_choice
from lidjax.models.base import Model
from lidjax.models.csgnn import CSGNN
from lidjax.models.embeddings import graphwave, struc2vec
from lidjax.models.gat import GAT
from lidjax.models.gcn import GCN
from lidjax.models.gcnii import GCNII
from lidjax.models.graphsage import GraphSAGE
from lidjax.models.label_propagation import LabelPropagation
from lidjax.models.mlp import MLP, LogisticRegression
from lidjax.models.needs import Derived, Embedding
from lidjax.models.splinecnn import SplineCNN
from lidjax.models.wrapped import own_fields, wrap

Fields = Mapping[str, Any]

_PLAIN_EDGES = {"directed": False, "weighted": False}


@dataclasses.dataclass(frozen=True)
class Method:
    """A built-in model, as a config sees it.

    Attributes:
        module: The model's class.
        fixed: Fields that the method's name decides, so that a config cannot set them.
        features: An embedding that the model gets in place of the node features.
    """

    module: type[Model]
    fixed: Fields = dataclasses.field(default_factory=dict)
    features: Embedding | None = None

    traceable = True  # Its float fields may be traced, so a sweep over them compiles once.

    def defaults(self) -> dict[str, Any]:
        """The fields that a config may set, with their defaults."""
        fields = own_fields(self.module) | _PLAIN_EDGES | self.module.data_options
        excluded = (*self.fixed, *self.module.derived_fields)
        return {name: value for name, value in fields.items() if name not in excluded}

    def derived(self, fields: Fields) -> Derived:
        """What must be computed from the dataset, given a config's fields."""
        defaults = self.module.data_options
        derived = self.module.derived({name: fields.get(name, defaults[name]) for name in defaults})
        return dataclasses.replace(derived, features=self.features or derived.features)

    def build(self, num_outputs: int, fields: Fields) -> nn.Module:
        """The model, from a config's fields and the values of the derived ones."""
        options = self.module.data_options
        arguments = {name: value for name, value in fields.items() if name not in options}
        return self.module(num_classes=num_outputs, **arguments, **self.fixed)


@dataclasses.dataclass(frozen=True)
class OwnMethod:
    """A user's linen or NNX class, with the same interface as `Method`."""

    module: type

    traceable = False  # Layers such as flax's Dropout cannot take a traced rate.

    def defaults(self) -> dict[str, Any]:
        fields = own_fields(self.module)
        for name, default in fields.items():
            if default is inspect.Parameter.empty:
                raise InputError(
                    f"`{name}` of {self.module.__name__} has no default, so a config cannot tell "
                    "its type. Give it one. Only num_classes, num_features and rngs need none."
                )
        return fields | _PLAIN_EDGES

    def derived(self, fields: Fields) -> Derived:
        return Derived()

    def build(self, num_outputs: int, fields: Fields) -> nn.Module:
        return wrap(self.module, num_classes=num_outputs, **fields)


METHODS: dict[str, Method] = {
    "gcn": Method(GCN),
    "gat": Method(GAT),
    "gcnii": Method(GCNII),
    "splinecnn": Method(SplineCNN),
    "csgnn": Method(CSGNN),
    "sage_gcn": Method(GraphSAGE, {"aggregator": "gcn"}),
    "sage_mean": Method(GraphSAGE, {"aggregator": "mean"}),
    "sage_lstm": Method(GraphSAGE, {"aggregator": "lstm"}),
    "sage_pool": Method(GraphSAGE, {"aggregator": "pool"}),
    "mlp": Method(MLP, _PLAIN_EDGES),
    "logistic": Method(LogisticRegression, _PLAIN_EDGES),
    "label_propagation": Method(LabelPropagation),
    "graphwave": Method(LogisticRegression, _PLAIN_EDGES, Embedding("graphwave", graphwave)),
    "struc2vec": Method(LogisticRegression, _PLAIN_EDGES, Embedding("struc2vec", struc2vec)),
}


def find_method(name: str) -> Method | OwnMethod:
    """The method of this name in the table, or the class that "package.module:Class" names."""
    if ":" not in name:
        check_choice("model", name, METHODS)
        return METHODS[name]
    module = import_object(name)
    if isinstance(module, type) and issubclass(module, Model):
        return Method(module)
    own_fields(module)  # Refuses anything that is not a flax class.
    return OwnMethod(module)


def import_object(name: str) -> Any:
    """The object that "package.module:name" stands for."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(
            f"Cannot import {name!r}: {error}. Write it as package.module:Name, where Python can "
            "import the module. For the class Net in my_model.py, that is my_model:Net."
        ) from error
