"""Penalties, each with its value and its proximal map."""

import abc
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._core import linalg, xp
from .._core.callables import unwrapped
from .._core.checks import as_float, as_labels, as_scalar
from .._core.errors import InputError
from .._core.types import AnyArray, Labels


def check_penalty(penalty: object) -> None:
    part = unwrapped(penalty)
    if isinstance(part, type) or not (hasattr(part, "value") and hasattr(part, "prox")):
        raise InputError(
            "penalty must have value(w, lam) and prox(w, lam, step), as rk.penalties.SCAD() does; "
            f"got {penalty!r}."
        )


class Separable(eqx.Module):
    """A sum over coordinates. `lam` and `step` may each be one number or one per coordinate."""

    convex: ClassVar[bool]

    def value(self, w: ArrayLike, lam: ArrayLike) -> Float[Array, ""]:
        """The penalty at w."""
        return jnp.sum(self._cost(jnp.abs(as_float(w, "w")), jnp.asarray(lam)))

    def prox(self, w: ArrayLike, lam: ArrayLike, step: ArrayLike) -> Float[Array, " p"]:
        """The u that minimises ‖u − w‖² / (2 step) + value(u, lam)."""
        w = as_float(w, "w")
        size = self._shrink(jnp.abs(w), jnp.asarray(lam), jnp.asarray(step))
        return jnp.where(size == 0, 0, jnp.sign(w) * size)

    @staticmethod
    @abc.abstractmethod
    def _allows(parameter: AnyArray) -> AnyArray:
        """Whether the penalty's one parameter is in range."""

    @abc.abstractmethod
    def _cost(self, size: Array, lam: Array) -> Array: ...

    @abc.abstractmethod
    def _shrink(self, size: Array, lam: Array, step: Array) -> Array: ...


class ElasticNet(Separable):
    """lam Σ (ρ |w| + (1 − ρ) w² / 2), where ρ is `l1_ratio`."""

    l1_ratio: Float[Array, ""]
    convex: ClassVar[bool] = True

    def __init__(self, l1_ratio: ArrayLike = 0.5) -> None:
        self.l1_ratio = as_scalar(l1_ratio, "l1_ratio", self._allows, "between 0 and 1")

    @staticmethod
    def _allows(parameter: AnyArray) -> AnyArray:
        return (parameter >= 0) & (parameter <= 1)

    def _cost(self, size: Array, lam: Array) -> Array:
        return net_cost(size, lam, jnp.asarray(self.l1_ratio, size.dtype))

    def _shrink(self, size: Array, lam: Array, step: Array) -> Array:
        return net_shrink(size, step * lam, jnp.asarray(self.l1_ratio, size.dtype))


def net_shrink(size: Array, lam: Array, l1_ratio: Array) -> Array:
    return xp.maximum(size - lam * l1_ratio, 0) / (1 + lam * (1 - l1_ratio))


def net_cost(size: Array, lam: Array, l1_ratio: Array) -> Array:
    return lam * size * (l1_ratio + (1 - l1_ratio) / 2 * size)


class L1(ElasticNet):
    """lam Σ |w|."""

    def __init__(self) -> None:
        super().__init__(1.0)


class _Folded(Separable):
    """Like L1 near zero, then concave, and then flat."""

    convex: ClassVar[bool] = False

    @abc.abstractmethod
    def _candidates(self, size: Array, lam: ArrayLike, step: ArrayLike) -> list[Array]:
        """The minimiser on each piece."""

    def _shrink(self, size: Array, lam: Array, step: Array) -> Array:
        # A long step makes this problem itself not convex, so the pieces have to be compared.
        best, *others = self._candidates(size, lam, step)
        for other in others:
            moved = (other - best) * (other + best - 2 * size) / 2
            saved = step * (self._cost(best, lam) - self._cost(other, lam))
            best = jnp.where(moved < saved, other, best)
        return best


class SCAD(_Folded):
    """Fan and Li's penalty. Its slope is lam up to |w| = lam, and falls to 0 at |w| = a lam."""

    a: Float[Array, ""]

    def __init__(self, a: ArrayLike = 3.7) -> None:
        self.a = as_scalar(a, "a", self._allows, "finite and above 2")

    @staticmethod
    def _allows(parameter: AnyArray) -> AnyArray:
        return (parameter > 2) & (parameter < np.inf)

    def _cost(self, size: Array, lam: Array) -> Array:
        a = jnp.asarray(self.a, size.dtype)
        size = jnp.minimum(size, a * lam)
        return lam * size - jnp.square(jnp.maximum(size - lam, 0)) / (2 * (a - 1))

    def _candidates(self, size: Array, lam: ArrayLike, step: ArrayLike) -> list[Array]:
        a = jnp.asarray(self.a, size.dtype)
        bent = linalg.divide((a - 1) * size - step * a * lam, a - 1 - step)
        return [
            jnp.clip(size - step * lam, 0, lam),
            jnp.clip(bent, lam, a * lam),
            jnp.maximum(size, a * lam),
        ]


class MCP(_Folded):
    """Zhang's minimax concave penalty. Its slope falls from lam at 0 to 0 at |w| = gamma lam."""

    gamma: Float[Array, ""]

    def __init__(self, gamma: ArrayLike = 3.0) -> None:
        self.gamma = as_scalar(gamma, "gamma", self._allows, "finite and above 1")

    @staticmethod
    def _allows(parameter: AnyArray) -> AnyArray:
        return (parameter > 1) & (parameter < np.inf)

    def _cost(self, size: Array, lam: Array) -> Array:
        gamma = jnp.asarray(self.gamma, size.dtype)
        size = jnp.minimum(size, gamma * lam)
        return lam * size - jnp.square(size) / (2 * gamma)

    def _candidates(self, size: Array, lam: ArrayLike, step: ArrayLike) -> list[Array]:
        gamma = jnp.asarray(self.gamma, size.dtype)
        bent = linalg.divide(size - step * lam, jnp.maximum(1 - step / gamma, 0))
        return [jnp.clip(bent, 0, gamma * lam), jnp.maximum(size, gamma * lam)]


class Group(eqx.Module):
    """lam Σ_g √(size of g) ‖w_g‖, where `groups` has a label for each coordinate."""

    ranks: tuple[int, ...] = eqx.field(static=True)  # The rank of each label among the distinct.
    convex: ClassVar[bool] = True

    def __init__(self, groups: Labels | None) -> None:
        self.ranks = tuple(as_labels(groups, "groups").tolist())

    def value(self, w: ArrayLike, lam: ArrayLike) -> Float[Array, ""]:
        """The penalty at w."""
        return jnp.sum(lam * self._norms(as_float(w, "w")) * self._root_sizes())

    def prox(self, w: ArrayLike, lam: ArrayLike, step: ArrayLike) -> Float[Array, " p"]:
        """The u that minimises ‖u − w‖² / (2 step) + value(u, lam)."""
        w = as_float(w, "w")
        norms = self._norms(w)
        kept = linalg.divide(jnp.maximum(norms - step * lam * self._root_sizes(), 0), norms)
        return w * jnp.asarray(kept[np.array(self.ranks)], w.dtype)

    def _root_sizes(self) -> Any:
        return np.sqrt(np.bincount(self.ranks))

    def _norms(self, w: Array) -> Float[Array, " groups"]:
        return linalg.sqrt(jax.ops.segment_sum(w**2, np.array(self.ranks), max(self.ranks) + 1))
