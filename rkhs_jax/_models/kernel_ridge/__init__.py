"""Kernel ridge regression: exact, sketched, in parts, and over a mesh."""

from .fit import KernelFit
from .model import kernel_ridge, kernel_ridge_left_out

__all__ = ["KernelFit", "kernel_ridge", "kernel_ridge_left_out"]
