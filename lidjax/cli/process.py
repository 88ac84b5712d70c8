"""All that the command changes in its process. A call of the library changes none of it."""

import atexit
import contextlib
import gc
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import jax

from lidjax.cli import hosts
from lidjax.data.disk.cache import cache_folder
from lidjax.errors import InputError

# By default a GPU's threads add the terms of a sparse product in whatever order they arrive, and
# XLA picks among kernels by timing them. This ends both.
DETERMINISTIC_FLAG = "--xla_gpu_deterministic_ops=true"

_MAX_CACHE_BYTES = 500_000_000
_MAX_MEMORY_MAPS = 30_000
_OBJECTS_PER_COLLECTION = 10_000  # The default is 700, or 2,000 from Python 3.13.
_HEARTBEAT_SECONDS = 60  # A process that is silent for so long is dead, and the others end.


def prepare_for_runs() -> None:
    """Lets a config name a module in the current directory, and quiets orbax."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs each error that it raises.


@contextlib.contextmanager
def cached_compilation(max_bytes: int = _MAX_CACHE_BYTES) -> Iterator[None]:
    """Inside this block, JAX stores what it compiles under `LIDJAX_CACHE`.

    On leaving, the least recently used entries are removed until the rest fit in `max_bytes`. JAX's
    own limit would read the whole folder at every write. A folder that the user names in
    `JAX_COMPILATION_CACHE_DIR` is used instead, and nothing is ever removed from it.
    """
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    folder = cache_folder() / "compiled"
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):  # Without a cache, only time is lost.
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Another process may be removing the same entries.
            _remove_oldest_entries(folder, max_bytes)


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """Inside this block garbage is collected less often, and at exit not at all.

    JAX, flax and matplotlib make half a million objects that last as long as the process. Going
    through them again and again would add over a tenth to a short command.
    """
    atexit.register(gc.freeze)
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def shed_compiled_programs() -> None:
    """A CPU program holds hundreds of memory maps, and XLA crashes at Linux's limit of 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > _MAX_MEMORY_MAPS:
        jax.clear_caches()


def require_deterministic_gpu() -> None:
    """Makes a GPU repeat its results bit for bit. XLA reads its flags once, when JAX starts."""
    flags = os.environ.get("XLA_FLAGS", "")
    if DETERMINISTIC_FLAG in flags.split():
        return
    if _jax_has_started() and jax.default_backend() == "gpu":
        raise InputError(
            "run.deterministic came too late: JAX had already started, perhaps because the config "
            f"file makes an array. Set XLA_FLAGS={DETERMINISTIC_FLAG} before Python starts."
        )
    os.environ["XLA_FLAGS"] = f"{flags} {DETERMINISTIC_FLAG}".strip()


def join_cluster(coordinator: str | None, process: str | None, *, is_shard: bool = False) -> None:
    """Joins the cluster that the flags name, or else the one that Slurm or a Cloud TPU started.

    Args:
        coordinator: HOST:PORT of process 0, or None.
        process: I/N, or None.
        is_shard: Whether this process was given its own share of the jobs. The tasks of an `srun`
            then work independently, and form no cluster.
    """
    index = count = None
    if coordinator is None and process is None:
        if not (hosts.is_tpu_host() or (hosts.is_one_of_several_slurm_tasks() and not is_shard)):
            return
    elif re.fullmatch(r".+:\d{1,5}", coordinator or "") and process is not None:
        index, count = hosts.parse_share("--process", process)
    else:
        raise InputError(
            "To join a cluster, give every process the same --coordinator HOST:PORT, which is "
            "where process 0 runs, and its own --process I/N."
        )
    jax.distributed.initialize(
        coordinator_address=coordinator,
        num_processes=count,
        process_id=index,
        local_device_ids=hosts.gpus_of_slurm_task(),
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )


@contextlib.contextmanager
def noting_sigterm() -> Iterator[Callable[[], bool]]:
    """Inside this block SIGTERM does not end the process. The function tells whether one came.

    Enter it after joining a cluster, since `jax.distributed` sets a handler of its own.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # It may not set handlers.
        yield lambda: False
        return
    former_handler = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        yield lambda: bool(received)
    finally:
        signal.signal(signal.SIGTERM, former_handler or signal.SIG_DFL)


def _jax_has_started() -> bool:
    """Once it has, JAX refuses to change the number of its CPU devices."""
    count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", abs(count) + 1)
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", count)
    return False


def _remove_oldest_entries(folder: Path, max_bytes: int) -> None:
    stats = {entry: entry.stat() for entry in folder.glob("*-cache")}
    last_used = {entry: max(stat.st_atime, stat.st_mtime) for entry, stat in stats.items()}
    total_bytes = sum(stat.st_size for stat in stats.values())
    for entry in sorted(last_used, key=last_used.__getitem__):
        if total_bytes <= max_bytes:
            break
        entry.unlink(missing_ok=True)
        total_bytes -= stats[entry].st_size
