"""Save and load results, in a format that outlives the classes that hold them."""

from .archive import load, save
from .migrations import FORMAT

__all__ = ["FORMAT", "load", "save"]
