"""Each measure's name and meaning, and the table of their values."""

import dataclasses

from lidjax.data.dataset import Dataset
from lidjax.measures.summary import Measures
from lidjax.report.document import Table, number, share


@dataclasses.dataclass(frozen=True)
class Term:
    """How reports speak of one measure. In both texts, "{item}" stands for "node" or "row".

    Attributes:
        name: The measure's name in tables and figures.
        needs: The parts of a dataset that it is computed from.
        short_meaning: A phrase that fits on a line of a terminal.
        explanation: A paragraph for the page.
    """

    name: str
    needs: set[str]
    short_meaning: str
    explanation: str


# By their keys in the summary, and in the order of the table.
TERMS = {
    "dimension": Term(
        "Dimension",
        {"features"},
        "the intrinsic dimension of the features",
        "The intrinsic dimension is how many numbers it takes to describe a {item}'s features, "
        "however many columns they are stored in. It is the one value on this page to quote as "
        "the dimension of the data. It chooses its own neighbourhoods, so k does not change it.",
    ),
    "effective_rank": Term(
        "Effective rank",
        {"features"},
        "how many directions the features fill",
        "The effective rank is how many directions the features fill, with each counted by its "
        "singular value. The rows are not centred. A value near 1 means that they have collapsed "
        "onto a line, or share a large offset. Curvature and noise fill directions too, so it is "
        "often far above the dimension.",
    ),
    "flid": Term(
        "FLID",
        {"features"},
        "a local score; compare it only at the same k",
        "FLID, the local intrinsic dimensionality of the features, is a score for each {item}, "
        "from the distances to its k nearest rows. Where it is high, those rows are all about "
        "equally far. Use it to compare {item}s, classes or datasets at the same k. At a "
        "small k, a few high scores pull its mean well above the dimension of the data.",
    ),
    "slid": Term(
        "SLID",
        {"edges"},
        "how fast a neighbourhood grows with each hop",
        "SLID, the local intrinsic dimensionality of the structure, tells how fast a node's "
        "neighbourhood grows over r hops. It is low in chains and closed groups, and high where a "
        "few hops lead to a hub and from there to much of the graph.",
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
        "1 if edges stay within classes, 0 if random",
        "Adjusted homophily corrects for the number and sizes of the classes. It is 1 if edges "
        "always stay within a class, 0 if they ignore the classes, and negative if they tend to "
        "join different ones.",
    ),
    "label_informativeness": Term(
        "Label informativeness",
        {"edges", "labels"},
        "what a neighbour's class tells, from 0 to 1",
        "Label informativeness is how much a neighbour's class tells about a node's own, from 0 "
        "(nothing) to 1 (everything). It can be high even where edges join different classes.",
    ),
}


def item_noun(dataset: Dataset) -> str:
    """What to call one data point: a graph has nodes, and a table of embeddings has rows."""
    return "row" if dataset.graph is None else "node"


def summary_table(measures: Measures) -> Table:
    """The dataset's sizes, then every measure that applies to it."""
    dataset, summary = measures.dataset, measures.summary
    rows = [[f"{item_noun(dataset).capitalize()}s", f"{dataset.num_nodes:,}", "", ""]]
    if dataset.graph is not None:
        rows.append(["Edges", f"{summary['edges']:,}", "", "undirected, without loops or repeats"])
    if dataset.features is not None:
        rows.append(["Feature columns", f"{dataset.features.shape[1]:,}", "", ""])

    for key in applicable_keys(measures):
        num_valid = summary.get(f"{key}_valid")
        valid_share = "" if num_valid is None else share(num_valid, dataset.num_nodes)
        value = _value_with_interval(measures, key)
        rows.append([_name(measures, key), value, valid_share, _short_meaning(measures, key)])
    return Table(["Measure", "Value", "Valid", "Meaning"], rows, _caption(measures))


def applicable_keys(measures: Measures) -> list[str]:
    """The measures for which the dataset has the parts, even if they came out undefined."""
    parts = _parts(measures.dataset)
    keys = [key for key, term in TERMS.items() if term.needs <= parts]
    if measures.summary["effective_rank"] is None:  # It is never undefined, so it was left out.
        keys = [key for key in keys if key != "effective_rank"]
    if measures.options.is_published:  # The papers' tables have no dimension.
        return [key for key in keys if key != "dimension"]
    return keys


def _parts(dataset: Dataset) -> set[str]:
    parts = {"edges": dataset.graph, "features": dataset.features, "labels": dataset.labels}
    return {name for name, part in parts.items() if part is not None}


def _name(measures: Measures, key: str) -> str:
    """The measure's name, with the size of neighbourhood that its value depends on."""
    options = measures.options
    if key == "flid" and options.uses_k:
        return f"FLID (k = {options.k})"
    if key == "slid":
        return f"SLID (r = {options.r})"
    return TERMS[key].name


def _value_with_interval(measures: Measures, key: str) -> str:
    summary = measures.summary
    low, high = summary.get(f"{key}_low"), summary.get(f"{key}_high")
    if low is None:
        return number(summary[key])
    if high is None:
        return f"{number(summary[key])} ({number(low)} or more)"
    return f"{number(summary[key])} ({number(low)} to {number(high)})"


def _short_meaning(measures: Measures, key: str) -> str:
    if measures.summary[key] is None:
        return f"undefined: {_why_undefined(measures, key)}"
    if key == "flid" and measures.options.is_published:
        return "on the scale of the LID paper's tables"
    return TERMS[key].short_meaning


def _why_undefined(measures: Measures, key: str) -> str:
    if key == "dimension":
        return "too few distinct rows, or all distances tie"
    if key in ("flid", "slid"):
        return f"no {item_noun(measures.dataset)} is valid"
    if not measures.summary["edges"]:
        return "there are no edges"
    if measures.summary["label_smoothness"] is None:
        return "no edge has a label at both ends"
    return "the edges touch only one class"


def _caption(measures: Measures) -> str:
    noun = item_noun(measures.dataset)
    sentences = [f"Valid is the share of {noun}s that have a value."]
    if measures.is_sampled or measures.summary["dimension"] is not None:
        sentences.append("Brackets hold 95% intervals.")
    if measures.is_sampled:
        sentences.append(f"A sample of {len(measures.nodes):,} {noun}s was measured.")
    if size := measures.summary.get("effective_rank_sample"):
        sentences.append(f"The effective rank is that of a sample of {size:,} {noun}s.")
    if (recall := measures.summary.get("recall")) is not None:
        sentences.append(f"The search for FLID found {share(recall, 1)} of the true neighbours.")
    if changed := _changed_options(measures):
        sentences.append(f"Measured with {', '.join(changed)}.")
    if _has_unused_weights(measures):
        sentences.append("Every edge counts once; --weighted uses the weights.")
    if measures.dataset.graph is not None:
        parts = _parts(measures.dataset)
        if absent := [name for name in ("features", "labels") if name not in parts]:
            sentences.append(f"No {' or '.join(absent)} were given.")
    return " ".join(sentences)


def _has_unused_weights(measures: Measures) -> bool:
    weights = measures.dataset.edge_weights
    return weights is not None and not measures.options.weighted and bool((weights != 1).any())


def _changed_options(measures: Measures) -> list[str]:
    """The options that differ from their defaults, apart from those shown elsewhere."""
    options = measures.options
    changed = []
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if field.name in ("k", "r", "sample", "exact", "recall", "forecast"):
            continue
        if value == field.default:
            continue
        changed.append(f"{field.name} edges" if value is True else f"{field.name} = {value}")
    return changed
