"""The models as scikit-learn estimators. They compute in float64 whatever JAX's setting.

`lam` is this library's penalty, not scikit-learn's `alpha`; docs/linear.md converts them.
"""

# scikit-learn has no annotations, and what pyright infers for it is often wrong.
# pyright: reportAttributeAccessIssue=false, reportArgumentType=false, reportReturnType=false
# pyright: reportIncompatibleMethodOverride=false

from collections.abc import Sequence
from datetime import date, time, timedelta
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from ._core.types import KernelLike, Labels, Numbers, SketchLike

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "rk.sklearn needs scikit-learn 1.6 or later: pip install scikit-learn"
    ) from error

from ._core.checks import as_labels
from ._core.errors import InputError
from ._core.frames import warn_if_misaligned
from ._core.precision import computing_in
from ._core.text import Notices
from ._models import linear
from ._models.kernel_ridge import kernel_ridge
from ._parts.kernels import counts_columns
from ._tables.encode import encode
from ._tables.frames import as_column, in_pandas, with_gaps
from ._tables.table import MIN_ROWS
from ._workflows.predictor.regress import regress
from ._workflows.selection.select import select

__all__ = ["AutoRegressor", "ElasticNet", "GroupLasso", "KernelRidge", "Lasso", "Ridge", "Selector"]
Seed = int | np.random.RandomState | None


def _seed(random_state: Seed) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _has_text(X: Any) -> bool:
    """Or dates, or anything else that a frame can hold and an array of floats cannot."""
    if isinstance(X, pd.DataFrame):
        return any(dtype.kind not in "biuf" for dtype in X.dtypes) and _has_text(X.to_numpy(object))
    if (
        not isinstance(X, np.ndarray | list)
        or np.ndim(X := np.asarray(X)) != 2
        or X.dtype.kind not in "OU"
    ):
        return False
    try:
        X.astype(float)
    except (TypeError, ValueError):
        return any(
            isinstance(cell, str | date | time | timedelta | pd.Period | pd.Interval)
            for cell in X.flat
        )
    return False


def _unmasked(values: Any) -> Any:
    """scikit-learn would read what lies under a mask."""
    return with_gaps(values) if np.ma.is_masked(values) else in_pandas(values)


class _Model(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A table with text is encoded first, with its numbers in their own units."""

    def _training(self, X: Any, y: Any, sample_weight: Numbers | None) -> tuple[np.ndarray, ...]:
        if np.ndim(self.lam) or self.lam is None:
            raise InputError("lam must be one number. Use GridSearchCV, or rk.cross_validate.")
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        X, y, sample_weight = map(_unmasked, (X, y, sample_weight))
        checks, self._schema = {"dtype": float, "multi_output": True, "y_numeric": True}, None
        if _has_text(X):
            validate_data(self, X, y, skip_check_array=True)
            y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
            counted = counts_columns(getattr(self, "kernel", None))
            table = encode(X, y.reshape(len(y), -1)[:, 0], (), None, Notices(), counted=counted)
            X, self._schema = table.schema.in_own_units(table.X), table.schema
        else:
            X, y = validate_data(self, X, y, **checks)
        self._targets = y.shape[1:]
        return X, y.astype(float), _check_sample_weight(sample_weight, X, dtype=float)

    def _new(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if (schema := getattr(self, "_schema", None)) is None:
            return validate_data(self, _unmasked(X), dtype=float, reset=False)
        X = validate_data(self, _unmasked(X), skip_check_array=True, reset=False)
        return schema.in_own_units(schema.encode(X, Notices()))

    @property
    def _owners(self) -> np.ndarray:
        """For each column that is fitted, the column given that it comes from."""
        if self._schema is None:
            return np.arange(self.n_features_in_)
        places = [self._schema.names.index(each.name) for each in self._schema.variables]
        return np.array(places)[self._schema.owners]


class _Linear(_Model):
    def _solve(self, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Numbers | None = None) -> Self:
        X, y, weights = self._training(X, y, sample_weight)
        options = {"intercept": self.fit_intercept, "standardize": self.standardize}
        options["sample_weight"] = weights
        with computing_in("float64"):
            fit = jax.device_get(self._solve(X, y, **options))
        self.coef_ = fit.coef.reshape(X.shape[1], *self._targets).T.copy()
        self.intercept_ = fit.intercept.reshape(self._targets).copy()[()]
        if hasattr(fit, "steps"):
            self.n_iter_ = int(fit.steps.max())
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._new(X) @ self.coef_.T + self.intercept_


class Ridge(_Linear):
    """`rk.ridge`."""

    def __init__(
        self, lam: float = 0.01, *, fit_intercept: bool = True, standardize: bool = False
    ) -> None:
        self.lam, self.fit_intercept, self.standardize = lam, fit_intercept, standardize

    def _solve(self, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
        return linear.ridge(X, y, self.lam, **options)


class Lasso(_Linear):
    """`rk.lasso`."""

    def __init__(
        self,
        lam: float = 0.01,
        *,
        penalty_weights: Numbers | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6,
        max_steps: int = 10_000,
    ) -> None:
        self.lam, self.fit_intercept, self.standardize = lam, fit_intercept, standardize
        self.penalty_weights, self.tol, self.max_steps = penalty_weights, tol, max_steps

    def _solve(self, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
        options |= self._iterative(self.n_features_in_, self._owners)
        return linear.elastic_net(
            X, y, self.lam, l1_ratio=getattr(self, "l1_ratio", 1.0), **options
        )

    def _iterative(self, count: int, used: np.ndarray) -> dict[str, Any]:
        weights = self.penalty_weights
        if weights is not None:
            if np.shape(weights) != (count,):
                raise InputError(f"penalty_weights needs {count} values; got {np.shape(weights)}.")
            weights = np.asarray(weights)[used]
        return {"penalty_weights": weights, "tol": self.tol, "max_steps": self.max_steps}


class ElasticNet(Lasso):
    """`rk.elastic_net`."""

    def __init__(
        self,
        lam: float = 0.01,
        *,
        l1_ratio: float = 0.5,
        penalty_weights: Numbers | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6,
        max_steps: int = 10_000,
    ) -> None:
        super().__init__(lam, penalty_weights=penalty_weights, tol=tol, max_steps=max_steps)
        self.l1_ratio, self.fit_intercept, self.standardize = l1_ratio, fit_intercept, standardize


class GroupLasso(Lasso):
    """`rk.group_lasso`. With no `groups`, each column is its own."""

    def __init__(
        self,
        lam: float = 0.01,
        *,
        groups: Labels | None = None,
        penalty_weights: Numbers | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6,
        max_steps: int = 10_000,
    ) -> None:
        super().__init__(lam, penalty_weights=penalty_weights, tol=tol, max_steps=max_steps)
        self.groups, self.fit_intercept, self.standardize = groups, fit_intercept, standardize

    def _solve(self, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
        p = self.n_features_in_
        labels = as_labels(
            np.arange(p) if self.groups is None else self.groups, "groups", p, "column"
        )
        groups = labels[self._owners]
        options |= self._iterative(labels.max() + 1, np.unique(groups))
        return linear.group_lasso(X, y, self.lam, groups=groups, **options)


class KernelRidge(_Model):
    """`rk.kernel_ridge`. The fit is in `fit_`."""

    def __init__(
        self,
        lam: float = 1e-3,
        *,
        kernel: KernelLike | None = None,
        sketch: SketchLike | None = None,
        parts: int = 1,
        fit_intercept: bool = True,
        random_state: Seed = 0,
    ) -> None:
        self.lam, self.kernel, self.sketch, self.parts = lam, kernel, sketch, parts
        self.fit_intercept, self.random_state = fit_intercept, random_state

    def fit(self, X: Any, y: Any, sample_weight: Numbers | None = None) -> Self:
        X, y, weights = self._training(X, y, sample_weight)
        options = {"kernel": self.kernel, "sketch": self.sketch, "parts": self.parts}
        options |= {"intercept": self.fit_intercept, "sample_weight": weights}
        with computing_in("float64"):
            key = jax.random.key(_seed(self.random_state))
            self.fit_ = jax.device_get(kernel_ridge(X, y, self.lam, key=key, **options))
        return self

    def predict(self, X: Any) -> np.ndarray:
        X = self._new(X)
        with computing_in("float64"):
            return np.array(self.fit_.predict(X)).reshape(len(X), *self._targets)


class _OnTables(BaseEstimator):
    """Data frames pass through as they are, with their text, dates and gaps."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _training(self, X: Any, y: Any) -> tuple[Any, Any]:
        X, y = _unmasked(X), _unmasked(y)
        if isinstance(X, pd.DataFrame) or _has_text(X):
            X, y = validate_data(self, X, y, skip_check_array=True)
            return X, y if isinstance(y, pd.Series) else np.asarray(y)
        checks = {"ensure_all_finite": "allow-nan", "ensure_min_samples": MIN_ROWS}
        return validate_data(self, X, y, dtype=float, **checks)

    def _keywords(self) -> dict[str, Any]:
        keywords = self.get_params(deep=False)
        return {"seed": _seed(keywords.pop("random_state"))} | keywords


class AutoRegressor(RegressorMixin, _OnTables):
    """`rk.regress`. The result is in `regressor_`."""

    def __init__(
        self,
        *,
        kernel: KernelLike | None = None,
        sketch: SketchLike | None = "auto",
        lam: float | None = None,
        categorical: Sequence[str] | str = (),
        random_state: Seed = 0,
    ) -> None:
        self.kernel, self.sketch, self.lam = kernel, sketch, lam
        self.categorical, self.random_state = categorical, random_state

    def fit(self, X: Any, y: Any, clusters: Any = None) -> Self:
        X, y = self._training(X, y)
        self.regressor_ = regress(X, y, clusters=clusters, **self._keywords())
        self.feature_importances_ = self.regressor_.importance
        # `regress` fits two values as 0 and 1.
        values = np.unique(np.asarray(pd.to_numeric(as_column(y).astype(object), "coerce"), float))
        values = values[np.isfinite(values)]
        self._low, self._span = (values.min(), np.ptp(values)) if len(values) == 2 else (0, 1)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        check_is_fitted(self)
        is_table = isinstance(X := _unmasked(X), pd.DataFrame) or _has_text(X)
        checks = {"dtype": float, "ensure_all_finite": "allow-nan"}
        X = validate_data(self, X, reset=False, skip_check_array=is_table, **checks)
        if not return_std:
            return self._low + self._span * self.regressor_.predict(X)
        mean, std = self.regressor_.predict(X, return_std=True)
        return self._low + self._span * mean, self._span * std


class Selector(SelectorMixin, _OnTables):
    """`rk.select`, as a feature selector. The result is in `selection_`."""

    def __init__(
        self,
        method: str = "auto",
        *,
        level: float = 0.05,
        control: str = "fwer",
        keep: Any = (),
        ranks: bool = True,
        categorical: Sequence[str] | str = (),
        random_state: Seed = 0,
    ) -> None:
        self.method, self.level, self.control, self.keep = method, level, control, keep
        self.ranks, self.categorical, self.random_state = ranks, categorical, random_state

    def fit(self, X: Any, y: Any, clusters: Any = None) -> Self:
        self.selection_ = select(*self._training(X, y), clusters=clusters, **self._keywords())
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.selection_.support
