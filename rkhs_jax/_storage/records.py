"""The names under which results are stored.

These are the file format, and the classes are not. A class or a field can be renamed by changing
the right-hand side here. Any other change needs a step in `migrations.py`.
"""

from typing import NamedTuple

from .._models.gradient_learning.basis import GradientBasis
from .._models.gradient_learning.fit import GradientFit
from .._models.kernel_ridge import KernelFit
from .._models.linear.fit import LeastSquaresFit, LinearFit, SparseFit
from .._parts import bases, kernels
from .._tables.schema import Schema, Target
from .._tables.variables import Category, Number
from .._tuning.cross_validation import CrossValidation
from .._tuning.leave_one_out import LeaveOneOut
from .._tuning.stability import Stability
from .._workflows.expansion import Expansion
from .._workflows.held_out import HeldOut
from .._workflows.metric import Blend, Warp
from .._workflows.regressor import Regressor
from .._workflows.selection import Selection
from .._workflows.uncertainty import Spread


class Record(NamedTuple):
    kind: type
    fields: str = ""  # Each is `stored=attribute`, or one word where the two are alike.

    @property
    def attributes(self) -> dict[str, str]:
        return {each.split("=")[0]: each.split("=")[-1] for each in self.fields.split()}


_LINEAR = (
    "lam status coef intercept level=_level origin=_origin scale=_scale basis columns=_columns"
)
_ITERATIVE = "objective gap steps lam_max"
_TUNING = "lam score score_se path best_index"
_HELD_OUT = f"{_TUNING} predictions one_se_index=_one_se_index"

RECORDS = {
    "kernels.gaussian": Record(kernels.Gaussian, "lengthscale"),
    "kernels.matern12": Record(kernels.Matern12, "lengthscale"),
    "kernels.matern32": Record(kernels.Matern32, "lengthscale"),
    "kernels.matern52": Record(kernels.Matern52, "lengthscale"),
    "kernels.linear": Record(kernels.Linear),
    "kernels.polynomial": Record(kernels.Polynomial, "degree offset"),
    "kernels.sobolev": Record(kernels.Sobolev),
    "kernels.constant": Record(kernels.Constant, "value"),
    "kernels.sum": Record(kernels.Sum, "left right"),
    "kernels.product": Record(kernels.Product, "left right"),
    "kernels.custom": Record(kernels.CustomKernel, "function"),
    "bases.polynomial": Record(bases.Polynomial, "degree interactions"),
    "bases.gaussian": Record(bases.Gaussian, "range=_range count width"),
    "bases.fourier": Record(bases.Fourier, "range=_range harmonics period"),
    "bases.spline": Record(bases.Spline, "range=_range knots degree"),
    "linear_fit": Record(LinearFit, _LINEAR),
    "sparse_fit": Record(SparseFit, f"{_LINEAR} {_ITERATIVE}"),
    "least_squares_fit": Record(
        LeastSquaresFit,
        f"{_LINEAR} rank noise_variance residual_sd log_likelihood standard_errors intercept_se",
    ),
    "kernel_fit": Record(
        KernelFit, "lam status alpha intercept dimension=_dimension centres kernel weights=_weights"
    ),
    "gradient_fit": Record(
        GradientFit,
        f"lam status {_ITERATIVE} T=_T penalty_weights kernel bandwidth basis=_basis X=_X y=_y "
        "neighbors",
    ),
    "basis": Record(GradientBasis, "U s centres to_alpha definite"),
    "cross_validation": Record(CrossValidation, f"{_HELD_OUT} folds fold_scores"),
    "leave_one_out": Record(LeaveOneOut, f"{_HELD_OUT} dof gcv"),
    "stability": Record(Stability, f"{_TUNING} frequency"),
    "schema": Record(Schema, "names variables target set_aside named"),
    "target": Record(Target, "name mean sd"),
    "number": Record(Number, "name median mean sd date_format"),
    "category": Record(Category, "name levels shares ignore_case"),
    "selection": Record(
        Selection,
        "support evidence stand_ins near_misses frequency decoys decoys_kept rows method choices "
        "notices schema=_schema source=_source known=_known",
    ),
    "held_out": Record(HeldOut, "with_selection without_selection rows costly"),
    "regressor": Record(
        Regressor,
        "importance lengthscales interactions held_out_rmse held_out_rows rows choices notices "
        "dtype schema=_schema f=_f spread=_spread",
    ),
    "expansion": Record(Expansion, "warp kernel centres alpha intercept"),
    "warp": Record(Warp, "edge knee stretch"),
    "blend": Record(Blend, "lengthscale shares reach"),
    "spread": Record(Spread, "rows noise floor gain far"),
}
