"""The experiments: both papers, the studies that go beyond them, and the benchmarks."""
