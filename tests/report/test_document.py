import math
import subprocess
import sys

import pytest

from lidjax.report.document import Table, as_text, number, share, shortened


def test_text_is_flush_left_and_numbers_flush_right_by_the_width_on_screen():
    table = Table(["Name", "Score"], [["图表", "8.0 ± 0.1"], ["e\u0301", "–"]], "A caption.")
    assert as_text(table).split("\n") == [
        "Name      Score",
        "----  ---------",
        "图表  8.0 ± 0.1",
        "e\u0301             –",
        "",
        "A caption.",
    ]


def test_control_characters_are_spelt_out():
    text = as_text(Table(["a\rb"], [["\x1b[2J\n\x9b\u202e\udc80"]], "\x07"))
    assert all(line.isprintable() for line in text.split("\n"))
    assert r"\x1b[2J\n\x9b\u202e\udc80" in text


def test_shortened_text_keeps_both_ends():
    assert shortened("abcdefgh", 8) == "abcdefgh"
    assert shortened("abcdefghi", 8) == "abcd…ghi"


@pytest.mark.parametrize(
    ("value", "text"),
    [(3.8999, "3.90"), (0.006710, "0.00671"), (99.97, "100"), (12345.6, "12,346"), (math.nan, "–")],
)
def test_numbers_have_three_significant_digits(value, text):
    assert number(value) == text


def test_a_share_is_never_rounded_to_all_or_none():
    shares = [share(part, 10**6) for part in (0, 1, 250_000, 10**6 - 1, 10**6)]
    assert shares == ["0%", "0.1%", "25.0%", "99.9%", "100%"]


def test_a_terminal_table_loads_no_slow_library():
    script = """
import sys
from lidjax.report import document, measurement, page, spreadsheet, training
row = dict(dataset="d", model="m", status="ok", val_accuracy=0.5, curves={"loss": [1.0]})
sections = training.training_sections([row, row], swept=[], score="accuracy")
document.as_text(sections[0].blocks[0])
print([name for name in ("matplotlib", "jinja2", "scipy.stats", "flax") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
