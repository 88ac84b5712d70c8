"""A split that the user gives: in a column, in files of its own, or as arrays."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import lidjax
from lidjax import InputError

IDS = ["ann", "bob", "cy", "New York", "007", "7"]
PARTS = ["train", "val", "test", "train", "test", ""]
MASKS = {part: np.array(PARTS) == part for part in ("train", "val", "test")}
NODES = pd.DataFrame({"id": IDS, "x": np.arange(6.0)})
THREE_FILES = "train.csv,val.csv,test.csv"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parts_of(features=NODES, **options):
    [split] = lidjax.load(features=features, **options).splits
    return np.select([split.train, split.val, split.test], list(MASKS), "").tolist()


def write_ids(write=lambda ids, name: ids.to_csv(name, index=False), ids=IDS):
    for part, mask in MASKS.items():
        write(pd.Series(ids, name="id")[mask][::-1], f"{part}.csv")


@pytest.mark.parametrize(
    "write",
    [
        lambda ids, name: ids.to_csv(name, index=False),
        lambda ids, name: ids.to_csv(name, index=False, header=False),
        lambda ids, name: Path(name).write_text("".join(f"{cell},\n" for cell in ["id", *ids])),
        lambda ids, name: ids.rename("paper_id").to_csv(name, index=False),
        lambda ids, name: ids.reset_index(drop=True).to_csv(name),
        lambda ids, name: ids.to_frame().assign(label="a").to_csv(name, index=False),
    ],
)
def test_three_files_list_the_ids_of_the_parts(write):
    write_ids(write)
    assert parts_of(split_files=THREE_FILES) == PARTS


def test_a_node_in_no_part_is_not_taken_for_a_header():
    rows = pd.DataFrame({"split": PARTS, "id": IDS[::-1]})
    rows.to_csv("split.csv", index=False)
    assert parts_of(split_files="split.csv") == PARTS[::-1]


def test_numbers_in_files_are_ids_and_not_rows():
    ids = [5, 4, 3, 2, 1, 0]
    write_ids(lambda ids, name: np.savetxt(name, ids), ids)
    paths = [Path(name) for name in THREE_FILES.split(",")]
    assert parts_of(NODES.assign(id=ids), split_files=paths) == PARTS


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"set": ["Training", "VALID", "Test", "train", "testing", "unused"]}, None),
        ({"fold": [0, 1, 2, 0, 2, -1]}, None),
        ({f"{part}_mask": mask for part, mask in reversed(MASKS.items())}, None),
        ({"old": PARTS[::-1], "new": PARTS}, "new"),
        (dict(zip("abc", MASKS.values(), strict=True)), "a,b,c"),
    ],
)
def test_a_table_of_its_own_gives_what_the_same_columns_give_among_the_features(columns, named):
    pd.DataFrame({"id": IDS, **columns})[::-1].to_csv("split.csv", index=False)
    assert parts_of(split_files="split.csv", split_column=named) == PARTS
    named = named or ",".join(sorted(columns, key=lambda name: "rae".find(name[1])))
    assert parts_of(NODES.assign(**columns), split_column=named) == PARTS


def test_the_split_reaches_a_measurement_and_replaces_the_one_in_the_table():
    write_ids()
    nodes = NODES.assign(split=PARTS[::-1])
    data = lidjax.measure(features=nodes, split_files=THREE_FILES, k=2).dataset
    assert [split.test.tolist() for split in data.splits] == [MASKS["test"].tolist()]
    assert "2 training, 1 validation and 2 test nodes; 1 node in no part" in data.readings[-1]
    assert data.feature_names == ("x",) and Path("val.csv").resolve() in data.files


def test_a_part_from_python_is_a_mask_or_row_numbers_or_ids():
    mixed = {"train": MASKS["train"], "valid": jnp.array([1]), "test": ["007", "cy"]}
    assert parts_of(split=mixed) == PARTS
    assert parts_of(split=lidjax.Split(*map(np.flatnonzero, MASKS.values()))) == PARTS


def test_a_part_may_be_a_torch_tensor():
    torch = pytest.importorskip("torch")
    train, val, test = map(torch.tensor, MASKS.values())
    assert parts_of(split=(train, val.nonzero()[:, 0], test)) == PARTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bob\nann\n", "Node 'ann' is in two parts of the split, train and val"),
        ("bobb\nbob\n", "val.csv: The data has no node 'bobb'"),
        ("id\n", "No node is in val"),
    ],
)
def test_a_faulty_file_of_ids_is_refused_by_name(text, message):
    write_ids()
    Path("val.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        parts_of(split_files=THREE_FILES)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"part": [*PARTS[:5], "trian"]}, "has 'trian' in column 'part'"),
        ({"part": [0, 1, 2, 0, 2, 3]}, "has '3' in column 'part'"),
        (MASKS | {"test": [0, 0, 1, 0, 1, 2]}, "has '2' in column 'test'"),
        (MASKS | {"test": [0, 1, 1, 0, 1, 0]}, "Node 'bob' is in two parts of the split, val and"),
    ],
)
def test_a_faulty_column_is_refused_by_name(columns, message):
    with pytest.raises(InputError, match=message):
        parts_of(NODES.assign(**columns), split_column=list(columns))


def test_a_faulty_column_that_nobody_asked_for_gets_a_note():
    data = lidjax.load(features=NODES.assign(part=[*PARTS[:5], "trian"]))
    assert not data.splits and any("'trian'" in note for note in data.notes)


def test_an_unknown_id_in_a_table_is_refused_even_if_it_is_in_no_part():
    pd.DataFrame({"id": [*IDS[:5], "dee"], "split": PARTS}).to_csv("split.csv", index=False)
    with pytest.raises(InputError, match="no node 'dee'"):
        parts_of(split_files="split.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": ([0], [1], [6])}, "but lists 6"),
        ({"split": ([0], [1], [-1])}, "but lists -1"),
        ({"split": ([0], [1], [True, False])}, r"bool of shape \(2,\)"),
        ({"split": ([0], [1])}, "train, val and test"),
        ({"split": ([0], [1], [2]), "split_column": "x"}, "only one"),
        ({"split_files": "a.csv,b.csv"}, "three files"),
        ({"split_files": THREE_FILES}, "train.csv: There is no such file"),
    ],
)
def test_other_faults_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        parts_of(**options)
