"""How many nodes lie within each number of hops of a node."""
