"""How classes, counts and survival times depend on a latent function f.

Each likelihood gives its tilted moments: those of a normal belief about f, times the likelihood.
Arrays have a column for each latent function, of which only several classes have more than one.
"""

import abc
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from ..._core import xp
from ..._core.control import while_loop
from ..._core.errors import InputError
from ..._core.frozen import Frozen
from ..._core.linalg import divide, log_sum_exp
from ..._parts.families import Binomial, Cox, KnownFamily, Multinomial, Poisson
from ..._solvers.response import Observed
from ..._solvers.risk_sets import RiskSets

ByRow = Float[Array, "n k"]
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)  # About 4 digits of each moment.
_MODE_STEPS = 12  # Newton's steps start within 8 of the mode, and first move by about 1 each.
LEAST_HAZARD = 1e-6  # For a row that was censored before any event, whose logarithm is needed.


class Normal(NamedTuple):
    mean: ByRow
    variance: ByRow

    def times(self, sites: "Sites") -> "Normal":
        gain = sites.precision * self.variance
        return Normal((self.mean + gain * sites.mean) / (1 + gain), self.variance / (1 + gain))


class Sites(NamedTuple):
    """Gaussian observations of f, which stand in for each row's likelihood."""

    precision: ByRow
    mean: ByRow


class Observations(Frozen):
    """The targets, whose linear predictors are f + offset."""

    y: ByRow
    offset: ByRow

    @abc.abstractmethod
    def tilted(self, cavity: Normal) -> tuple[ByRow, Sites]:
        """The log density of y given the cavity, and the site that gives the tilted moments."""

    def given(self, posterior: Normal, weights: Float[Array, "n 1"]) -> "Observations":
        """With any parameters of the likelihood itself at their best for this posterior."""
        return self


class Probit(Observations):
    """y is 1 with probability Φ(f), and otherwise 0 (Rasmussen and Williams 2006, section 3.6)."""

    def tilted(self, cavity: Normal) -> tuple[Array, Sites]:
        (m, v), sign = cavity, 2 * self.y - 1
        spread = xp.sqrt(1 + v)
        z = sign * (m + self.offset) / spread
        log_density = special(z).log_ndtr(z)
        hazard = xp.exp(-(z**2) / 2 - log_density) / (2 * np.pi) ** 0.5
        excess = xp.maximum(hazard + z, 0.02)  # Rounding would spoil it far out in the wrong tail.
        bend = xp.minimum(hazard * excess, 1)
        return log_density, Sites(bend / (1 + v * (1 - bend)), m + sign * spread / excess)


class Counts(Observations):
    """y is Poisson with mean exp(f). The moments are by Gauss–Hermite quadrature about the mode."""

    constant: ByRow | float = 0.0  # Added to the log density.

    def tilted(self, cavity: Normal) -> tuple[Array, Sites]:
        y, m, v = self.y, cavity.mean + self.offset, cavity.variance
        log_y = xp.log(xp.where(y > 0, y, 1))

        def newton_step(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            f, rate = carry[0], xp.exp(carry[0])
            return f + (v * (y - rate) + m - f) / (1 + v * rate), carry[1] + 1

        above = xp.minimum(m + v * y, xp.maximum(xp.minimum(m, log_y + 8), log_y))
        mode = while_loop(lambda carry: carry[1] < _MODE_STEPS, newton_step, (above, 0))[0]
        width, nodes = xp.sqrt(v / (1 + v * xp.exp(mode))), _NODES.astype(y.dtype)[:, None, None]
        log_weights = np.log(_NODE_WEIGHTS / _NODE_WEIGHTS.sum()).astype(y.dtype)[:, None, None]
        moves = width * nodes
        rates = xp.exp(mode + moves)
        # Relative to the saturated likelihood, which keeps the digits of large counts.
        logs = y * (mode + moves - log_y + 1) - rates - (mode + moves - m) ** 2 / (2 * v)
        logs += nodes**2 / 2 + log_weights
        total = log_sum_exp(logs, 0)
        weights = xp.exp(logs - total)
        shift, rate = (weights * moves).sum(0), (weights * rates).sum(0)
        # By Stein's identity the precision is the slope of the rate on f, with no cancellation.
        away = weights * (moves - shift)
        precision = (away * (rates - rate)).sum(0) / (away * moves).sum(0)
        mean = mode + shift - self.offset + (y - rate) / precision
        saturated = y * (log_y - 1) - special(y).gammaln(y + 1) + self.constant
        return total + xp.log(width / xp.sqrt(v)) + saturated, Sites(precision, mean)


class Survival(Observations):
    """Proportional hazards. y is 1 for an event, and 0 for a censored time.

    Given the baseline hazard, an event is a Poisson count whose exposure is the cumulative baseline
    at its time (Whitehead 1980). The baseline is Breslow's estimate, with Efron's ties.
    """

    time: Float[Array, " n"]

    def tilted(self, cavity: Normal) -> tuple[Array, Sites]:
        return Counts(self.y, self.offset).tilted(cavity)

    def given(self, posterior: Normal, weights: Array) -> Counts:
        eta = posterior.mean + posterior.variance / 2
        eta += self.offset - (weights * posterior.mean).sum() / weights.sum()
        sets = RiskSets.of(self.time, self.y[:, 0], 0 * self.time, weights[:, 0])
        risks = sets.at(eta[:, 0])
        expected = divide(risks.shared_out(sets.tied_weight)[sets.place, None], weights)
        log_expected = xp.log(xp.maximum(expected, LEAST_HAZARD))
        # An event's density has the baseline's jump, where a count's has the cumulative baseline.
        constant = -divide(risks.losses()[:, None], weights) - self.y * log_expected
        return Counts(self.y, self.offset + log_expected - eta, constant)


def as_observations(family: KnownFamily, packed: Float[Array, "n _"]) -> Observations:
    """Of several classes, each is observed against the rest."""
    offset, _, y = Observed.unpacked(packed, family)
    if isinstance(family, Multinomial):
        return Probit((y == np.arange(family._width)).astype(y.dtype), offset)
    if isinstance(family, Cox):
        return Survival(y[:, 1:], offset, y[:, 0])
    if not isinstance(family, Binomial | Poisson):
        raise InputError(
            f"A Gaussian process has no {family._name} family. rk.kernel_ridge fits its mode."
        )
    return (Probit if isinstance(family, Binomial) else Counts)(y, offset)


def expected_target(family: KnownFamily, f: Normal) -> ByRow:
    """The mean of y, a probability for each class, or the hazard, averaged over f."""
    if not isinstance(family, Binomial | Multinomial):
        return family.mean(f.mean + f.variance / 2)
    logs = special(f.mean).log_ndtr(f.mean / xp.sqrt(1 + f.variance))
    return xp.exp(logs) if isinstance(family, Binomial) else family.mean(logs)


def special(array: Any) -> Any:
    """SciPy's special functions for the host's arrays, and JAX's for any others."""
    if not xp.on_host(array):
        return jax.scipy.special
    import scipy.special  # Slow to import.

    return scipy.special
