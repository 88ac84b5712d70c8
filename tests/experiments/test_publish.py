import json
import re
import shutil
from pathlib import Path

import pytest

from lidjax.experiments.studies import publish
from lidjax.experiments.studies.lab import is_missing

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *DOCS.glob("*.md")]}
RELEASED_FOLDER = Path(__file__).parent / "stored" / "format-1"


@pytest.fixture(scope="module")
def results():
    return publish.load_results(DOCS / "results")


def test_the_manual_follows_from_the_stored_results(results):
    for path, text in PAGES.items():
        filled, figures = publish.fill_markers(text, results)
        assert filled == text, f"Run: python -m {publish.__name__} docs/{path.name}"
        for figure in figures:
            assert (DOCS / "figures" / f"{figure.name}.svg").is_file()


def test_the_stored_results_are_complete_and_all_in_use(results):
    assert set(results) == {path.stem for path in (DOCS / "results").iterdir()}
    for study, result in results.items():
        assert set(result.lab.rows) == set(result.lab.jobs), study
        assert not any(map(is_missing, result.lab.rows.values())), study


def test_every_figure_is_shown_on_some_page():
    shown = set(re.findall(r"figures/([\w.-]+)", " ".join(PAGES.values())))
    assert {path.name for path in (DOCS / "figures").iterdir()} <= shown


def test_a_work_folder_fills_the_markers_and_leaves_the_prose(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before.\n\n<!-- table lid: verdicts -->\nstale\n<!-- end -->\n\nAfter.\n")
    assert publish.main([str(page), str(RELEASED_FOLDER), "--report", str(tmp_path / "all")]) == 0

    text = page.read_text("utf-8")
    assert text.startswith("Before.\n\n<!-- table lid: verdicts -->\n\n| Claim |")
    assert text.endswith("<!-- end -->\n\nAfter.\n")
    assert "SLID to 0.5 (published) | holds |" in text
    assert "stale" not in text
    assert "an ablation" in (tmp_path / "all" / "report.html").read_text("utf-8")

    assert publish.main([str(page)]) == 0  # Now from the stored copy alone.
    assert page.read_text("utf-8") == text


@pytest.mark.parametrize(
    ("marker", "hint"), [("lid.power: verdicts", "lid.powers"), ("lid: equaton", "equation")]
)
def test_a_mistyped_marker_is_refused(marker, hint, tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- table {marker} -->\n<!-- end -->\n")
    assert publish.main([str(page), str(RELEASED_FOLDER)]) == 2
    assert f"Did you mean {hint!r}" in capsys.readouterr().err


def test_an_unfinished_folder_stores_nothing(tmp_path, capsys):
    workdir = shutil.copytree(RELEASED_FOLDER, tmp_path / "run")
    last_job = json.loads((workdir / "config.json").read_bytes())["jobs"][-1]
    (workdir / "jobs" / f"{last_job}.json").unlink()
    assert publish.main([str(tmp_path / "page.md"), str(workdir)]) == 2
    assert "have not run" in capsys.readouterr().err
    assert not (tmp_path / "results").exists()
