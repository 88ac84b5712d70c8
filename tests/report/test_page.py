from xml.etree import ElementTree

import matplotlib
import pytest

from lidjax.report.document import Figure, Page, Section
from lidjax.report.figures import legend_below, plot_label, render
from lidjax.report.page import write_page


def words_in(draw):
    svg, _ = render(Figure("name", "caption", draw))
    texts = ElementTree.fromstring(svg).findall(".//{*}text")
    return {"".join(text.itertext()).strip() for text in texts}


def test_users_text_reaches_a_legend_as_text():
    def draw(axes):
        for text in ("_hidden", r"$\frac$", "<b>&", "机器学习", "a\x00b"):
            axes.plot([0, 1], label=plot_label(text))
        legend_below(axes)

    assert words_in(draw) >= {"_hidden", r"$\frac$", "<b>&", "机器学习", r"a\x00b"}


def test_a_log_axis_has_plain_numbers():
    words = words_in(lambda axes: axes.loglog([1, 50], [0.001, 1000]))
    assert words >= {"2", "50", "0.01", "100"}
    assert not any("$" in word for word in words)


def test_a_figure_neither_reads_nor_changes_the_callers_settings():
    figure = Figure("name", "caption", lambda axes: axes.plot([0, 1]))
    plain = render(figure)
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        before = matplotlib.rcParams.copy()
        assert render(figure) == plain
        assert dict.__eq__(matplotlib.rcParams, before)  # Its own == would pick a backend.


@pytest.mark.parametrize("label", ["AV office, −1 ± 2", "Ωμέγα and Жук"])
def test_the_small_font_changes_no_pixel_and_needs_no_cache(label, monkeypatch, tmp_path):
    def draw(axes):
        axes.bar([label, "To"], [1, -2])
        axes.set_title(label, fontweight="bold")

    figure, formats = Figure("name", "caption", draw), ("svg", "pdf", "png")
    _, whole_font = render(figure, ("svg", "png"))
    monkeypatch.setenv("LIDJAX_CACHE", str(tmp_path))
    _, pdf, small_font = render(figure, formats)
    assert small_font == whole_font
    assert b"/FontFile2" in pdf
    copies = list(tmp_path.glob("fonts/*.ttf"))
    assert len(copies) == (2 if "office" in label else 1)
    monkeypatch.setenv("LIDJAX_CACHE", str(copies[0]))  # A file, so nothing can be written.
    assert render(figure, formats)[2] == whole_font


def test_figures_get_distinct_files_inside_the_folder(tmp_path):
    figures = [Figure(name, "", lambda axes: axes.axis("off")) for name in ("../a", "A", "图")]
    write_page(Page("Title", [Section("Section", figures)]), tmp_path / "out")
    written = {path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.rglob("*.*")}
    names = [f"figures/{stem}.{end}" for stem in ("a", "a-2", "figure") for end in ("pdf", "png")]
    assert written == {"report.html", *names}
    assert (tmp_path / "out/figures/a.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "out/figures/a.pdf").read_bytes().startswith(b"%PDF")
