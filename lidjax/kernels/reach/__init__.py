"""How many nodes lie within each number of hops of a node.

`balls` checks the input, and picks an exact method: `bits` in JAX, or on the host `host_bits` or
`search`, which read `lists`. `sketch` estimates. `flow` and `fanin` hold the edges in the form in
which `bits` and `sketch` send values along them.
"""
