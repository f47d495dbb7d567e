"""A scikit-learn estimator as one of the models of a comparison."""

import contextlib
import importlib
import inspect
import warnings
from typing import Any

import numpy as np
import pandas as pd

from .._core.checks import nearest
from .._core.errors import InputError
from .._core.text import quoted
from . import scores
from .data import RunTarget, Split, encoded
from .plan import CLASSES, Run
from .schema import PeerConfig, names_estimator

_METHODS = "fit", "get_params", "set_params"
_TRIAL_ROWS = 50
_SCORERS = {
    "gaussian": "neg_mean_squared_error",
    "binomial": "neg_log_loss",
    "multinomial": "neg_log_loss",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "misclassification": "accuracy",
    "auc": "roc_auc_ovr",
}


def check_peer(run: Run, split: Split) -> None:
    """Raise if it cannot be built, or does not suit the table."""
    estimator, name = _estimator(run, split, 0), quoted(run.model.name)
    table, is_classes = quoted(run.data.label), split.family in CLASSES
    if not hasattr(estimator, "predict"):
        raise InputError(f"{name} has no predict, so it is neither a regressor nor a classifier.")
    kind = None
    with contextlib.suppress(AttributeError):  # Another library's estimator may have no tags.
        kind = estimator.__sklearn_tags__().estimator_type
    if kind not in (None, "classifier" if is_classes else "regressor"):
        raise InputError(
            f"{name} is a {kind}, and the family of {table} is {run.data.family}. "
            "data.family can be gaussian or classes."
        )
    if is_classes and not hasattr(estimator, "predict_proba") and run.plan.measure != "accuracy":
        raise InputError(f"{name} gives no probabilities; compare by measure: accuracy.")
    if split.y_train.offset is not None and not _takes(estimator.fit, "sample_weight"):
        raise InputError(f"{name} takes no sample_weight, which an exposure needs.")


def try_peer(run: Run, split: Split) -> None:
    """Raise if it rejects a keyword's value, which scikit-learn checks only as it fits."""
    estimator, X = _estimator(run, split._replace(dependence=None), 0), _rows(run, split)[0]
    rows = slice(None, None, -(-len(split.train) // _TRIAL_ROWS))
    try:
        with warnings.catch_warnings(action="ignore"):
            _fit(estimator, X[rows], split.y_train.on_rows(rows), split.family in CLASSES)
    except Exception as error:
        # That complaint is of both types. Any other may come of having so few rows.
        if isinstance(error, ValueError) and isinstance(error, TypeError):
            raise InputError(str(error)) from None


def fit_peer(run: Run, split: Split, repeat: int) -> pd.DataFrame:
    """One row of results."""
    estimator, (X, X_test) = _estimator(run, split, repeat), _rows(run, split)
    y_test, is_classes = split.y_test, split.family in CLASSES
    predict = "predict_proba" if is_classes and hasattr(estimator, "predict_proba") else "predict"
    try:
        with scores.stopwatch() as times:
            _fit(estimator, X, split.y_train, is_classes)
            predicted = np.asarray(getattr(estimator, predict)(X_test)) if len(X_test) else None
    except Exception as error:
        raise InputError(f"{type(error).__name__}: {error}") from error
    row = {f"best_{key}": str(v) for key, v in getattr(estimator, "best_params_", {}).items()}
    if predicted is None:
        measures = {}
    elif predict == "predict_proba":
        p = np.zeros((len(predicted), int(np.r_[split.y_train.y, y_test.y].max()) + 1))
        p[:, np.asarray(estimator.classes_, int)] = predicted  # Training may lack a rare class.
        measures = scores.of_means(split.family, p, y_test)
    elif is_classes:
        measures = {"test_accuracy": float(np.mean(predicted.ravel() == y_test.y))}
    else:
        measures = scores.of_means(split.family, predicted.ravel(), y_test)
    return pd.DataFrame([measures | row | times])


def _rows(run: Run, split: Split) -> tuple[Any, Any]:
    if run.model.takes_tables:
        return split.train.copy(), split.test.copy()
    return encoded(run, split)[:2]


def _fit(estimator: Any, X: Any, target: RunTarget, is_classes: bool) -> None:
    if target.offset is None:
        estimator.fit(X, target.y.astype(int) if is_classes else target.y)
    else:  # Rates that are weighted by the exposure have the Poisson likelihood of the counts.
        exposure = np.exp(target.offset)
        estimator.fit(X, target.y / exposure, sample_weight=exposure)


def _estimator(run: Run, split: Split, repeat: int) -> Any:
    peer = run.model
    seed = int(np.random.SeedSequence([run.plan.seed, repeat]).generate_state(1)[0] // 2)
    assert isinstance(peer, PeerConfig)
    estimator = _built({"name": peer.name} | peer.keywords, seed)
    if not (peer.tuning and peer.tuning.search):
        return estimator
    search, score = _built(peer.tuning.search, seed), peer.tuning.score or "deviance"
    try:
        estimator.set_params(**{key: values[0] for key, values in search.items()})
    except ValueError as error:
        raise InputError(f"search: {error}") from None
    if score == "concordance":
        raise InputError("score: concordance is for survival.")
    selection = _imported("sklearn.model_selection")
    splitter = selection.StratifiedKFold if split.family in CLASSES else selection.KFold
    folds = splitter(peer.tuning.folds or 5, shuffle=True, random_state=seed)
    if split.dependence:
        masks = split.dependence.held_out(peer.tuning.folds or 5)
        folds = [tuple(map(np.flatnonzero, pair)) for pair in masks]
    scoring = _scorer(split.family if score == "deviance" else score)
    return selection.GridSearchCV(estimator, search, scoring=scoring, cv=folds, error_score="raise")


def _scorer(name: str) -> Any:
    if name in _SCORERS:
        return _SCORERS[name]
    metrics = _imported("sklearn.metrics")

    # A candidate that predicts a mean of 0 should lose, and not end the search.
    def deviance(y: np.ndarray, means: np.ndarray, sample_weight: Any = None) -> float:
        measure = getattr(metrics, f"mean_{name}_deviance")
        return measure(y, np.maximum(means, scores.LEAST_MEAN), sample_weight=sample_weight)

    return metrics.make_scorer(deviance, greater_is_better=False)


def _built(value: Any, seed: int) -> Any:
    """With an estimator for each mapping that names one, as a pipeline's steps do."""
    if isinstance(value, list):
        return [_built(each, seed) for each in value]
    if not isinstance(value, dict):
        return value
    keywords = {key: _built(each, seed) for key, each in value.items()}
    if not names_estimator(value):
        return keywords
    kind = _estimator_class(path := keywords.pop("name"))
    parameters = inspect.signature(kind).parameters
    if unknown := [key for key in keywords if not _takes(kind, key)]:
        meant = nearest(unknown[0], parameters, 1)
        hint = f"; the nearest is {quoted(meant[0])}" if meant else ""
        raise InputError(f"{quoted(path)} has no option {quoted(unknown[0])}{hint}.")
    if "random_state" in parameters and "random_seed" not in keywords:
        keywords.setdefault("random_state", seed)
    try:
        return kind(**keywords)
    except (TypeError, ValueError) as error:
        raise InputError(f"{quoted(path)}: {error}") from None


def _estimator_class(path: str) -> type:
    module, _, name = path.rpartition(".")
    if not all(part.isidentifier() and not part.startswith("__") for part in path.split(".")):
        raise InputError(f"{quoted(path)} is not an import path.")
    members = _imported(module)
    if not hasattr(members, name):
        meant = quoted(nearest(name, dir(members), 1)[0])
        raise InputError(f"{quoted(module)} has no {quoted(name)}; the nearest is {meant}.")
    kind = getattr(members, name)
    if not (isinstance(kind, type) and all(callable(getattr(kind, m, None)) for m in _METHODS)):
        wanted = f"a class with {', '.join(_METHODS)}"
        raise InputError(f"{quoted(path)} is not a scikit-learn estimator: {wanted}.")
    return kind


def _imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"cannot import {quoted(module)}: {error}.") from None


def _takes(function: Any, key: str) -> bool:
    parameters = inspect.signature(function).parameters
    return key in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
