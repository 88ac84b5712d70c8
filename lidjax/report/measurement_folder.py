"""The folder that a measurement is written to, and what in it may be replaced.

A measurement replaces only the files of an earlier measurement. It knows them by their content,
so it needs no marker file, and the folders of every release are recognised.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from lidjax.data.disk.atomic import write_text
from lidjax.errors import InputError
from lidjax.measures.summary import SUMMARY_KEYS
from lidjax.report.document import Page
from lidjax.report.outputs import check_writable_folder, refuse_overwriting_inputs
from lidjax.report.page import write_page
from lidjax.report.spreadsheet import write_columns

TITLE_PREFIX = "Measures of "

_FIGURE_NAME = re.compile(
    r"(dimension-by-scale|[fs]lid-(spread|by-class|against-[kr])"
    rf"|({'|'.join(SUMMARY_KEYS)})-benchmarks)\.(pdf|png)"
)
_NODES_HEADER = re.compile(rb"(\xef\xbb\xbf)?id(,label)?(,degree)?(,flid|,slid|,flid,slid)\n")
_HEAD_BYTES = 65_536  # Enough to recognise any of the files, however large the user's own is.


def check_folder(folder: Path, inputs: Iterable[object], flag: str) -> None:
    """Raises `InputError` if writing a measurement here would destroy anything but an older one.

    Args:
        folder: Where the measurement is to go.
        inputs: What it was read from.
        flag: How the message names the folder's argument, such as "--out".
    """
    check_writable_folder(folder, flag)
    check_writable_folder(folder / "figures", flag)
    figures = _existing_figures(folder)
    refuse_overwriting_inputs([*(folder / name for name in _RECOGNISERS), *figures], inputs, flag)
    if {"format", "jobs"} <= _json_keys(folder / "config.json"):
        raise InputError(
            f"{folder} is a work folder of `lidjax run`, and its report would be overwritten. "
            f"Change {flag}, for example to {folder / 'measures'}."
        )

    # summary.json is written first, so without it nothing here is from a measurement.
    has_summary = _is_summary(folder / "summary.json")
    foreign = [] if has_summary else figures
    for name, is_ours in _RECOGNISERS.items():
        if (folder / name).exists() and not (has_summary and is_ours(folder / name)):
            foreign.append(folder / name)
    if foreign:
        raise InputError(
            f"{foreign[-1]} is not from an earlier measurement, and would be overwritten. "
            f"Move it, or change {flag}."
        )


def write_folder(
    folder: Path, summary: Mapping[str, object], columns: Mapping[str, Iterable[object]], page: Page
) -> None:
    """Writes summary.json, nodes.csv, report.html and figures/, after `check_folder`."""
    write_text(folder / "summary.json", json.dumps(summary, indent=2) + "\n")
    # If this write is cut short, what is left of an older measurement must not pass for this one.
    for path in (folder / "nodes.csv", folder / "report.html", *_existing_figures(folder)):
        path.unlink(missing_ok=True)
    write_columns(folder / "nodes.csv", columns)
    write_page(page, folder)


def _existing_figures(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("figures/*") if _FIGURE_NAME.fullmatch(path.name))


def _head(path: Path) -> bytes:
    """The start of a file, or nothing if there is no such file."""
    if not path.is_file():
        return b""
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def _json_keys(path: Path) -> set[str]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return set()
    return set(content) if isinstance(content, dict) else set()


def _is_summary(path: Path) -> bool:
    return {"nodes", "flid_valid", "slid_valid"} <= _json_keys(path)


def _is_node_table(path: Path) -> bool:
    return _NODES_HEADER.match(_head(path)) is not None


def _is_report(path: Path) -> bool:
    return f"<title>{TITLE_PREFIX}".encode() in _head(path)


_RECOGNISERS: dict[str, Callable[[Path], bool]] = {
    "summary.json": _is_summary,
    "nodes.csv": _is_node_table,
    "report.html": _is_report,
}
