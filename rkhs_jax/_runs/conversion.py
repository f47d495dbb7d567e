"""Convert a config's text, lists and mappings to the types of a dataclass.

The dataclass's types decide, not YAML's guesses. So `1e-3` is a number, `010` is ten, and `no`
stays text where text is expected.
"""

import contextlib
import dataclasses
import functools
import re
import typing
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from .._core.checks import nearest
from .._core.text import quoted

Place = tuple[str | int, ...]  # The keys and positions that lead to a value.
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KINDS = {int: "a whole number", float: "a number", str: "text", Path: "a path"}
_KINDS |= {list: "a list", dict: "a mapping", NoneType: "null"}
_EXPONENT = re.compile(r"[+-]?\d+\.?\d*[eE][+-]?\d+")
_adapter, _type_hints = functools.cache(TypeAdapter), functools.cache(typing.get_type_hints)


@dataclasses.dataclass
class Mistake(Exception):
    """What is wrong at a place: a `problem`, or else that the value is of no `wanted` kind."""

    place: Place
    problem: str = ""
    wanted: tuple[str, ...] = ()
    is_in_key: bool = False


def dotted(*place: str | int) -> str:
    """Such as data[1].name."""
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in place).removeprefix(".")


def converted(value: Any, kind: Any, folder: Path = Path(), place: Place = ()) -> Any:
    """`value` as the type `kind`, with paths relative to `folder`. It may raise `Mistake`."""
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (UnionType, typing.Union):
        return _as_union(value, members, folder, place)
    if dataclasses.is_dataclass(kind):
        return _as_dataclass(_checked(value, dict, place), kind, folder, place)
    if origin is list and members:
        items = enumerate(_checked(value, list, place))
        return [converted(each, members[0], folder, (*place, i)) for i, each in items]
    if origin is dict and members:
        items = _checked(value, dict[members[0], Any], place).items()
        return {key: converted(each, members[1], folder, (*place, key)) for key, each in items}
    if origin is Literal or kind is bool:
        choices = {str(each).casefold(): each for each in members} or _TRUTH
        if isinstance(value, str) and value.casefold() in choices:
            return choices[value.casefold()]
        wanted = f"one of {', '.join(map(str, members))}" if members else "true or false"
        raise Mistake(place, wanted=(wanted,))
    if kind is int and isinstance(value, str) and _EXPONENT.fullmatch(value):
        value = float(value)
    value = _checked(value, kind, place)
    return folder / value.expanduser() if kind is Path else value


def _checked(value: Any, kind: Any, place: Place) -> Any:
    try:
        return _adapter(FiniteFloat if kind is float else kind).validate_python(value)
    except ValidationError as error:
        wanted = _KINDS.get(typing.get_origin(kind) or kind, error.errors()[0]["msg"])
        raise Mistake(place, wanted=(wanted,)) from None


def _as_union(value: Any, kinds: tuple[Any, ...], folder: Path, place: Place) -> Any:
    """As the first kind that suits it. If none does, the mistake is that of the closest."""
    if value is None and NoneType in kinds:
        return None
    mistakes: list[Mistake] = []
    for kind in (kind for kind in kinds if kind is not NoneType):
        try:
            return converted(value, kind, folder, place)
        except Mistake as mistake:
            mistakes.append(mistake)
    closest = max(mistakes, key=lambda each: (len(each.place), bool(each.problem)))
    wanted = (kind for each in mistakes if each.place == closest.place for kind in each.wanted)
    raise dataclasses.replace(closest, wanted=tuple(dict.fromkeys(wanted)))


def _as_dataclass(data: dict[str, Any], schema: Any, folder: Path, place: Place) -> Any:
    if hasattr(schema, "_dispatch"):
        schema, data = schema._dispatch(data)  # What it says may decide which keys it can have.
    # A trailing underscore lets a field be named after a keyword, as `from_` is.
    fields = {field.name.removesuffix("_"): field for field in dataclasses.fields(schema)}
    for key in (key for key in data if key not in fields):
        unknown, meant = (quoted(dotted(*place, each)) for each in (key, *nearest(key, fields, 1)))
        problem = f"unknown key {unknown}; the nearest valid one is {meant}."
        raise Mistake((*place, key), problem, is_in_key=True)
    hints = _type_hints(schema)
    given = ((key, field.name) for key, field in fields.items() if key in data)
    values = {name: converted(data[key], hints[name], folder, (*place, key)) for key, name in given}
    for key, field in fields.items():
        if key not in data and field.default is field.default_factory is dataclasses.MISSING:
            raise Mistake(place, f"the key {quoted(dotted(*place, key))} is missing.")
    try:
        return schema(**values)
    except (ValueError, AssertionError) as error:
        raise Mistake(place, f"{dotted(*place)}: {error}" if place else str(error)) from None


def guessed(value: Any) -> Any:
    """For a value that has no type to go by: text is a number or a truth if it reads as one."""
    if isinstance(value, dict):
        return {key: guessed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [guessed(each) for each in value]
    if not isinstance(value, str):
        return value
    for kind in int, float:
        with contextlib.suppress(ValueError):
            return kind(value)
    return {"true": True, "false": False}.get(value.casefold(), value)
