"""The host side: datasets, readers, transforms and splits, in NumPy and SciPy."""
