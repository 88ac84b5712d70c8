"""Every table and figure of both papers, with a verdict on each claim. The variant is the budget.

python launch.py --config configs/papers.py --workdir runs/papers
python launch.py --config configs/papers.py:full --config.studies=lid.penalty
"""

from ml_collections import ConfigDict

from lidjax.configs import base

VARIANTS = base.BUDGETS

# A field's value in smoke, cpu and full, and what it means.
BUDGET: base.BudgetTable = {
    "tiny": (True, False, False, "Tiny synthetic graphs and a few methods stand in for all"),
    "seeds": (2, 3, 10, "Seeds. Each draws its own split"),
    "paired_seeds": (2, 20, 50, "Seeds of the penalty's comparison"),
    "hidden": (8, 32, 64, "The greatest width of a model. GAT has a head for each 8 columns"),
    "layers": (2, 4, 64, "The greatest depth of GCNII"),
    "epochs": (10, 200, 1500, "The most epochs of any run"),
    "large_epochs": (10, 100, 1500, "LID paper: on Squirrel, CS, Physics, Photo and Computers"),
    "short_epochs": (10, 50, 1000, "CS-GNN paper: on Computers and BGP, and twice this on PubMed"),
    "changed_epochs": (10, 40, 1000, "CS-GNN paper: in Figure 1"),
    "ablated": (1, 3, 4, "CS-GNN paper: the graphs of the ablation"),
    "settings": (2, 2, 12, "Settings searched where none are published"),
    "penalties": (1, 2, 12, "Forms and weights of the penalty tried, besides the paper's"),
    "rlid_every": (5, 10, 1, "Epochs between two values of RLID"),
    "rlid_queries": (32, 256, 0, "Nodes sampled for RLID and for the penalty. 0 is all"),
    "batch_size": (0, 0, 512, "Of the CS-GNN paper's networks. 0 is the whole graph"),
    "topology_hops": (1, 1, 2, "Of CS-GNN's topology features on BGP, and in Figure 1"),
    "struc2vec": ("2,5,1,1", "4,20,2,2", "10,80,5,6", "Its walks, length, epochs and rings"),
}


def get_config(variant: str = "cpu") -> ConfigDict:
    return base.for_studies("papers", BUDGET, variant)
