"""Writes a page as one HTML file that needs nothing else, and its figures as PDF and PNG."""

import base64
import itertools
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from lidjax.data.disk.atomic import write_atomically, write_text
from lidjax.report.document import Block, Figure, Page, numeric_columns, printable
from lidjax.report.figures import render


def write_page(page: Page, folder: Path) -> None:
    """Writes `report.html`, and `figures/NAME.pdf` and `figures/NAME.png` for each figure."""
    import jinja2

    blocks = [block for section in page.sections for block in section.blocks]
    figures = [block for block in blocks if isinstance(block, Figure)]
    images = {
        id(figure): _save_figure(figure, name, folder)
        for figure, name in zip(figures, _file_names(figures), strict=True)
    }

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


def _save_figure(figure: Figure, name: str, folder: Path) -> dict[str, str]:
    """Writes the figure's files. Returns their relative paths, and the SVG to embed, by format."""
    svg, pdf, png = render(figure, ("svg", "pdf", "png"))
    image = {"svg": base64.b64encode(svg).decode()}
    for suffix, content in (("pdf", pdf), ("png", png)):
        image[suffix] = f"figures/{name}.{suffix}"
        with write_atomically(folder / image[suffix]) as temporary:
            temporary.write_bytes(content)
    return image


def _by_kind(blocks: Sequence[Block]) -> list[tuple[str, list[Block]]]:
    """Groups consecutive blocks of one kind, so that figures or tables can share a row."""
    groups = itertools.groupby(blocks, lambda block: type(block).__name__)
    return [(kind, list(group)) for kind, group in groups]


def _file_names(figures: Sequence[Figure]) -> list[str]:
    """Distinct names that any file system takes, since a figure may be named after a dataset."""
    names: list[str] = []
    for figure in figures:
        stem = re.sub(r"[^\w.-]+", "-", figure.name.lower(), flags=re.ASCII)[:80].strip("-.")
        stem = stem or "figure"
        candidates = (stem if i == 1 else f"{stem}-{i}" for i in itertools.count(1))
        names.append(next(name for name in candidates if name not in names))
    return names
