"""Each format, written by its own library or by hand, and the graphs of other libraries."""

import bz2
import gzip
import lzma
import tracemalloc
import zipfile

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
from scipy import sparse

from lidjax.data.formats import numpy_files
from lidjax.data.load import load
from lidjax.errors import InputError

NODES = pd.DataFrame({"id": ["Zoë", "007", "NA"], "x": [0.1, 2, -3], "label": ["a", "b", "a"]})
X = np.arange(12, dtype=np.float32).reshape(3, 4) / 4


def weighted_edges(data):
    weights = data.edge_weights
    weights = np.ones(len(data.graph.senders)) if weights is None else weights
    ends = data.node_ids[data.graph.senders], data.node_ids[data.graph.receivers]
    return sorted(zip(*ends, weights.tolist(), strict=True))


def save_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/nodes.parquet", NODES.to_parquet())
        archive.writestr("__MACOSX/export/._nodes.parquet", "x")


def save_workbook(path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame([["Read me"]]).to_excel(writer, sheet_name="About")
        pd.DataFrame([["Our nodes"]]).to_excel(
            writer, sheet_name="Nodes", index=False, header=False
        )
        NODES.to_excel(writer, sheet_name="Nodes", index=False, startrow=2)


def save_parts(path):
    path.mkdir()
    NODES[:2].to_parquet(path / "part-0.parquet", index=False)
    NODES[2:].to_parquet(path / "part-1.parquet", index=False)
    (path / "_SUCCESS").touch()


CSV = NODES.to_csv(index=False).encode()
SAVERS = {
    "nodes.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "nodes.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "nodes.zip": save_zip,
    "nodes.xlsx": save_workbook,
    "parts": save_parts,
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_table_in_any_container_reads_as_the_clean_one(name, tmp_path):
    SAVERS[name](path := tmp_path / name)
    data = load(features=path, labels=path)
    assert data.node_ids.tolist() == NODES.id.tolist()
    assert (data.features.tolist(), data.labels.tolist()) == ([[0.1], [2], [-3]], [0, 1, 0])
    assert data.files and all(file.is_file() for file in data.files)


@pytest.mark.parametrize("text", ["Müller;José;€", "#$%;|||;^&*", "日本;한국;😀", "é;b;c"])
def test_utf_8_is_never_taken_for_another_encoding(text, tmp_path):
    ids = text.split(";")
    (tmp_path / "x.csv").write_text("id;x\n" + "".join(f'"{i}";1\n' for i in ids), "utf-8")
    assert load(features=tmp_path / "x.csv").node_ids.tolist() == ids


WRITERS = {
    "g.gml": nx.write_gml,
    "g.gexf": nx.write_gexf,
    "g.net": nx.write_pajek,
    "g.graphml": nx.write_graphml,
}


@pytest.mark.parametrize("name", WRITERS)
def test_graph_files_keep_ids_weights_and_a_chosen_attribute(name, tmp_path):
    graph = nx.Graph([("b", "a c", {"weight": 2.5}), ("a c", "d", {"weight": 1.0})])
    nx.set_node_attributes(graph, {"b": "red", "a c": "red", "d": "blue"}, "team")
    WRITERS[name](graph, tmp_path / name)
    data = load(tmp_path / name, label_column="team")
    expected = [("a c", "b", 2.5), ("a c", "d", 1), ("b", "a c", 2.5), ("d", "a c", 1)]
    assert weighted_edges(data) == expected
    assert [data.class_names[label] for label in data.labels] == ["red", "red", "blue"]


@pytest.mark.parametrize(
    ("name", "text", "edges"),
    [
        ("a.adjlist", "# made by hand\na b c\nb c\nd\n", "ab ac bc"),
        ("a.sif", "a\tpp\tb\tc\nb\tpd\tc\nd\n", "ab ac bc"),
        ("a.net", "a b\nb c\nc d\n", "ab bc cd"),
        (
            "a.gml",
            "graph [ directed 1 node [ id 1 ] node [ id 2 ] node [ id 3 ] node [ id 4 ] "
            "edge [ source 1 target 2 ] edge [ source 1 target 2 ] ]",
            "12 12",
        ),
    ],
)
def test_graph_files_written_by_hand(name, text, edges, tmp_path):
    (tmp_path / name).write_text(text)
    data = load(tmp_path / name)
    assert " ".join(u + v for u, v, _ in weighted_edges(data)) == edges
    assert data.num_nodes == 4


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.net", b"*Vertices 2\n1 a\n2 a\n*Edges\n1 2\n", "announces 2 vertices"),
        ("a.net", b"*Vertices 2\n1 a\n2 b\n*Edgeslist\n1 2 2\n", "edgeslist"),
        ("a.fvecs", np.array([2, 0, 0, 2, 0], "<i4").tobytes(), "cut off"),
        ("a.emb", b"3 2\na 1 2\nb 3 4\n", "announces 3 vectors"),
        ("a.safetensors", safetensors.numpy.save({"p": X, "q": X}), r"\(p, q\)"),
        ("a.mat", b"MATLAB 7.3 MAT-file", "-v7"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(**{"source" if name == "a.net" else "features": tmp_path / name})


def test_graphml_has_defaults_mixed_edges_and_names(tmp_path):
    (path := tmp_path / "g.graphml").write_text(
        """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="c" for="node" attr.name="class" attr.type="string"><default>cat</default></key>
        <key id="n" for="node" attr.name="name" attr.type="string"/>
        <graph edgedefault="undirected">
        <node id="n0"><data key="n">x</data></node>
        <node id="n1"><data key="n">y</data><data key="c">dog</data></node>
        <node id="n2"><data key="n">z</data></node>
        <edge source="n0" target="n1"/><edge source="n1" target="n2" directed="true"/>
        </graph></graphml>"""
    )
    assert (load(path).labels.tolist(), load(path).class_names) == ([0, 1, 0], ("cat", "dog"))
    labels = pd.DataFrame({"id": ["z", "y", "x"], "label": ["a", "a", "b"]})
    with pytest.raises(InputError, match=r"hardly overlap.*--id-column"):
        load(path, labels=labels)
    data = load(path, labels=labels, id_column="name")
    assert data.labels.tolist() == [1, 0, 0]
    assert weighted_edges(data) == [("x", "y", 1), ("y", "x", 1), ("y", "z", 1)]


def test_binary_matrices_are_read(tmp_path):
    (tmp_path / "x.fvecs").write_bytes(b"".join(b"\4\0\0\0" + row.tobytes() for row in X))
    safetensors.numpy.save_file({"any name": X.astype(jnp.bfloat16)}, tmp_path / "x.safetensors")
    arrays = {"Network": sparse.csc_array(2 * np.eye(3, k=1)), "X": X, "y": [4, 5, 4]}
    scipy.io.savemat(mat := tmp_path / "x.mat", arrays)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(load(features=path).features, X)
    data = load(mat, labels=mat)
    assert (weighted_edges(data), data.labels.tolist()) == (
        [("0", "1", 2), ("1", "2", 2)],
        [0, 1, 0],
    )


def test_a_large_npy_file_is_mapped_and_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(numpy_files, "_LEAST_BYTES_TO_MAP", 1000)
    np.save(path := tmp_path / "x.npy", np.ones((100, 20_000), np.float32))
    tracemalloc.start()
    data = load(([0], [1]), features=path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.features.nbytes / 10
    data.features[0] = 0
    assert np.load(path).all()


def test_an_ogb_folder_has_missing_labels_and_reverse_edges(tmp_path):
    for name, edges in (("ogbn_products", "01 10 12 21"), ("ogbn_arxiv", "01 12")):
        (raw := tmp_path / name / "raw").mkdir(parents=True)
        (raw / "edge.csv.gz").write_bytes(gzip.compress(b"0,1\n1,2\n"))
        (raw / "node-label.csv.gz").write_bytes(gzip.compress(b'3\n""\n5\n\n'))
        data = load(raw.parent)
        assert " ".join(u + v for u, v, _ in weighted_edges(data)) == edges
        assert data.labels.tolist() == [0, -1, 1, -1]


def test_rows_beside_a_graph_numbered_out_of_order_get_a_warning():
    graph = nx.Graph([(2, 0), (0, 1)])
    nx.set_node_attributes(graph, {0: "a", 1: "a", 2: "b"}, "team")
    with pytest.warns(UserWarning, match="Row i .* node i") as caught:
        data = load(graph, labels=["a", "a", "b"])
    assert data.labels.tolist() == [0, 0, 1] and caught[0].filename == __file__
    assert load(graph, labels=nx.get_node_attributes(graph, "team")).labels.tolist() == [0, 0, 1]
    features = pd.DataFrame({"id": [2, 1, 0], "x": [5, 6, 7]})
    assert load(graph, features=features, label_column="team").labels.tolist() == [0, 0, 1]


def test_pyg_data_with_a_transposed_matrix_several_labels_or_one_mask():
    torch = pytest.importorskip("torch")
    pyg = pytest.importorskip("torch_geometric.data")
    y = [[1, 1], [0, 1], [0, 0]]
    data = pyg.Data(
        adj_t=torch.tensor([[0.0, 0, 0], [3, 0, 0], [0, 1, 0]]).to_sparse(),
        y=torch.tensor(y),
        train_mask=torch.tensor([True, False, False]),
    )
    loaded = load(data)
    assert weighted_edges(loaded) == [("0", "1", 3), ("1", "2", 1)] and loaded.labels is None
    assert "no val_mask" in loaded.notes[0] and "multilabel" in loaded.notes[1]
    assert load(data, task="multilabel").labels.tolist() == y


def test_a_workbook_has_the_same_ids_however_their_accents_are_stored(tmp_path):
    edges = pd.DataFrame({"source": ["Zo\u00eb", "ann"], "target": ["bob", "Zoe\u0308"]})
    edges.to_excel(tmp_path / "edges.xlsx", index=False)
    assert sorted(load(tmp_path / "edges.xlsx").node_ids) == ["Zo\u00eb", "ann", "bob"]
