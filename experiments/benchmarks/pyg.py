"""The same models and training in PyTorch Geometric. It imports nothing of JAX or lidjax.

As a script, it loops over the seeds of a saved task: python pyg.py TASK.npz
"""

import sys
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional
from torch_geometric import nn, utils


class Trainer:
    """Trains a model of two layers on the whole graph.

    Args:
        method: "gcn", "gat" or "sage_mean".
        pairs: The senders and the receivers of the edges.
        x: The features.
        labels: The class of each node.
        device: "cpu" or "cuda".
        hidden: The width of the hidden layer.
        edges: The layout of the graph: "CSR" or "edge_index".
        layout: The layout of the features: "sparse" or "dense".
    """

    def __init__(
        self,
        method: str,
        pairs: Any,
        x: sparse.csr_array,
        labels: Any,
        device: str,
        *,
        hidden: int = 64,
        edges: str = "CSR",
        layout: str = "sparse",
    ) -> None:
        torch.backends.cuda.matmul.allow_tf32 = True  # Its fastest setting on a GPU.
        self.method, self.hidden, self.device = method, hidden, device
        self.labels = torch.tensor(labels, device=device).long()
        index = utils.remove_self_loops(torch.tensor(np.array(pairs), device=device).long())[0]
        index = utils.to_undirected(index, num_nodes=len(labels))
        if method == "gat":  # Once here, not in every call.
            index = utils.add_self_loops(index, num_nodes=len(labels))[0]
        self.edges = utils.to_torch_csr_tensor(index, size=len(labels)) if edges == "CSR" else index
        self.x = torch.tensor(x.toarray(), device=device)
        self.x = self.x.to_sparse_csr() if layout == "sparse" else self.x
        self.rate = 0.6 if method == "gat" else 0.5

    def fit(
        self, seed: int, masks: np.ndarray, epochs: int, rlid_weight: float = 0, lr: float = 0.01
    ) -> list[float]:
        """The validation and test accuracy at the best validation epoch."""
        torch.manual_seed(seed)
        # With indices, and the best scores as a tensor, no epoch waits for a GPU.
        train, val, test = (torch.tensor(np.flatnonzero(m), device=self.device) for m in masks)
        layers = self._layers().to(self.device)
        optimizer = torch.optim.Adam(layers.parameters(), lr=lr, weight_decay=5e-4, fused=True)
        best = torch.tensor([-1.0, 0.0], device=self.device)
        for _ in range(epochs):
            optimizer.zero_grad()
            logits, h = self._forward(layers.train())
            loss = functional.cross_entropy(logits[train], self.labels[train])
            (loss + rlid_weight * _penalty(h) if rlid_weight else loss).backward()
            optimizer.step()
            with torch.no_grad():
                correct = (self._forward(layers.eval())[0].argmax(dim=1) == self.labels).float()
            scores = torch.stack([correct[val].mean(), correct[test].mean()])
            best = torch.where(scores[0] > best[0], scores, best)
        return best.tolist()

    def _layers(self) -> torch.nn.ModuleList:
        columns, hidden, classes = self.x.shape[1], self.hidden, int(self.labels.max()) + 1
        if self.method == "gcn":
            layers = [
                nn.GCNConv(columns, hidden, cached=True),
                nn.GCNConv(hidden, classes, cached=True),
            ]
        elif self.method == "gat":
            options = {"dropout": self.rate, "add_self_loops": False}
            layers = [
                nn.GATConv(columns, 8, hidden // 8, **options),
                nn.GATConv(hidden, classes, **options),
            ]
        else:
            layers = [nn.SAGEConv(columns, hidden), nn.SAGEConv(hidden, classes)]
        return torch.nn.ModuleList(layers)

    def _forward(self, layers: Any) -> tuple[torch.Tensor, torch.Tensor]:
        x, training = self.x, layers.training
        if x.is_sparse_csr:
            values = functional.dropout(x.values(), self.rate, training)
            x = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)
            x = x.to_dense() if self.method == "sage_mean" else x  # It aggregates its raw input.
        else:
            x = functional.dropout(x, self.rate, training)
        h = (functional.elu if self.method == "gat" else functional.relu)(layers[0](x, self.edges))
        return layers[1](functional.dropout(h, self.rate, training), self.edges), h


def _penalty(h: torch.Tensor, k: int = 4, num_queries: int = 512) -> torch.Tensor:
    queries = h[torch.randperm(len(h), device=h.device)[:num_queries]]
    with torch.no_grad():
        scores = torch.addmm(h.square().sum(dim=1), queries, h.T, alpha=-2)
        nearest = scores.topk(k + 2, largest=False).indices[:, 1:]
    distances = (queries[:, None] - h[nearest]).norm(dim=2)
    # Twin nodes differ by rounding alone, and their gradient would swamp Adam.
    distances = distances[distances[:, 0] > 1e-5 * queries.norm(dim=1)]
    return 1 / (distances[:, -1:] / distances[:, :-1]).log().mean()


if __name__ == "__main__":
    task = np.load(sys.argv[1])
    x, device = sparse.csr_array(task["x"]), str(task["device"])
    # Its best layout on a CPU, and its usual one on a GPU.
    edges, layout = ("CSR", "sparse") if device == "cpu" else ("edge_index", "dense")
    trainer = Trainer("gcn", task["pairs"], x, task["labels"], device, edges=edges, layout=layout)
    epochs = int(task["epochs"])
    print([trainer.fit(seed, masks, epochs)[1] for seed, masks in enumerate(task["masks"])])
