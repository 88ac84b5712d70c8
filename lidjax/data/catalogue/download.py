"""Finds the publishers' files in the data folder, and fetches those that are not there."""

import contextlib
import functools
import hashlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from lidjax.data.catalogue.entries import File
from lidjax.data.disk.files import about, open_bytes, parsing
from lidjax.errors import InputError

_RETRIES = 3  # Pooch waits 1, 2 and 3 seconds before them.


def data_folder() -> Path:
    """`LIDJAX_DATA`, or else the user's cache."""
    if folder := os.environ.get("LIDJAX_DATA"):
        return Path(os.path.expanduser(folder))  # noqa: PTH111 (Path's own can raise.)
    import pooch

    return Path(pooch.os_cache("lidjax"))


def find(file: File) -> Path | None:
    """The local copy, plain or gzipped, once it has matched its checksum."""
    copies = (data_folder() / "raw" / f"{file.path}{ending}" for ending in ("", ".gz"))
    path = next((copy for copy in copies if copy.is_file()), None)
    if path and file.path in _checksums():
        with about(path), parsing("a file"), open_bytes(path) as stream:
            if hashlib.sha256(stream.read()).hexdigest() != _checksums()[file.path]:
                raise InputError(
                    f"It differs from the published file. Delete it, or replace it by {file.url}."
                )
    return path


def fetch(files: Sequence[File]) -> list[Path]:
    """Local copies of all the files. If one cannot be had, the error lists all that are needed."""
    try:
        return [find(file) or _download(file) for file in files]
    except OSError as error:  # Those of the network too.
        needed = "".join(
            f"\n  {file.url}\n    as {data_folder() / 'raw' / file.path}"
            for file in files
            if not find(file)
        )
        reason = error.strerror if error.filename else type(error).__name__
        raise InputError(
            f"The download failed ({reason}). Point LIDJAX_DATA to a folder that has the dataset, "
            f"or save these files:{needed}"
        ) from error


def _download(file: File) -> Path:
    path = data_folder() / "raw" / file.path
    if file.by_hand:
        raise InputError(
            f"{path.name} cannot be downloaded automatically. "
            f"Get it from {file.url}, and save it as {path}."
        )
    import pooch

    path.parent.mkdir(parents=True, exist_ok=True)
    folder = pooch.Pooch(
        path.parent,
        base_url="",
        registry={path.name: _checksums().get(file.path)},
        urls={path.name: file.url},
        retry_if_failed=_RETRIES,
    )
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty())
    try:
        with _only_warnings(pooch.get_logger()):
            folder.fetch(path.name, downloader=downloader)
    except ValueError as error:
        raise InputError(
            f"What came from {file.url} does not match its checksum, and was not kept. "
            f"Try again, or save the published file as {path}."
        ) from error
    return path


@contextlib.contextmanager
def _only_warnings(logger: logging.Logger) -> Iterator[None]:
    """A filter, unlike a level, can be taken back by several threads in any order."""

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    logger.addFilter(is_warning)
    try:
        yield
    finally:
        logger.removeFilter(is_warning)


@functools.cache
def _checksums() -> dict[str, str]:
    """SHA-256 by path. A file without one is checked by its dataset's counts."""
    lines = Path(__file__).with_name("checksums.txt").read_text(encoding="utf-8").splitlines()
    return dict(line.split() for line in lines)
