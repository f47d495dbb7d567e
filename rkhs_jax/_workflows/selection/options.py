"""What `select(method="gradient")` was given."""

from dataclasses import dataclass

from ..._core.types import KernelLike, SketchLike


@dataclass(frozen=True)
class GradientOptions:
    level: float
    kernel: KernelLike | None
    sketch: SketchLike | str | None
    lam: float | None
    neighbors: int | str | None
    splits: int
    max_rows: int | None
