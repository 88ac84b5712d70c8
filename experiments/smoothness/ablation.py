"""What each part of CS-GNN contributes to its score."""

from lidjax.experiments.smoothness import settings
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.report.document import Table

# The model's switches, and what turning each one off means.
_SWITCHES = {
    "dropping": "Without dropping neighbours by λ_l",
    "narrow_context": "Without setting the width by λ_f",
    "topology": "Without topology features",
    "concatenate": "With a sum in place of concatenation",
    "attention": "With a mean in place of attention",
    "flip_sign": "With the sign of Eq. 2 as printed",
}


def study(lab: Lab) -> Findings:
    """Turns off one switch at a time, on the same seeds."""
    graphs = settings.COMPARABLE_GRAPHS[: lab.budget["ablated"]]
    switches = ["dropping"] if lab.budget["tiny"] else list(_SWITCHES)
    complete = {graph: settings.train(lab, "csgnn", graph).test for graph in graphs}

    rows = [["CS-GNN", *map(cell, complete.values())]]
    for switch in switches:
        row = [_SWITCHES[switch]]
        for graph in graphs:
            ablated = settings.train(lab, "csgnn", graph, {f"model.{switch}": False})
            row.append(cell(ablated.test - complete[graph]))
        rows.append(row)

    caption = f"Micro-F1 in %, and then the points gained by each change. {OVER_SEEDS}"
    table = Table(["Model", *map(display_name, graphs)], rows, caption)
    return Findings("CS-GNN: an ablation", [table], exhibits={"ablation": table})
