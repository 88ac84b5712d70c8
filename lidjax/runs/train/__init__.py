"""The experiment "train". `experiment` builds a `recipe`, and trains a `group` of runs by it."""
