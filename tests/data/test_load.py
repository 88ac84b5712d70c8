import gzip
import io
import pickle
import re
from types import SimpleNamespace

import jraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.experimental.sparse import BCOO
from scipy import sparse

from lidjax.data.graph import as_graph
from lidjax.data.limits import LIMITS
from lidjax.data.load import load
from lidjax.errors import InputError

EDGES = np.array([[0, 1], [1, 1], [2, 0]])
ADJACENCY = sparse.csr_array((np.ones(3), EDGES.T), shape=(4, 4))
X = 1e8 + np.arange(8).reshape(4, 2) / 8
Y = np.array([1, 0, -1, 1])


def saved(write, *args, **kwargs):
    stream = io.BytesIO()
    write(stream, *args, **kwargs)
    return stream.getvalue()


def gnn_benchmark(**changes):
    arrays = {f"adj_{k}": getattr(ADJACENCY, k) for k in ("data", "indices", "indptr", "shape")}
    return saved(np.savez, **{**arrays, "attr_matrix": X, "labels": Y, **changes})


def forged_npy(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header) + bytes(64)


def graphml(graph):
    return "\n".join(nx.generate_graphml(graph)).encode()


GRAPH_FILES = {
    "edges.txt": b"0 1\n1 1\n2 0\n",
    "edges.parquet": pd.DataFrame(EDGES, columns=["src", "dst"]).to_parquet(),
    "rows.npy": saved(np.save, EDGES),
    "columns.npy.gz": gzip.compress(saved(np.save, EDGES.T), mtime=0),
    "dense.npy": saved(np.save, ADJACENCY.toarray()),
    "scipy.npz": saved(sparse.save_npz, ADJACENCY, compressed=False),
    "platonov.npz": saved(np.savez, edges=EDGES, node_features=X, node_labels=Y),
    "benchmark.npz": gnn_benchmark(),
    "matrix.mtx": saved(scipy.io.mmwrite, ADJACENCY),
    "graph.graphml": graphml(nx.DiGraph({3: [], 0: [1], 1: [1], 2: [0]})),
    "graph.gexf": "\n".join(nx.generate_gexf(nx.DiGraph({0: [1], 1: [1], 2: [0], 3: []}))).encode(),
    "graph.gml": "\n".join(nx.generate_gml(nx.DiGraph({0: [1], 1: [1], 2: [0], 3: []}))).encode(),
    "graph.net": b"*Vertices 4\n1 a\n2 b\n3 c\n4 d\n*Arcs\n1 2\n2 2\n3 1\n*Edges\n",
    "graph.adjlist": b"0 1\n1 1\n2 0\n3\n",
    "graph.sif": b"0 pp 1\n1 pp 1\n2 pd 0\n3\n",
    "graph.safetensors": safetensors.numpy.save({"edge_index": EDGES.T.copy(), "x": X}),
    "matrix.csv": b"0,1,0,0\n0,1,0,0\n1,0,0,0\n0,0,0,0\n",
}
MARKET = b"%%MatrixMarket matrix coordinate pattern general\n"


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def assert_is_the_example(dataset):
    np.testing.assert_array_equal(np.c_[dataset.graph.senders, dataset.graph.receivers], EDGES)
    np.testing.assert_array_equal(dataset.features, X)
    np.testing.assert_array_equal(dataset.labels, Y)


@pytest.mark.parametrize("name", GRAPH_FILES)
def test_every_graph_file_joins_with_arrays(name, file):
    x, y = file("x.npy", saved(np.save, X)), file("y.npz", saved(np.savez, Y))
    dataset = load(file(name, GRAPH_FILES[name]), features=x, labels=y)
    assert_is_the_example(dataset)
    assert dataset.name == name


@pytest.mark.parametrize("name", ["platonov.npz", "benchmark.npz"])
def test_an_archive_brings_its_features_and_labels(name, file):
    assert_is_the_example(load(file(name, GRAPH_FILES[name])))


def test_an_ogb_folder_brings_its_splits(file, tmp_path):
    tables = {"raw/edge": EDGES, "raw/node-feat": X, "raw/num-node-list": [4]}
    tables |= {"raw/node-label": [1, 0, np.nan, 1], "split/time/train": [0, 3]}
    for name, rows in (tables | {"split/time/valid": [1], "split/time/test": [2]}).items():
        text = saved(np.savetxt, rows, fmt="%.15g", delimiter=",")
        file(f"ogbn/{name}.csv.gz", gzip.compress(text))
    for folder in ("ogbn", "ogbn/raw"):
        dataset = load(tmp_path / folder)
        assert_is_the_example(dataset)
        assert dataset.splits[0].train.tolist() == [True, False, False, True]


def test_networkx_brings_its_ids_and_attributes():
    graph = nx.DiGraph()
    graph.add_nodes_from(
        (n, {"x": x, "y": y, "age": 3}) for n, x, y in zip("dcba", X, Y, strict=True)
    )
    graph.add_weighted_edges_from([("d", "c", 2), ("c", "c", 1), ("b", "d", 1)])
    dataset = load(graph)
    assert_is_the_example(dataset)
    assert dataset.node_ids.tolist() == list("dcba")
    assert "age" in dataset.notes[0] and "weights" in dataset.notes[1]
    assert_is_the_example(load(graph, features=X, labels=np.eye(3, 2)[Y]))
    assert_is_the_example(load(graph, labels=pd.Series(Y)))


def test_pyg_and_torch_objects_are_read():
    torch = pytest.importorskip("torch")
    data = pytest.importorskip("torch_geometric.data")
    edges, x, y = torch.tensor(EDGES.T), torch.tensor(X, requires_grad=True), torch.tensor(Y)
    masks = {"train_mask": y == 1, "val_mask": y == 0, "test_mask": y < 0}
    dataset = load(data.Data(x=x, edge_index=edges, y=y, **masks))
    assert_is_the_example(dataset)
    assert dataset.splits[0].val.tolist() == [False, True, False, False]
    assert_is_the_example(load(edges, features=x, labels=y))
    assert load(features=x.bfloat16()).features.dtype == np.float32


def test_the_parts_of_a_pyg_split_may_list_their_nodes():
    parts = {"train_mask": [0, 1], "val_mask": [3], "test_mask": [2]}
    data = SimpleNamespace(edge_index=EDGES.T, num_nodes=4, y=np.array(Y), **parts)
    [split] = load(data).splits
    assert [np.flatnonzero(mask).tolist() for mask in vars(split).values()] == [*parts.values()]
    data.test_mask = [4]
    with pytest.raises(InputError, match="test_mask must hold"):
        load(data)


def test_jraph_batches_are_joined_and_padding_is_removed():
    graph = as_graph(ADJACENCY)._replace(nodes=X)
    batch = jraph.batch_np([graph, graph])
    assert_is_the_example(load(jraph.pad_with_graphs(graph, 9, 7, 3), labels=Y))
    for source in (batch, jraph.pad_with_graphs(batch, 9, 6, 3)):
        assert load(source).graph.senders.tolist() == [0, 1, 2, 4, 5, 6]
        assert load(source).num_nodes == 8


def test_sparse_features_stay_sparse(file):
    wide = sparse.coo_array(([2.0], ([1], [10**7 - 1])), shape=(3, 10**7))
    for name, write in (("x.npz", sparse.save_npz), ("x.mtx", scipy.io.mmwrite)):
        x = load(features=file(name, saved(write, wide))).features
        assert isinstance(x, sparse.csr_array) and x.dtype == np.float32 and (x != wide).nnz == 0
    assert (load(features=BCOO.from_scipy_sparse(wide)).features != wide).nnz == 0


def test_classes_are_numbered_without_gaps():
    dataset = load(features=X, labels=[10**12, 5, np.nan, -100])
    assert dataset.labels.tolist() == [1, 0, -1, -1]
    assert dataset.class_names == ("5", "1000000000000")
    assert load(features=X, labels=["b", np.nan, None, "a"]).labels.tolist() == [1, -1, -1, 0]


def test_only_a_published_dataset_has_a_published_name(benchmark_data, file):
    assert load(file("texas", b"0 1\n")).name != "texas"
    changed = load("texas", features=np.ones((183, 1)))
    assert changed.name != "texas" and changed.features.shape == (183, 1)
    np.testing.assert_array_equal(changed.splits[9].test, load("texas").splits[9].test)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Nothing to load"),
        ({"source": "missing.csv"}, "missing.csv: There is no such file"),
        ({"source": "~$no_such_user/edges.csv"}, "There is no such file"),
        ({"source": np.ones((5, 3))}, "--features"),
        ({"source": ADJACENCY, "features": X[:3]}, "3 rows, but graph has 4 nodes"),
        ({"source": EDGES + 2, "features": X}, "Node '4' of graph has no row"),
        ({"source": ADJACENCY, "labels": pd.Series(Y, [1, 2, 3, 4])}, "Node '4' of labels"),
        ({"features": X * [[1], [1], [np.nan], [1]]}, "Node '2'.*NaN"),
        ({"features": sparse.csr_array(X * [[0], [0], [np.inf], [1]])}, "Node '2'.*infinite"),
        ({"features": X[:, 0]}, "shape"),
        ({"features": [[1], [1, 2]]}, "differ in length"),
        ({"features": X, "labels": X[:, 1]}, "Node '0' has the label"),
        ({"features": X, "labels": np.ones((4, 2))}, "not one-hot"),
    ],
)
def test_bad_objects_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        load(**arguments)


FORGED = {
    "huge id.npy": (saved(np.save, [[0, 1], [1, 10**12], [0, 0]]), "outside the limit"),
    "huge.npy": (forged_npy((10**6, 10**6)), "limit"),
    "short.npy": (forged_npy((10**4, 10**4)), "claims the shape"),
    "huge.npz": (gnn_benchmark(adj_shape=[10**12, 10**12]), "limit"),
    "index.npz": (gnn_benchmark(adj_indices=[1, 9, 0]), "indices"),
    "pointer.npz": (gnn_benchmark(adj_indptr=[0, 10**6, 0, 0, 0]), "indptr"),
    "huge.mtx": (MARKET + b"1000000000000 1000000000000 1\n1 1\n", "limit"),
    "hollow.mtx": (MARKET + b"99000000 99000000 1\n1 1\n", "claims 99,000,000 nodes"),
    "hollow.npy": (saved(np.save, [[0, 1], [1, 98_999_999], [0, 0]]), "claims 99,000,000 nodes"),
    "hollow.npz": (saved(np.savez, edges=[[0, 98_999_999]]), "claims 99,000,000 nodes"),
    "short.mtx": (MARKET + b"5 5 1000000000\n1 1\n", "claims"),
    "binary.mtx": (MARKET + b"5 5 1\n1 1\0\n", "Line 3 is not text"),
    "comma.mtx": (MARKET.replace(b"pattern", b"real") + b"5 5 1\n1 1 0,5\n", "Line 3 .*plain"),
}


@pytest.mark.parametrize("name", FORGED)
def test_forged_and_damaged_files_are_refused(name, file):
    content, message = FORGED[name]
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load(file(name, content))


def test_the_size_limit_counts_unpacked_bytes(file, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 1000)
    with pytest.raises(InputError, match="limit"):
        load(file("edges.txt.gz", gzip.compress(b"1 2\n" * 1000)))


def test_nothing_is_unpickled(file, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    trap = np.array([Touch()] * 4)
    files = {"a.pkl": pickle.dumps(trap), "a.npy": saved(np.save, trap)}
    for name, content in (files | {"a.npz": gnn_benchmark(labels=trap)}).items():
        with pytest.raises(InputError, match="never"):
            load(file(name, content))
    assert_is_the_example(load(file("b.npz", gnn_benchmark(metadata=trap))))
    assert not (tmp_path / "touched").exists()


def assert_dataset_or_input_error(path, role):
    try:
        dataset = load(**{"features": X if role == "labels" else None, role: path})
    except InputError:
        return
    assert len(set(dataset.node_ids)) == dataset.num_nodes > 0
    if dataset.graph is not None:
        ends = np.r_[dataset.graph.senders, dataset.graph.receivers]
        assert ((ends >= 0) & (ends < dataset.num_nodes)).all()
    if dataset.features is not None:
        assert dataset.features.shape[0] == dataset.num_nodes
    if dataset.labels is not None:
        assert -1 <= dataset.labels.min() <= dataset.labels.max() < len(dataset.class_names)


ROLES = st.sampled_from(["source", "features", "labels"])
CELLS = st.sampled_from(
    re.split("/", '0/1/2/-1/0.5/1,234/1e999/nan/a/é/²// /"/"1,5"/#/#a/{}/id/label/source/to/u/v/x:')
)


@settings(max_examples=300)
@given(
    rows=st.integers(1, 3).flatmap(
        lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n + n % 2), max_size=5)
    ),
    separator=st.sampled_from(",;\t |"),
    role=ROLES,
)
def test_any_table_gives_a_dataset_or_an_input_error(tmp_path_factory, rows, separator, role):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("\n".join(map(separator.join, rows)).encode())
    assert_dataset_or_input_error(path, role)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@settings(max_examples=300)
@given(
    name=st.sampled_from(sorted(GRAPH_FILES)),
    random=st.randoms(),
    patch=st.binary(max_size=3) | st.sampled_from([b"9", b"-", b"\n", b" "]),
    removed=st.sampled_from([None, None, 0, 1, 10**6]),
    role=ROLES,
)
def test_any_damaged_file_gives_a_dataset_or_an_input_error(
    tmp_path_factory, name, random, patch, removed, role
):
    content, path = GRAPH_FILES[name], tmp_path_factory.getbasetemp() / name
    at = random.randrange(len(content))
    path.write_bytes(
        content[:at] + patch + content[at + (len(patch) if removed is None else removed) :]
    )
    assert_dataset_or_input_error(path, role)
