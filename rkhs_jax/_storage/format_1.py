"""From format 1 to format 2."""

import re
from typing import Any

import numpy as np

from .tree import Stored


def to_format_2(old: Stored) -> Stored:
    """Format 1 used the names of the classes and their fields."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", old.name).lower()
    fields = {key.lstrip("_"): value for key, value in old.fields.items()}
    if name in ("linear_fit", "sparse_fit", "least_squares_fit", "kernel_fit"):
        fields["left_out"] = None
    if name.endswith("_fit"):
        fields |= {"names": None, "family": Stored("families.gaussian", {})}
    if name == "gradient_fit":
        fields["heights"] = None
    if name in ("cross_validation", "leave_one_out"):
        fields["measure"] = "mean squared error"
    if name == "number":
        quantity = {"kind": None, "date_format": fields.pop("date_format"), "first_year": 1969}
        fields |= {"quantity": Stored("quantity", quantity), "gap_share": 0}
    if name == "category":
        name, fields = "exact_category", fields | {"scores": None, "marked": ()}
    if name == "kernel_fit":
        fields |= {"sketched": None, "has_intercept": bool(np.any(fields["intercept"]))}
        fields["typical_predictor"] = None
    if name == "selection":
        fields |= {"training": fields.pop("source"), "family": "gaussian"}
    return Stored(name, _regressor(**fields) if name == "regressor" else fields)


def _regressor(f: Stored | None, spread: Stored | None, **fields: Any) -> dict[str, Any]:
    """It had one function, of columns that were warped before its kernel saw them."""
    sd = fields["schema"].fields["target"].fields["sd"]
    mean, ranges, distance = 0.0, None, (fields["held_out_rmse"] / (sd or 1)) ** 2
    if f is not None and spread is not None:
        kernel, (edge, knee, stretch) = f.fields["kernel"], f.fields["warp"].fields.values()
        knee = np.where(np.isinf(knee), 0, knee)
        if isinstance(kernel, Stored) and kernel.name == "blend":
            own = {key: kernel.fields[key] for key in ("shares", "reach")}
            kernel = Stored("warped_blend", {"edge": edge, "knee": knee, "stretch": stretch} | own)

        def unwarped(Z: np.ndarray) -> np.ndarray:
            Z = np.array(Z, float) / stretch
            return np.where(knee > 0, edge + knee * np.sinh(Z * (knee > 0)), Z)

        centres, rows = unwarped(f.fields["centres"]), unwarped(spread.fields["rows"])
        fits = {"kernel": kernel, "centres": centres, "alpha": np.outer(f.fields["alpha"], [1, 0])}
        fits["intercept"] = np.array([f.fields["intercept"], 0])
        link = {"low": -np.inf, "high": np.inf, "ceiling": np.inf, "zero": None}
        link |= {"root_share": 0, "root_variance": 0}
        parts = {"fits": Stored("expansion", fits), "link": Stored("link", link), "seen": None}
        mean, seen = Stored("mean", parts), np.vstack([centres, rows])
        ranges = np.stack([seen.min(0), seen.max(0)])
        distance = Stored("distance", spread.fields | {"kernel": kernel, "rows": rows})
    even = {"levels": np.zeros(1), "by_level": np.ones(1), "scores": np.zeros(0)}
    even = Stored("spread", even | {"by_columns": None, "distance": distance})
    fields |= {"mean": mean, "spread": even}
    return fields | {"ranges": ranges, "mean_rmse": sd, "linear_rmse": np.nan}
