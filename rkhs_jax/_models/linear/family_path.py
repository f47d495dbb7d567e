"""The sparse models, for a family other than the Gaussian."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..._core import grid, xp
from ..._core.device import routes
from ..._core.programs import compiled, driven, fetched, light
from ..._core.status import Status, first_failure
from ..._parts import penalties
from ..._solvers.descent import Settings
from ..._solvers.newton_path import newton_path
from ..._solvers.problem import Quadratic
from .data import Data
from .fit import SparseFit
from .generalized import HostLoss, LinearLoss
from .posed import Posed
from .problem import Moments
from .weighted import WeightedPenalty, as_constants


@driven
def fit_family(
    data: Data, known: Moments | None, weighted: WeightedPenalty, lam: grid.Lam, settings: Settings
) -> SparseFit:
    data, known, weighted, lam = as_constants((data, known, weighted, lam))
    weighted, k = fetched(weighted), data.family._width
    is_ours = not (data.family._is_own or weighted.is_custom)
    in_numpy = (
        is_ours and not xp.is_traced(data) and routes(data).numpy and settings.driver != "parallel"
    )
    in_numpy = in_numpy and (weighted.part is None or weighted.part.convex)
    if not (in_numpy or known or xp.is_traced(data)):
        data = data.padded(columns=False)
    posed, loss = (light if in_numpy else compiled)(_pose)(data, known, xp.isinf(weighted.weights))
    if in_numpy:
        loss = HostLoss.of_same(loss)
    posed = fetched(posed)
    free = xp.zeros_like(posed.response.level)
    penalty = weighted.by_class(k).for_solver(lambda: _first_model(loss, free))
    path, free = newton_path(loss, penalty, lam, settings, free, may_be_free=weighted.given)
    valid = posed.units.valid & weighted.is_valid() & grid.is_valid(path.lam)
    w = xp.where(valid[..., None, None], path.w.reshape(*path.lam.shape, -1, k), np.nan)
    if k > 1 and isinstance(weighted.part, penalties.ElasticNet):
        # Any median of the classes gives the least L1 norm, so take the middle one, as glmnet does.
        is_free = (weighted.part.l1_ratio == 1) | (weighted.weights[:, None] == 0)
        w -= xp.where(is_free, xp.median(w, -1, keepdims=True), 0)
    intercept = free + posed.response.level
    return SparseFit(
        lam=path.lam,
        status=first_failure((valid, Status.BAD_INPUT), (path.status == 0, path.status)),
        objective=path.objective,
        gap=path.gap,
        steps=path.steps,
        lam_max=path.lam_max,
        **posed.restore(w, intercept - (k > 1) * intercept.mean(-1, keepdims=True)),
    )


def _pose(data: Data, known: Moments | None, excluded: Array) -> tuple[Posed, LinearLoss]:
    posed = Posed.of(data, known, excluded)
    return posed._replace(matrix=None), LinearLoss.of(posed)


@compiled
def _first_model(loss: LinearLoss, free: Array) -> Quadratic:
    w = jnp.zeros_like(loss.slope)
    return loss.model(loss.near(loss.predictors(w, free), free, jnp.ones_like(loss.size)), w)
