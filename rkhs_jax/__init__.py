"""Regularised regression from linear models to kernels, and which columns matter, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import bases, datasets, families, kernels, penalties, plot, sketches
    from . import sklearn as sklearn
    from ._core.errors import FitWarning, InputError
    from ._core.status import Status
    from ._models.gaussian_process.learning import learn_kernel
    from ._models.gaussian_process.model import gaussian_process
    from ._models.gradient_learning import adaptive_gradient_learning, gradient_learning
    from ._models.kernel_ridge import kernel_ridge
    from ._models.linear import (
        adaptive_weights,
        elastic_net,
        glm,
        graph_laplacian,
        group_lasso,
        lasso,
        least_squares,
        penalized,
        ridge,
    )
    from ._models.shortcuts import Shortcuts
    from ._runs.config import read_config
    from ._storage import load, save
    from ._tables.encoded import encode
    from ._tables.files.read import read_table
    from ._tuning.cross_validation import cross_validate
    from ._tuning.leave_one_out import leave_one_out
    from ._tuning.marginal_likelihood import block_likelihood, marginal_likelihood
    from ._tuning.stability import stability
    from ._workflows.directions import directions
    from ._workflows.predictor.classify import classify
    from ._workflows.predictor.regress import regress
    from ._workflows.selection.select import select
    from ._workflows.significance.significance import significance

__version__ = "0.3.0"
__all__ = [
    "FitWarning",
    "InputError",
    "Shortcuts",
    "Status",
    "adaptive_gradient_learning",
    "adaptive_weights",
    "bases",
    "block_likelihood",
    "classify",
    "cross_validate",
    "datasets",
    "directions",
    "elastic_net",
    "encode",
    "families",
    "gaussian_process",
    "glm",
    "gradient_learning",
    "graph_laplacian",
    "group_lasso",
    "kernel_ridge",
    "kernels",
    "lasso",
    "learn_kernel",
    "least_squares",
    "leave_one_out",
    "load",
    "marginal_likelihood",
    "penalized",
    "penalties",
    "plot",
    "read_config",
    "read_table",
    "regress",
    "ridge",
    "save",
    "select",
    "significance",
    "sketches",
    "stability",
]

# Each name loads on first use, so that a script pays only for what it calls.
_HOMES = {
    "._core.errors": "FitWarning InputError",
    "._core.status": "Status",
    "._models.gaussian_process.learning": "learn_kernel",
    "._models.gaussian_process.model": "gaussian_process",
    "._models.gradient_learning": "adaptive_gradient_learning gradient_learning",
    "._models.kernel_ridge": "kernel_ridge",
    "._models.linear": "adaptive_weights elastic_net glm graph_laplacian group_lasso lasso "
    "least_squares penalized ridge",
    "._models.shortcuts": "Shortcuts",
    "._runs.config": "read_config",
    "._storage": "load save",
    "._tables.encoded": "encode",
    "._tables.files.read": "read_table",
    "._tuning.cross_validation": "cross_validate",
    "._tuning.leave_one_out": "leave_one_out",
    "._tuning.marginal_likelihood": "block_likelihood marginal_likelihood",
    "._tuning.stability": "stability",
    "._workflows.directions": "directions",
    "._workflows.predictor.classify": "classify",
    "._workflows.predictor.regress": "regress",
    "._workflows.selection.select": "select",
    "._workflows.significance.significance": "significance",
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(home, __name__), name)
    if name in (*__all__, "sklearn"):  # scikit-learn is optional, so `import *` leaves it out.
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
