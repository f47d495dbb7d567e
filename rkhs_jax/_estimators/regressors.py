"""The plain models as regressors."""

# scikit-learn has no annotations, and what pyright infers for it is often wrong.
# pyright: reportAttributeAccessIssue=false, reportArgumentType=false, reportReturnType=false
# pyright: reportIncompatibleMethodOverride=false

from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._core.checks import as_labels
from .._core.errors import InputError
from .._core.precision import computing_in
from .._core.types import KernelLike, Labels, Numbers, SketchLike
from .._models import linear
from .._models.kernel_ridge import kernel_ridge
from .._parts.families import Cox, FamilyLike, Multinomial, as_family
from .base import OnArrays, Seed, as_seed


def _for_numbers(family: FamilyLike) -> FamilyLike:
    if isinstance(as_family(family), Multinomial | Cox):
        raise InputError(
            "A regressor predicts y itself. Use a classifier, or for Cox a plain model."
        )
    return family


class _Linear(MultiOutputMixin, RegressorMixin, OnArrays):
    _sparse: ClassVar[str | bool] = "csr"
    family: FamilyLike = "gaussian"  # For a pickle from before there were families.

    def _solve(self, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Numbers | None = None) -> Self:
        X, y, weights = self._training(X, y, sample_weight)
        options = {"intercept": self.fit_intercept, "standardize": self.standardize}
        options |= {"sample_weight": weights, "family": _for_numbers(self.family)}
        with computing_in("float64"):
            fit = jax.device_get(self._solve(X, y, **options))
        self.coef_ = fit.coef.reshape(X.shape[1], *self._targets).T.copy()
        self.intercept_ = fit.intercept.reshape(self._targets).copy()[()]
        if hasattr(fit, "steps"):
            self.n_iter_ = int(fit.steps.max())
        return self

    def predict(self, X: Any) -> np.ndarray:
        eta = self._new(X) @ self.coef_.T + self.intercept_
        with computing_in("float64"):
            return np.asarray(as_family(self.family).mean(eta))


class Ridge(_Linear):
    """`rk.ridge`."""

    def __init__(
        self,
        lam: float = 0.01,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        family: FamilyLike = "gaussian",
    ) -> None:
        self.family = family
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
        family: FamilyLike = "gaussian",
        tol: float = 1e-6,
        max_steps: int = 10_000,
    ) -> None:
        self.lam, self.fit_intercept, self.standardize = lam, fit_intercept, standardize
        self.penalty_weights, self.tol, self.max_steps = penalty_weights, tol, max_steps
        self.family = family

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
        family: FamilyLike = "gaussian",
        tol: float = 1e-6,
        max_steps: int = 10_000,
    ) -> None:
        super().__init__(
            lam, penalty_weights=penalty_weights, family=family, tol=tol, max_steps=max_steps
        )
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
        family: FamilyLike = "gaussian",
        tol: float = 1e-6,
        max_steps: int = 10_000,
    ) -> None:
        super().__init__(
            lam, penalty_weights=penalty_weights, family=family, tol=tol, max_steps=max_steps
        )
        self.groups, self.fit_intercept, self.standardize = groups, fit_intercept, standardize

    def _solve(self, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
        p = self.n_features_in_
        labels = as_labels(
            np.arange(p) if self.groups is None else self.groups, "groups", p, "column"
        )
        groups = labels[self._owners]
        options |= self._iterative(labels.max() + 1, np.unique(groups))
        return linear.group_lasso(X, y, self.lam, groups=groups, **options)


class KernelRidge(MultiOutputMixin, RegressorMixin, OnArrays):
    """`rk.kernel_ridge`. The fit is in `fit_`."""

    def __init__(
        self,
        lam: float = 1e-3,
        *,
        kernel: KernelLike | None = None,
        sketch: SketchLike | None = None,
        parts: int = 1,
        family: FamilyLike = "gaussian",
        fit_intercept: bool = True,
        random_state: Seed = 0,
    ) -> None:
        self.lam, self.kernel, self.sketch, self.parts = lam, kernel, sketch, parts
        self.fit_intercept, self.random_state, self.family = fit_intercept, random_state, family

    def fit(self, X: Any, y: Any, sample_weight: Numbers | None = None) -> Self:
        X, y, weights = self._training(X, y, sample_weight)
        options = {"kernel": self.kernel, "sketch": self.sketch, "parts": self.parts}
        options |= {"intercept": self.fit_intercept, "sample_weight": weights}
        options["family"] = _for_numbers(self.family)
        with computing_in("float64"):
            key = jax.random.key(as_seed(self.random_state))
            self.fit_ = jax.device_get(kernel_ridge(X, y, self.lam, key=key, **options))
        return self

    def predict(self, X: Any) -> np.ndarray:
        X = self._new(X)
        with computing_in("float64"):
            return np.array(self.fit_.predict(X)).reshape(len(X), *self._targets)
