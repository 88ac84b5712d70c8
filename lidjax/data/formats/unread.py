"""The formats that are known and not read. Each is refused by its name."""

import dataclasses
import re

from lidjax.errors import InputError

_AS_GRAPH = "Save the graph as GraphML, or its edges as CSV."
_AS_TABLE = "Save the data as CSV or Parquet."
_HEAD = 100_000  # A format shows within so many characters from the top.


@dataclasses.dataclass(frozen=True)
class Unread:
    """A format that is not read.

    Attributes:
        name: What its users call it.
        remedy: What to do instead.
        suffixes: Those that stand for it alone.
        opening: A pattern for the top of its text, which no table has.
    """

    name: str
    remedy: str
    suffixes: tuple[str, ...] = ()
    opening: str = ""


_METIS = Unread("METIS's format", _AS_GRAPH, (".metis",))
_UNREAD = (
    _METIS,
    Unread("DIMACS's format", _AS_GRAPH, (".dimacs",), r"(c\b.*+\s++)*p +[a-z]+ +\d+ +\d+\s"),
    Unread(
        "Graphviz's DOT",
        _AS_GRAPH,
        (".dot", ".gv"),
        r'((//|#).*+\s++|/\*[^*]*\*/\s*)*(strict\s+)?(di)?graph(\s+(\w+|"[^"]*"))?\s*\{',
    ),
    Unread(
        "LIBSVM's format",
        "Read it with scikit-learn's load_svmlight_file, and save the features with "
        "scipy.sparse.save_npz and the labels with numpy.save.",
        (".libsvm", ".svm", ".svmlight"),
        r"(.*+\n){0,9}?[-+]?[\d.]+(,\d+)*( qid:\d+)?([ \t]+\d+:[-+\d.e]+){2}",
    ),
    Unread("Weka's ARFF", _AS_TABLE, (".arff",), r"(%.*+\s++)*@relation\s"),
    Unread("UCINET's DL", _AS_GRAPH, opening=r"dl[\s,]+n[mr]?\s*="),
    Unread("GUESS's GDF", _AS_GRAPH, (".gdf",), "nodedef>"),
    Unread("LEDA's format", _AS_GRAPH, opening=r"(#.*+\s++)*LEDA\.GRAPH"),
    Unread("The Trivial Graph Format", _AS_GRAPH, (".tgf",)),
    Unread("graph6", _AS_GRAPH, (".g6", ".s6", ".graph6")),
    Unread("The LGL format", _AS_GRAPH, (".lgl",)),
    Unread("RDF", _AS_GRAPH, (".rdf", ".ttl", ".owl")),
    Unread("XGMML", _AS_GRAPH, (".xgmml",)),
    Unread("Cytoscape's own format", _AS_GRAPH, (".cys", ".cx", ".cx2", ".cyjs")),
    Unread("A Gephi project", _AS_GRAPH, (".gephi",)),
    Unread("JSON Lines", _AS_TABLE, (".jsonl", ".ndjson")),
    Unread("Excel's .xls", "Save it as .xlsx or CSV.", (".xls", ".xlsb")),
    Unread("OpenDocument's .ods", "Save it as .xlsx or CSV.", (".ods",)),
    Unread("HDF5", "Save the data as CSV, Parquet or .npy.", (".h5", ".hdf5", ".loom")),
    Unread("Zarr", "Save the data as Parquet, .npy or .h5ad.", (".zarr",)),
    Unread("Arrow's Feather", _AS_TABLE, (".feather", ".arrow")),
    Unread("R's own format", _AS_TABLE, (".rds", ".rda", ".rdata")),
    Unread("Stata's format", _AS_TABLE, (".dta",)),
    Unread("SPSS's format", _AS_TABLE, (".sav",)),
    Unread("An SQLite database", _AS_TABLE, (".sqlite", ".sqlite3")),
    Unread("An archive", "Unpack it, and give the path of one file.", (".tar", ".tgz", ".7z")),
    Unread(
        "XML of no known suffix",
        "If it is GraphML or GEXF, end its name in .graphml or .gexf.",
        opening=r"<(\?xml|graphml|gexf)\b",
    ),
    Unread("JSON of no known suffix", "End its name in .json.", opening=r'\{\s*"[^"]*"\s*:'),
)
_PICKLES = (".pkl", ".pickle", ".gpickle", ".pt", ".pth", ".joblib")
_METIS_COUNTS = re.compile(
    r"(?:%.*\n)*[ \t]*(\d{1,9})[ \t]+(\d{1,12})(?: +([01]{1,3})( +\d+)?)? *\n"
)


def refuse_by_suffix(suffix: str) -> None:
    if suffix in _PICKLES:
        raise InputError(
            "A pickle can run code, and is never opened. If you trust it, open it in Python and "
            "pass the result to lidjax.load, or save it as .npy or CSV."
        )
    for entry in _UNREAD:
        if suffix in entry.suffixes:
            raise _refusal(entry)


def refuse_by_content(text: str, suffix: str) -> None:
    """Refuses text in one of these formats, which would often pass for a table or a list."""
    head = text[:_HEAD].lstrip()
    for entry in _UNREAD:
        if entry.opening and re.match(entry.opening, head, re.IGNORECASE):
            raise _refusal(entry)
    if suffix != ".adjlist" and _is_metis(text, suffix):
        raise _refusal(_METIS)


def _refusal(entry: Unread) -> InputError:
    return InputError(f"{entry.name} is not read. {entry.remedy}")


def _is_metis(text: str, suffix: str) -> bool:
    """Whether the first line counts the lines below it, and the neighbours that they list."""
    counts = _METIS_COUNTS.match(text[:_HEAD])
    if counts is None or not 0 < int(counts[1]) <= text.count("\n") < 2 * int(counts[1]) + 100:
        return False
    num_nodes, num_edges = int(counts[1]), int(counts[2])
    has_sizes, has_node_weights, has_edge_weights = map(int, (counts[3] or "").zfill(3))
    values_per_node = has_sizes + has_node_weights * int(counts[4] or 1)
    expected = num_nodes * values_per_node + 2 * num_edges * (1 + has_edge_weights)

    lines = text[counts.end() :].rstrip().split("\n")
    lengths = [len(line.split()) for line in lines if not line.startswith("%")]
    # Lines of one length may as well be edges, below a line of counts.
    is_no_table = len(set(lengths) - {0}) > 1 or suffix == ".graph"
    return is_no_table and len(lengths) <= num_nodes and sum(lengths) == expected
