"""The manual is true to the code."""

import re
from pathlib import Path

import pytest

import lidjax
from lidjax import models, training

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_the_manual_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {"__name__": __name__})


def test_the_manual_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in (*lidjax.__all__, *models.__all__, *training.__all__):
        assert re.search(rf"`{name}\b", reference), name
