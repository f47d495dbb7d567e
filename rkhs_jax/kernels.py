"""Kernels. Each is called on two points; `gram` evaluates it on two sets of rows.

Combine them as `k + k`, `k * k` and `c * k`. Your own kernel needs only `__call__(x, z)`.
"""

from ._parts.kernels import (
    Gaussian,
    Kernel,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Polynomial,
    Sobolev,
    median_distance,
)
from ._parts.tabular import Tabular

__all__ = [
    "Gaussian",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Polynomial",
    "Sobolev",
    "Tabular",
    "median_distance",
]
