"""Table 3: the SLID of powers of the adjacency matrix."""

from lidjax.experiments.lid.common import CONVENTIONS, GRAPHS
from lidjax.experiments.lid.graphs import POWERS, GraphMeasures, table_by_graph
from lidjax.experiments.studies.cells import PUBLISHED_IN_BRACKETS, cell, cell_with_published
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab

_LAST_PUBLISHED_POWER = 6


def study(lab: Lab) -> Findings:
    """Tests whether SLID falls to 0.5, the value of a complete graph."""

    def published(graph: GraphMeasures, power: int) -> str:
        value = graph.slid("published", power=power)
        return cell_with_published(value, "lid 3", graph.name, power, 3)

    def by_equation(graph: GraphMeasures, power: int) -> str:
        return cell(graph.slid("equation", power=power), 3)

    published_table = table_by_graph(
        lab,
        {power: f"A^{power}" for power in POWERS if power <= _LAST_PUBLISHED_POWER},
        published,
        "Table 3, in the published convention, where each column is the square of the one before. "
        f"{PUBLISHED_IN_BRACKETS} The paper's Photo row contradicts its own Table 1, and its "
        "37.370 looks like a misprint.",
    )
    equation_table = table_by_graph(
        lab,
        {power: f"A^{power}" for power in POWERS},
        by_equation,
        "SLID by the equation, with true powers. The paper's A^6 spans as many hops as A^32 here.",
    )

    claims = []
    for convention in CONVENTIONS:
        slids = [
            GraphMeasures(lab, graph).slid(convention, power=_LAST_PUBLISHED_POWER)
            for graph in GRAPHS
        ]
        statement = f"Matrix powers drive SLID to 0.5 ({convention})"
        quantity = "SLID of A^6, over the graphs"
        claims.append(Claim(statement, quantity, interval_of_mean(slids), above=0.45, below=0.55))
    tables = [published_table, equation_table]
    return Findings("LID, Table 3: matrix powers", tables, claims, {"equation": equation_table})
