"""What the runner and an experiment hand to each other."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from lidjax.runs.store.workfolder import WorkFolder

Row = dict[str, Any]  # One line of results.csv. Lists and dicts stay in the job's record.


@dataclasses.dataclass(frozen=True)
class Job:
    """One piece of work, whose result is stored and never computed again.

    Attributes:
        id: The same in every config that asks for this job, and in every release.
        spec: All that defines it, as plain values.
        columns: The start of each of its rows, even if it fails.
        cost: Its time, relative to the other jobs'. It only steers the progress bar.
        fingerprint: A hash of the data and the user's code that it runs on. A work folder refuses
            the job if this has changed since an earlier launch.
        loader: Whatever the jobs of one launch share, so that they read their data only once.
    """

    id: str
    spec: Mapping[str, Any]
    columns: Mapping[str, Any]
    cost: float = 1.0
    fingerprint: str = ""
    loader: Any = dataclasses.field(default=None, compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Context:
    """What an experiment needs while it runs one group of jobs.

    Attributes:
        folder: The work folder.
        group_id: The name of the group's checkpoints and parameters.
        on_progress: To be called with the share of the group that is done, from 0 to 1. It
            raises `Stopped` if the launch is to end, so every process must call it equally often.
    """

    folder: WorkFolder
    group_id: str
    on_progress: Callable[[float], None]


class Stopped(BaseException):
    """The launch was asked to stop. As with Ctrl-C, no job has failed."""
