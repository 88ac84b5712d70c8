"""The files of a work folder. Each is written whole or not at all, and is checked when read.

`migrations` says how the older formats differ.
"""

import dataclasses
import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lidjax.data.disk.atomic import write_atomically, write_text
from lidjax.errors import InputError

FORMAT = 3


@dataclasses.dataclass(frozen=True)
class WorkFolder:
    """Where each file of a work folder is."""

    path: Path

    @property
    def manifest(self) -> Path:
        """The config as run, the ids of its jobs, and the versions and devices that ran them."""
        return self.path / "config.json"

    @property
    def table(self) -> Path:
        return self.path / "results.csv"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def result(self, job_id: str) -> Path:
        return self.path / "jobs" / f"{job_id}.json"

    def checkpoints(self, group_id: str) -> Path:
        return self.path / "checkpoints" / group_id

    def parameters(self, group_id: str) -> Path:
        return self.path / "parameters" / group_id

    def inputs(self, checksum: str) -> Path:
        return self.path / "inputs" / f"{checksum}.npz"

    def lock(self, name: str) -> Path:
        return self.path / "locks" / name

    def finished(self, job_id: str) -> dict[str, Any] | None:
        """A job's record, if it has run: its `spec`, its `rows`, and whether it `failed`."""
        path = self.result(job_id)
        return read_record(path) if path.exists() else None


def write_record(path: Path, **content: Any) -> None:
    """Writes a JSON object with its format and its checksum."""
    record = {"format": FORMAT, **content}
    _write_json(path, {**record, "checksum": _record_checksum(record)})


def write_manifest(folder: WorkFolder, **content: Any) -> None:
    """The manifest needs no checksum, since every launch compares it with the command."""
    _write_json(folder.manifest, {"format": FORMAT, **content})


def read_record(path: Path) -> dict[str, Any]:
    """Reads a job's record or the manifest, of this format or an older one."""
    damaged = InputError(
        f"{path} is damaged, or lidjax did not write it. Restore or remove it, "
        "or choose another --workdir."
    )
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise damaged from error
    check_format(version, path)
    checksum = record.pop("checksum", None)
    if checksum not in (None, _record_checksum(record)):
        raise damaged
    is_manifest = {"config", "jobs", "environments"} <= record.keys()
    if not is_manifest and not {"spec", "rows", "failed"} <= record.keys():
        raise damaged
    return record


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, from a newer lidjax. Upgrade lidjax.")


def write_inputs(folder: WorkFolder, arrays: Mapping[str, Any]) -> str:
    """Stores arrays, and returns their checksum. That names the file, so equal ones share it."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    checksum = _checksum(buffer.getvalue())
    with write_atomically(folder.inputs(checksum)) as temporary:
        temporary.write_bytes(buffer.getvalue())
    return checksum


def read_inputs(folder: WorkFolder, checksum: str) -> dict[str, np.ndarray]:
    path = folder.inputs(checksum)
    content = path.read_bytes() if path.is_file() else b""
    if _checksum(content) != checksum:
        raise DamagedFileError(path)
    with np.load(io.BytesIO(content)) as arrays:
        return dict(arrays)


class DamagedFileError(InputError):
    """Stored arrays are missing, cannot be read, or do not match their checksum."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged.")


def _write_json(path: Path, record: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(record, indent=1, allow_nan=False) + "\n")


def _record_checksum(record: Mapping[str, Any]) -> str:
    return _checksum(json.dumps(record).encode())


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
