"""The fixed splits on which Luo et al. (2024) score the Amazon and Coauthor graphs.

They are not among a dataset's own `splits`: they come from other authors, and a stored run is
refused if the splits of its dataset change.
"""

import numpy as np

from lidjax.data.catalogue.download import fetch
from lidjax.data.catalogue.entries import File
from lidjax.data.catalogue.named import canonical
from lidjax.data.dataset import Dataset, Split
from lidjax.data.formats.numpy_files import pick, read_arrays
from lidjax.errors import InputError

_URL = "https://github.com/LUOyk1999/tunedGNN/raw/23f9604/medium_graph/data"
_THEIR_NAMES = {
    "photo": "amazon-photo",
    "computers": "amazon-computer",
    "cs": "coauthor-cs",
    "physics": "coauthor-physics",
}
FILES = {
    name: File(f"tunedgnn/{their_name}_split.npz", f"{_URL}/{their_name}_split.npz")
    for name, their_name in _THEIR_NAMES.items()
}


def luo_split(name: str, dataset: Dataset) -> Split:
    """Their one 60/20/20 split of a graph. Its file is downloaded if it is not in the data folder.

    Args:
        name: The graph's name in the catalogue.
        dataset: That graph. Its nodes are matched by id, so they may be in any order.
    """
    file = FILES.get(canonical(name))
    if file is None:
        raise InputError(
            f"data.split=luo needs data.source to be one of {', '.join(FILES)}, but it is "
            f"{name!r}. Use data.split=own for a publisher's splits, or data.split=random."
        )
    (path,) = fetch([file])
    node_numbers = read_arrays(path)
    row_of = {node: row for row, node in enumerate(dataset.node_ids.tolist())}

    masks = []
    for part in ("train", "valid", "test"):
        ids = [str(number) for number in pick(node_numbers, part).tolist()]
        if missing := [node for node in ids if node not in row_of]:
            raise InputError(
                f"Luo et al.'s split has a node {missing[0]}, which this copy of {name} lacks. "
                "Use the graph as it was published, or data.split=random."
            )
        mask = np.zeros(dataset.num_nodes, bool)
        mask[[row_of[node] for node in ids]] = True
        masks.append(mask)
    return Split(*masks)
