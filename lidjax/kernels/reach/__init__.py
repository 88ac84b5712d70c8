"""How many nodes lie within each number of hops of a node.

`balls` checks the input, and picks `bits` or `search`, which are both exact. `sketch` estimates.
`flow` and `fanin` hold the edges in the form in which `bits` and `sketch` send values along them.
"""
