"""Random clouds of known dimension, and the calibration of `lidjax.dimension` on them."""
