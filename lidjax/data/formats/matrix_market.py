"""Matrix Market. Its rows count from 1 in the file, and from 0 once they are read."""

import io
import re
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse

from lidjax.data.disk.files import parsing, read_text
from lidjax.data.limits import check_size
from lidjax.data.part import Request
from lidjax.errors import InputError

_NOT_NUMBERS = re.compile(r"^(?![ \t]*%).*[^\s\d.eE+-].*", re.MULTILINE | re.ASCII)


def read(path: Path, request: Request) -> np.ndarray | sparse.coo_array:
    text = read_text(path).strip() + "\n"
    with parsing("Matrix Market"):
        rows, columns, entries, _, _, symmetry = scipy.io.mminfo(io.StringIO(text))
        check_size("nodes", rows)
        check_size("columns", columns)
        if entries > len(text) or (symmetry != "general" and rows != columns):
            raise InputError(
                f"It claims a {symmetry} {rows:,} × {columns:,} matrix of {entries:,} entries, "
                "which it cannot hold. The file is cut off or damaged: save or copy it again."
            )
        # SciPy would silently stop at a stray character, and read 1,5 as 1.
        if stray := _NOT_NUMBERS.search(text):
            line = text.count("\n", 0, stray.start()) + 1
            raise InputError(
                f"Line {line} ({stray[0][:60]!r}) is not plain numbers. Write finite numbers, "
                "with decimal points, and spaces between them."
            )
        return scipy.io.mmread(io.StringIO(text), spmatrix=False)
