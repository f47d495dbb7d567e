"""What benchmark.py can time. Each module has:

- `make(rng, **settings)`, which returns the data as a dict of arrays;
- `rkhs_jax(data)` and one function for each name in `PEERS`. Each imports its own library and
  returns the call to time. That call returns a dict of arrays or, to keep the conversion off the
  clock, a function that makes one;
- `accuracy(data, answer)`, one number in plain NumPy by which all answers are judged;
- if answers depend on a tolerance, the `TARGET` accuracy, and `TOLERANCES` to try in turn for each
  peer that measures its own differently. The one in use is `data["tol"]`.
"""

from collections.abc import Callable
from typing import Any

Arrays = dict[str, Any]
Call = Callable[[], Arrays | Callable[[], Arrays]]
