"""`select(method="auto")`: a small set of columns that is enough to predict the target."""

from .scores import first_copies
from .selector import EXACT_ROWS, Options, select_sufficient

__all__ = ["EXACT_ROWS", "Options", "first_copies", "select_sufficient"]
