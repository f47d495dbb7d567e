"""Least squares, ridge, and the sparse linear models."""

from .least_squares import least_squares
from .ridge import graph_laplacian, ridge
from .sparse import adaptive_weights, elastic_net, group_lasso, lasso, penalized

__all__ = [
    "adaptive_weights",
    "elastic_net",
    "graph_laplacian",
    "group_lasso",
    "lasso",
    "least_squares",
    "penalized",
    "ridge",
]
