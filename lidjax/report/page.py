"""Writes a page as one HTML file that needs nothing else, with its figures beside it as PDF."""

import base64
import itertools
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from lidjax.data.atomic import write_atomically, write_text
from lidjax.report.document import Block, Figure, Page, numeric_columns, printable
from lidjax.report.figures import render


def write_page(page: Page, folder: Path) -> None:
    """Writes `folder/report.html`, and `folder/figures/<name>.pdf` for each figure."""
    import jinja2

    figures = [b for section in page.sections for b in section.blocks if isinstance(b, Figure)]
    images = {}
    for figure, name in zip(figures, _file_names(figures), strict=True):
        svg, pdf = render(figure)
        images[id(figure)] = {"svg": base64.b64encode(svg).decode(), "pdf": f"figures/{name}.pdf"}
        with write_atomically(folder / "figures" / f"{name}.pdf") as temporary:
            temporary.write_bytes(pdf)

    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = resources.files("lidjax.report").joinpath("page.html").read_text("utf-8")
    html = environment.from_string(template).render(
        page=page,
        by_kind=_by_kind,
        numeric_columns=numeric_columns,
        image_of=lambda figure: images[id(figure)],
    )
    write_text(folder / "report.html", html)


def _by_kind(blocks: Sequence[Block]) -> list[tuple[str, list[Block]]]:
    """Runs of blocks of one kind, so that neighbouring figures can share a row."""
    runs = itertools.groupby(blocks, lambda block: type(block).__name__)
    return [(kind, list(run)) for kind, run in runs]


def _file_names(figures: Sequence[Figure]) -> list[str]:
    """Distinct names that any file system takes, since a figure may be named after a dataset."""
    names: list[str] = []
    for figure in figures:
        stem = re.sub(r"[^\w.-]+", "-", figure.name.lower(), flags=re.ASCII)[:80].strip("-.")
        stem = stem or "figure"
        candidates = (stem if i == 1 else f"{stem}-{i}" for i in itertools.count(1))
        names.append(next(name for name in candidates if name not in names))
    return names
