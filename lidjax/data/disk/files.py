"""Opens a user's file, unpacks and decodes it, and says which file an error is about."""

import bz2
import contextlib
import gzip
import lzma
import math
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from lidjax.data.limits import LIMITS, check_size
from lidjax.errors import InputError

# In order of preference: any text is also valid in the last one, if with the wrong accents.
_ENCODINGS = {"utf_8": "UTF-8", "utf_32": "UTF-32", "utf_16": "UTF-16", "cp1252": "Windows-1252"}


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Puts the name of a file, or of an argument, before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error.__cause__


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Surrounds a library's parser, which may raise any exception at a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip()[:300] or type(error).__name__
        raise InputError(
            f"Cannot be read as {kind} ({reason}). "
            "It may be cut off, or in another format: save or copy it again."
        ) from error


def suffix(path: Path) -> str:
    """The suffix that names the format: ".csv" for "Edges.CSV.gz", or for a .zip of a CSV file."""
    if path.suffix.lower() == ".zip" and path.is_file():
        return Path(_file_in_zip(path).name).suffix.lower()
    return Path(path.stem if is_packed(path) else path.name).suffix.lower()


def is_packed(path: Path) -> bool:
    """Whether the file's name says that it is compressed."""
    return path.suffix.lower() in _UNPACKERS


def open_bytes(path: Path) -> IO[bytes]:
    """Opens a file, and unpacks it if its name says that it is compressed."""
    return _UNPACKERS.get(path.suffix.lower(), open)(path, "rb")


def checked_size(path: Path) -> int:
    """The unpacked size of a file that is there, not empty, and within the limit."""
    if not path.is_file():
        raise InputError("There is no such file. Check the path.")
    with parsing("a file"), open_bytes(path) as stream:
        # Seeking unpacks without keeping anything, and stops at the end of the data.
        size = stream.seek(LIMITS["bytes"] + 1) if is_packed(path) else path.stat().st_size
    if size == 0:
        raise InputError("The file is empty. Save or copy it again.")
    check_size("bytes", size)
    return size


def read_bytes(path: Path) -> bytes:
    """The whole content of a file, unpacked."""
    checked_size(path)
    with parsing("a file"), open_bytes(path) as stream:
        return stream.read()


def read_text(path: Path) -> str:
    """The file's text, with "\\n" for every line end, and one spelling for each accent."""
    return one_spelling(read_text_and_encoding(path)[0])


def one_spelling(text: str) -> str:
    """An accent has two spellings in Unicode, which must be the same id."""
    return unicodedata.normalize("NFC", text)


def read_text_and_encoding(path: Path) -> tuple[str, str]:
    """The text, with its accents as they are spelt, and the name of its encoding."""
    import charset_normalizer

    # No limit on how odd the text may look: tables of symbols and numbers are not prose.
    matches = charset_normalizer.from_bytes(
        read_bytes(path),
        cp_isolation=list(_ENCODINGS),
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    if not matches:
        raise InputError(
            "It is not text in UTF-8, UTF-16 or Windows-1252. Save it again as UTF-8, "
            "or give it the suffix of its format."
        )
    match = min(matches, key=lambda match: list(_ENCODINGS).index(match.encoding))
    with parsing("text"):
        text = str(match).replace("\r\n", "\n").replace("\r", "\n")
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(f"Line {line} is not text. Save the file again as UTF-8.")
    return text, _ENCODINGS[match.encoding]


def _file_in_zip(path: Path) -> zipfile.Path:
    with parsing("a .zip file"), zipfile.ZipFile(path) as archive:
        names = [
            member.filename
            for member in archive.infolist()
            if not member.is_dir() and not member.filename.startswith("__MACOSX/")
        ]
    if len(names) != 1:
        raise InputError(f"It holds {len(names):,} files. Unpack it, and give the path of one.")
    return zipfile.Path(path, names[0])


_UNPACKERS: dict[str, Callable[[Path, Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": lambda path, mode: _file_in_zip(path).open(mode),
}
