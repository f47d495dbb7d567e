"""Kernel ridge read as a Gaussian process: its likelihood and posterior, exact and sketched."""
