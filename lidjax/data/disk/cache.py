"""Results kept on disk under a hash of what they were computed from."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from lidjax.data.disk.atomic import write_atomically


def cache_folder() -> Path:
    """`LIDJAX_CACHE`, or else the user's cache."""
    return Path(os.environ.get("LIDJAX_CACHE") or platformdirs.user_cache_dir("lidjax"))


def content_hash(*parts: object) -> str:
    """A short hash of arrays by their values, and of anything else by its repr."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            digest.update(repr((part.dtype.str, part.shape)).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode())
    return digest.hexdigest()[:20]


def cached(name: str, inputs: tuple[object, ...], compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The stored result for these inputs, or else a new one. `name` ends in a format version.

    The cache only saves time, so a damaged file is computed again and a failed write is ignored.
    """
    path = cache_folder() / "arrays" / f"{name}-{content_hash(*inputs)}.npz"
    with (
        suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
        np.load(path) as file,
    ):
        return file["result"]
    result = np.asarray(compute())
    with suppress(OSError), write_atomically(path) as temporary, temporary.open("wb") as stream:
        np.savez(stream, result=result)
    return result
