"""Kernel ridge regression: exact, sketched, in parts, and over a mesh."""

from .fit import KernelFit
from .model import kernel_ridge

__all__ = ["KernelFit", "kernel_ridge"]
