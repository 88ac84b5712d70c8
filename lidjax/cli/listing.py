"""`lidjax list`: the datasets, models and configs that go by name."""

import argparse
import importlib

from lidjax.cli.command import Command
from lidjax.errors import check_choice
from lidjax.report.document import Table, as_text


def _datasets() -> Table:
    from lidjax.data.catalogue import CATALOGUE

    rows = []
    for name, entry in CATALOGUE.items():
        sizes = (entry.nodes, entry.edges, entry.features, entry.classes)
        rows.append((name, *(f"{size:,}" for size in sizes), entry.credit))
    header = ("Dataset", "Nodes", "Edges", "Features", "Classes", "Credit")
    return Table(header, rows, "These download on first use. `synthetic` is built in.")


def _models() -> Table:
    from lidjax.models.methods import METHODS

    rows = [(name, ", ".join(method.defaults())) for name, method in METHODS.items()]
    return Table(("Model", "Fields"), rows, "Use --config train:MODEL --config.model.FIELD=VALUE.")


def _configs() -> Table:
    from lidjax.runs.config.configuration import shipped_configs

    rows = []
    for name in shipped_configs():
        module = importlib.import_module(f"lidjax.configs.{name}")
        first_line = (module.__doc__ or "").partition("\n")[0]
        variants = getattr(module, "VARIANTS", ())
        rows.append((name, first_line, ", ".join(variants)))
    return Table(("Config", "What it does", "Variants"), rows, "Use --config NAME[:VARIANT].")


_LISTINGS = {"datasets": _datasets, "models": _models, "configs": _configs}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="?", help="datasets, models or configs (default: all)")


def execute(options: argparse.Namespace) -> int:
    names = list(_LISTINGS)
    if options.what is not None:
        check_choice("list", options.what, _LISTINGS)
        names = [options.what]
    print("\n\n".join(as_text(_LISTINGS[name]()) for name in names))
    return 0


COMMAND = Command(
    name="list",
    summary="List the datasets, models and configs.",
    examples=("lidjax list datasets",),
    add_arguments=add_arguments,
    execute=execute,
)
