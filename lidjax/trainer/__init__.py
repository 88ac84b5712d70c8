"""One pure trainer for every model. Users import it through `lidjax.training`."""
