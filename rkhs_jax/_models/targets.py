"""A model's target with its family, offset and strata, checked."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float

from .._core import xp
from .._core.checks import as_float, as_labels, is_records, numeric, require
from .._core.errors import InputError, is_quiet
from .._core.programs import reachable
from .._core.weights import Weights
from .._parts import families
from .._parts.families import MAX_CLASSES, Binomial, Cox, KnownFamily, Multinomial
from .._solvers.response import Observed

_FAR_LOG_HAZARD = 20  # float32 ends at 87, which leaves room for the rows' own spread.


def predictors_per_row(family: KnownFamily, y: Array) -> int:
    """One for each target or class. y is as from `as_target`."""
    return y.size // len(y) if is_gaussian(family) and y.ndim == 2 else family._width


def is_gaussian(family: object) -> bool:
    return type(family) is families.Gaussian


def labels_of(family: KnownFamily, target: Array) -> Float[Array, " n"] | None:
    """The classes or events of an `as_target`, of which each fold or part should have its share."""
    has_labels = isinstance(family, Binomial | Multinomial | Cox)
    return Observed.unpacked(target, family).y[:, -1] if has_labels else None


def as_offset(offset: Any, shape: tuple[int, ...], like: Array) -> Float[Array, "n *k"]:
    """For predictors of this shape. It may be −inf, as the log of an exposure of zero is."""
    offset = reachable(as_float(offset, "offset", like.dtype))
    if offset.shape == (shape[0], 1) and len(shape) == 1:
        offset = offset[:, 0]
    if offset.shape != shape:
        raise InputError(f"offset must have shape {shape}; got {offset.shape}.")
    require(offset, lambda v: v < np.inf, "offset must be finite")
    return offset


def _fitted_offset(offset: Any, shape: tuple[int, ...], like: Array) -> Float[Array, "n *k"]:
    offset = as_offset(offset, shape, like)
    require(offset, np.isfinite, "An exposure of zero says nothing, so leave out its row of offset")
    return offset


def cox_intercept(typical: Float[Array, "..."]) -> Float[Array, "..."]:
    """0, unless the `typical` log hazard is so far from it that the hazards could leave float32.

    Then they are relative to a typical row. A column such as the year of birth needs that.
    """
    return xp.where(abs(typical) > _FAR_LOG_HAZARD, -typical, 0 * typical)


def as_target(
    family: Any,
    y: Float[Array, "n *t"],
    given: Any,
    offset: Any,
    strata: Any,
    weights: Weights,
    *,
    pack: bool = False,
    whole: bool = True,
) -> tuple[KnownFamily, Float[Array, "n _"]]:
    """The family, and `Observed.packed()`. Without `pack`, a Gaussian has y less its offset.

    `given` is y as the user gave it. The rows are `whole` unless other processes hold more.
    """
    family, y, n = families.as_family(family), reachable(y), len(y)
    if strata is not None and not isinstance(family, Cox):
        raise InputError(f'strata is an option of family="cox", not of {family._name}.')
    if is_records(given) and not isinstance(family, Cox):
        raise InputError('y holds records of an event and a time, which need family="cox".')
    if is_gaussian(family) and not pack:
        return family, y if offset is None else y - _fitted_offset(offset, y.shape, y)
    Y = y.reshape(n, -1)
    if isinstance(family, Cox) and Y.shape[1] != 2:
        raise InputError(f"For Cox, y needs two columns, the time and the event; got {y.shape}.")
    if y.ndim > 1 and not isinstance(family, Cox | families.CustomFamily):
        raise InputError(f"For the {family._name} family y must be one column; got {y.shape}.")
    needs = f"For the {family._name} family y must hold {family._needs}"
    if not xp.is_traced(family, y):
        require(y, lambda v: np.reshape(family._allows(v.reshape(n, -1)), v.shape), needs)
    if isinstance(family, Binomial) and weights is None:
        require(y, lambda v: v == np.round(v), needs)
    if isinstance(family, Multinomial) and family.classes is None:
        family = _with_classes(y, whole)
    if whole and not xp.is_traced(y, weights):
        _check_variety(family, np.asarray(Y), weights)
    if whole and isinstance(family, Cox) and not xp.is_traced(y):
        # Only the order counts, and float32 would tie times that are close.
        ranks = np.unique(np.asarray(numeric(given, "y"))[:, 0], return_inverse=True)[1]
        Y = np.c_[ranks, np.asarray(Y)[:, 1]].astype(y.dtype)
    shape = (n, family._width) if family._width > 1 else (n,)
    offset = np.zeros(shape, y.dtype) if offset is None else _fitted_offset(offset, shape, y)
    stratum = np.zeros(n) if strata is None else as_strata(strata, n)
    parts: Any = offset.reshape(n, -1), stratum.astype(y.dtype)[:, None], Y
    return family, Observed(*parts).packed()


def as_strata(strata: Any, n: int) -> Any:
    if xp.is_traced(strata) and np.shape(strata) == (n,):
        return strata
    return as_labels(strata, "strata", n, "row")


def _with_classes(y: Array, whole: bool) -> Multinomial:
    if xp.is_traced(y) or not whole:
        raise InputError(
            "The classes fix shapes, and not all of y can be seen here. "
            "Say how many there are: family=rk.families.Multinomial(classes=3)."
        )
    if (classes := int(np.asarray(y).max()) + 1) > MAX_CLASSES:
        raise InputError(
            f"y goes up to {classes - 1:,}, past the limit of {MAX_CLASSES:,} classes."
        )
    return Multinomial(max(classes, 2))


def _check_variety(family: KnownFamily, y: np.ndarray, given: Weights) -> None:
    weights = np.ones(len(y)) if given is None else np.asarray(given)
    if isinstance(family, Cox) and not weights @ y[:, 1]:
        raise InputError("y has no events: every row is censored, so there is nothing to fit.")
    if isinstance(family, families.Poisson | families.Tweedie) and not weights @ y[:, 0]:
        raise InputError("y has no events: every value is zero, so there is nothing to fit.")
    if not isinstance(family, Binomial | Multinomial):
        return
    codes, classes = y[:, 0].astype(int), max(family._width, 2)
    if weights @ (codes != y[:, 0]):  # A share holds both classes.
        return
    rows, total = (np.bincount(codes, each, classes) for each in (weights > 0, weights))
    if np.count_nonzero(rows) == 1:
        raise InputError(f"y has only one class, {rows.argmax()}, and at least two are needed.")
    if not rows.all():
        raise InputError(
            f"Class {rows.argmin()} has no rows. Number the classes from 0, with no gap."
        )
    # A tuner has checked all the rows, and its folds may leave a class of two with one.
    if (is_alone := (rows == 1) & (total < 2)).any() and not is_quiet():
        raise InputError(
            f"Class {is_alone.argmax()} has only one row, and at least two are needed. "
            "Leave it out, or merge it with another."
        )
