"""The studies of Understanding Graph Learning with Local Intrinsic Dimensionality."""
