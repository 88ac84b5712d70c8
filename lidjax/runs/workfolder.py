"""The files of a work folder. Each is written whole or not at all, and carries its format."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from lidjax.data.atomic import write_text
from lidjax.errors import InputError

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class WorkFolder:
    path: Path

    @property
    def manifest(self) -> Path:
        """The config as run, the ids of its jobs, and the versions and devices that ran them."""
        return self.path / "config.json"

    def result(self, job_id: str) -> Path:
        return self.path / "jobs" / f"{job_id}.json"

    def checkpoints(self, group_id: str) -> Path:
        return self.path / "checkpoints" / group_id

    def parameters(self, group_id: str) -> Path:
        return self.path / "parameters" / group_id

    def lock(self, name: str) -> Path:
        return self.path / "locks" / name

    def finished(self, job_id: str) -> dict[str, Any] | None:
        """A job's record, if it has run: its `spec`, its `rows`, and whether it `failed`."""
        return read_record(self.result(job_id)) if self.result(job_id).exists() else None


def write_record(path: Path, **content: Any) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1, allow_nan=False) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or lidjax did not write it. Restore or remove it, "
            "or choose another --workdir."
        ) from error
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, from a newer lidjax. Upgrade lidjax.")
    return record
