"""Table 2's CS-GNN, trained on mini-batches as in its paper."""

from lidjax.experiments.smoothness import settings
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

_TINY_BATCH_SIZE = 16


def study(lab: Lab) -> Findings:
    """Measures what training on the whole graph costs CS-GNN in Table 2."""
    graphs = settings.COMPARABLE_GRAPHS[: lab.budget["batched_graphs"]]
    batch_size = _TINY_BATCH_SIZE if lab.budget["tiny"] else settings.PAPER_BATCH_SIZE
    seeds, rows = lab.close_seeds(), []
    for graph in graphs:
        fields = settings.network_fields(lab, "csgnn", graph, batch_size=0)
        whole = lab.train("csgnn", graph, fields, seeds).test
        fields = settings.network_fields(lab, "csgnn", graph, batch_size)
        fields["train.fanout"] = 0  # The authors' code keeps every neighbour.
        batched = lab.train("csgnn", graph, fields, seeds).test
        scores = [cell(whole), cell_with_published(batched, "cs-gnn 2", graph, "csgnn")]
        rows.append([display_name(graph), *scores, cell(batched - whole)])

    header = ["Graph", "On the whole graph", f"In batches of {batch_size}", "Points gained"]
    caption = (
        f"CS-GNN's micro-F1 in %, over {len(seeds)} seeds. {OVER_SEEDS} {PUBLISHED_IN_BRACKETS}"
    )
    table = Table(header, rows, caption)
    return Findings("CS-GNN, Table 2: mini-batches", [table], exhibits={"scores": table})
