"""What the methods on the host are made of."""
