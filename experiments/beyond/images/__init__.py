"""Real images under d smooth transformations: real data whose dimension is known to be d."""
