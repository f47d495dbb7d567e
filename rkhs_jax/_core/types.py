"""What arguments may be, before they are checked."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeVar

import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

AnyArray = Array | np.ndarray  # On the device, or still on the host.
SameArray = TypeVar("SameArray", Array, np.ndarray)
Tree = TypeVar("Tree")
Numbers = ArrayLike | Sequence[float] | Sequence[Sequence[float]]
Labels = AnyArray | Sequence[int] | Sequence[str]
# A column's name or its values. None is to find them, and False that there are none.
ClustersLike = str | Labels | Literal[False] | None
TimeLike = str | Labels | Numbers | bool | None  # True is the order of the rows.

KernelLike = Callable[[Array, Array], Array]
SketchLike = Callable[[PRNGKeyArray, Array], Array]


class PenaltyLike(Protocol):
    def value(self, w: Array, lam: Array, /) -> Array: ...

    def prox(self, w: Array, lam: Array, step: Array, /) -> Array: ...


class BasisLike(Protocol):
    def fit(self, X: Array, /) -> "BasisLike | None": ...

    def __call__(self, X: Array, /) -> ArrayLike: ...
