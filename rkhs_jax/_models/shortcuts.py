"""What a model can tell a tuner, to spare it work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from .._core.types import AnyArray

Model = Callable[..., Any]
AnyModel = TypeVar("AnyModel", bound=Model)
Options = Mapping[str, Any]


class Summary(Protocol):
    """What a model takes in place of X."""

    def without(self, rows: np.ndarray, /) -> Self | None:
        """That of the other rows, or None if they must be read again."""


def _black_box_workspace(n: int, p: int, options: Options) -> int:
    """A grid of n × n and n × p matrices. Past 10,000 rows a model is taken to be sketched."""
    return 100 * n * (min(n, 10_000) + p)


@dataclass(frozen=True, kw_only=True)
class Shortcuts:
    """A decorator for a model function. None of these changes a result, only its cost.

    A wrapper that passes X and the weights on untouched can borrow a model's own, as in
    `@rk.lasso.shortcuts`.

    Attributes:
        ignores_zero_weights: Whether, given X and the options, a row of weight 0 leaves no trace.
            Folds of unequal size then share one compiled program.
        workspace: Given n rows, p columns and the options, about how many numbers a fit holds.
        summary: Given X, y, lam and the options, something that the model takes in place of X, and
            whose `without(rows)` stands for the other rows. None if there is none.
    """

    ignores_zero_weights: Callable[[AnyArray, Options], bool] = lambda X, options: False
    workspace: Callable[[int, int, Options], int] = _black_box_workspace
    summary: Callable[[AnyArray, AnyArray, AnyArray | None, Options], Summary | None] | None = None
    _model: Model | None = field(default=None, repr=False)

    def __call__(self, model: AnyModel) -> AnyModel:
        vars(model)["shortcuts"] = replace(self, _model=model)
        return model

    @classmethod
    def of(cls, model: Model) -> "Shortcuts":
        """Those that `functools.wraps` copied do not count, since that wrapper may change X."""
        offered = getattr(model, "shortcuts", None)
        return offered if isinstance(offered, cls) and offered._model is model else cls()
