"""A pytree for the solver's inner loops."""

import abc
import dataclasses
from typing import Any, dataclass_transform

import jax


def static(**options: Any) -> Any:
    """A field that is compiled in."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Frozen(abc.ABC):  # noqa: B024
    """As `eqx.Module`, whose methods take 50 µs to call. That is too long for the host's loops."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(cls, frozen=True, eq=False))  # pyright: ignore[reportArgumentType, reportCallIssue]
