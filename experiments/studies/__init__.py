"""What the studies share. A study is one function, from a `Lab` to its `Findings`."""
