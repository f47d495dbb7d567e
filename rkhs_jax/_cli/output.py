"""Print a selection or a regressor, as a table or as JSON."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

_ALWAYS = "rows", "choices", "set_aside", "notices"


def show(result: Any, fields: Iterable[str], as_json: bool) -> None:
    if not as_json:
        print(result)
        return

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            by_name = zip(result.names, value.tolist(), strict=True)
            return {name: plain(each) for name, each in by_name if name not in result.set_aside}
        if isinstance(value, dict) and any(isinstance(key, tuple) for key in value):
            return [{"columns": pair, "size": size} for pair, size in value.items()]
        return None if isinstance(value, float) and math.isnan(value) else value

    document = {field: plain(getattr(result, field)) for field in ("target", *fields, *_ALWAYS)}
    document["interactions"] = document["interactions"] or []
    print(json.dumps(document, indent=2))
