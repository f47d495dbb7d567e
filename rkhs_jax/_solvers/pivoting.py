"""The exact minimiser of a quadratic plus an elastic net, on the host, from one that is near it.

Given the coefficients' signs it is one linear solve. So solve, correct every sign that proves
wrong, and solve again, as block principal pivoting does. Few change each time, so one Cholesky
factor serves many solves, bordered by the changes through their Schur complement.
"""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from .._core.linalg import eps
from .fista import Point

_MOST_PIVOTS = 40  # From a near start it takes two or three. From a far one, FISTA is quicker.
_WIDEST_BORDER = 0.2  # Beside the factor. A wider one costs more in each solve than a new factor.
Vector = Float[np.ndarray, " q"]


class Pivoting:
    """For one Hessian, `growth` times H."""

    def __init__(self, H: Float[np.ndarray, "q q"]) -> None:
        from scipy.linalg import get_blas_funcs, get_lapack_funcs  # Slow to import.

        self.H, self.growth, self.norms = H, 1.0, np.sqrt(H.diagonal())
        self.added: Any = None  # To the factor's diagonal, if there is a factor.
        names = "potrf", "trtrs", "gesv"
        self.potrf, self.trtrs, self.gesv = get_lapack_funcs(names, (H,))
        self.trsv, self.symv = get_blas_funcs(("trsv", "symv"), (H,))

    def times(self, v: Vector) -> Vector:
        """H v, from one triangle."""
        return self.symv(1.0, self.H.T, v, lower=True)

    def minimise(
        self, w: Vector, gradient: Vector, thresholds: Vector, ridge: Vector, most: int
    ) -> tuple[Point | None, int]:
        """Each solve lowers the objective. None if rounding defeats that; and their number."""
        w = w.copy()
        gradient, thresholds, ridge = (part / self.growth for part in (gradient, thresholds, ridge))
        if self.added is None or (ridge != self.ridge).any():
            self.ridge, self.added = ridge, None
        signs = np.sign(np.where(w, w, -gradient * (abs(gradient) > thresholds)))
        for solves in range(1, min(most, _MOST_PIVOTS) + 1):
            slope = gradient + ridge * w + thresholds * signs
            move = self._solve(signs != 0, -slope)
            if not slope @ move <= 0:
                return None, solves
            (leaving,) = ((w + move) * signs * thresholds < 0).nonzero()
            stopped = move.copy()
            stopped[leaving] = -w[leaving]
            change = self.times(stopped)
            if is_whole := not len(leaving) or stopped @ (2 * slope + change + ridge * stopped) < 0:
                w += stopped
            else:  # Go only as far as the first to reach zero.
                lengths = -w[leaving] / move[leaving]
                leaving, move = leaving[lengths == lengths.min()], lengths.min() * move
                w, change = w + move, self.times(move)
            gradient += change
            (entering,) = ((abs(gradient) > thresholds) & (signs == 0) & is_whole).nonzero()
            if not (len(leaving) or len(entering)):
                left = (slope + change + ridge * stopped) * signs
                if self.is_fresh or left @ left <= eps(w) * (slope * slope) @ abs(signs):
                    return Point._make((w, self.growth * gradient)), solves
                self.added = None  # Borders on a nearly singular factor lose their digits.
            signs[entering], signs[leaving], w[leaving] = -np.sign(gradient[entering]), 0, 0
        return None, min(most, _MOST_PIVOTS)

    def _factorise(self, chosen: Bool[np.ndarray, " q"]) -> None:
        self.added = self.ridge + 100 * eps(self.H) * self.H.diagonal()
        self.is_base, self.base = chosen, np.flatnonzero(chosen)
        system = self.H[self.base].take(self.base, 1)
        system.flat[:: len(system) + 1] += self.added[self.base]
        self.lower, failed = self.potrf(system.T, lower=True, overwrite_a=True, clean=False)
        self.lower[:1] *= np.nan if failed else 1
        self.borders = np.empty((len(chosen), len(self.base)), self.H.dtype)
        self.is_known = np.zeros_like(chosen)

    def _solve(self, chosen: Bool[np.ndarray, " q"], b: Vector) -> Vector:
        """(H + ridge) x = b among the chosen, and x = 0 elsewhere.

        A newcomer borders the factored system with its column of H, and a leaver with the
        constraint that it is 0.
        """
        x, self.is_fresh = np.zeros(len(b), b.dtype), True
        if not np.count_nonzero(chosen):
            return x
        changed = None if self.added is None else (chosen != self.is_base).nonzero()[0]
        if changed is None or len(changed) > _WIDEST_BORDER * len(self.base):
            self._factorise(chosen)
            changed = self.base[:0]
        base, lower = self.base, self.lower
        half = self.trsv(lower, b[base], lower=True)
        if len(changed):
            self.is_fresh = False
            if len(new := changed[~self.is_known[changed]]):
                columns = self.H[new].take(base, 1)
                columns = np.where(chosen[new, None], columns, new[:, None] == base)
                self.borders[new] = self.trtrs(lower, columns.T, lower=True)[0].T
                self.is_known[new] = True
            border, is_in = self.borders[changed], chosen[changed]
            corner = self.H[changed[:, None], changed]
            corner.flat[:: len(changed) + 1] += np.asarray(self.added)[changed]
            schur = corner * (is_in[:, None] & is_in) - border @ border.T
            x[changed] = self.gesv(schur, b[changed] * is_in - border @ half)[2]
            half -= x[changed] @ border
        x[base] = self.trsv(lower, half, lower=True, trans=True)
        return x * chosen
