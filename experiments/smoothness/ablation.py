"""What each of CS-GNN's ingredients adds."""

from lidjax.experiments.smoothness import settings
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.report.document import Table

_WITHOUT = {
    "dropping": "Without dropping by λ_l",
    "narrow_context": "Without the width by λ_f",
    "topology": "Without topology features",
    "concatenate": "With a sum in place of concatenation",
    "attention": "With a mean in place of attention",
    "flip_sign": "With the sign of Eq. 2 as printed",
}


def study(lab: Lab) -> Findings:
    graphs = settings.COMPARABLE[: lab.budget["ablated"]]
    whole = {graph: settings.trained(lab, "csgnn", graph).test for graph in graphs}

    def change(graph: str, field: str) -> str:
        without = settings.trained(lab, "csgnn", graph, {f"model.{field}": False})
        return cell(without.test - whole[graph])

    rows = [["CS-GNN", *map(cell, whole.values())]]
    fields = list(_WITHOUT)[: 1 if lab.budget["tiny"] else None]
    rows += [[_WITHOUT[field], *(change(graph, field) for graph in graphs)] for field in fields]
    caption = f"Micro-F1 in %, then the points gained on the same seeds. {OVER_SEEDS}"
    return Findings("CS-GNN: an ablation", [Table(["", *map(display_name, graphs)], rows, caption)])
