"""The studies of the paper "Understanding Graph Learning with Local Intrinsic Dimensionality"."""
