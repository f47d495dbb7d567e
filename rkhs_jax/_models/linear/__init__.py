"""Least squares, maximum likelihood, ridge, and the sparse linear models."""

from .glm import glm
from .least_squares import least_squares
from .ridge import graph_laplacian, ridge
from .sparse import adaptive_weights, elastic_net, group_lasso, lasso, penalized

__all__ = [
    "adaptive_weights",
    "elastic_net",
    "glm",
    "graph_laplacian",
    "group_lasso",
    "lasso",
    "least_squares",
    "penalized",
    "ridge",
]
