"""Sizes past which input is refused, before any memory is set aside for it."""

from lidjax.errors import InputError

LIMITS = {
    "nodes": 100_000_000,
    "edges": 1_000_000_000,  # Both directions of each must have a 32-bit index.
    "columns": 100_000_000,
    "values": 4_000_000_000,  # In one dense array.
    "bytes": 16_000_000_000,  # In one file, once unpacked.
}


def check_size(unit: str, size: int) -> None:
    """Refuses more than `LIMITS[unit]`."""
    if not 0 <= size <= LIMITS[unit]:
        raise InputError(
            f"{size:,} {unit} are outside the limit of {LIMITS[unit]:,}. "
            "Check that this size is meant, and if so use a sample."
        )
