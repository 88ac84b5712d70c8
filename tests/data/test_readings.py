"""Tables as other programs export them are read rightly, or refused with the flag that helps."""

import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lidjax
from lidjax.data.load import load
from lidjax.data.options import OPTIONS
from lidjax.errors import InputError

RING = "".join(f"{node} {(node + 1) % 6}\n" for node in range(6))
KINDS = ["cat", "cat", "dog", "dog", "cat", "dog"]
NAMES = ["Ann", "Bob", "Cy", "Di", "Ed", "Flo"]
X = [[0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 0], [1, 1, 1], [0, 0, 0]]


def table(header, *columns, separator=","):
    rows = [separator.join(map(str, row)) for row in zip(*columns, strict=True)]
    return "\n".join([header, *rows] if header else rows) + "\n"


@pytest.fixture
def read(tmp_path):
    """Loads texts as files. `nodes` is one file for both the features and the labels."""

    def read(edges=None, *, features=None, labels=None, nodes=None, **options):
        paths = {}
        texts = {"source": edges, "features": features, "labels": labels, "nodes": nodes}
        for name, text in texts.items():
            if text is not None:
                paths[name] = tmp_path / f"{name}.csv"
                paths[name].write_text(text, encoding="utf-8")
        if nodes is not None:
            paths["features"] = paths["labels"] = paths.pop("nodes")
        return load(**paths, **options)

    return read


def edges_of(data):
    ends = zip(data.node_ids[data.graph.senders], data.node_ids[data.graph.receivers], strict=True)
    return " ".join(map(">".join, ends))


def classes_of(data):
    return [data.class_names[label] if label >= 0 else None for label in data.labels]


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("node_id\tnode_id\n4\t5\n5\t5\n", "4>5 5>5"),
        ("% bip unweighted\n1 1\n2 1\n", "left:1>right:1 left:2>right:1"),
        ("% bip unweighted\n1 3\n2 3\n", "1>3 2>3"),
        ("start,end,source,target\n2001,2002,a,b\n", "a>b"),
        ("from,to,source\na,b,survey\n", "a>b"),
        ("start,end,from,to\n2001,2002,a,b\n", "a>b"),
        ("source_name,source,target_name,target\nAnn,a,Bob,b\n", "a>b"),
        ("start,end,year,kind\n1,2,2001,road\n", "1>2"),
        ("start,end,weight\na,b,1\n", "a>b"),
        (":START_ID(City),km:int,:END_ID(City),:TYPE\n7,120,8,ROAD\n", "7>8"),
        ("head,relation,tail\na,likes,b\n", "a>b"),
        ("source,target\n7,8.0\n8,7.0\n", "7>8 8>7"),
        ("7.000e+00 1.000e+01\n1.000e+01 8.000e+00\n", "7>10 10>8"),
        ("source,target\n1.0,1.10\n1.1,1.0\n", "1.0>1.10 1.1>1.0"),
        ("from_user,to_user,kind\na,b,follows\nb,c,follows\n", "a>b b>c"),
        ('"","V1","V2"\n"1","a","b"\n"2","b","c"\n', "a>b b>c"),
        ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', "a>b b>c"),
        ("id,gene1,gene2\n0,a,b\n1,b,c\n", "a>b b>c"),
        ("a,b,likes\nb,c,likes\n", "a>b b>c"),
        ("0,1,0\n0,0,1\n1,0,0\n", "0>1 1>2 2>0"),
        ("0 1 5\n1 2 5\n2 0 5\n", "0>1 1>2 2>0"),
        (";a;b;c\na;0;1;0\nb;0;0;1\nc;0;0;0\n", "a>b b>c"),
        (",d,c,b,a\na,,,2,\nb,,1,,\nc,,,,\nd,,,,\n", "a>b b>c"),
        (",A,B,C,D\na,0,1,0,0\nb,0,0,1,0\nc,0,0,0,0\nd,0,0,0,0\n", "a>b b>c"),
        ("source,target\na\xa0b,c\nc,a b\n", "a b>c c>a b"),
        ("a,b,c\n0,1,0\n0,0,1\n0,0,0\n", "a>b b>c"),
        ("0,1,2,3\n0,1,0,0\n0,0,1,0\n0,0,0,0\n0,0,0,0\n", "0>1 1>2"),
    ],
)
def test_the_ends_are_found(text, edges, read):
    assert edges_of(read(text)) == edges


@pytest.mark.parametrize(
    ("text", "flag", "value", "edges"),
    [
        ("4 3\n0 1\n1 2\n2 3\n", "header", "edges", "0>1 1>2 2>3"),
        ("4 3\n0 1\n1 2\n2 3\n", "no_header", "edges", "4>3 0>1 1>2 2>3"),
        ("3 3 2\n1 2\n2 3\n", "header", "edges", "1>2 2>3"),
        ("ann,bob\ncy,di\n", "no_header", "edges", "ann>bob cy>di"),
        ("ann,bob\ncy,di\n", "header", "edges", "cy>di"),
        ("a\tlikes\tb\nb\tlikes\tc\nc\thates\ta\n", "edge_columns", "1,3", "a>b b>c c>a"),
        ("start,end,who,whom\n2001,2002,a,b\n", "edge_columns", "who,whom", "a>b"),
        ("0,2,0\n0,0,3\n4,0,0\n", "graph_format", "matrix", "0>1 1>2 2>0"),
        ("0,2,0\n0,0,3\n4,0,0\n", "graph_format", "edges", "0>2 0>0 4>0"),
        ("0 1 2\n1 2\n2 0\n", "graph_format", "adjlist", "0>1 0>2 1>2 2>0"),
    ],
)
def test_doubtful_edges_are_refused_and_the_named_flag_settles_them(text, flag, value, edges, read):
    with pytest.raises(InputError, match=f"--{flag.replace('_', '-')} {value}"):
        read(text)
    assert edges_of(read(text, **{flag: value})) == edges


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,2,0\nb,2,0,3\nc,0,3,0\nTotal,2,5,3\n",
        ",a,b,c,d,sum\na,0,2,0,0,2\nb,2,0,3,0,5\nc,0,3,0,0,3\nd,0,0,0,0,0\n",
        "0 1 0 0 1\n1 0 1 0 0\n0 1 0 1 1\n0 0 1 0 0\n",
    ],
)
def test_a_matrix_that_is_not_square_is_no_list_of_edges(text, read):
    with pytest.raises(InputError, match="looks like a matrix"):
        read(text)


def test_ids_that_are_likely_mistakes_get_a_note(read):
    notes = read("source,target\n1,NA\n１,2\n").notes
    assert "'NA' was read as a node" in notes[0] and "only look alike" in notes[1]


def test_a_frame_may_be_an_adjacency_matrix():
    graph = nx.relabel_nodes(nx.path_graph(4, nx.DiGraph), dict(enumerate("wxyz")))
    assert edges_of(load(nx.to_pandas_adjacency(graph))) == "w>x x>y y>z"
    assert edges_of(load(nx.to_pandas_adjacency(nx.path_graph(4, nx.DiGraph)))) == "0>1 1>2 2>3"


def test_weights_stay_with_their_edges_and_out_of_the_graph(read):
    text = "source;target;weight;km\nb;a;0,5;7\na;c;2;9\n"
    data = read(text, labels="id,label\nc,x\na,y\n")
    assert (edges_of(data), data.edge_weights.tolist()) == ("b>a a>c", [0.5, 2])
    assert data.graph.edges is None
    assert read(text, weight_column="km").edge_weights.tolist() == [7, 9]
    assert read("0 1 7\n1 2 9\n").edge_weights is None
    assert read("0 1 7\n1 2 9\n", weight_column=3).edge_weights.tolist() == [7, 9]
    unreadable = read("source,target,weight\na,b,heavy\n")
    assert unreadable.edge_weights is None and "has 'heavy'" in unreadable.notes[0]
    with pytest.raises(InputError, match="Line 2, column 'weight' has 'heavy'"):
        read("source,target,weight\na,b,heavy\n", weight_column="weight")


IDS, IS_DOG = range(6), [int(kind == "dog") for kind in KINDS]
LABEL_TABLES = {
    "captions": table("Id,Label,class", IDS, NAMES, KINDS),
    "empty captions": table("Id,Label,modularity_class", IDS, [""] * 6, KINDS),
    "a loose name first": table("id,group,label", IDS, "ab" * 3, KINDS),
    "a split": table("id,part,species", IDS, ["train", "test"] * 3, KINDS),
    "a position": table("id,x,y,category", IDS, IDS, [1, 2] * 3, KINDS),
    "a name and its number": table("id,class_name,class_id", IDS, KINDS, IS_DOG),
    "words before numbers": table("id,topic,year", IDS, KINDS, [2001, 2002] * 3),
    "one plausible column": table("id,who,score,species", IDS, NAMES, np.arange(6) / 4, KINDS),
    "the ids that fit": table("id,name,label", NAMES, IDS, KINDS),
    "one-hot": table("id,dog,cat", IDS, IS_DOG, [1 - dog for dog in IS_DOG]),
    "features before the class": table("", IDS, *np.transpose(X), KINDS, separator="\t"),
    "listed features": table("node_id\tfeature\tlabel", IDS, ["0,1,1"] * 6, KINDS, separator="\t"),
    "ids as floats": table("id,label", map(float, IDS), KINDS),
    "one column": table("", KINDS),
    "one column with a name": table("label", KINDS),
}


@pytest.mark.parametrize("form", LABEL_TABLES)
def test_the_labels_are_found(form, read):
    assert classes_of(read(RING, labels=LABEL_TABLES[form])) == KINDS


@pytest.mark.parametrize(
    ("text", "options", "classes"),
    [
        (table("id,label,class", IDS, "ababab", KINDS), {"label_column": "class"}, KINDS),
        (table("id,sex,species", IDS, "fmfmfm", KINDS), {"label_column": "Species"}, KINDS),
        (table("", IDS, *np.transpose(X), IS_DOG), {"label_column": -1}, list(map(str, IS_DOG))),
        (table("Id,Label", IDS, NAMES), {"label_column": "Label"}, NAMES),
        (table("id,kind,new_id", range(70, 76), KINDS, IDS), {"id_column": "new_id"}, KINDS),
        (table("", ["Big cat", "Old dog"] * 3), {"no_ids": "labels"}, ["Big cat", "Old dog"] * 3),
        (table("species", KINDS), {"header": "labels"}, KINDS),
    ],
)
def test_doubtful_labels_are_refused_and_the_named_flag_settles_them(text, options, classes, read):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        read(RING, labels=text)
    assert classes_of(read(RING, labels=text, **options)) == classes


def test_ids_may_look_like_fractions(read):
    data = read("704.01 704.10\n704.10 704.2\n", labels="704.10 cat\n704.01 dog\n")
    assert classes_of(data) == [None, "dog", "cat"]


def test_minus_one_is_a_class_only_beside_plus_one(read):
    signs = [2 * dog - 1 for dog in IS_DOG]
    for data in (read(RING, labels=table("id,label", IDS, signs)), load(features=X, labels=signs)):
        assert data.labels.tolist() == IS_DOG and "-1 was read as a class" in data.notes[0]
    assert load(features=X, labels=[-1, 0, 1] * 2).labels.tolist() == [-1, 0, 1] * 2


def test_a_quantity_is_no_class_but_a_target(read):
    text = table("id,label", range(5), [-1, 0.25, 1.5, "", 3.75])
    with pytest.raises(InputError, match=r"a quantity, not classes.*regression"):
        read(RING, labels=text)
    data = read(RING, labels=text, task="regression")
    np.testing.assert_array_equal(data.labels, np.c_[[-1, 0.25, 1.5, np.nan, 3.75, np.nan]])
    assert data.class_names == ("label",)


def test_several_labels_come_from_columns_or_from_lists(read):
    expected = [[1, 1], [0, 1], [-1, -1]]
    for text in ("id,a,b\n0,1,1\n1,0,1\n", "id,genres\n0,a|b\n1,b\n2,\n"):
        data = read("0 1\n1 2\n", labels=text, task="multilabel")
        assert (data.labels.tolist(), data.class_names) == (expected, ("a", "b"))
    data = read(features="id,a,x,b\n0,1,7,1\n1,0,8,1\n", label_column="a,b", task="multilabel")
    assert (data.labels.tolist(), data.features.tolist()) == (expected[:2], [[7], [8]])
    with pytest.raises(InputError, match="does not suit the task"):
        load("synthetic", task="regression")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("", IDS, *np.transpose(X), KINDS, separator="\t"), {}),
        (table("", IDS, *np.transpose(X), IS_DOG, separator="\t"), {"label_column": "last"}),
        (table("id,a,label,b,c", IDS, np.transpose(X)[0], IS_DOG, *np.transpose(X)[1:]), {}),
        (table("a,b,c,kind", *np.transpose(X), KINDS), {"no_ids": True, "label_column": "kind"}),
        (table("id;x;label", IDS, [str(row) for row in X], IS_DOG, separator=";"), {}),
        (table("id\tfeature(feature_amount:2)\tlabel", IDS,
               ["2", "0,2", "1,2", "0,1", "2,1,0", ""], IS_DOG, separator="\t"), {}),
    ],
)  # fmt: skip
def test_the_labels_of_one_table_are_never_among_its_features(text, options, read):
    data = read(RING, nodes=text, **options)
    assert (data.features.tolist(), data.labels.tolist()) == (X, IS_DOG)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("0.5\t1\n-2.5\t3\n", ["0", "1"]),
        ("x,y\n0.5,1\n-2.5,3\n", ["0", "1"]),
        ("0,1\n0.5,1\n-2.5,3\n", ["0", "1"]),
        ("gene,0,1\ng7,0.5,1\ng8,-2.5,3\n", ["g7", "g8"]),
        ("id,x,y\n7.0,0.5,1\n8.0,-2.5,3\n", ["7", "8"]),
        ("2 2\nthe 0.5 1\n# -2.5 3\n", ["the", "#"]),
        ("the 0.5 1\n% -2.5 3\n", ["the", "%"]),
        ('the 0.5 1\n" -2.5 3\n', ["the", '"']),
        ("a 0.5 1\n# the rest\nb -2.5 3\n", ["a", "b"]),
        ('"x" "y"\n"a" 0.5 1\n"b" -2.5 3\n', ["a", "b"]),
        ("a\t0.5\t1\tcat\nb\t-2.5\t3\tdog\n", ["a", "b"]),
    ],
)
def test_the_features_are_found(text, ids, read):
    data = read(features=text)
    assert (data.node_ids.tolist(), data.features.tolist()) == (ids, [[0.5, 1], [-2.5, 3]])


GENES = [f"g{number}" for number in range(6)]


@pytest.mark.parametrize(
    ("header", "ids", "num_nodes", "note"),
    [
        ("gene,0", GENES, 6, "read as the header"),
        ("My genes\ngene,0", GENES, 6, "Line 2 ('gene,0') was read as the header"),
        ("gene,0", NAMES, 7, "give --header labels"),
        ("", NAMES, 6, ""),
        ("", ["root", *GENES[1:]], 6, ""),
    ],
)
def test_a_saved_series_of_numbered_labels_is_told_from_a_row(header, ids, num_nodes, note, read):
    edges = table("source,target", ids[:-1], ids[1:])
    data = read(edges, labels=table(header, ids, [0, 1] * 3))
    assert data.num_nodes == num_nodes
    assert note in " ".join(data.notes) if note else not data.notes


def test_a_first_row_of_features_that_counts_up_stays_a_node_with_a_note(read):
    values = np.arange(5) + 0.5
    data = read(features=table("", NAMES, [0, *values], [1, *-values]))
    assert data.node_ids.tolist() == NAMES and "give --header features" in data.notes[0]


@pytest.mark.parametrize("start", [0, 1])
def test_whole_numbers_after_an_unnamed_index_are_pointed_out_as_possible_ids(start, read):
    index, shuffled, values = range(start, start + 6), [3, 1, 5, 0, 2, 4], np.arange(6) / 2
    text = table(",gene,x", index, shuffled, values)
    (note,) = read(features=text).notes
    assert "only counts the rows" in note and "--id-column gene" in note

    data = read(RING, features=text, id_column="gene")
    assert data.feature_names == ("x",) and not data.notes
    assert data.features[np.argsort(data.node_ids), 0].tolist() == [1.5, 0.5, 2, 0, 2.5, 1]
    assert not read(features=table(",age,x", index, [3, 3, 5, 0, 2, 4], values)).notes
    assert not read(features=table(",rank,x", GENES, shuffled, values)).notes


def test_listed_features_leave_their_label_out(read):
    data = read(features="node_id\tfeature\tlabel\n0\t1,0,1\t4\n1\t0,0,1\t2\n")
    assert data.features.tolist() == [[1, 0, 1], [0, 0, 1]]


def test_categories_and_gaps_are_coded_alike_in_new_files(read):
    text = "id,age,town,day\na,30,Oslo,2020-01-01\nb,NA,Rome,2020-01-02\nc,50,Oslo,\nd,90,,\n"
    with pytest.raises(InputError, match=r"Line 3, column 'age'.*--fill-median"):
        read(features=text)
    data = read(features=text, one_hot=True, fill_median=True, ignore_columns="day")
    assert data.feature_names == ("age", "town=Oslo", "town=Rome")
    assert data.features.tolist() == [[30, 1, 0], [50, 0, 1], [50, 1, 0], [90, 0, 0]]

    coding = json.loads(json.dumps(data.feature_coding))
    new = read(features="town,id,age\nRome,e,\nLima,f,1\n", feature_coding=coding)
    assert new.feature_names == data.feature_names
    assert new.features.tolist() == [[50, 0, 1], [1, 0, 0]] and "'Lima'" in new.notes[-1]
    filled = load(features=[[1.0], [np.nan], [4.0]], fill_median=True)
    assert filled.features.tolist() == [[1], [2.5], [4]]


def test_ids_name_the_rows_of_a_matrix(tmp_path):
    (tmp_path / "ids.txt").write_text("id\nc\na b\n")
    edges = pd.DataFrame({"source": ["a b"], "target": ["c"]})
    data = load(edges, features=[[1], [2]], ids=tmp_path / "ids.txt")
    assert dict(zip(data.node_ids, data.features[:, 0], strict=True)) == {"c": 1, "a b": 2}
    assert data.files == (tmp_path / "ids.txt",)
    assert edges_of(load(np.eye(3, k=1), ids=[1, 2, 3])) == "1>2 2>3"
    with pytest.raises(InputError, match=r"2 ids, but .* 3 rows"):
        load(features=np.eye(3), ids=["a", "b"])


def test_ids_that_are_off_by_one_are_pointed_out(read, tmp_path):
    assert "off by one" in read(RING, labels=table("id,label", range(1, 7), KINDS)).notes[0]
    assert "off by one" not in str(read(RING, labels=table("id,label", range(1, 6), "aabab")).notes)
    with pytest.raises(InputError, match="off by one"):
        read(RING, features=table("id,x", range(1, 7), IDS))
    (tmp_path / "a.mtx").write_text(
        "%%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 2\n"
    )
    assert "off by one" in load(tmp_path / "a.mtx", labels={1: "cat", 2: "dog"}).notes[0]


def test_a_load_says_how_it_read_each_file(read, tmp_path):
    data = read(
        "Roads\nyear;to;from;weight\n1990;b;a;2\n",
        features="id,town,x,y\na,Oslo,1,2\nb,Rome,3,4\n",
        labels="a\tcat\nb\tdog\n",
    )
    assert data.readings == (
        "source.csv: 2 nodes, 1 stored edge; edges from column 'from' to column 'to'; weights in "
        "column 'weight'; skipped column 'year'; UTF-8 text with semicolons; header on line 2.",
        "features.csv: 2 rows, 2 features; ids in column 'id'; features in columns 'x', 'y'; "
        "skipped column 'town'; UTF-8 text with commas; header on line 1.",
        "labels.csv: 2 rows, 2 classes; ids in column 1; labels in column 2; "
        "UTF-8 text with tabs; no header.",
    )
    assert set(data.files) == set(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edge_columns": "1"}, "two columns"),
        ({"edge_columns": (0, 1)}, "no such column.*from 1 to 2"),
        ({"label_column": "lable"}, "no such column. The columns are 'id', 'label'"),
        ({"id_column": "key"}, "--id-column names 'key'"),
        ({"no_header": "edges.csv"}, "put the flag after it"),
        ({"header": True, "no_header": "edges"}, "Both"),
        ({"graph_format": "graphlm"}, "Did you mean 'graphml'"),
        ({"ids": ["a"]}, "ids of their own"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message, read):
    with pytest.raises(InputError, match=message):
        read(RING, labels=table("id,label", IDS, KINDS), **options)


def test_every_option_is_documented_and_its_empty_value_changes_nothing(read):
    for option in OPTIONS:
        assert re.search(rf"^ +{option.name}: ", load.__doc__, re.MULTILINE)
    data = read(RING, labels=table("id,label", IDS, KINDS), **{o.name: o.type() for o in OPTIONS})
    assert classes_of(data) == KINDS


@pytest.mark.parametrize(("name", "folder"), [("texas", "texas"), ("actor", "film")])
def test_geom_gcns_own_files_are_the_dataset_by_name(name, folder, shared, benchmark_data):
    raw = shared / "data/raw/geom-gcn/new_data" / folder
    nodes = raw / "out1_node_feature_label.txt"
    own, named = load(raw / "out1_graph_edges.txt", features=nodes, labels=nodes), load(name)
    order = own.node_ids.astype(int).argsort()
    assert set(edges_of(own).split()) == set(edges_of(named).split())
    np.testing.assert_array_equal(own.features[order], named.features.toarray())
    np.testing.assert_array_equal(own.labels[order], named.labels)


def test_the_linqs_files_measure_as_the_dataset_by_name(shared, benchmark_data):
    nodes = shared / "data/raw/linqs/cora/cora.content.gz"
    own = load(nodes.with_name("cora.cites"), features=nodes, labels=nodes)
    named = load("cora_linqs")
    assert own.features.shape == named.features.shape
    for measure, part in (
        (lidjax.adjusted_homophily, "labels"),
        (lidjax.feature_smoothness, "features"),
    ):
        values = [float(measure(data.graph, getattr(data, part))) for data in (own, named)]
        assert values[0] == pytest.approx(values[1], rel=1e-5)
