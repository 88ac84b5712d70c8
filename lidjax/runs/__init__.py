"""Running experiments, and using what they trained.

`lidjax run` goes from `configuration` and `sweep`, through `runner`, to an experiment such as
`training`. That builds a `recipe` and trains a `group` of runs. `workfolder`, `manifest` and
`checkpoints` store the results. `saved`, `prediction` and `trained` read a run back and apply it.
"""
