"""An outcome as the rows of latent processes, and as a family's loss."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import log_ndtr, logsumexp, ndtri

from ...._core import xp
from ...._models.gaussian_process.propagation import Cavities, Counts, LatentRows, Probit
from ...._parts.families import NAMED, KnownFamily, Multinomial, Poisson
from ...._solvers.response import Observed, Response
from ...._tables.outcomes import Outcome

Scores = Float[np.ndarray, "n k"]  # Of the latent processes.
_LEAST_RISK = 1e-6  # For a row that was censored before any event.


def as_rows(outcome: Outcome) -> LatentRows:
    """Each class against the rest. An event is a count of 1, over the hazard up to its time."""
    if not outcome.classes:
        y = outcome.y if outcome.event is None else outcome.event
        least = _LEAST_RISK if outcome.event is not None else 1e-300
        return Counts(xp.asarray(y[None]), xp.log(np.maximum(outcome.expected(), least))[None])
    count = len(outcome.classes)
    y = 1.0 * (np.arange(count == 2, count)[:, None] == outcome.y)
    return Probit(y, 0 * y + ndtri((y.sum(1, keepdims=True) + 0.5) / (y.shape[1] + 1)))


def family_of(outcome: Outcome) -> KnownFamily:
    is_several = outcome.family == "multinomial"
    return Multinomial(len(outcome.classes)) if is_several else NAMED[outcome.family]()


def as_response(outcome: Outcome, weights: Any = None) -> Response:
    family, n = family_of(outcome), len(outcome.y)
    offset = np.zeros((n, family._width))
    if outcome.exposure is not None:
        offset[:, 0] = np.log(outcome.exposure)
    y = outcome.y[:, None] if outcome.event is None else np.c_[outcome.y, outcome.event]
    packed = Observed._make((offset, np.zeros((n, 1)), y)).packed()
    return Response.of(family, packed, weights, centred=False)


def losses(rows: LatentRows, cavities: Cavities) -> Float[np.ndarray, " n"]:
    """Before any calibration: each row's log loss, or for events its Poisson deviance."""
    m, v = cavities.mean + rows.offset, cavities.variance
    if isinstance(rows, Counts):
        return 2 * np.asarray(Poisson().loss(m + v / 2, rows.y))[0]
    z, y = m / np.sqrt(1 + v), rows.y
    z, y = (z, y) if len(y) > 1 else (np.r_[-z, z], np.r_[1 - y, y])
    return logsumexp(log_ndtr(z), 0) - (y * log_ndtr(z)).sum(0)
