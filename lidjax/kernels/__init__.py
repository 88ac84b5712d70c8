"""Arrays in, arrays out: neighbours, reachability, sparse products and wavelets."""
