"""A sentence encoder by layer: its dimension, effective rank, and likeness to the last layer.

pip install torch transformers
python docs/examples/layer_dimensions.py

It prints a table, and writes layers.png to the current folder. The sentences come from Python's
language reference, which is installed with Python.
"""

import re
from pydoc_data.topics import topics

import numpy as np
import torch
from matplotlib.figure import Figure
from transformers import AutoModel, AutoTokenizer

import lidjax

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
NUM_SENTENCES = 1000

text = " ".join(" ".join(topics.values()).split())
distinct = sorted(set(re.findall(r"(?<=\. )[A-Z][^.*=|>]{30,200}\.(?= )", text)))
sentences = np.random.default_rng(0).permutation(distinct)[:NUM_SENTENCES].tolist()

tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
batch = tokenizer(sentences, padding=True, truncation=True, max_length=32, return_tensors="pt")
with torch.no_grad():
    layers = model(**batch, output_hidden_states=True).hidden_states

pooling = {"mask": batch["attention_mask"], "pool": "mean"}
dimensions = lidjax.by_layer(lidjax.dimension, layers, **pooling)
plain = lidjax.by_layer(lidjax.lid, layers, k=20, aggregate="harmonic", **pooling)
spectra = lidjax.by_layer(lidjax.spectrum, layers, **pooling)
ranks = [found.effective_rank for found in spectra]
alignments = lidjax.cka(layers, layers[-1], **pooling)
overlaps = lidjax.neighborhood_overlap(layers, layers[-1], **pooling)
imbalances = lidjax.information_imbalance(layers, layers[-1], **pooling)

print(f"{len(sentences):,} sentences, {layers[0].shape[-1]} columns")
for depth, found in enumerate(dimensions):
    low, high = found.interval
    print(
        f"| {depth} | {found.value:.1f} | {low:.1f} to {high:.1f} | {plain[depth].value:.1f} "
        f"| {ranks[depth]:.0f} | {alignments[depth]:.2f} | {overlaps[depth]:.2f} "
        f"| {imbalances[depth]:.3f} |"
    )
print(*dimensions[-1].notes, sep="\n")

figure = Figure(figsize=(10, 3.2), layout="constrained")
figure.suptitle(f"{MODEL}, on {len(sentences):,} sentences")
curves = {
    "Dimension, with its 95% interval": [found.value for found in dimensions],
    f"Effective rank, of {layers[0].shape[-1]} columns": ranks,
    "CKA with the last layer": alignments,
}
depths, panels = range(len(layers)), figure.subplots(1, 3)
lows, highs = np.transpose([found.interval for found in dimensions])
panels[0].fill_between(depths, lows, highs, alpha=0.2, linewidth=0)
for axes, (title, values) in zip(panels, curves.items(), strict=True):
    axes.plot(depths, values, marker="o")
    axes.set(title=title, xlabel="Layer", xticks=depths, ylim=(0, 1.05 * axes.get_ylim()[1]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
figure.savefig("layers.png", dpi=130)
