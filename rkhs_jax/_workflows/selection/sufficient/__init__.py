"""`select(method="auto")`: a small set of columns that is enough to predict the target."""

from .selector import EXACT_ROWS, Options, select_sufficient

__all__ = ["EXACT_ROWS", "Options", "select_sufficient"]
