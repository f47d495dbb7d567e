"""Standard errors that do not rely on the family's variance: White's (1980) sandwich."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._core.checks import one_of
from ..._core.errors import InputError, warn
from ..._core.linalg import divide, einsum, eps, sqrt
from ..._core.programs import reachable
from ..._core.weights import has_fractions
from ..._parts.families import Cox, KnownFamily, Multinomial, Poisson
from ..._solvers.response import Observed
from ..._solvers.smooth import SmoothProblem
from .data import Data

Inverse = Float[Array, "m+1 k m+1 k"]
# Each squared score is divided by 1 − leverage to this power (MacKinnon and White 1985).
_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def as_robust(robust: bool | str, family: KnownFamily) -> str | None:
    if isinstance(robust, bool):
        return "HC0" if robust else None
    one_of(robust, "robust, if not True or False,", _LEVERAGE_POWERS)
    if _LEVERAGE_POWERS[robust] and isinstance(family, Cox | Multinomial):
        lacking = f"one leverage for each row, which {family._name} lacks"
        raise InputError(f'{robust} needs {lacking}; use "HC1".')
    return robust


def warn_unless_rows_repeat(data: Data) -> None:
    """Exposures and precisions weight the fit as counts do, but not the sandwich."""
    if data.sample_weight is None:
        return
    y = Observed.unpacked(reachable(data.y), data.family).y
    if isinstance(data.family, Poisson) and has_fractions(y):
        remedy = "For rates, fit the counts with offset=log(exposure)."
    elif has_fractions(data.sample_weight):
        remedy = "They do not hold for precision or sampling weights."
    else:
        return
    warn(f"Robust standard errors take a weight of 2 for two independent rows. {remedy}")


def sandwich_errors(
    problem: SmoothProblem,
    eta: Float[Array, "n k"],
    maps: Float[Array, "q m+1"],
    contrasts: Float[Array, "k k"],
    kind: str,
    used: Float[Array, ""],
) -> Float[Array, "q k"]:
    """Of maps · unknowns · contrastsᵀ. `used` is the number of parameters over that of the rows.

    Each variance is the sum of squares of the rows' influences, so a sparse matrix stays sparse.
    """
    response = problem.response
    W = response.slopes(eta).curvature
    inverse = problem.inverse_hessian(W, jnp.zeros_like(used))
    factor = divide(1, response.share) / response.rows / (1 - used if kind == "HC1" else 1)
    if power := _LEVERAGE_POWERS[kind]:
        # A row of weight 2 is two rows, each with half its leverage.
        copies = jnp.maximum(response.share * response.rows, 1)
        left = 1 - W.diagonal[:, 0] * _predictor_variances(problem, inverse) / copies
        factor = divide(factor, jnp.where(left > eps(left) ** 0.5, left**power, 0))

    def error(direction: Float[Array, "m+1 k"]) -> Array:
        return sqrt(jnp.sum(factor * response.scores(eta, problem.predictors(direction)) ** 2))

    directions = einsum("manb,qn,cb->qcma", inverse, maps, contrasts)
    errors = jax.lax.map(error, directions.reshape(-1, *directions.shape[2:]))
    return jnp.where(used < 1, errors.reshape(directions.shape[:2]), jnp.nan)


def _predictor_variances(problem: SmoothProblem, inverse: Inverse) -> Float[Array, " n"]:
    """aᵀ inverse a for each row a of the design, a column at a time."""

    def add(total: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        first, second = (problem.predictors(each[:, None])[:, 0] for each in pair)
        return total + first * second, None

    pairs = jnp.eye(len(inverse), dtype=inverse.dtype), inverse[:, 0, :, 0]
    return jax.lax.scan(add, jnp.zeros_like(problem.response.share), pairs)[0]
