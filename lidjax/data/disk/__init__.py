"""Opening files, writing them whole, and keeping results in a cache."""
