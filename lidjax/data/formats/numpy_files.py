"""NumPy's .npy and .npz files, read without unpickling and without trusting their headers."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from lidjax.data.dataset import Dataset
from lidjax.data.disk.files import checked_size, is_packed, open_bytes, parsing, suffix
from lidjax.data.formats.named_arrays import choose_array
from lidjax.data.limits import check_claimed_nodes, check_size
from lidjax.data.nodes import as_splits, as_text, build, matrix_weights
from lidjax.data.objects import labels_for_task
from lidjax.data.part import Part, Request
from lidjax.errors import InputError

Arrays = dict[str, np.ndarray | None]  # None stands for a pickled array.
NEVER_UNPICKLED = "holds Python objects, which are never unpickled. Save it as numbers or text."
_LEAST_BYTES_TO_MAP = 2**26


def read(path: Path, request: Request) -> Part | Dataset | np.ndarray | sparse.sparray:
    if suffix(path) != ".npz":
        return read_npy(path)
    arrays = read_arrays(path)
    is_named = request.role in request.options.arrays
    if not is_named and (len(arrays) == 1 or arrays.keys() & {"adj_indptr", "edges", "format"}):
        return _in_known_layout(path, arrays, request.options.task)
    return choose_array({name: a for name, a in arrays.items() if a is not None}, request)


def read_npy(path: Path) -> np.ndarray:
    """A large file is mapped into memory, not copied. Changing the array leaves the file alone."""
    size = checked_size(path)
    is_mapped = size >= _LEAST_BYTES_TO_MAP and not is_packed(path)
    with parsing("a .npy file"), open_bytes(path) as stream:
        if is_mapped and _has_sound_header(stream, size):
            return np.load(path, mmap_mode="c")
        array = _read_array(stream, size)
    if array is None:
        raise InputError(f"The array {NEVER_UNPICKLED}")
    return array


def read_arrays(path: Path) -> Arrays:
    """The arrays of an .npz file, by name."""
    checked_size(path)
    arrays = {}
    with parsing("an .npz file"), open_bytes(path) as packed, zipfile.ZipFile(packed) as archive:
        check_size("bytes", sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as stream:
                arrays[member.filename.removesuffix(".npy")] = _read_array(stream, member.file_size)
    return arrays


def read_npz(path: Path, task: str = "classification") -> Dataset | np.ndarray | sparse.sparray:
    """A dataset in the gnn-benchmark or Platonov layout, a SciPy matrix, or a lone array."""
    return _in_known_layout(path, read_arrays(path), task)


def _in_known_layout(
    path: Path, arrays: Arrays, task: str
) -> Dataset | np.ndarray | sparse.sparray:
    with parsing("an .npz file"):
        if "adj_indptr" in arrays:
            return _gnn_benchmark(arrays, task)
        if "edges" in arrays:
            return _platonov(arrays, task)
        if "format" in arrays:
            with open_bytes(path) as stream:
                return checked_sparse(sparse.load_npz(stream))
    if len(arrays) == 1:
        return pick(arrays, *arrays)
    raise InputError(
        f"The arrays in it ({', '.join(arrays)}) are in no known layout. Save a single array, a "
        "SciPy sparse matrix, or 'edges' [edges, 2] with 'node_features' and 'node_labels'."
    )


def pick(arrays: Arrays, key: str) -> np.ndarray:
    """One array that must be there."""
    if key not in arrays:
        raise InputError(f"The array {key!r} is missing. Save the file again with it.")
    if (array := arrays[key]) is None:
        raise InputError(f"The array {key!r} {NEVER_UNPICKLED}")
    return array


def _read_array(stream: IO[bytes], size: int) -> np.ndarray | None:
    if not _has_sound_header(stream, size):
        return None
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _has_sound_header(stream: IO[bytes], size: int) -> bool:
    """False for a pickled array. Refuses a shape that the file cannot hold."""
    stream.seek(0)
    npy = np.lib.format
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        return False
    check_size("values", math.prod(shape))
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise InputError(
            f"An array claims the shape {shape}, but has only {size:,} bytes. "
            "The file is cut off or damaged: save or copy it again."
        )
    return True


def _gnn_benchmark(arrays: Arrays, task: str) -> Dataset:
    adjacency = _csr(arrays, "adj")
    ids, class_names = arrays.get("node_names"), arrays.get("class_names")
    if ids is not None and len(np.unique(ids)) != ids.size:
        ids = None  # Names that repeat, as people's do, cannot serve as ids.
    labels = (
        _csr(arrays, "labels") if "labels_indptr" in arrays else _pick_if_there(arrays, "labels")
    )
    labels, notes = labels_for_task(labels, task)
    return build(
        graph=adjacency,
        features=_csr(arrays, "attr")
        if "attr_indptr" in arrays
        else _pick_if_there(arrays, "attr_matrix"),
        labels=labels,
        ids=None if ids is None else ids.ravel(),
        class_names=() if class_names is None else as_text(class_names).ravel().tolist(),
        task=task,
        edge_weights=matrix_weights(adjacency),
        notes=notes,
    )


def _platonov(arrays: Arrays, task: str) -> Dataset:
    edges = pick(arrays, "edges")
    if edges.shape[1:] != (2,):
        raise InputError(f"'edges' has shape {edges.shape}. Give a row of two ids for each edge.")
    masks = [f"{part}_masks" for part in ("train", "val", "test")]
    unused = sorted(set(arrays) - {"edges", "node_features", "node_labels", *masks})
    if "node_features" not in arrays and "node_labels" not in arrays:
        check_claimed_nodes(int(edges.max(initial=0)) + 1, edges.size)
    labels, notes = labels_for_task(_pick_if_there(arrays, "node_labels"), task)
    if unused:
        notes.append(f"These arrays were ignored: {', '.join(unused)}.")
    return build(
        graph=edges.T,
        features=_pick_if_there(arrays, "node_features"),
        labels=labels,
        task=task,
        splits=as_splits(*(pick(arrays, key) for key in masks)) if masks[0] in arrays else (),
        notes=notes,
    )


def _pick_if_there(arrays: Arrays, key: str) -> np.ndarray | None:
    return pick(arrays, key) if key in arrays else None


def _csr(arrays: Arrays, prefix: str) -> sparse.csr_array:
    *parts, shape = (pick(arrays, f"{prefix}_{p}") for p in ("data", "indices", "indptr", "shape"))
    check_size("nodes", int(shape[0]))
    if prefix == "adj":
        check_claimed_nodes(int(shape[0]), len(parts[0]))
    return checked_sparse(sparse.csr_array(tuple(parts), shape=tuple(shape)))


def checked_sparse(matrix: Any) -> sparse.sparray:
    """Checks a matrix from a file. SciPy's compiled loops trust its indices, and can crash."""
    check_size("nodes", matrix.shape[0])
    check_size("columns", matrix.shape[-1])
    if hasattr(matrix, "indptr"):
        matrix.check_format(full_check=True)
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("indptr must not decrease")
    return matrix
