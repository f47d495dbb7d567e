"""Bring what an earlier release stored up to today's format, one format at a time.

A step rewrites one record, given by its name and its fields, whose own records it has rewritten
already. It sees only stored names, numbers and NumPy arrays, so no later change can break it.
"""

from .format_1 import to_format_2
from .format_2 import to_format_3

STEPS = [to_format_2, to_format_3]
FORMAT = len(STEPS) + 1
