"""The tables of `lidjax list`."""

import importlib

from lidjax.data.catalogue import CATALOGUE
from lidjax.report.document import Table
from lidjax.runs.configuration import shipped_configs


def datasets() -> Table:
    rows = [
        (name, *(f"{n:,}" for n in (e.nodes, e.edges, e.features, e.classes)), e.credit)
        for name, e in CATALOGUE.items()
    ]
    header = ("Dataset", "Nodes", "Edges", "Features", "Classes", "Credit")
    return Table(header, rows, "These download on first use. `synthetic` is built in.")


def models() -> Table:
    from lidjax.runs.recipe import METHODS, model_fields

    rows = [(name, ", ".join(list(model_fields(name))[1:])) for name in METHODS]
    return Table(("Model", "Fields"), rows, "Use --config train:MODEL --config.model.FIELD=VALUE.")


def configs() -> Table:
    modules = {
        name: importlib.import_module(f"lidjax.configs.{name}") for name in shipped_configs()
    }
    rows = [
        (
            name,
            (module.__doc__ or "").partition("\n")[0],
            ", ".join(getattr(module, "VARIANTS", ())),
        )
        for name, module in modules.items()
    ]
    return Table(("Config", "What it does", "Variants"), rows, "Use --config NAME[:VARIANT].")


LISTINGS = {"datasets": datasets, "models": models, "configs": configs}
