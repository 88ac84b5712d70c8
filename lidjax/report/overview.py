"""Each measure's name and meaning, and the table of their values."""

import dataclasses

from lidjax.measures.summary import Measurement
from lidjax.report.document import Table, number, share


@dataclasses.dataclass(frozen=True)
class Term:
    name: str
    needs: set[str]  # Parts of a dataset.
    gist: str  # Fits on a line of a terminal.
    meaning: str


TERMS = {
    "flid": Term(
        "FLID",
        {"features"},
        "how many ways the features vary near a node",
        "FLID is the local intrinsic dimension of the features: in how many directions they vary "
        "around a node, judged by the distances to its k nearest rows. Where it is high, the "
        "nearest rows are hardly nearer than the rest, and the features are harder to learn from.",
    ),
    "flid_harmonic": Term(
        "Harmonic FLID",
        {"features"},
        "the average that is on the scale of a dimension",
        "Harmonic FLID is the average to read as a dimension. The plain mean runs high, by "
        "k/(k−1) even on ideal data, and a few nodes with nearly equal distances can sway it.",
    ),
    "slid": Term(
        "SLID",
        {"edges"},
        "how fast a neighbourhood grows with each hop",
        "SLID is the local dimension of the structure: how fast a node's neighbourhood grows over "
        "r hops. It is low in chains and closed groups, and high where a few hops lead to a "
        "hub and from there to much of the graph.",
    ),
    "feature_smoothness": Term(
        "Feature smoothness",
        {"edges", "features"},
        "higher when neighbours' features differ more",
        "Feature smoothness is higher the more a node's features differ from its neighbours', and "
        "so the more a model could gain by looking at them. It also grows with the degrees.",
    ),
    "label_smoothness": Term(
        "Label smoothness",
        {"edges", "labels"},
        "share of edges that join different classes",
        "Label smoothness is the share of edges that join two different classes. The higher it "
        "is, the more a plain average over neighbours misleads.",
    ),
    "adjusted_homophily": Term(
        "Adjusted homophily",
        {"edges", "labels"},
        "1 if edges keep to a class, 0 if by chance",
        "Adjusted homophily corrects for the number and sizes of the classes. It is 1 if edges "
        "always keep to a class, 0 if they ignore the classes, and negative if they tend to cross.",
    ),
    "label_informativeness": Term(
        "Label informativeness",
        {"edges", "labels"},
        "what a neighbour's class tells, from 0 to 1",
        "Label informativeness is how much a neighbour's class tells about a node's own, from 0 "
        "(nothing) to 1 (everything). It can be high even where edges join different classes.",
    ),
}
_PUBLISHED_FLID = "as in the LID paper's tables; not a dimension"


def summary_table(measurement: Measurement) -> Table:
    """The sizes, then every measure that applies, with the share of nodes that have a value."""
    summary, nodes = measurement.summary, measurement.dataset.num_nodes
    rows = [["Nodes", f"{nodes:,}", "", ""]]
    if summary["edges"] is not None:
        rows.append(["Edges", f"{summary['edges']:,}", "", "undirected, without loops or repeats"])
    for key in applicable(measurement):
        valid = summary.get(f"{key.removesuffix('_harmonic')}_valid")
        valid_share = "" if valid is None else share(valid, nodes)
        rows.append(
            [TERMS[key].name, _value(measurement, key), valid_share, _gist(measurement, key)]
        )
        if key == "flid_harmonic" and (found := measurement.dimension):
            gist = "where the estimate levels off," if found.level else "it never levels off; read"
            rows.append(
                ["Dimension", _value(measurement, "dimension"), "", f"{gist} at k = {found.k}"]
            )
    return Table(["Measure", "Value", "Valid", "Meaning"], rows, _caption(measurement))


def applicable(measurement: Measurement) -> list[str]:
    """The measures for which the dataset has the parts, even if they came out undefined."""
    parts = _parts(measurement)
    keys = [key for key, term in TERMS.items() if all(parts[part] for part in term.needs)]
    return [key for key in keys if key != "flid_harmonic" or measurement.convention == "equation"]


def _value(measurement: Measurement, key: str) -> str:
    value, low, high = (measurement.summary.get(key + end) for end in ("", "_low", "_high"))
    return number(value) + ("" if low is None else f" ({number(low)} to {number(high)})")


def _parts(measurement: Measurement) -> dict[str, bool]:
    dataset = measurement.dataset
    parts = {"edges": dataset.graph, "features": dataset.features, "labels": dataset.labels}
    return {name: part is not None for name, part in parts.items()}


def _gist(measurement: Measurement, key: str) -> str:
    if measurement.summary[key] is None:
        if key in ("flid", "flid_harmonic", "slid"):
            return "undefined: no node is valid"
        if not measurement.summary["edges"]:
            return "undefined: there are no edges"
        if measurement.summary["label_smoothness"] is None:
            return "undefined: no edge has a label at both ends"
        return "undefined: the edges touch only one class"
    if key == "flid" and measurement.convention == "published":
        return _PUBLISHED_FLID
    return TERMS[key].gist


def _caption(measurement: Measurement) -> str:
    parts = _parts(measurement)
    settings = [f"{measurement.convention.capitalize()} convention"]
    if parts["features"]:
        settings.append(f"k = {measurement.k}")
    if parts["edges"]:
        settings.append(f"r = {measurement.r}" + (" along edges" if measurement.directed else ""))
    absent = " or ".join(name for name, present in parts.items() if not present)
    caption = f"{', '.join(settings)}. Valid is the share of nodes that have a value."
    if sample := measurement.summary.get("sample"):
        caption += f" FLID and SLID are from a sample of {sample:,} nodes."
    if sample or measurement.dimension:
        caption += " Brackets hold 95% intervals."
    return f"{caption} No {absent} were given." if absent else caption
