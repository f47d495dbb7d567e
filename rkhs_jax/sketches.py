"""Sketches: matrices S of shape (m, n) that confine a fit's n coefficients to α = Sᵀθ.

`sketch(key, X)` returns the S that a model given the same key uses. Random sketches are scaled so
that SᵀS has mean I. Your own sketch is any function `(key, X) -> S`.
"""

from ._parts.sketches import Gaussian, Matrix, Orthogonal, Pivoted, Rows, Subsample

__all__ = ["Gaussian", "Matrix", "Orthogonal", "Pivoted", "Rows", "Subsample"]
