"""A measurement replaces an earlier measurement, and nothing else."""

import json
import shutil
from pathlib import Path

import pytest

from lidjax import InputError
from lidjax.cli import main
from lidjax.report.document import Page
from lidjax.report.measurement import measure
from lidjax.report.measurement_folder import check_folder, write_folder

TESTS = Path(__file__).parent.parent
NODES = "id,label\n1,a\n2,a\n3,a\n4,b\n5,b\n"


@pytest.fixture(autouse=True)
def edges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target\n1,2\n2,3\n3,4\n4,5\n")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(capsys, *arguments):
    """The message of a command that printed no result and changed no file."""
    before = contents()
    assert main(["measure", "edges.csv", *arguments]) == 2
    output = capsys.readouterr()
    assert contents() == before
    assert not output.out
    return output.err


def test_an_input_is_never_overwritten_under_any_name(capsys, tmp_path):
    Path("nodes.csv").write_text(NODES)
    Path("link.csv").symlink_to("nodes.csv")
    for labels, out in (("nodes.csv", "."), ("link.csv", "."), ("nodes.csv", str(tmp_path))):
        assert "nodes.csv is an input" in refusal(capsys, "--labels", labels, "--out", out)


def test_an_earlier_measurement_is_kept_when_it_is_the_input(capsys):
    shutil.copytree(TESTS / "report/stored/first-release", "out")
    assert "is an input" in refusal(capsys, "--labels", "out/nodes.csv", "--out", "out")


@pytest.mark.parametrize(
    "name", ["nodes.csv", "summary.json", "report.html", "figures/slid-spread.pdf"]
)
def test_a_users_own_file_is_never_overwritten(capsys, name):
    Path("out/figures").mkdir(parents=True)
    Path("out", name).write_text(NODES)
    assert f"{name} is not from an earlier measurement" in refusal(capsys, "--out", "out")


def test_a_users_file_in_an_earlier_measurement_is_never_overwritten(capsys):
    shutil.copytree(TESTS / "report/stored/first-release", "out")
    Path("out/nodes.csv").write_text(NODES)
    assert "nodes.csv is not from" in refusal(capsys, "--out", "out")


def test_a_work_folder_is_refused_even_before_it_has_a_report(capsys):
    shutil.copytree(TESTS / "runs/stored/format-1", "work")
    assert "is a work folder" in refusal(capsys, "--out", "work")


@pytest.mark.parametrize("out", ["edges.csv", "edges.csv/report"])
def test_a_file_is_no_folder(capsys, out):
    assert "edges.csv is a file" in refusal(capsys, "--out", out)


def test_the_function_protects_files_as_the_command_does():
    Path("nodes.csv").write_text(NODES)
    with pytest.raises(InputError, match="would be overwritten"):
        measure("edges.csv", labels="nodes.csv").write(".")
    assert Path("nodes.csv").read_text() == NODES


def test_the_first_releases_folder_is_replaced_and_its_stale_figures_go():
    shutil.copytree(TESTS / "report/stored/first-release", "out")
    Path("out/figures").mkdir()
    for name in ("flid_harmonic-benchmarks.pdf", "mine.pdf"):
        Path("out/figures", name).touch()
    assert main(["measure", "edges.csv", "--out", "out"]) == 0
    assert json.loads(Path("out/summary.json").read_text())["nodes"] == 5
    figures = {path.name for path in Path("out/figures").iterdir()}
    assert {"mine.pdf", "slid-spread.png"} < figures
    assert "flid_harmonic-benchmarks.pdf" not in figures


def test_every_file_of_a_full_measurement_is_recognised_as_its_own(measurement, measurement_folder):
    folder = shutil.copytree(measurement_folder, Path("out"))
    check_folder(folder, [], "--out")
    write_folder(folder, measurement.summary, {}, Page("", []))
    assert not list(folder.glob("figures/*"))
