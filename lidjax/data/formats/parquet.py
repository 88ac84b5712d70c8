"""Parquet: one file, or a folder of parts as Spark and Dask write them."""

import dataclasses
from pathlib import Path

import pandas as pd
from pyarrow import dataset, parquet

from lidjax.data.files import checked_size, open_bytes, parsing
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
        parts = dataset.dataset(folder, format="parquet", partitioning="hive")
        if len({frozenset(part.physical_schema.names) for part in parts.get_fragments()}) > 1:
            raise InputError("Its Parquet files have different columns. Give the path of one.")
        check_size("values", parts.count_rows() * len(parts.schema))
        frame = parts.to_table().to_pandas(types_mapper=pd.ArrowDtype)
    layout = f"Parquet in {counted(len(parts.files), 'part')}"
    return dataclasses.replace(from_frame(frame), layout=(layout,))
