"""Keeps compiled programs on disk, so that a later command with the same shapes compiles nothing.

JAX's cache never replaces an entry that it cannot read, as after a kill or a full disk. Its own
size limit reads the whole folder at every write. So both jobs are done here.
"""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from lidjax.data.cache import cache_folder

MAX_BYTES = 500_000_000

# JAX warns in these words, and then compiles the program anew.
_CACHE_WARNING = r"Error (reading|writing) persistent compilation cache entry for '(.+?)'"


@contextlib.contextmanager
def cached_compilation(max_bytes: int = MAX_BYTES) -> Iterator[None]:
    """Inside this block, JAX stores what it compiles under `LIDJAX_CACHE`.

    A damaged entry is replaced when it is first read. On leaving, the least recently used entries
    are removed until the rest fit in `max_bytes`. A folder that the user names in
    `JAX_COMPILATION_CACHE_DIR` is used instead, and nothing is ever removed from it.
    """
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    folder = cache_folder() / "compiled"
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or not _make_folder(folder):
        yield
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    try:
        with _removing_damaged_entries(folder):
            yield
    finally:
        with contextlib.suppress(OSError):  # Another process may be removing the same entries.
            _remove_oldest_entries(folder, max_bytes)


def _make_folder(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False  # Without a cache, only time is lost.
    return True


@contextlib.contextmanager
def _removing_damaged_entries(folder: Path) -> Iterator[None]:
    """JAX warns before it compiles, so the same call writes a sound entry in the gap."""
    with warnings.catch_warnings():
        show_warning = warnings.showwarning

        def handle_warning(message: Warning | str, *details: Any, **options: Any) -> None:
            failure = re.match(_CACHE_WARNING, str(message))
            if failure is None:
                show_warning(message, *details, **options)
            elif failure[1] == "reading":
                _remove_entries_of(failure[2], folder)

        warnings.filterwarnings("always", _CACHE_WARNING)
        warnings.showwarning = handle_warning
        yield


def _remove_entries_of(program: str, folder: Path) -> None:
    """The warning names the function but not its shapes, so all of its entries go."""
    with contextlib.suppress(OSError):
        for entry in folder.iterdir():
            if entry.name.startswith(f"{program}-"):
                entry.unlink(missing_ok=True)


def _remove_oldest_entries(folder: Path, max_bytes: int) -> None:
    stats = {entry: entry.stat() for entry in folder.glob("*-cache")}
    last_used = {entry: max(stat.st_atime, stat.st_mtime) for entry, stat in stats.items()}
    total_bytes = sum(stat.st_size for stat in stats.values())
    for entry in sorted(last_used, key=last_used.__getitem__):
        if total_bytes <= max_bytes:
            break
        entry.unlink(missing_ok=True)
        total_bytes -= stats[entry].st_size
