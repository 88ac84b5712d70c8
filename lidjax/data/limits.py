"""Sizes past which input is refused, before any memory is set aside for it."""

from lidjax.errors import InputError

LIMITS = {
    "nodes": 100_000_000,
    "edges": 1_000_000_000,  # Both directions of each must have a 32-bit index.
    "columns": 100_000_000,
    "values": 4_000_000_000,  # In one dense array.
    "bytes": 16_000_000_000,  # In one file, once unpacked.
}
_NODES_ALWAYS_BELIEVED = 1_000_000
_MOST_NODES_PER_ENTRY = 100


def check_size(unit: str, size: int) -> None:
    """Refuses more than `LIMITS[unit]`."""
    if not 0 <= size <= LIMITS[unit]:
        raise InputError(
            f"{size:,} {unit} are outside the limit of {LIMITS[unit]:,}. "
            "Check that this size is meant, and if so use a sample."
        )


def check_claimed_nodes(num_nodes: int, num_entries: int) -> None:
    """Refuses a small file that claims a huge graph, before each of its nodes is given an id."""
    check_size("nodes", num_nodes)
    if num_nodes > max(_NODES_ALWAYS_BELIEVED, _MOST_NODES_PER_ENTRY * num_entries):
        raise InputError(
            f"It claims {num_nodes:,} nodes but has entries for few ({num_entries:,}), so most "
            "nodes would be empty. Check that the size is meant and that the file is not cut off. "
            "If the ids are just far apart, save the edges as CSV, where only listed nodes count."
        )
