"""Families: how a target depends on its linear predictor."""

import abc
import re
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from .._core import xp
from .._core.callables import as_pytree, unwrapped
from .._core.checks import as_count, as_scalar, nearest
from .._core.errors import InputError
from .._core.linalg import dot, log_sum_exp, sigmoids, softmax, softplus
from .._core.text import quoted

MAX_CLASSES = 1000
_LARGE_EXPONENT = 80  # float32 holds e to this power.
Predictors = Float[Array, "n k"]  # k is 1, but for several classes.
Targets = Float[Array, "n t"]


class Family(eqx.Module):
    """The base of every family. Subclass it for your own."""

    @abc.abstractmethod
    def loss(self, eta: Array, y: Array) -> Array:
        """Half the deviance of one row: minus its log likelihood, up to a constant."""

    @abc.abstractmethod
    def mean(self, eta: Array) -> Array:
        """What `predict` returns at this linear predictor."""


FamilyLike = Family | str


class KnownFamily(Family):
    """What the models need beyond that. These methods take all the rows at once."""

    # equinox would make a pytree of each bound method, which takes longer than the host's steps do.
    __getattribute__ = object.__getattribute__
    _needs: ClassVar[str] = "finite numbers"
    _is_location: ClassVar[bool] = False  # Whether the loss depends only on y − eta.
    _is_own: ClassVar[bool] = False
    _has_dispersion: ClassVar[bool] = False
    _has_ratios: ClassVar[bool] = False  # Whether exp(coef) is a ratio of means, odds or hazards.

    @property
    def _name(self) -> str:
        return re.sub(r"\B(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def _width(self) -> int:
        """How many linear predictors a row has."""
        return 1

    def _allows(self, y: Any) -> Bool[Array, "n t"]:
        return xp.isfinite(y)

    def _start(self, y: Targets, offset: Predictors, share: Array) -> Float[Array, " k"]:
        """About the best intercept for a model that has nothing else."""
        return -dot(share, offset)

    def _losses(self, eta: Predictors, y: Targets) -> Float[Array, " n"]:
        return self.loss(eta[:, 0], y[:, 0])

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Predictors, Predictors]:
        """The first and the second, if each predictor has a loss of its own."""
        raise NotImplementedError

    def _information(self, eta: Predictors) -> Predictors | None:
        """Each row's weight W in the coefficients' covariance, the dispersion times (XᵀWX)⁻¹.

        It is the mean of the loss's second derivative over y, or None where that ignores y.
        """
        return xp.ones_like(eta) if self._has_dispersion else None

    def _dispersion(self, slope: Array, bend: Array, share: Array, used: Array) -> Array | None:
        """Pearson's estimate, if the family has one. `used` is the parameters' count over n.

        `slope` and `bend` are the loss's derivatives, the first over the root of `_information`.
        """
        return dot(share, slope**2) / (1 - used) if self._has_dispersion else None


class _Location(KnownFamily):
    _is_location: ClassVar[bool] = True
    _has_dispersion: ClassVar[bool] = True

    def mean(self, eta: Array) -> Array:
        return eta

    def _start(self, y: Targets, offset: Predictors, share: Array) -> Array:
        first = (y - offset)[xp.argmax(share)]  # So a constant is its own mean exactly.
        return first + dot(share, y - offset - first)


class Gaussian(_Location):
    """Squared error."""

    def loss(self, eta: Array, y: Array) -> Array:
        return (y - eta) ** 2 / 2

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Array, Array]:
        return eta - y, xp.ones_like(eta)


class Huber(_Location):
    """Squared error within `delta` of the target, in its own units, and absolute error beyond."""

    delta: Float[Array, ""]

    def __init__(self, delta: ArrayLike = 1.345) -> None:
        self.delta = as_scalar(delta, "delta", lambda d: (d > 0) & (d < np.inf), "positive")

    def loss(self, eta: Array, y: Array) -> Array:
        slope = self._clipped(eta - y)
        return slope * (eta - y - slope / 2)

    def _allows(self, y: Any) -> Array:
        return xp.isfinite(y) & (self.delta > 0)

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Array, Array]:
        slope = self._clipped(eta - y)
        return slope, (slope == eta - y).astype(eta.dtype)

    def _start(self, y: Targets, offset: Predictors, share: Array) -> Array:
        """The median, which a wild target does not move."""
        order = xp.argsort(xp.stop_gradient(y - offset)[:, 0])
        return (y - offset)[order[xp.argmax(xp.cumsum(share[order]) >= 0.5)]]

    def _dispersion(self, slope: Array, bend: Array, share: Array, used: Array) -> Array:
        """With Huber's (1981) correction for a finite sample."""
        inside = dot(share, bend)
        correction = (1 + used * (1 - inside) / inside) / inside
        return correction**2 * dot(share, slope**2) / (1 - used)

    def _clipped(self, residual: Array) -> Array:
        delta = _like(self.delta, residual)
        return xp.where(abs(residual) <= delta, residual, xp.sign(residual) * delta)


class Binomial(KnownFamily):
    """Logistic regression, for y of 0 and 1, or for shares whose trials are the weights."""

    _needs: ClassVar[str] = "0 and 1, or shares with their trials as sample_weight"
    _has_ratios: ClassVar[bool] = True

    def loss(self, eta: Array, y: Array) -> Array:
        nearest = xp.rint(y * 1.0)
        sign, rest = 1 - 2 * nearest, abs(y - nearest)  # `rest` is the other class's share.
        loss = softplus(sign * eta)
        if xp.on_host(rest) and not rest.any():
            return loss
        least = rest * xp.log(xp.where(rest > 0, rest, 1)) + (1 - rest) * xp.log1p(-rest)
        return loss - rest * sign * eta + least

    def mean(self, eta: Array) -> Array:
        return sigmoids(eta)[0]

    def _allows(self, y: Any) -> Array:
        return (y >= 0) & (y <= 1)

    def _start(self, y: Targets, offset: Predictors, share: Array) -> Array:
        return xp.log(dot(share, y) / dot(share, 1 - y)) - dot(share, offset)

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Array, Array]:
        p, q = sigmoids(eta)
        return (1 - y) * p - y * q, p * q  # p − y would lose the digits of a sure row.


class Multinomial(KnownFamily):
    """Softmax regression, for y of 0, 1, 2 and so on, with one linear predictor for each class.

    Args:
        classes: How many there are. It is needed only where y is traced.
    """

    classes: int | None = eqx.field(static=True)
    _needs: ClassVar[str] = "the classes' numbers: 0, 1, 2 and so on"
    _has_ratios: ClassVar[bool] = True

    def __init__(self, classes: int | None = None) -> None:
        self.classes = None if classes is None else as_count(classes, "classes", 2, MAX_CLASSES)

    def loss(self, eta: Array, y: Array) -> Array:
        is_own = xp.asarray(y)[..., None] == np.arange(eta.shape[-1])
        return log_sum_exp(eta - (eta * is_own).sum(-1, keepdims=True), -1)

    def mean(self, eta: Array) -> Array:
        return softmax(eta)

    @property
    def _width(self) -> int:
        assert self.classes is not None
        return self.classes

    def _allows(self, y: Any) -> Array:
        return (y >= 0) & (y < (self.classes or np.inf)) & (y == xp.round(y))

    def _start(self, y: Targets, offset: Predictors, share: Array) -> Array:
        is_own = (y == np.arange(self._width)).astype(y.dtype)
        start = xp.log(dot(share, is_own)) - dot(share, offset)
        return start - start.mean()

    def _losses(self, eta: Predictors, y: Targets) -> Array:
        return self.loss(eta, y[:, 0])


class _LogLink(KnownFamily):
    _has_ratios: ClassVar[bool] = True

    def mean(self, eta: Array) -> Array:
        """exp(eta), stopping just short of the largest float. For Cox, the relative hazard."""
        return xp.exp(xp.minimum(eta, float(np.log(np.finfo(xp.result_type(eta, 1.0)).max)) - 1))


class Poisson(_LogLink):
    """Counts or rates, with a log link. The log of an exposure is an offset."""

    _needs: ClassVar[str] = "counts, which are never negative"

    def loss(self, eta: Array, y: Array) -> Array:
        excess = eta - xp.log(xp.where(y > 0, y, 1))
        return xp.where(y > 0, y * (xp.expm1(excess) - excess), xp.exp(eta))

    def _allows(self, y: Any) -> Array:
        return y >= 0

    def _start(self, y: Targets, offset: Predictors, share: Array) -> Array:
        return xp.log(dot(share, y)) - log_sum_exp(offset + xp.log(share)[:, None], 0)

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Array, Array]:
        mean = xp.exp(eta)
        return mean - y, mean


class Gamma(_LogLink):
    """Positive amounts whose spread is in proportion to their mean, with a log link."""

    _needs: ClassVar[str] = "positive amounts"
    _has_dispersion: ClassVar[bool] = True

    def loss(self, eta: Array, y: Array) -> Array:
        excess = xp.log(y) - eta
        return xp.expm1(excess) - excess

    def _allows(self, y: Any) -> Array:
        return y > 0

    def _start(self, y: Targets, offset: Predictors, share: Array) -> Array:
        return log_sum_exp(xp.log(y) - offset + xp.log(share)[:, None], 0)

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Array, Array]:
        ratio = xp.exp(xp.log(y) - eta)
        return 1 - ratio, ratio


class Tweedie(_LogLink):
    """Amounts that may be zero, such as claims, whose variance grows as the mean to this `power`.

    It is a Poisson number of gamma amounts, with a log link. `power` is between 1 and 2.
    """

    power: Float[Array, ""]
    _needs: ClassVar[str] = "amounts that are never negative"
    _has_dispersion: ClassVar[bool] = True

    def __init__(self, power: ArrayLike = 1.5) -> None:
        wanted = "between 1 and 2, which are the poisson and gamma families"
        self.power = as_scalar(power, "power", lambda p: (p > 1) & (p < 2), wanted)

    def loss(self, eta: Array, y: Array) -> Array:
        b, log_y = 2 - _like(self.power, eta), xp.log(xp.where(y > 0, y, 1))
        excess = xp.where(y > 0, eta - log_y, 0)
        gap = xp.expm1(b * excess) / b - xp.expm1((b - 1) * excess) / (b - 1)
        return xp.where(y > 0, xp.exp(b * log_y) * gap, xp.exp(b * eta) / b)

    def _allows(self, y: Any) -> Array:
        return (y >= 0) & (self.power > 1) & (self.power < 2)

    def _start(self, y: Targets, offset: Predictors, share: Array) -> Array:
        b = 2 - _like(self.power, y)
        return xp.log(dot(share, y * xp.exp((b - 1) * offset)) / dot(share, xp.exp(b * offset)))

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Array, Array]:
        b = 2 - _like(self.power, eta)
        due, seen = xp.exp(b * eta), y * xp.exp((b - 1) * xp.where(y > 0, eta, 0))
        return due - seen, b * due + (1 - b) * seen

    def _information(self, eta: Predictors) -> Array:
        return xp.exp((2 - _like(self.power, eta)) * eta)


class NegativeBinomial(Poisson):
    """Counts whose variance is mean + mean² / `size`, with a log link."""

    size: Float[Array, ""]

    def __init__(self, size: ArrayLike = 1.0) -> None:
        self.size = as_scalar(size, "size", lambda r: (r > 0) & (r < np.inf), "positive")

    def loss(self, eta: Array, y: Array) -> Array:
        r, log_y = _like(self.size, eta), xp.log(xp.where(y > 0, y, 1))
        # It is a binomial's, of y against r. Taken from the smaller, its terms do not cancel.
        least, excess = xp.where(y < r, y, r), xp.where(y < r, eta - log_y, log_y - eta)
        near = xp.minimum(excess, _LARGE_EXPONENT)
        growth = xp.log1p(least / (y + r) * xp.expm1(near)) + (excess - near)
        return xp.where(y > 0, (y + r) * growth - least * excess, r * softplus(eta - xp.log(r)))

    def _allows(self, y: Any) -> Array:
        return (y >= 0) & (self.size > 0)

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Array, Array]:
        r = _like(self.size, eta)
        p, q = sigmoids(eta - xp.log(r))
        return r * p - y * q, (y + r) * p * q

    def _information(self, eta: Predictors) -> Array:
        r = _like(self.size, eta)
        return r * sigmoids(eta - xp.log(r))[0]


def _like(parameter: Array, values: Array) -> Array:
    return xp.asarray(parameter, xp.result_type(values, 1.0))


class Cox(_LogLink):
    """Proportional hazards, with Efron's ties. y has two columns: the time, and 1 for an event."""

    _needs: ClassVar[str] = "a time that is not negative, and then 1 for an event or 0 for none"

    def loss(self, eta: Array, y: Array) -> Array:
        raise InputError("Cox's partial likelihood compares rows, so one row has no loss alone.")

    def _allows(self, y: Any) -> Array:
        return xp.stack([y[:, 0] >= 0, (y[:, 1] == 0) | (y[:, 1] == 1)], 1)


class CustomFamily(KnownFamily):
    """A user's own. Its y may have several columns."""

    part: Any
    _is_own: ClassVar[bool] = True

    def loss(self, eta: Array, y: Array) -> Array:
        return jnp.reshape(unwrapped(self.part).loss(eta, y), ()).astype(eta.dtype)

    def mean(self, eta: Array) -> Array:
        return jnp.vectorize(unwrapped(self.part).mean)(eta)

    @property
    def _name(self) -> str:
        return type(unwrapped(self.part)).__name__

    def _losses(self, eta: Predictors, y: Targets) -> Array:
        return jax.vmap(self.loss)(eta[:, 0], y[:, 0] if y.shape[1] == 1 else y)

    def _derivatives(self, eta: Predictors, y: Targets) -> tuple[Array, Array]:
        slopes = jax.grad(lambda eta: self._losses(eta, y).sum())
        return jax.jvp(slopes, (eta,), (jnp.ones_like(eta),))


GAUSSIAN = Gaussian()
_KINDS = Gaussian, Binomial, Multinomial, Poisson, Gamma, Tweedie, NegativeBinomial, Huber, Cox
NAMED: dict[str, Any] = {object.__new__(kind)._name: kind for kind in _KINDS}


def as_family(family: Any) -> KnownFamily:
    """A subclass of one of ours counts as the user's own, since its loss may differ."""
    if isinstance(family, str):
        if family.casefold() not in NAMED:
            raise InputError(
                f"family must be one of {', '.join(NAMED)}; got {quoted(family)}. "
                f"The nearest is {quoted(nearest(family, NAMED)[0])}."
            )
        return NAMED[family.casefold()]()
    if type(family) in (*_KINDS, CustomFamily):
        return family
    if isinstance(family, type) or not all(hasattr(unwrapped(family), m) for m in ("loss", "mean")):
        raise InputError(
            "family must be a name, or have loss(eta, y) and mean(eta), as rk.families.Poisson() "
            f"does; got {family!r}."
        )
    return CustomFamily(as_pytree(family))
