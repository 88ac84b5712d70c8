"""Which columns of an exported table are the ends, the features, the labels and the split."""

import re

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import lidjax
from lidjax.data.load import load
from lidjax.errors import InputError

NAMES = ["ash", "bay", "box", "elm", "fig", "yew"]
U, V = [0, 0, 1, 2, 3, 3, 4], [1, 2, 2, 3, 4, 5, 5]
A, B = [NAMES[u] for u in U], [NAMES[v] for v in V]
SERIALS = range(900, 907)
X = [[0.5, -1, 2], [1.5, 0, 3], [2.5, 4, 1], [0.25, 7, 1], [3.5, 1, 0], [-0.5, 2, 2]]
KINDS, PARTS = ["cat"] * 3 + ["dog"] * 3, ["train", "val", "test"] * 2


def table(header, *columns, separator=","):
    rows = [separator.join(map(str, row)) for row in zip(*columns, strict=True)]
    return "\n".join([header, *rows] if header else rows) + "\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def ends_of(data):
    return [data.node_ids[ends].tolist() for ends in (data.graph.senders, data.graph.receivers)]


def as_text(*columns):
    return [list(map(str, column)) for column in columns]


def parts_of(split):
    return np.select([split.train, split.val, split.test], PARTS[:3], "").tolist()


@pytest.mark.parametrize(
    "text",
    [
        table("#Interaction ID\tInteractor A\tInteractor B", SERIALS, A, B, separator="\t"),
        table("# A remark\n#node1 node2", A, B, separator=" "),
        table("# edges: source target", A, B, SERIALS, separator=" "),
        table("Our study\n#node1,node2", A, B),
        table("edge_id,drug,disease", SERIALS, A, B),
        table("year,who,whom", [1999] * 7, A, B),
        table("src_ip,src_port,dst_ip", A, SERIALS, B),
        table("user_to,user_from", B, A),
        table("who,rating,whom", A, [5] * 7, B),
        table("who,whom,x1,x2", A, B, SERIALS, SERIALS),
        table("SUID,name", SERIALS, [f"{a} (binds to) {b}" for a, b in zip(A, B, strict=True)]),
    ],
)
def test_the_header_says_where_the_ends_are(text, file):
    assert ends_of(load(file(text))) == [A, B]


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        (table("", SERIALS, U, V), (U, V)),
        (table("", range(7), U, V), (U, V)),
        (table("", [20, 20, 40, 40, 60, 60, 60], U, V), (U, V)),
        (table("", U, np.arange(7) / 8 + 0.01, V), (U, V)),
        (table("pmid,the one,the other", SERIALS, A, B), (A, B)),
        (table("id,buyer,item", SERIALS, A, V), (A, V)),
        (table("study,gene1,gene2", [7] * 7, A, B), (A, B)),
    ],
)
def test_the_values_may_speak_against_the_first_two_columns(text, ends, file):
    with pytest.raises(InputError, match="ends of the edges may be") as refusal:
        load(file(text))
    advised = re.findall(r"--edge-columns (\S+?)\.?(?:\s|$)", str(refusal.value))[-1]
    assert ends_of(load(file(text), edge_columns=advised)) == as_text(*ends)


def test_a_header_may_repeat_a_word_that_is_no_node(file):
    assert ends_of(load(file(table("user,user", U, V)))) == as_text(U, V)
    assert ends_of(load(file("ann,ann\nann,bob\n"))) == [["ann", "ann"], ["ann", "bob"]]


@pytest.mark.parametrize("options", [{}, {"header": True}, {"weight_column": "score"}])
def test_a_commented_header_costs_no_edge(options, file):
    data = load(file(table("#who\twhom\tscore", A, B, SERIALS, separator="\t")), **options)
    assert ends_of(data) == [A, B]


def test_numpys_header_names_the_columns(tmp_path):
    rows = np.c_[X, [0, 0, 0, 1, 1, 1]]
    for separator in ", ":
        names = separator.join(["a", "b", "c", "kind"])
        np.savetxt(path := tmp_path / "x.txt", rows, delimiter=separator, header=names)
        data = load(features=path, label_column="kind")
        assert (data.features.tolist(), data.labels.tolist()) == (X, [0, 0, 0, 1, 1, 1])


def test_r_writes_round_ids_with_an_exponent(file):
    data = load(file("from,to\n99999,1e+05\n100000,7\n"))
    assert data.node_ids.tolist() == ["7", "99999", "100000"]


def test_values_that_only_look_alike_get_a_note(file):
    nodes = file("id,town,label\na,Oslo,cat\nb,oslo,cat.\n")
    notes = load(features=nodes, label_column="label", one_hot="town").notes
    assert "'Oslo' and 'oslo'" in notes[0] and "'cat' and 'cat.'" in notes[1]


def test_edges_marked_undirected_go_both_ways(file):
    text = "Source,Target,Type,Weight\na,b,Undirected,2\nb,c,Directed,3\nc,c,Undirected,4\n"
    data = load(file(text))
    assert ends_of(data) == [list("abcb"), list("bcca")]
    assert data.edge_weights.tolist() == [2, 3, 4, 2]


def test_asking_for_weights_names_the_cell_that_has_none(file):
    with pytest.raises(InputError, match="Line 3, column 'weight' is empty"):
        lidjax.measure(file("source,target,weight\na,b,1\nb,c,\n"), weighted=True)


def test_rows_without_ids_follow_edges_that_count_from_one(file):
    edges = file("1,2\n2,3\n")
    data = load(edges, features=[[1], [2], [3]], labels=["a", "a", "b"])
    assert (data.node_ids.tolist(), data.features.tolist()) == (["1", "2", "3"], [[1], [2], [3]])
    assert "may count from 1" in load(edges, labels=list("aabb")).notes[0]


@pytest.mark.parametrize(
    ("labels", "codes", "note"),
    [
        (["1", "unknown", "2", "NA"], [0, -1, 1, -1], "'NA' was read as no label"),
        (["cat", "unknown", "dog", "cat"], [0, 2, 1, 0], "'unknown' was read as a class"),
    ],
)
def test_a_word_for_unknown_is_no_class_among_numbers(labels, codes, note, file):
    data = load(([0, 1], [2, 3]), labels=file(table("id,class", range(4), labels)))
    assert data.labels.tolist() == codes and note in data.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "id,tags\n0,7;8\n1,8;9\n2,9\n",
        "id,tags\n0,7;8\n1,8;9\n2,9;9\n",
        "id, tags\n0, 7;8\n1, 8;9\n2, 9\n",
        "0 7 8\n1 8 9\n2 9\n",
        "paper,topics\n0,7,8\n1,8,9\n2,9\n",
        "0,7\n0,8\n1,8\n2,9\n1,9\n",
        "id,tags\n0,[7 8]\n1,[8 9]\n2,[9]\n",
    ],
)
def test_several_labels_in_any_layout(text, file):
    data = load(([0, 1], [1, 2]), labels=file(text), task="multilabel")
    assert data.class_names == ("7", "8", "9")
    assert data.labels.tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 1]]


MASKS = {f"{part}_mask": [own == part for own in PARTS] for part in PARTS[:3]}
SPLITS = {
    "words": {"set": ["Training", "dev", "TEST"] * 2},
    "masks": MASKS,
    "numbers as masks": {f"is_{name[:-5]}": np.array(mask, int) for name, mask in MASKS.items()},
}


@pytest.mark.parametrize("form", SPLITS)
def test_a_split_is_read_and_is_neither_a_feature_nor_the_labels(form, file):
    columns = {"id": NAMES, **SPLITS[form], "kind": KINDS}
    nodes = file(pd.DataFrame(X).add_prefix("x").assign(**columns).to_csv(index=False))
    data = load(features=nodes, label_column="kind", one_hot=True)
    assert data.features.tolist() == X and parts_of(data.splits[0]) == PARTS

    backwards = pd.DataFrame(columns)[::-1]
    data = load(features=dict(zip(NAMES, X, strict=True)), labels=backwards)
    assert data.class_names == ("cat", "dog") and parts_of(data.splits[0]) == PARTS


def test_a_split_can_be_named_and_a_doubtful_one_is_pointed_out():
    nodes = pd.DataFrame({"id": NAMES, "x": range(6), "fold": [0, 1, 2] * 2, "test": [0, 1] * 3})
    assert [note.split()[1] for note in load(features=nodes).notes] == ["'fold'", "'test'"]
    data = load(features=nodes, split_column="fold")
    assert data.feature_names == ("x", "test") and parts_of(data.splits[0]) == PARTS
    for name, message in (("test", "'0' in column 'test'"), ("part", "Check its spelling")):
        with pytest.raises(InputError, match=message):
            load(features=nodes, split_column=name)


def test_a_row_for_each_label_gives_each_node_one_part(file):
    text = "id,tag,part\n0,a,train\n1,a,val\n0,b,train\n2,b,test\n"
    data = load(([0], [2]), labels=file(text), task="multilabel")
    assert parts_of(data.splits[0]) == PARTS[:3]
    with pytest.raises(InputError, match=r"Line 6.* node '1' in a second part"):
        load(([0], [2]), labels=file(text + "1,b,test\n"), task="multilabel")


def test_node_attributes_hold_a_split_too():
    graph = nx.path_graph(6)
    nx.set_node_attributes(graph, dict(enumerate(PARTS)), "part")
    assert parts_of(load(graph).splits[0]) == PARTS


def test_the_target_is_no_feature_under_its_own_name_and_is_pointed_out_under_another():
    price = np.array([3.5, 1, 4, 1.5, 9, 2.5])
    houses = pd.DataFrame({"id": NAMES, "rooms": [1, 2, 2, 3, 5, 8], "Price": price})
    prices = pd.DataFrame({"id": NAMES, "price": price})[1:]
    data = load(features=houses.assign(cents=100 * price), labels=prices, task="regression")
    assert data.feature_names == ("rooms", "cents")
    assert "holding the labels: 'Price'" in data.notes[-2] and "away: 'cents'" in data.notes[-1]
    chosen = load(features=houses, labels=prices, task="regression", feature_columns="Price")
    assert chosen.feature_names == ("Price",)

    animals = houses.assign(kind=KINDS)
    data = load(features=animals, labels=animals[["id", "kind"]], one_hot=True)
    assert data.feature_names == ("rooms", "Price")


@pytest.mark.parametrize(
    "extra",
    [
        [437, 710, 358, 12, 99, 5],
        ["a walk", "3 ways to prune", "rain", "1984", "sun", "snow"],
        pd.date_range("2024-01-01", periods=6),
        [f"2024-01-0{day}" for day in range(1, 7)],
        [{"a": "x"}] * 6,
        [["x", "y"]] * 6,
    ],
)
def test_what_stands_beside_an_embedding_is_left_out_with_a_note(extra, tmp_path):
    frame = pd.DataFrame({"id": NAMES, "extra": extra, "embedding": X})
    frame.to_parquet(path := tmp_path / "x.parquet")
    data = load(features=path)
    assert data.features.tolist() == X and "column 'extra'" in data.notes[0]


def test_a_number_beside_an_embedding_can_be_asked_for():
    frame = pd.DataFrame({"id": NAMES, "age": range(6), "embedding": X})
    assert load(features=frame, feature_columns="age,embedding").features.shape == (6, 4)


def test_vectors_as_arrow_and_numpy_write_them(tmp_path):
    x = np.random.default_rng(0).integers(-99, 99, (6, 200)) / 4  # NumPy wraps these rows.
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(x)
    parquet.write_table(pa.table({"id": NAMES, "x": tensors}), tmp_path / "x.parquet")
    pd.DataFrame({"id": NAMES, "x": list(x)}).to_csv(tmp_path / "arrays.csv", index=False)
    pd.DataFrame({"id": NAMES, "x": map(list, x)}).to_csv(tmp_path / "scalars.csv", index=False)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(load(features=path).features, x)


@pytest.mark.parametrize("name", ["part-{}.parquet", "shard={}/part.parquet"])
def test_parquet_parts_come_in_numeric_order(name, tmp_path):
    for part in range(12):
        (path := tmp_path / name.format(part)).parent.mkdir(exist_ok=True)
        pd.DataFrame({"x": [part + 0.5]}).to_parquet(path)
    assert load(features=tmp_path).features.tolist() == [[part + 0.5] for part in range(12)]


def test_a_slice_of_a_frame_keeps_its_ids():
    frame = pd.DataFrame(X).add_prefix("x")
    for rows in (frame[::-1], frame[::2], frame[2:], frame.set_axis(pd.RangeIndex(1, 7))):
        data = load(features=rows)
        assert data.node_ids.tolist() == list(map(str, rows.index))
        np.testing.assert_array_equal(data.features, rows)
    frame.insert(0, "tree", NAMES)
    assert load(features=frame[::2]).node_ids.tolist() == NAMES[::2]


@pytest.mark.parametrize(("first", "later"), [("1", "1.0"), ("1.0", "1"), ("true", "True")])
def test_a_category_is_the_same_in_any_spelling(first, later, file):
    trained = load(features=file(f"id,zone\na,{first}\nb,x\n"), one_hot="zone")
    data = load(features=file(f"id,zone\nc,{later}\n"), feature_coding=trained.feature_coding)
    assert (data.features.tolist(), data.notes) == ([[1, 0]], ())
