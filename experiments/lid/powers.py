"""Table 3: SLID of the powers of the adjacency matrix."""

from lidjax.experiments.lid.common import CONVENTIONS, GRAPHS
from lidjax.experiments.lid.graphs import POWERS, Profile, by_graph
from lidjax.experiments.studies.cells import BESIDE, beside, cell
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab


def study(lab: Lab) -> Findings:
    tables = [
        by_graph(
            lab,
            {power: f"A^{power}" for power in POWERS[:6]},
            lambda g, power: beside(g.slid("published", 3, power), "lid 3", g.graph, power, 3),
            f"Table 3, in the published convention, where each column squares the last. {BESIDE} "
            "The paper's Photo row contradicts its own Table 1, and its 37.370 looks misprinted.",
        ),
        by_graph(
            lab,
            {power: f"A^{power}" for power in POWERS},
            lambda g, power: cell(g.slid("equation", 3, power), 3),
            "By the equation, with true powers. The published A^6 spans as many hops as A^32 here.",
        ),
    ]
    claims = [
        Claim(
            f"Powers drive SLID to 0.5 ({convention})",
            "SLID of A^6, over the graphs",
            interval_of_mean([Profile(lab, graph).slid(convention, power=6) for graph in GRAPHS]),
            above=0.45,
            below=0.55,
        )
        for convention in CONVENTIONS
    ]
    return Findings("LID, Table 3: matrix powers", tables, claims)
