"""The same weights give PyTorch Geometric's outputs."""

import numpy as np
import pytest
import slow_references as slow
from models.test_models import CASES, EDGES, GRAPH, INPUTS, NODES, X, inputs_of, random_variables

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric.nn")

EDGE_INDEX = torch.tensor(np.argwhere(slow.adjacency(*EDGES, NODES)).T)


def loaded(layer, **weights):
    state = layer.state_dict()
    names = {name.replace("__", "."): value for name, value in weights.items()}
    layer.load_state_dict({n: torch.tensor(v).reshape(state[n].shape) for n, v in names.items()})
    return layer.eval()


def gcn(p, x):
    for name, activation in (("layer_0", torch.relu), ("layer_1", torch.clone)):
        kernel = p[name]["kernel"]
        layer = loaded(pyg.GCNConv(*kernel.shape), lin__weight=kernel.T, bias=p[f"{name}_bias"])
        x = activation(layer(x, EDGE_INDEX))
    return x


def gat(p, x):
    for name, hidden in (("layer_0", True), ("layer_1", False)):
        heads, width = p[f"{name}_sender"].shape
        layer = loaded(
            pyg.GATConv(x.shape[1], width, heads, concat=hidden),
            lin__weight=p[name]["kernel"].T,
            att_src=p[f"{name}_sender"],
            att_dst=p[f"{name}_receiver"],
            bias=p[f"{name}_bias"],
        )
        x = torch.nn.functional.elu(layer(x, EDGE_INDEX)) if hidden else layer(x, EDGE_INDEX)
    return x


def sage(p, x):
    for name, activation in (("layer_0", torch.relu), ("layer_1", torch.clone)):
        own, others = p[f"{name}_self"], p[f"{name}_neighbors"]["kernel"]
        weights = {"lin_l__weight": others.T, "lin_r__weight": own["kernel"].T}
        layer = loaded(pyg.SAGEConv(*others.shape), lin_l__bias=own["bias"], **weights)
        x = activation(layer(x, EDGE_INDEX))
    return x


def gcnii(p, x):
    def dense(name, h):
        return h @ torch.tensor(p[name]["kernel"]) + torch.tensor(p[name]["bias"])

    h = initial = dense("input", x).relu()
    for depth, kernel in enumerate(p["kernels"], start=1):
        h = loaded(pyg.GCN2Conv(8, 0.1, 0.5, depth), weight1=kernel)(h, initial, EDGE_INDEX).relu()
    return dense("head", h)


def label_propagation(p, x):
    labels = torch.tensor(INPUTS["labels"])
    return pyg.LabelPropagation(3, 0.9)(labels.clip(0), EDGE_INDEX, mask=labels >= 0)


PEERS = {"gcn": gcn, "gat": gat, "sage mean": sage, "gcnii": gcnii}


@pytest.mark.parametrize(
    ("name", "peer"), {**PEERS, "label propagation": label_propagation}.items()
)
def test_outputs_match(name, peer):
    model = CASES[name][0]
    variables = random_variables(model)
    expected = peer(variables.get("params"), torch.tensor(X)).detach().numpy()
    found = model.apply(variables, GRAPH, X, **inputs_of(model))
    np.testing.assert_allclose(found.logits, expected, atol=1e-4)
