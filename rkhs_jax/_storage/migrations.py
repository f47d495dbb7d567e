"""Bring what an earlier release stored up to today's format, one format at a time.

A step rewrites one record, given by its name and its fields, whose own records it has rewritten
already. It sees only stored names, numbers and NumPy arrays, so no later change can break it.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri


class Stored(NamedTuple):
    name: str
    fields: dict[str, Any]


def _from_format_1(old: Stored) -> Stored:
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
    return Stored(name, _regressor_from_format_1(**fields) if name == "regressor" else fields)


def _regressor_from_format_1(
    f: Stored | None, spread: Stored | None, **fields: Any
) -> dict[str, Any]:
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
    even = {
        "by_columns": None,
        "levels": np.zeros(1),
        "by_level": np.ones(1),
        "scores": np.zeros(0),
    }
    fields |= {"mean": mean, "spread": Stored("spread", even | {"distance": distance})}
    return fields | {"ranges": ranges, "mean_rmse": sd, "linear_rmse": np.nan}


def _from_format_2(old: Stored) -> Stored:
    """Format 2 kept a private model in each predictor, and two predictors for two classes."""
    fields = dict(old.fields)
    if old.name == "selection":
        known = fields["known"] = dict(fields["known"])
        numbers, latent = known.pop("regressor", None), known.pop("latent", None)
        known["predictor"] = latent or numbers
        if fields["family"] == "binomial":  # Its errors were the RMSEs of the second predictor.
            errors = {"with_selection": latent.fields["loss"], "without_selection": np.nan}
            known["held_out"] = Stored("held_out", known["held_out"].fields | errors)
    if old.name not in ("regressor", "classifier", "count_regressor", "survival_regressor"):
        return Stored(old.name, fields)
    variables, design = fields["schema"].fields["variables"], fields.get("design")
    width, mean = sum(map(_width, variables)), fields.pop("mean")
    rows = design and _training_rows(width, **design.fields)
    if old.name == "regressor":
        target, spread = fields["schema"].fields["target"].fields, fields["spread"].fields
        fields["spread"] = _spread(width, **spread)
        fields["process"] = _of_numbers(mean, width, rows, fields["spread"].fields, **target)
        residuals = design and design.fields["residuals"] * [target["sd"], target["sd"] ** 0.5]
    else:
        scale, residuals = design.fields["scale"] if design else 1.0, None
        fields["process"] = _calibrated(mean.fields["members"], width, rows, scale)
    fields["design"] = design and Stored("design", {"rows": rows, "residuals": residuals})
    return Stored(old.name, {"held_out": None} | fields)


def _width(variable: Stored) -> int:
    fields = variable.fields
    if variable.name == "number":
        return 1 + bool(fields["gap_share"])
    count = len(fields["levels"])
    return count - (count == 2) if fields["scores"] is None else 1 + len(fields["marked"])


def _record(name: str, **fields: Any) -> Stored:
    """A pytree's numbers are arrays, so that new values need no new program."""
    arrays = {key: np.asarray(each, float) for key, each in fields.items() if type(each) is float}
    return Stored(name, fields | arrays)


def _training_rows(
    width: int, rows: np.ndarray, noise: np.ndarray, multiplicity: float = 1, **design: Any
) -> Stored:
    clusters = {key: design.get(key) for key in ("clusters", "cluster_variance")}
    own = {"X": rows[:, :width], "weights": 1 / noise, "noise": 1 / multiplicity}
    return _record("training_rows", **own, **clusters)


def _process(fits: Stored | None, width: int, t: int, factor: Any = 1, **given: Any) -> Stored:
    """Of an expansion or its patches, times `factor`. Their columns were padded with zeros."""
    zero = _record("kernels.constant", value=0.0)
    none = {"centres": np.zeros((1, width)), "alpha": np.zeros((1, t)), "intercept": np.zeros(t)}
    own = fits.fields.get("overall", fits).fields if fits else none | {"kernel": zero}

    def fitted(own: dict[str, Any], rows: Stored | None, shift: Any) -> Stored:
        mean = {"alpha": factor * own["alpha"], "intercept": shift + factor * own["intercept"]}
        centres = own["centres"][..., :width]
        return _record("fitted", centres=centres, **mean, rows=rows, sums=None, left_out=None)

    fields = {"kernel": _unpadded(own["kernel"], width), "patches": None, "link": None}
    fields["fitted"] = fitted(own, given.pop("rows", None), given.pop("shift", 0))
    if fits and fits.name == "patched":
        stacked = {key: np.stack([p.fields[key] for p in fits.fields["patches"]]) for key in none}
        patches = {"partition": fits.fields["partition"], "fits": fitted(stacked, None, 0)}
        fields["patches"] = _record("patches", **patches, share=0.0)
    fields |= {"scale": 1.0, "noise": 0.0, "log_marginal_likelihood": np.nan, "names": None}
    fields |= {"family": Stored("families.gaussian", {}), "status": np.zeros((), np.int32)}
    return _record("gaussian_process", **fields | {"has_intercept": True, "targets": ()} | given)


def _unpadded(kernel: Any, width: int) -> Any:
    by_column = "relevance second knee rank edge unit warps quantiles stretch".split()  # noqa: SIM905
    if getattr(kernel, "name", None) not in ("kernels.tabular", "layout", "warped_blend"):
        return kernel
    fields = {key: _unpadded(each, width) for key, each in kernel.fields.items()}
    return Stored(
        kernel.name, fields | {k: fields[k][..., :width] for k in by_column if k in fields}
    )


def _spread(width: int, distance: Any, by_columns: Stored | None, **fields: Any) -> Stored:
    if not len(fields["scores"]):  # Format 1 had normal errors, whose quantiles these are.
        fields["scores"] = ndtri(np.arange(1, 20_000) / 20_000)
    fields |= {"by_columns": by_columns and _process(by_columns, width, 2)}
    if not isinstance(distance, Stored):
        return Stored("spread", fields | {"floor": distance, "nearby": None, "gain": 0, "far": 0})
    kernel, X, noise = (distance.fields[key] for key in ("kernel", "rows", "noise"))
    mean = {"kernel": kernel, "centres": X, "alpha": 0 * X[:, :1], "intercept": np.zeros(1)}
    rows = _training_rows(width, X, np.full((1, len(X)), noise))
    own = {"rows": rows, "noise": float(noise), "has_intercept": False}
    fields |= {"nearby": _process(Stored("expansion", mean), width, 1, **own)}
    return Stored(
        "spread", fields | {key: distance.fields[key] for key in ("floor", "gain", "far")}
    )


def _of_numbers(
    old: Any,
    width: int,
    rows: Stored | None,
    spread: dict[str, Any],
    mean: float,
    sd: float,
    **_: Any,
) -> Stored:
    """It was in standard deviations of the target."""
    level, link = old, {"low": -np.inf, "high": np.inf, "ceiling": np.inf, "root_share": 0}
    fits, seen, own = None, None, {}
    if isinstance(old, Stored):
        level, fits, link, seen = (
            0,
            old.fields["fits"],
            old.fields["link"].fields,
            old.fields["seen"],
        )
        nearby = spread["nearby"].fields
        own = {"scale": float(sd**2 * spread["far"]), "noise": nearby["noise"]}
        own["rows"] = rows or nearby["fitted"].fields["rows"]
    digits = 14 - int(np.ceil(np.log10(abs(mean) + sd + 1e-290)))
    limits = {
        k: float(np.round(mean + (sd or 1) * link[k], digits)) for k in ("low", "high", "ceiling")
    }
    root = {
        "root_share": float(link["root_share"]),
        "root_variance": sd * link.get("root_variance", 0.0),
    }
    if seen is not None:
        halves = np.ascontiguousarray(seen[0]).view(np.uint32).reshape(-1, 2)
        seen = _record("copies", fingerprints=halves, targets=mean + sd * seen[1])
    link = _record("number_link", **limits, **root, zero=0.0, copies=seen)
    shift = np.array([mean + sd * level, 0])
    return _process(fits, width, 2, np.array([sd, sd**0.5]), shift=shift, link=link, **own)


def _calibrated(members: Any, width: int, rows: Stored | None, scale: float) -> Stored:
    """The first member's process, whose link holds any second one."""
    first, *others = members
    own, other = (
        dict(first.fields["calibration"].fields),
        others and _calibrated(others, width, None, 1),
    )
    own["label_noise"], own["other"] = float(own.pop("floor")), other or None
    link = _record(
        "calibration", **own, other_share=float(others[0].fields["share"] if others else 0)
    )
    k, known = len(own["base"]), {"rows": rows, "scale": float(scale), "family": own["family"]}
    return _process(first.fields["fits"], width, k, link=link, targets=(k,)[: k > 1], **known)


STEPS: list[Callable[[Stored], Stored]] = [_from_format_1, _from_format_2]
FORMAT = len(STEPS) + 1
