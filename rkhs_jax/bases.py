"""Features for a linear model's `basis=`. `fit(X)` returns a basis that can be called on rows.

None holds a constant feature, which is the intercept's job. Your own needs those two methods.
"""

from ._parts.bases import Fourier, Gaussian, Polynomial, Spline

__all__ = ["Fourier", "Gaussian", "Polynomial", "Spline"]
