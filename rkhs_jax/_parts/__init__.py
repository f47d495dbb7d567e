"""Kernels, sketches, penalties and bases. The public modules of those names export some of each."""
