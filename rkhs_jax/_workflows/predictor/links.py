"""From a tuned process's posterior mean to its predictions.

Each link is fitted to held-out rows on the host, and then works under jit, vmap and grad.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, UInt32

from ..._core import xp
from ..._core.frozen import Frozen
from ..._models.gaussian_process.observations import special
from ..._models.gaussian_process.process import GaussianProcess
from ..._parts.families import NAMED, KnownFamily, Multinomial
from ..._parts.tabular import skewness
from ..._solvers.response import Observed, Response
from ..._tables.copies import fingerprints
from ..._tables.outcomes import Outcome
from ..._tables.schema import Target
from ..._tables.table import Table

_SKEWED = 0.5  # The usual mark of a moderate skew.
_PRECISE = 0.01  # Of the variance, left unexplained: a simulation or a law, not a market.
_MANY = 0.02  # Of the rows. So many at one end show a limit, and so many copies promise more.
_LABEL_NOISES = np.r_[0, np.geomspace(1e-3, 0.2, 12)]  # Finer steps would change no loss by 0.1%.

Scalar = Float[Any, ""]


class Copies(Frozen):
    """The targets of the training rows, for new rows that copy them."""

    # The two halves of each sorted float64, so that they survive being made 32 bits by a jit.
    fingerprints: UInt32[np.ndarray, "rows 2"]
    targets: Float[np.ndarray, " rows"]

    @classmethod
    def of(cls, table: Table, copies: int) -> "Copies | None":
        """None unless rows are often repeated, and then nearly always with their target."""
        n, target = len(table.y), table.schema.target
        if copies < _MANY * n or copies < 0.9 * (n - len(np.unique(fingerprints(table.X)))):
            return None
        both = np.vstack([table.X, table.X.astype(np.float32)])
        known, which = np.unique(fingerprints(both), return_inverse=True)
        means = np.bincount(which, np.tile(table.y, 2)) / np.bincount(which)
        targets = target.mean + target.sd * means
        return cls(known.view(np.uint32).reshape(-1, 2), targets)

    def recalled(self, mean: Array, X: Array) -> Array:
        """The derivative stays that of the mean."""
        known, X = self.fingerprints.view(np.float64)[:, 0], xp.stop_gradient(X)
        given, rounding = fingerprints(X), 1e-14 * (1 + abs(X).sum(1))
        place = xp.searchsorted(known, given - rounding).clip(max=len(known) - 1)
        is_copy = abs(xp.take(known, place) - given) <= rounding
        return mean + xp.stop_gradient(is_copy * (xp.take(self.targets, place) - mean))


class NumberLink(Frozen):
    """An average of f₀ and of zero + f₁² + root_variance, kept within the target's limits.

    f₀ is the fit to the target, and f₁ that to the root of its distance from zero.
    """

    low: Scalar = -np.inf
    high: Scalar = np.inf
    ceiling: Scalar = np.inf  # On predictions, though not on observations.
    zero: Scalar | None = None  # None if the root is not fitted.
    root_share: Scalar = 0.0
    root_variance: Scalar = 0.0
    copies: Copies | None = None

    @classmethod
    def of(cls, y: Float[np.ndarray, " n"], target: Target, is_plain: bool) -> "NumberLink":
        """For a standardised target. A plain link leaves a fit as it is, but for its sign."""
        zero, least = -target.mean / target.sd, np.inf if is_plain else max(_MANY * len(y), 5)
        low = y.min() if np.sum(y == y.min()) >= least else -np.inf
        high = y.max() if np.sum(y == y.max()) >= least else np.inf
        if y.min() < zero - 1e-12 * abs(zero) or skewness(y) < _SKEWED:
            return cls(low, high)
        low = max(low, (y.min() + zero) / 2, zero)  # Half way from the least value seen to zero.
        return cls(low, high) if is_plain else cls(low, high, y.max(), zero)

    def targets(self, y: Float[np.ndarray, " n"]) -> Float[np.ndarray, "n 2"]:
        return np.c_[y, y if self.zero is None else np.sqrt(np.maximum(y - self.zero, 0))]

    def blended(self, y: Float[np.ndarray, " n"], f: Float[np.ndarray, "n 2"]) -> "NumberLink":
        """With the share of the root's fit that best predicts these held-out rows."""
        if self.zero is None:
            return self
        variance = np.mean((self.targets(y) - f)[:, 1] ** 2)
        by_root = replace(self, root_share=1.0, root_variance=variance)
        plain, gap = self.means(f)[:, 0], (by_root.means(f) - self.means(f))[:, 0]
        link = replace(by_root, root_share=np.clip(gap @ (y - plain) / max(gap @ gap, 1e-30), 0, 1))
        # Squaring a root magnifies any error past the data, so only a precise fit may go there.
        unbounded = replace(link, ceiling=np.inf)
        return unbounded if np.var(y - unbounded.means(f)[:, 0]) < _PRECISE * y.var() else link

    def in_units(self, target: Target) -> "NumberLink":
        """For f₀ in the target's own units, and f₁ in their root."""
        # Rounding in the last digits would put a bound of 0 at 1e-15, above the rows that are 0.
        digits = 14 - int(np.ceil(np.log10(abs(target.mean) + target.sd + 1e-290)))
        limits = target.mean + (target.sd or 1) * np.array([self.low, self.high, self.ceiling])
        root = 0.0, self.root_share, target.sd * self.root_variance
        low, high, ceiling = limits.round(digits)
        return jax.tree.map(np.asarray, NumberLink(low, high, ceiling, *root))

    def means(self, f: Any) -> Float[Any, "n 1"]:
        by_root = (0 if self.zero is None else self.zero) + xp.maximum(f[:, 1:], 0) ** 2
        mean = f[:, :1] + self.root_share * (by_root + self.root_variance - f[:, :1])
        return xp.clip(mean, self.low, xp.minimum(self.high, self.ceiling))

    def __call__(self, f: Array, X: Array) -> Float[Array, " n"]:
        mean = self.means(f)[:, 0]
        return mean if self.copies is None else self.copies.recalled(mean, X)


class Calibration(Frozen):
    """The family's mean at slope · evidence + intercept.

    For events the evidence is f itself. For a class it is the log probability, or of two the log
    odds, that its own probit model gives.
    """

    family: KnownFamily
    base: Float[np.ndarray, " k"]  # The mean of all the rows.
    spread: Float[np.ndarray, " k"] | None  # For classes, the sd of a row about its f.
    slope: Scalar
    intercept: Float[np.ndarray, " k"]
    label_noise: Scalar = 0.0  # The share of rows whose class ignores the columns.
    other: GaussianProcess | None = None  # Its predictions are averaged in,
    other_share: Scalar = 0.0  # with this weight.

    @classmethod
    def of(
        cls, f: Float[np.ndarray, "n k"], variance: np.ndarray, outcome: Outcome
    ) -> "Calibration":
        """f must be of rows that its fit did not see, and `variance` a typical one's."""
        spread, base = np.sqrt(1 + variance) if outcome.classes else None, _base(outcome)
        link = cls(_family(outcome), base, spread, 1.0, 0 * base)._fitted(f, outcome)
        for _ in range(4 if outcome.classes else 0):
            # Expectation-maximisation: a row counts by the chance that its label is not noise.
            own, chance = (_of_own_class(p, outcome) for p in (link._pure(f), base))
            mixed = own + _LABEL_NOISES[:, None] * (chance - own)
            best = np.argmax(np.log(mixed + 1e-300).sum(1) + np.log(_LABEL_NOISES + 1e-4) / 2)
            weights = (1 - _LABEL_NOISES[best]) * own / (mixed[best] + 1e-300)
            link = replace(link._fitted(f, outcome, weights), label_noise=_LABEL_NOISES[best])
        return jax.tree.map(np.asarray, link)

    def means(self, f: Any) -> Float[Any, "n k"]:
        """Of two classes, only the second's probability. A count is for an exposure of 1."""
        pure = self._pure(f)
        return pure + self.label_noise * (self.base - pure)

    def __call__(self, f: Array, X: Array) -> Float[Array, "n *classes"]:
        mean = self.means(f)[:, 0] if self.spread is None else _with_first_class(self.means(f))
        if self.other is None:
            return mean
        return mean + self.other_share * (self.other._linked(X)[1] - mean)

    def _evidence(self, f: Any) -> Any:
        if self.spread is None:
            return f
        z, log_ndtr = (f + special(self.base).ndtri(self.base)) / self.spread, special(f).log_ndtr
        return log_ndtr(z) if z.shape[1] > 1 else log_ndtr(z) - log_ndtr(-z)

    def _pure(self, f: Any) -> Any:
        return self.family.mean(self.slope * self._evidence(f) + self.intercept)

    def _fitted(self, f: np.ndarray, outcome: Outcome, weights: Any = None) -> "Calibration":
        """The slope is expected within 0.5 of 1, with Cauchy's tails, and a shift within 5 of 0."""
        from scipy.optimize import minimize  # Slow to import.

        response, base, evidence = _response(outcome, weights), self.base, self._evidence(f)
        level = np.log(base / (1 - base) if outcome.family == "binomial" else base)
        centred, rows = evidence - evidence.mean(0), float(response.rows)
        if outcome.family == "poisson":  # Overdispersed counts say less than their number suggests.
            rows /= max(1, 2 * float(response.value(level + evidence)))

        def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
            eta, away, shifts = theta[0] * centred + level + theta[1:], theta[0] - 1, theta[1:] / 5
            slopes = rows * np.asarray(response.slopes(eta).gradient)
            value = rows * response.value(eta) + np.log1p(4 * away**2) + shifts @ shifts / 2
            of_slope = (slopes * centred).sum() + 8 * away / (1 + 4 * away**2)
            return float(value), np.r_[of_slope, slopes.sum(0) + shifts / 5]

        options = {"method": "L-BFGS-B", "bounds": [(0, 4)] + [(None, None)] * len(base)}
        with np.errstate(over="ignore", invalid="ignore"):
            slope, *shifts = minimize(cost, np.r_[1, 0 * base], jac=True, **options).x
        return replace(self, slope=slope, intercept=level + shifts - slope * evidence.mean(0))


def mean_loss(means: Float[np.ndarray, "n k"], outcome: Outcome) -> float:
    """The log loss of classes, and otherwise the deviance, for each row."""
    if outcome.classes:
        return float(-np.log(_of_own_class(means, outcome) + 1e-300).mean())
    return 2 * float(_response(outcome).value(xp.log(means)))


def _family(outcome: Outcome) -> KnownFamily:
    is_several = outcome.family == "multinomial"
    return Multinomial(len(outcome.classes)) if is_several else NAMED[outcome.family]()


def _response(outcome: Outcome, weights: Any = None) -> Response:
    family, n = _family(outcome), len(outcome.y)
    offset = np.zeros((n, family._width))
    if outcome.exposure is not None:
        offset[:, 0] = np.log(outcome.exposure)
    y = outcome.y[:, None] if outcome.event is None else np.c_[outcome.y, outcome.event]
    packed = Observed._make((offset, np.zeros((n, 1)), y)).packed()
    return Response.of(family, packed, weights, centred=False)


def _base(outcome: Outcome) -> Float[np.ndarray, " k"]:
    if count := len(outcome.classes):
        rows = np.bincount(outcome.y.astype(int), minlength=count) + 0.01
        return (rows / rows.sum())[count == 2 :]
    total = len(outcome.y) if outcome.exposure is None else outcome.exposure.sum()
    return np.array([1.0 if outcome.event is not None else max(outcome.y.sum(), 0.01) / total])


def _of_own_class(p: np.ndarray, outcome: Outcome) -> Float[np.ndarray, " n"]:
    p = np.broadcast_to(p, (len(outcome.y), p.shape[-1]))
    return _with_first_class(p)[np.arange(len(p)), outcome.y.astype(int)]


def _with_first_class(p: Any) -> Float[Any, "n classes"]:
    return p if p.shape[1] > 1 else xp.hstack([1 - p, p])
