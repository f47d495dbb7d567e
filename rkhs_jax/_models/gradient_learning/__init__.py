"""Gradient learning: estimate the regression function's gradient, and zero whole columns of it."""

from .fit import GradientFit
from .model import adaptive_gradient_learning, gradient_learning

__all__ = ["GradientFit", "adaptive_gradient_learning", "gradient_learning"]
