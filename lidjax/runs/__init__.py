"""Running experiments, and using what they trained.

`lidjax run` reads a `config`, and the `runner` runs its experiment's `jobs`, such as those of
`train`. `store` keeps the results, and `predict` reads a run back and applies it.
"""
