"""Prints the dimension of each layer of a sentence encoder, and how it relates to the last layer.

pip install torch transformers
python docs/examples/layer_dimensions.py

The sentences come from Python's language reference, which is installed with Python.
"""

import re
from pydoc_data.topics import topics

import numpy as np
import torch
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
overlaps = lidjax.neighborhood_overlap(layers, layers[-1], **pooling)
imbalances = lidjax.information_imbalance(layers, layers[-1], **pooling)

print(f"{len(sentences):,} sentences, {layers[0].shape[-1]} columns")
for depth, found in enumerate(dimensions):
    low, high = found.interval
    print(
        f"| {depth} | {found.value:.1f} | {low:.1f} to {high:.1f} "
        f"| {plain[depth].value:.1f} | {overlaps[depth]:.2f} | {imbalances[depth]:.3f} |"
    )
print(*dimensions[-1].notes, sep="\n")
