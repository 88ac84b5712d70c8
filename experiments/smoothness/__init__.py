"""The studies of Measuring and Improving the Use of Graph Information in GNNs."""
