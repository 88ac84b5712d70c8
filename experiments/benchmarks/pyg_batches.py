"""An epoch of GraphSAGE in PyTorch Geometric's mini-batches. It imports nothing of JAX or lidjax.

    python pyg_batches.py TASK.npz LAYOUT

LAYOUT is "CSR" or "edge_index". It prints the mean training loss and the seconds that the epoch
took, without the time to read the task and sort its edges. The sampler needs pyg-lib.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch_geometric import data, loader, nn, utils

_HIDDEN, _DROPOUT = 64, 0.5


def make_loader(task: Any) -> loader.NeighborLoader:
    labels = torch.tensor(task["labels"]).long()
    edges = utils.remove_self_loops(torch.tensor(task["pairs"]).long())[0]
    edges = utils.to_undirected(edges, num_nodes=len(labels))
    return loader.NeighborLoader(
        data.Data(x=torch.tensor(task["x"]), edge_index=edges, y=labels),
        num_neighbors=[int(task["fanout"])] * 2,
        input_nodes=torch.tensor(task["train"]),
        batch_size=int(task["batch_size"]),
        shuffle=True,
    )


def root_logits(layers: Any, batch: Any, layout: str) -> torch.Tensor:
    """Each layer computes only the nodes that the next one reads, which is PyG's fastest way."""
    h = batch.x
    for depth, layer in enumerate(layers):
        hops_left = len(layers) - depth
        num_receivers = sum(batch.num_sampled_nodes[:hops_left])
        edges = batch.edge_index[:, : sum(batch.num_sampled_edges[:hops_left])]
        if layout == "CSR":  # The sampler lists the edges by receiver.
            offsets = torch.searchsorted(edges[1], torch.arange(num_receivers + 1))
            ones = torch.ones(edges.shape[1])
            edges = torch.sparse_csr_tensor(offsets, edges[0], ones, (num_receivers, len(h)))
        h = functional.dropout(h.relu() if depth else h, _DROPOUT)
        h = layer((h, h[:num_receivers]), edges)
    return h


def train_one_epoch(task: Any, batches: loader.NeighborLoader, layout: str) -> float:
    """The mean training loss."""
    num_columns, num_classes = batches.data.x.shape[1], int(task["labels"].max()) + 1
    layers = torch.nn.ModuleList(
        [nn.SAGEConv(num_columns, _HIDDEN), nn.SAGEConv(_HIDDEN, num_classes)]
    )
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=5e-4, fused=True)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        logits = root_logits(layers, batch, layout)
        loss = functional.cross_entropy(logits, batch.y[: batch.batch_size])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return float(np.mean(losses))


if __name__ == "__main__":
    torch.manual_seed(0)
    task = np.load(sys.argv[1])
    batches = make_loader(task)
    start = time.perf_counter()
    loss = train_one_epoch(task, batches, layout=sys.argv[2])
    print(json.dumps([loss, time.perf_counter() - start]))
