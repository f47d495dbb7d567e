"""Penalties for `rk.penalized`. Each has `value(w, lam)` and its proximal map `prox(w, lam, step)`.

Your own needs only those two, on the whole vector w. It may also set `convex = True`, and have a
`lam_max(gradient)` that gives the least lam at which zero is a solution, for a default grid.
"""

from ._parts.penalties import L1, MCP, SCAD, ElasticNet, Group
from ._solvers.fista import proximal_gradient

__all__ = ["L1", "MCP", "SCAD", "ElasticNet", "Group", "proximal_gradient"]
