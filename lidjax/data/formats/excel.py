"""Excel workbooks. A sheet is read as text would be, so it may have a title above its header."""

import dataclasses
import io
import warnings
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa

from lidjax.data.disk.files import one_spelling, parsing, read_bytes
from lidjax.data.limits import check_size
from lidjax.data.part import Request, listed
from lidjax.data.tables.layout import as_table
from lidjax.data.tables.names import fits
from lidjax.data.tables.rows import RECORDS, as_rows
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

# From the best name of a sheet to the next best. Failing these, the largest sheet is read.
_SHEET_NAMES = {
    "edges": ("edges?|links?",),
    "features": ("features?", "nodes?|vertices"),
    "labels": ("labels?|class(es)?", "nodes?|vertices"),
}


def read(path: Path, request: Request) -> Table:
    content = io.BytesIO(read_bytes(path))
    # openpyxl warns of each style and extension that it does not know.
    with parsing("an Excel workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(content) as archive:
            check_size("bytes", sum(member.file_size for member in archive.infolist()))
        workbook = pd.read_excel(
            content, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
    sheets = [name for name, frame in workbook.items() if not frame.empty]
    if not sheets:
        raise InputError("Every sheet is empty. Save the workbook again with its data.")
    named = (name for best in _SHEET_NAMES[request.role] for name in sheets if fits(best, name))
    sheet = next(named, max(sheets, key=lambda name: workbook[name].size))

    filled = workbook[sheet].fillna("#N/A")  # pandas gives an error as NaN.
    cells = filled.map(one_spelling).to_numpy().tolist()
    table = as_table(as_rows(pa.array(cells, RECORDS)), request, (f"sheet {sheet!r}",))
    if len(sheets) == 1:
        return table
    note = (
        f"Of the sheets {listed([repr(name) for name in sheets])}, only {sheet!r} was read for the "
        f"{request.role}. To have another read, name it {request.role!r}."
    )
    return dataclasses.replace(table, notes=(*table.notes, note))
