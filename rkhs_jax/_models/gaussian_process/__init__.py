"""The Gaussian process. Kernel ridge, the tuners, `select` and the front door all build on it."""
