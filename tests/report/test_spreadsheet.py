import csv
import math

import numpy as np
import pandas as pd
import pytest

from lidjax.report.spreadsheet import write_csv


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(rows):
        write_csv(tmp_path / "out.csv", rows)
        with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as stream:
            return list(csv.DictReader(stream))

    return round_trip


def test_columns_come_as_first_seen_and_gaps_are_empty(tmp_path):
    rows = [{"b": 1, "a": None}, {"c.d": True, "a": math.nan, "b": "007"}, {"a": np.float32("nan")}]
    write_csv(tmp_path / "out.csv", rows)
    assert (tmp_path / "out.csv").read_bytes() == b'b,a,c.d\n1,,\n"007",,True\n,,\n'


def test_a_row_of_one_empty_cell_is_kept(round_trip):
    assert round_trip([{"a": None}, {"a": 1}]) == [{"a": ""}, {"a": "1"}]


def test_numbers_keep_every_digit(round_trip):
    values = [0.1 + 0.2, -1e-300, 2**70, np.float32(1 / 3), np.float64(-2.5), np.array(1 / 7)]
    read = [row["x"] for row in round_trip([{"x": value} for value in values])]
    kinds = [float, float, int, np.float32, float, float]
    assert [kind(text) for kind, text in zip(kinds, read, strict=True)] == values


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1"])
def test_a_formula_is_disarmed_in_a_cell_and_in_the_header(text, round_trip):
    assert round_trip([{text: text}]) == [{f"'{text}": f"'{text}"}]


def test_ordinary_text_is_read_back_unchanged(round_trip, tmp_path):
    ids = ["007", "-5", "1e5", "Zoë", "北京", 'a "b", c', "two\nlines", "O'Neil", "a=b"]
    assert [row["id"] for row in round_trip([{"id": text} for text in ids])] == ids
    assert pd.read_csv(tmp_path / "out.csv")["id"].tolist() == ids
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")  # For Excel.
