"""Table 2's GCNII at its authors' depth, width and number of epochs."""

from lidjax.experiments.lid import settings
from lidjax.experiments.studies.cells import (
    OVER_SEEDS,
    PUBLISHED_IN_BRACKETS,
    cell,
    cell_with_published,
    display_name,
)
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.report.document import Table

# The graphs with published settings, from the cheapest. A smaller budget takes the first few.
_GRAPHS = ("cornell_2020", "wisconsin", "texas", "chameleon", "cora", "citeseer", "pubmed")


def study(lab: Lab) -> Findings:
    """Measures what the budget's smaller GCNII costs in Table 2."""
    rows = []
    for graph in _GRAPHS[: lab.budget["deep_graphs"]]:
        reduced = settings.train_tuned(lab, "gcnii", graph)
        fields = settings.config_fields(lab, "gcnii", graph)
        if not lab.budget["tiny"]:
            fields |= settings.published_gcnii_size(graph)
        deep = lab.train("gcnii", graph, fields)
        rows.append(
            [
                display_name(graph),
                str(fields["model.layers"]),
                cell(reduced.test),
                cell_with_published(deep.test, "lid 2", graph, "gcnii"),
                cell(deep.test - reduced.test),
            ]
        )
    header = ["Graph", "Published layers", "As in Table 2", "At its published size"]
    caption = f"GCNII's test accuracy in %. {OVER_SEEDS} {PUBLISHED_IN_BRACKETS}"
    table = Table([*header, "Points gained"], rows, caption)
    title = "LID, Table 2: GCNII at its published depths"
    return Findings(title, [table], exhibits={"accuracy": table})
