"""Graph files and arrays as other programs write them, and the formats that are not read."""

import gzip
import json

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
import scipy.io
from scipy import sparse

from lidjax.data.load import load
from lidjax.errors import InputError


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def edges_of(data):
    """As in "ab ba:2", with a weight unless it is 1."""
    ids, graph = data.node_ids, data.graph
    weights = np.ones(len(graph.senders)) if data.edge_weights is None else data.edge_weights
    edges = zip(ids[graph.senders], ids[graph.receivers], weights, strict=True)
    return " ".join(sorted(u + v + (f":{w:g}" if w != 1 else "") for u, v, w in edges))


def nodes(names):
    return "".join(f'<node id="{name}"/>' for name in names)


def edge(ends, rest=""):
    return f'<edge source="{ends[0]}" target="{ends[1]}" {rest}/>'


def graphml_graph(*parts, default="directed"):
    return f'<graph edgedefault="{default}">{"".join(parts)}</graph>'


def gexf(*parts, namespace="http://gexf.net/1.3"):
    return f'<gexf xmlns="{namespace}"><graph>{"".join(parts)}</graph></gexf>'


INNER = graphml_graph(nodes("cd"), edge("cd"), default="undirected")
GROUP = f'<node id="b">{INNER}</node>'
GRAPHS = {
    "nested.graphml": (
        f"<graphml>{graphml_graph(nodes('a'), GROUP, edge('ac'))}</graphml>",
        "ac cd dc",
    ),
    "two.graphml": (
        f"<graphml>{graphml_graph(nodes('ab'), edge('ab'))}{INNER}</graphml>",
        "ab cd dc",
    ),
    "default.graphml": (
        '<graphml><key id="w" attr.name="weight" attr.type="double"><default>5</default></key>'
        f"{graphml_graph(nodes('abcd'), edge('ab'))}</graphml>",
        "ab:5",
    ),
    "mixed.gexf": (
        gexf(
            f"<nodes>{nodes('abcd')}</nodes><edges>",
            edge("ab", 'type="directed"'),
            edge("cd", 'weight="2"'),
            "</edges>",
            namespace="http://gexf.net/1.2",
        ),
        "ab cd:2 dc:2",
    ),
    "nested.gexf": (
        gexf(
            f'<nodes>{nodes("a")}<node id="b"><nodes>{nodes("cd")}</nodes>',
            f"<edges>{edge('cd')}</edges></node></nodes>",
        ),
        "cd dc",
    ),
    "exponent.gml": (
        'graph [ directed 1 node [ id 0 label "1e3" ] node [ id 1 label "b" ] '
        'node [ id 2 label "c" ] node [ id 3 label "d" ] edge [ source 0 target 1 weight 1e-05 ] '
        "edge [ source 2 target 3 weight -2E+03 ] edge [ source 3 target 2 weight 1.5e1 ] ]",
        "1e3b:1e-05 cd:-2000 dc:15",
    ),
    "bare.net": ("*Vertices 4\n*Arcs\n1 2 0.5\n2 3\n", "12:0.5 23"),
    "two_modes.net": ('*Vertices 4 1\n1 "a"\n3 "c"\n*Edges\n1 2\n1 3\n', "2a a2 ac ca"),
    "commented.adjlist": ('a b "#" # the first row\nc# alone\n', "a# ab"),
    "networkx.txt": ("# made\na b {'km': 3, 'weight': 2.5}\nc d {}\n", "ab:2.5 cd"),
    "networkx.csv": ("a,b,{'weight': np.float64(2.5)}\nc,d,{'weight': 4}\n", "ab:2.5 cd:4"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_file_keeps_all_its_nodes_edges_and_weights(name, file):
    text, edges = GRAPHS[name]
    data = load(file(name, text))
    assert (data.num_nodes, edges_of(data)) == (4, edges)


def test_an_attribute_in_networkxs_list_of_edges_goes_by_name_or_position(file):
    path = file("edges.txt", "a b {'km': 3, 'weight': 2}\nb c {'km': 7}\n")
    assert edges_of(load(path, weight_column=3)) == "ab:2 bc"
    assert edges_of(load(path, weight_column="km")) == "ab:3 bc:7"


def test_a_gexf_attribute_titled_label_beats_the_captions(file):
    values = '<attvalues><attvalue for="0" value="dog"/></attvalues>'
    text = gexf(
        '<attributes class="node"><attribute id="0" title="label" type="string">',
        "<default>cat</default></attribute></attributes>",
        f'<nodes><node id="a" label="Ann"/><node id="b" label="Bob">{values}</node></nodes>',
    )
    data = load(file("g.gexf", text), label_column="label")
    assert (data.labels.tolist(), data.class_names) == ([0, 1], ("cat", "dog"))


METIS = "% a triangle and a tail\n4 4\n2 3\n1 3\n1 2 4\n3\n"


@pytest.mark.parametrize("options", [{}, {"header": "edges"}, {"graph_format": "adjlist"}])
@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", METIS, "METIS"),
        ("ring.graph", "3 3\n2 3\n1 3\n1 2\n", "METIS"),
        ("weights.graph", "3 2 1\n2 5\n1 5 3 7\n2 7\n", "METIS"),
        ("a.col", "c a path\np edge 3 2\ne 1 2\ne 2 3\n", "DIMACS"),
        ("a.gr", "p sp 3 2\na 1 2 7\na 2 3 7\n", "DIMACS"),
        ("a.txt", "// made\nstrict digraph g {\n a -> b;\n}\n", "DOT"),
        ("a.txt", "+1 1:0.5 3:2\n-1 2:1e-3 3:1\n", "LIBSVM"),
        ("a.txt", "@RELATION iris\n@DATA\n1,2\n", "ARFF"),
    ],
)
def test_a_format_that_is_not_read_is_named_whatever_the_flags(name, text, message, options, file):
    with pytest.raises(InputError, match=f"{message}.* is not read"):
        load(file(name, text), **options)


def test_tables_that_only_resemble_those_formats_are_read(file):
    assert edges_of(load(file("a.graph", "c d \n" * 50 + "p c\n"))).endswith("cd pc")
    assert edges_of(load(file("a.csv", "0,1,2020-01-01 12:30\n1,2,2020-01-01 12:45\n"))) == "01 12"


def test_a_line_of_counts_above_an_adjacency_list_is_asked_about(file):
    path = file("a.adjlist", "3 2\n0 1\n1 2\n2\n")
    with pytest.raises(InputError, match="--header edges"):
        load(path)
    assert edges_of(load(path, header="edges")) == "01 12"


@pytest.mark.parametrize("name", ["ogbl_ddi", "ppassoc", "ogbn-products_pyg"])
def test_ogbs_undirected_sets_get_each_edge_both_ways(name, tmp_path):
    (raw := tmp_path / name / "raw").mkdir(parents=True)
    (raw / "edge.csv.gz").write_bytes(gzip.compress(b"0,1\n"))
    assert edges_of(load(raw.parent)) == "01 10"


def test_an_array_of_a_file_goes_by_its_name_and_its_column(tmp_path):
    info = np.array([[9, 1], [9, 2], [9, 2]])
    arrays = {"A": sparse.csc_array(np.eye(3, k=1)), "info": info}
    scipy.io.savemat(path := tmp_path / "school.mat", arrays)
    assert load(path, labels=path, label_column=2).labels.tolist() == [0, 1, 1]
    with pytest.raises(InputError, match="--arrays features=info"):
        load(path, features=path)
    np.testing.assert_array_equal(load(path, features=path, arrays="features=info").features, info)

    np.savez(path := tmp_path / "any.npz", rows=info, kind=[5, 5, 6])
    data = load(features=path, labels=path, arrays={"features": "rows"}, label_column="kind")
    assert (data.features.shape, data.labels.tolist()) == ((3, 2), [0, 0, 1])


@pytest.mark.parametrize(
    ("name", "dtype"), [("F8_E4M3", jnp.float8_e4m3fn), ("F8_E5M2", jnp.float8_e5m2)]
)
def test_float8_is_read(name, dtype, tmp_path):
    x = [[0.5, -2], [3, 0.25]]
    header = json.dumps({"x": {"dtype": name, "shape": [2, 2], "data_offsets": [0, 4]}}).encode()
    path = tmp_path / "x.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + np.array(x, dtype).tobytes())
    assert load(features=path).features.tolist() == x


def test_words_that_only_look_alike_keep_their_own_vectors(file):
    words = ["\u00e9", "e\u0301", "\u00a0", "o\u0308"]
    text = "4 2\n" + "".join(f"{word} 0.5 {row} \n" for row, word in enumerate(words))
    assert load(features=file("a.vec", text)).node_ids.tolist() == [*words[:3], "\u00f6"]


def test_pygs_usual_attributes_are_weights():
    torch = pytest.importorskip("torch")
    utils = pytest.importorskip("torch_geometric.utils")
    data = utils.from_networkx(nx.DiGraph([(0, 1, {"weight": 2.0}), (1, 2, {"weight": 5.0})]))
    assert edges_of(load(data)) == "01:2 12:5"
    del data.weight
    data.edge_attr = torch.tensor([[3.0], [4.0]])
    assert edges_of(load(data)) == "01:3 12:4"
