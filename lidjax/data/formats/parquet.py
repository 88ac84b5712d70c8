"""Parquet: one file, or a folder of parts as Spark and Dask write them."""

import dataclasses
import re
from pathlib import Path

import pandas as pd
from pyarrow import dataset, parquet

from lidjax.data.disk.files import checked_size, open_bytes, parsing
from lidjax.data.limits import check_size
from lidjax.data.part import Request, counted
from lidjax.data.tables.table import Table, from_frame
from lidjax.errors import InputError


def read(path: Path, request: Request) -> Table:
    if path.is_dir():
        return _read_folder(path)
    checked_size(path)
    with parsing("Parquet"), open_bytes(path) as stream:
        shape = parquet.read_metadata(stream)
        check_size("values", shape.num_rows * shape.num_columns)
        frame = pd.read_parquet(stream, dtype_backend="pyarrow")
    return dataclasses.replace(from_frame(frame), layout=("Parquet",))


def _read_folder(folder: Path) -> Table:
    if not any(next(folder.glob(pattern), None) for pattern in ("*.parquet", "*.pq", "*=*")):
        raise InputError(
            "A folder must hold the parts of one Parquet table, or be in the Open Graph "
            "Benchmark's raw layout, with edge.csv.gz. Otherwise give the path of a file."
        )
    with parsing("the parts of one Parquet table"):
        files = sorted(dataset.dataset(folder, format="parquet").files, key=_in_numeric_order)
        parts = dataset.dataset(
            files, format="parquet", partitioning="hive", partition_base_dir=folder.as_posix()
        )
        stored = {frozenset(part.physical_schema.names) for part in parts.get_fragments()}
        if len(stored) > 1:
            raise InputError("Its Parquet files have different columns. Give the path of one.")
        check_size("values", parts.count_rows() * len(parts.schema))
        frame = parts.to_table().to_pandas(types_mapper=pd.ArrowDtype)
    table = from_frame(frame)
    from_folders = set(parts.schema.names).difference(*stored)
    return dataclasses.replace(
        table,
        layout=(f"Parquet in {counted(len(files), 'part')}",),
        folder_columns=tuple(j for j, name in enumerate(table.names) if name in from_folders),
    )


def _in_numeric_order(path: str) -> list[str | int]:
    """A key that puts part-9 before part-10. Rows without ids are the nodes in that order."""
    pieces = re.split(r"(\d+)", path)
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]
