"""How hard a graph is to learn, what its edges add, and what a GNN does to it."""
