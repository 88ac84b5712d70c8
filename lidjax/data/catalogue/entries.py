"""The datasets that load by name: their sizes, their makers and their files."""

import dataclasses
from types import MappingProxyType

GEOM_GCN = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn"
GEOM_GCN_2020 = f"{GEOM_GCN}/f1fc0d14b3b019c562737240d06ec83b07d16a8f"  # Since changed or removed.


@dataclasses.dataclass(frozen=True)
class File:
    """One of a publisher's files.

    Attributes:
        path: Where it is kept, under raw/ in the data folder.
        url: Where it comes from.
        by_hand: Whether the address is a page for people, and not the file itself.
    """

    path: str
    url: str
    by_hand: bool = False


@dataclasses.dataclass(frozen=True)
class Entry:
    """One dataset. A downloaded copy is checked against the counts.

    Attributes:
        nodes: The number of nodes.
        edges: The number of undirected edges, without self-loops.
        features: The number of feature columns.
        classes: The number of classes.
        credit: Who made the data, and who published it in this form.
        layout: Which reader its files need.
        files: The graph, features and labels.
        split_files: The publisher's splits.
    """

    nodes: int
    edges: int
    features: int
    classes: int
    credit: str
    layout: str
    files: tuple[File, ...]
    split_files: tuple[File, ...] = ()


Counts = tuple[int, int, int, int]  # Nodes, edges, features and classes.


def _planetoid(name: str, counts: Counts, makers: str) -> Entry:
    url = "https://github.com/kimiyoung/planetoid/raw/master/data"
    files = tuple(
        File(f"planetoid/ind.{name}.{part}", f"{url}/ind.{name}.{part}")
        for part in ("allx", "ally", "tx", "ty", "graph", "test.index")
    )
    return Entry(*counts, f"{makers}; Yang et al. 2016", "planetoid", files, files[-1:])


def _geom_gcn(folder: str, counts: Counts, makers: str, url: str = f"{GEOM_GCN}/master") -> Entry:
    name = folder.removesuffix("_2020")
    files = tuple(
        File(f"geom-gcn/new_data/{folder}/{file}", f"{url}/new_data/{name}/{file}")
        for file in ("out1_graph_edges.txt", "out1_node_feature_label.txt")
    )
    splits = [f"splits/{name}_split_0.6_0.2_{i}.npz" for i in range(10)]
    split_url = url if name == folder else f"{GEOM_GCN}/master"  # Both Cornells share one set.
    split_files = tuple(File(f"geom-gcn/{split}", f"{split_url}/{split}") for split in splits)
    return Entry(*counts, f"{makers}; Pei et al. 2020", "geom_gcn", files, split_files)


def _gnn_benchmark(name: str, counts: Counts, makers: str) -> Entry:
    url = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
    files = (File(f"gnn-benchmark/{name}.npz", f"{url}/{name}.npz"),)
    return Entry(*counts, f"{makers}; Shchur et al. 2018", "npz", files)


def _platonov(name: str, counts: Counts) -> Entry:
    url = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"
    files = (File(f"heterophilous-graphs/{name}.npz", f"{url}/{name}.npz"),)
    return Entry(*counts, "Platonov et al. 2023", "npz", files, files)


def _airports(region: str, counts: Counts) -> Entry:
    url = "https://github.com/leoribeiro/struc2vec/raw/master/graph"
    names = (f"{region}-airports.edgelist", f"labels-{region}-airports.txt")
    files = tuple(File(f"struc2vec/{name}", f"{url}/{name}") for name in names)
    return Entry(*counts, "Ribeiro et al. 2017", "airports", files)


def _bgp(layout: str, counts: Counts) -> Entry:
    url = "https://drive.google.com/open?id=1EPFeWhpMBr9Vg7asRR7oLofLwDhqJI6d"
    files = tuple(File(f"bgp/as-{name}.json", url, by_hand=True) for name in ("G", "class_map"))
    return Entry(*counts, "CAIDA (Luckie et al. 2013); Hou et al. 2020", layout, files)


_SEN, _WEBKB, _WIKIPEDIA = "Sen et al. 2008", "CMU WebKB", "Rozemberczki et al."
_AMAZON, _COAUTHOR = "McAuley et al. 2015", "Microsoft Academic Graph"

CATALOGUE = MappingProxyType(
    {
        "cora": _planetoid("cora", (2708, 5278, 1433, 7), _SEN),
        "citeseer": _planetoid("citeseer", (3327, 4552, 3703, 6), _SEN),
        "pubmed": _planetoid("pubmed", (19717, 44324, 500, 3), "Namata et al. 2012"),
        "chameleon": _geom_gcn("chameleon", (2277, 31371, 2325, 5), _WIKIPEDIA, GEOM_GCN_2020),
        "squirrel": _geom_gcn("squirrel", (5201, 198353, 2089, 5), _WIKIPEDIA, GEOM_GCN_2020),
        "cornell": _geom_gcn("cornell", (183, 277, 1703, 5), _WEBKB),
        "cornell_2020": _geom_gcn("cornell_2020", (183, 277, 1703, 5), _WEBKB, GEOM_GCN_2020),
        "texas": _geom_gcn("texas", (183, 279, 1703, 5), _WEBKB),
        "wisconsin": _geom_gcn("wisconsin", (251, 450, 1703, 5), _WEBKB),
        "actor": _geom_gcn("film", (7600, 26659, 932, 5), "Tang et al. 2009"),
        "cs": _gnn_benchmark("ms_academic_cs", (18333, 81894, 6805, 15), _COAUTHOR),
        "physics": _gnn_benchmark("ms_academic_phy", (34493, 247962, 8415, 5), _COAUTHOR),
        "photo": _gnn_benchmark("amazon_electronics_photo", (7650, 119081, 745, 8), _AMAZON),
        "computers": _gnn_benchmark(
            "amazon_electronics_computers", (13752, 245861, 767, 10), _AMAZON
        ),
        "cora_linqs": _gnn_benchmark("cora", (2708, 5278, 1433, 7), _SEN),
        "citeseer_linqs": _gnn_benchmark("citeseer", (3312, 4536, 3703, 6), _SEN),
        "chameleon_filtered": _platonov("chameleon_filtered", (890, 8854, 2325, 5)),
        "squirrel_filtered": _platonov("squirrel_filtered", (2223, 46998, 2089, 5)),
        "minesweeper": _platonov("minesweeper", (10000, 39402, 7, 2)),
        "tolokers": _platonov("tolokers", (11758, 519000, 10, 2)),
        "roman_empire": _platonov("roman_empire", (22662, 32927, 300, 18)),
        "amazon_ratings": _platonov("amazon_ratings", (24492, 93050, 300, 5)),
        "questions": _platonov("questions", (48921, 153540, 301, 2)),
        "airports_brazil": _airports("brazil", (131, 1003, 0, 4)),
        "airports_europe": _airports("europe", (399, 5993, 0, 4)),
        "airports_usa": _airports("usa", (1190, 13599, 0, 4)),
        "bgp": _bgp("bgp", (63977, 336933, 287, 7)),
        "bgp_small": _bgp("bgp_small", (10176, 195333, 287, 7)),
    }
)
