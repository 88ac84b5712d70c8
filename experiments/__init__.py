"""The questions that lidjax asks, and the runner that answers them."""
