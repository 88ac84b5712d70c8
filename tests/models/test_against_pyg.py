"""The same weights give PyTorch Geometric's outputs."""

import numpy as np
import pytest
import slow_references as slow
from models.test_models import CASES, EDGES, INPUTS, NODES, X, inputs_of, random_variables

import lidjax

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric.nn")


def repeated(edges, weights):
    """For layers that take no weights: an edge of weight w, listed w times."""
    return edges.repeat_interleave(weights.long(), dim=1)


def loaded(layer, **parameters):
    state = layer.state_dict()
    names = {name.replace("__", "."): value for name, value in parameters.items()}
    layer.load_state_dict({n: torch.tensor(v).reshape(state[n].shape) for n, v in names.items()})
    return layer.eval()


def gcn(p, x, edges, weights):
    for name, activation in (("layer_0", torch.relu), ("layer_1", torch.clone)):
        kernel = p[name]["kernel"]
        layer = loaded(pyg.GCNConv(*kernel.shape), lin__weight=kernel.T, bias=p[f"{name}_bias"])
        x = activation(layer(x, edges, weights))
    return x


def gat(p, x, edges, weights):
    edges = repeated(edges, weights)
    for name, hidden in (("layer_0", True), ("layer_1", False)):
        heads, width = p[f"{name}_sender"].shape
        layer = loaded(
            pyg.GATConv(x.shape[1], width, heads, concat=hidden),
            lin__weight=p[name]["kernel"].T,
            att_src=p[f"{name}_sender"],
            att_dst=p[f"{name}_receiver"],
            bias=p[f"{name}_bias"],
        )
        x = torch.nn.functional.elu(layer(x, edges)) if hidden else layer(x, edges)
    return x


def sage(p, x, edges, weights):
    edges = repeated(edges, weights)
    for name, activation in (("layer_0", torch.relu), ("layer_1", torch.clone)):
        own, others = p[f"{name}_self"], p[f"{name}_neighbors"]["kernel"]
        kernels = {"lin_l__weight": others.T, "lin_r__weight": own["kernel"].T}
        layer = loaded(pyg.SAGEConv(*others.shape), lin_l__bias=own["bias"], **kernels)
        x = activation(layer(x, edges))
    return x


def gcnii(p, x, edges, weights):
    def dense(name, h):
        return h @ torch.tensor(p[name]["kernel"]) + torch.tensor(p[name]["bias"])

    h = initial = dense("input", x).relu()
    for depth, kernel in enumerate(p["kernels"], start=1):
        layer = loaded(pyg.GCN2Conv(8, 0.1, 0.5, depth), weight1=kernel)
        h = layer(h, initial, edges, weights).relu()
    return dense("head", h)


def label_propagation(p, x, edges, weights):
    labels = torch.tensor(INPUTS["labels"])
    edges, weights = pyg.conv.gcn_conv.gcn_norm(edges, weights, NODES, add_self_loops=False)
    return pyg.LabelPropagation(3, 0.9)(labels.clip(0), edges, labels >= 0, weights)


PEERS = {
    "gcn": gcn,
    "gat": gat,
    "sage mean": sage,
    "gcnii": gcnii,
    "label propagation": label_propagation,
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", PEERS)
def test_outputs_match(name, directed, weighted):
    rng = np.random.default_rng(0)
    a = np.triu(slow.adjacency(*EDGES, NODES))
    if weighted:
        a = a * rng.integers(1, 4, a.shape)
    a = a + a.T
    if directed:
        # PyG's label propagation silences a node that receives nothing, so each gets an edge.
        a = np.maximum(a * (rng.random(a.shape) < 0.6), np.roll(np.eye(NODES), 1, axis=1))
    edges, weights = np.argwhere(a).T, a[a > 0].astype("f")

    model = CASES[name][0].clone(directed=directed, weighted=weighted)
    graph = lidjax.as_graph(edges, num_nodes=NODES)._replace(edges=weights)
    variables = random_variables(model, graph)
    expected = PEERS[name](variables.get("params"), *map(torch.tensor, (X, edges, weights)))
    found = model.apply(variables, graph, X, **inputs_of(model))
    np.testing.assert_allclose(found.logits, expected.detach().numpy(), atol=1e-4)
