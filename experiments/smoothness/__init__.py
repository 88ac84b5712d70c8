"""The studies of the CS-GNN paper (Hou et al., 2020), on feature and label smoothness."""
