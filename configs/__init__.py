"""One ConfigDict per experiment, over a shared base."""
