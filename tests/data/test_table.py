import csv
import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest

from lidjax.data.load import load
from lidjax.errors import InputError

TABLES = {
    "edges": [("source", "target"), ("Zoë", "007"), ("007", "7"), ("7", "7"), ("NA", "Zoë")],
    "features": [
        ("id", "height", "mass"),
        ("7", 100000000.25, -1.5),
        ("Zoë", 0.125, 2e-7),
        ("lone", 0.0, 0.0),
        ("007", 3.0, 4.0),
        ("NA", 5.0, 6.0),
    ],
    "labels": [("id", "label"), ("007", "b"), ("Zoë", "a"), ("7", "b"), ("lone", "-1")],
}


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def comma(cell):
    return str(cell).replace(".", ",") if isinstance(cell, float) else cell


SAVED_FORMS = {
    "clean": written,
    "no header": lambda rows: written(rows[1:]),
    "semicolons": lambda rows: written([map(comma, row) for row in rows], delimiter=";"),
    "quoted decimal commas": lambda rows: written([map(comma, row) for row in rows]),
    "tabs": lambda rows: written(rows, delimiter="\t"),
    "whitespace": lambda rows: (
        "# It's, a comment\n" + written(rows, delimiter="|").replace("|", " \t ")
    ),
    "byte-order mark": lambda rows: "\ufeff" + written(rows),
    "Windows-1252": lambda rows: written(rows).encode("cp1252"),
    "UTF-16": lambda rows: written(rows, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "pasted from a page": lambda rows: f"```csv\n{written(rows)}```\n".replace(",", ",\xa0"),
    "CRLF": lambda rows: written(rows, lineterminator="\r\n"),
    "quoted": lambda rows: written(rows, quoting=csv.QUOTE_ALL),
    "blank rows": lambda rows: "\n" + written(rows).replace("\n", "\n\n,\n  \n"),
    "title": lambda rows: "My data, as of May 3\nRows:,7\n\n" + written(rows),
    "upper-case header": lambda rows: written([[name.upper() for name in rows[0]], *rows[1:]]),
    "spaces": lambda rows: written(rows, quoting=csv.QUOTE_NONNUMERIC).replace(",", " , "),
    "split accents": lambda rows: unicodedata.normalize("NFD", written(rows)),
    "empty last column": lambda rows: written(rows).replace("\n", ",\n"),
    "reversed columns": lambda rows: written([(*row[1:], row[0]) for row in rows]),
    "pandas index": lambda rows: pd.DataFrame(rows[1:], columns=rows[0]).to_csv(),
}


def save(folder, suffix=".csv", **texts):
    paths = {name: folder / f"{name}{suffix}" for name in texts}
    for name, text in texts.items():
        pack = gzip.compress if suffix.endswith(".gz") else bytes
        paths[name].write_bytes(pack(text if isinstance(text, bytes) else text.encode()))
    return paths


def load_texts(folder, suffix=".csv", **texts):
    paths = save(folder, suffix, **texts)
    return load(paths.pop("edges", None), **paths)


def edges_of(dataset):
    ids = dataset.node_ids
    return list(zip(ids[dataset.graph.senders], ids[dataset.graph.receivers], strict=True))


def labels_of(dataset):
    pairs = zip(dataset.node_ids, dataset.labels, strict=True)
    return {node: dataset.class_names[label] for node, label in pairs if label >= 0}


def assert_is_the_example(dataset):
    assert edges_of(dataset) == TABLES["edges"][1:]
    rows = [(node, *row) for node, row in zip(dataset.node_ids, dataset.features, strict=True)]
    assert rows == TABLES["features"][1:]
    assert labels_of(dataset) == {"007": "b", "Zoë": "a", "7": "b"}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_gives_the_same_dataset(form, tmp_path):
    texts = {name: SAVED_FORMS[form](rows) for name, rows in TABLES.items()}
    assert_is_the_example(load_texts(tmp_path, **texts))


def test_gzip_parquet_and_frames_give_the_same_dataset(tmp_path):
    texts = {name: written(rows) for name, rows in TABLES.items()}
    assert_is_the_example(load_texts(tmp_path, ".CSV.gz", **texts))
    edges, x, y = (pd.DataFrame(rows[1:], columns=rows[0]) for rows in TABLES.values())
    assert_is_the_example(load(edges, features=x.set_index("id"), labels=y.set_index("id").label))
    x = pd.DataFrame({"id": x.id, "embedding": list(x[["height", "mass"]].to_numpy())})
    frames = {"edges": edges, "features": x, "labels": y.set_index("id")}
    paths = save(tmp_path, ".parquet", **{k: frame.to_parquet() for k, frame in frames.items()})
    assert_is_the_example(load(paths.pop("edges"), **paths))


def test_cora_survives_shuffled_files_with_text_ids(benchmark_data, tmp_path):
    cora, rng = load("cora"), np.random.default_rng(0)
    ids = np.array([f"é{n:05}" for n in rng.permutation(cora.num_nodes)])
    x = cora.features.toarray()
    edges = np.c_[ids[cora.graph.senders], ids[cora.graph.receivers]]
    rows = [
        f"{i};{';'.join(row)}\r\n"
        for i, row in zip(ids, np.array(["0", "0,5"])[x.astype(int)].tolist(), strict=True)
    ]
    dataset = load_texts(
        tmp_path,
        edges=written(rng.permutation(edges)),
        features="".join(rows[i] for i in rng.permutation(len(rows))),
        labels=written([("Paper", "Topic"), *rng.permutation(np.c_[ids, cora.labels])]),
    )
    assert sorted(edges_of(dataset)) == sorted(map(tuple, edges))
    assert labels_of(dataset) == dict(zip(ids, map(str, cora.labels), strict=True))
    np.testing.assert_array_equal(
        2 * dataset.features[dataset.node_ids.argsort()], x[ids.argsort()]
    )


@pytest.mark.parametrize(
    ("text", "edges", "note"),
    [
        ("0 1\n1 2\n", "0>1 1>2", None),
        ("a,b\nb,c\n", "a>b b>c", None),
        ("p1,p2\np3,p4\n", "p1>p2 p3>p4", None),
        ("FromNodeId\tToNodeId\na b\tc\n", "a b>c", None),
        ("protein1 protein2\nA B\n", "A>B", None),
        ('"#a",b#c\nb#c,"x,y"\n', "#a>b#c b#c>x,y", None),
        ("node1,node2\nnode2,node3\n", "node1>node2 node2>node3", "as a row"),
        (",0,1\n0,5,6\n1,6,7\n", "5>6 6>7", "Ignored: column 1"),
        ("user,item\n1,2\n", "1>2", "as the header"),
        ("% sym\n#Two words\n1 2\n# end\n", "1>2", "Comment lines were skipped: 3"),
        ("weight,to,from\n0.5,a,b\n", "b>a", "have weights"),
        ("0 1 {}\n1 2 {'w': 3, 'c': 4}\n", "0>1 1>2", "Ignored: columns 'w', 'c'"),
        ("Flights\nsource,target\na,b\n", "a>b", "'Flights') was skipped as a title"),
    ],
)
def test_edge_lists_are_read_and_assumptions_are_noted(text, edges, note, tmp_path):
    dataset = load_texts(tmp_path, edges=text)
    assert " ".join(map(">".join, edges_of(dataset))) == edges
    assert note in " ".join(dataset.notes) if note else dataset.notes == ()
    assert (dataset.name, dataset.features, dataset.labels) == ("edges.csv", None, None)


@pytest.mark.parametrize(
    "text",
    [
        ",0,1\na,1,2\n",
        "id,0,1\na,1,2\n",
        "gene,x,y\na,1,2\n",
        "a,1,2\n",
        "a;+1;2,0\n",
        "a,True,2e0",
    ],
)
def test_features_load_alone_under_any_header(text, tmp_path):
    dataset = load_texts(tmp_path, features=text)
    assert (dataset.node_ids.tolist(), dataset.features.tolist()) == (["a"], [[1, 2]])
    assert dataset.graph is None


def test_a_column_of_words_is_left_out_of_the_features_with_a_note(tmp_path):
    dataset = load_texts(tmp_path, features="id,town,x,label\na,Oslo,1,0\nb,,2,1\n")
    assert dataset.features.tolist() == [[1, 0], [2, 1]]
    assert "words: column 'town'" in dataset.notes[0] and "'label' is a feature" in dataset.notes[1]


def test_a_saved_series_is_a_label_table(tmp_path):
    dataset = load_texts(tmp_path, edges="0,1\n", labels=pd.Series([1, 0]).to_csv())
    assert labels_of(dataset) == {"0": "1", "1": "0"}


def test_nodes_are_the_union_and_whole_numbers_keep_their_order(tmp_path):
    dataset = load_texts(tmp_path, edges="10,9\n9,2\n", labels="id,label\n9,10\nz,9\n2,\n")
    assert dataset.node_ids.tolist() == ["2", "9", "10", "z"]
    assert (dataset.labels.tolist(), dataset.class_names) == ([-1, 1, -1, 0], ("9", "10"))
    assert "no edges: 1, such as 'z'" in dataset.notes[0] and "no label: 1" in dataset.notes[1]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("edges", "", "empty"),
        ("edges", "# nothing\n\n", "only blank lines"),
        ("edges", "source,target\n", "no row"),
        ("edges", "1,2\n\n3,4\n5", "Line 4 .*cut off"),
        ("edges", "1,2,9\n3,4,9\n5,6", "Line 3 .*cut off"),
        ("edges", "1,2\n3,4,5\n6,7\n", "Line 2 .*has 3"),
        ("edges", '1,2\n3,"4\n5,6\n', "Line 2 .*quote"),
        ("edges", '1,2\n3,"4\n5,6"\n', "Line 2.*several lines"),
        ("edges", "1,2\n,4\n", "Line 2 has no id"),
        ("edges", ",1\n1,2\n", "Line 1 has no id"),
        ("edges", "#REF!,1\n1,2\n", "Line 1 has no id"),
        ("edges", "ann,bob\ncy,di\n", "Line 1 .*header or a row"),
        ("edges", "source,target\n1,2\nsource,target\n", "Line 3 repeats the header"),
        ("edges", "1,2\nsource,target\n3,4\n", "Line 2 .*looks like a header"),
        ("edges", "source,target\n#jax,python\n1,2\n", "Line 2 .*row or a comment"),
        ("edges", b"\x81,b\nb,c", "not text in UTF-8"),
        ("edges", "a,b\nb,c".encode("utf-16-le"), "not text"),
        ("features", "id,x\na,1\nb,2\na,3\n", "Line 4 repeats the id 'a' of line 2"),
        ("features", "id,x,y\na,1,2\nb,,3\n", "Line 3, column 'x' is empty"),
        ("features", "id,x\na,tall\nb,2\n", "Line 2, column 'x' has 'tall'"),
        ("features", "a,NA\nb,2\n", "Line 1, column 2 has 'NA'"),
        ("features", "id,x\na,1\nb,inf\n", "Line 3.*finite"),
        ("features", 'id,x\na,"1,234"\nb,2\n', "Line 2.*decimals or thousands"),
        ("features", "id;x\na;2\nb;1.234\n", "Line 3.*decimals or thousands"),
        ("features", "id;x;y\na;1,5;2.5\n", "column 'y'.*at odds"),
        ("features", "id,x\na,0,5\n", "Line 2 .*has 3"),
        ("features", "id,x\na,1\nb,2\nTotal,3\n", "Line 4 is the total"),
        ("features", "a 0,5\nb 1,5\n", "spaces or by commas"),
        ("features", "1,5\n1,6\n", "repeats the id.*--no-ids"),
    ],
)
def test_bad_tables_get_the_file_the_line_and_the_cause(name, text, message, tmp_path):
    with pytest.raises(InputError, match=rf"{name}\.csv: .*{message}"):
        load_texts(tmp_path, **{name: text})


def test_a_node_without_features_is_named(tmp_path):
    with pytest.raises(InputError, match=r"features\.csv: Node '007' of .*edges\.csv has no feat"):
        load_texts(tmp_path, edges="7,007\n", features="7,0.5\n")


def test_a_cut_off_gzip_file_is_refused(tmp_path):
    (tmp_path / "e.gz").write_bytes(gzip.compress(b"1 2\n" * 100)[:-9])
    with pytest.raises(InputError, match="cut off"):
        load(tmp_path / "e.gz")
