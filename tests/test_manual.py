"""The manual and the docstrings are true to the code."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import lidjax

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC_MODULES = ("lidjax", "lidjax.models", "lidjax.training", "lidjax.sklearn")
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(importlib.import_module, PUBLIC_MODULES)
    for name in module.__all__
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def takes_arguments(item):
    is_error = inspect.isclass(item) and issubclass(item, Exception)
    return not is_error and bool(inspect.signature(item).parameters)


def numbers_in(text):
    return [float(number) for number in re.findall(r"\d+\.?\d*", text.replace(",", ""))]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_the_manual_run(page):
    exec(compile("\n".join(examples(page)), page.name, "exec"), {"__name__": __name__})


@pytest.mark.parametrize(
    ("page", "dataset"), [("README.md", "synthetic"), ("docs/measuring.md", "cora")]
)
def test_a_table_in_the_manual_is_what_measure_prints(page, dataset, request):
    if dataset != "synthetic":
        request.getfixturevalue("benchmark_data")
    text = (ROOT / page).read_text(encoding="utf-8")
    shown, printed = text.split("```text\n")[1].split("```")[0], str(lidjax.measure(dataset))
    assert re.findall("[A-Za-z]+", shown) == re.findall("[A-Za-z]+", printed)
    assert numbers_in(shown) == pytest.approx(numbers_in(printed), rel=0.01)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_describes_its_arguments_and_has_an_example(name):
    docstring = inspect.cleandoc(PUBLIC[name].__doc__ or "")
    assert ">>> " in docstring
    if takes_arguments(PUBLIC[name]):
        assert re.search("^(Args|Attributes):$", docstring, re.MULTILINE)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_of_a_docstring_give_what_they_show(name):
    """Each runs in an empty namespace, so it must have its own imports. Methods count too."""
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        assert runner.run(test).failed == 0


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_a_public_module_has_an_api_page(module):
    pages = [page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md")]
    assert any(f"<!-- api {module} -->" in page for page in pages)
