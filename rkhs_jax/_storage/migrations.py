"""Bring what an earlier release stored up to today's format, one format at a time.

A step rewrites one record, given by its name and its fields, whose own records it has rewritten
already. It sees only stored names, numbers and NumPy arrays, so no later change can break it.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple


class Stored(NamedTuple):
    name: str
    fields: dict[str, Any]


def _from_format_1(old: Stored) -> Stored:
    """Format 1 used the names of the classes and their fields."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", old.name).lower()
    return Stored(name, {key.lstrip("_"): value for key, value in old.fields.items()})


STEPS: list[Callable[[Stored], Stored]] = [_from_format_1]
FORMAT = len(STEPS) + 1
