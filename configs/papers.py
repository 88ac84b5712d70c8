"""Every table and figure of both papers, with a verdict on each claim. The variant is the budget.

python launch.py --config configs/papers.py --workdir runs/papers
python launch.py --config configs/papers.py:full --config.studies=lid.penalty
"""

from ml_collections import ConfigDict

from lidjax.configs import base

VARIANTS = base.BUDGETS

# Each field's value in the smoke, cpu and full budgets, and its meaning.
BUDGET: base.BudgetTable = {
    "tiny": (True, False, False, "Test on tiny synthetic graphs, with only a few methods"),
    "seeds": (2, 3, 10, "Seeds, each with its own split"),
    "paired_seeds": (2, 20, 50, "Seeds for the penalty's Table 4"),
    "close_seeds": (2, 10, 10, "Seeds for the verdicts that three leave too close to tell"),
    "followup_seeds": (2, 10, 50, "Seeds in lid.tuning and lid.relative"),
    "followup_graphs": (
        1,
        2,
        4,
        "Graphs in lid.convergence and lid.tuning, and for relative weight 1",
    ),
    "large_seeds": (2, 3, 10, "Seeds on PubMed and Photo in lid.relative"),
    "deep_graphs": (1, 6, 7, "Graphs in lid.depth, where GCNII has its published size"),
    "batched_graphs": (1, 2, 4, "Graphs in smoothness.batches, where CS-GNN has mini-batches"),
    "hidden": (8, 32, 64, "Maximum width of a model. GAT has one head per 8 columns"),
    "layers": (2, 4, 64, "Maximum depth of GCNII"),
    "epochs": (10, 200, 1500, "Maximum epochs"),
    "large_epochs": (10, 100, 1500, "LID paper: epochs on Squirrel, CS, Physics and Amazon graphs"),
    "short_epochs": (10, 50, 1000, "CS-GNN paper: epochs on Computers and BGP; PubMed gets double"),
    "changed_epochs": (10, 40, 1000, "CS-GNN paper: epochs in Figure 1"),
    "ablated": (1, 3, 4, "CS-GNN paper: graphs in the ablation"),
    "settings": (2, 2, 12, "Settings to search where none are published"),
    "penalties": (1, 2, 12, "Forms and weights of the penalty to try, besides the paper's"),
    "rlid_every": (5, 10, 1, "Epochs between two measurements of RLID"),
    "rlid_queries": (32, 256, 0, "Nodes sampled for RLID and for the penalty; 0 is all"),
    "batch_size": (0, 0, 512, "CS-GNN paper: nodes in a mini-batch; 0 is the whole graph"),
    "topology_hops": (1, 1, 2, "Hops of CS-GNN's topology features, on BGP and in Figure 1"),
    "struc2vec": ("2,5,1,1", "4,20,2,2", "10,80,5,6", "Walks, walk length, epochs and hops"),
}


def get_config(variant: str = "cpu") -> ConfigDict:
    """`variant` is the budget: "smoke", "cpu" or "full"."""
    return base.for_studies("papers", BUDGET, variant)
