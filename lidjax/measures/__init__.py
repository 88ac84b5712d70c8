"""The formulas over the kernels."""
