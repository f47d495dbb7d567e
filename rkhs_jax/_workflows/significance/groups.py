"""Columns that are to be tested together, however the user wrote them down."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..._core.errors import InputError
from ..._core.text import quoted
from ..._core.types import Labels
from ..._models.sufficient_set.design import Variables
from ..._tables.table import Table

Members = Iterable[str | int]
Groups = Mapping[str, Members] | Sequence[Members] | Labels

_EXAMPLE = 'lists of columns, such as [["a", "b"]]'


def named_groups(groups: Groups | None, table: Table) -> dict[str, Variables]:
    """Each group's variables. Columns that were set aside are left out."""
    schema, named, seen = table.schema, dict[str, Variables](), set[str]()
    place = {variable.name: index for index, variable in enumerate(table.variables)}
    for key, members in _as_lists({} if groups is None else groups, len(schema.names)):
        members = members if _is_a_list(members) else [members]
        names = list(dict.fromkeys(schema.name_of(each, "column of a group") for each in members))
        if twice := seen.intersection(names):
            raise InputError(f"{quoted(min(twice))} is in two groups, and can be in only one.")
        seen.update(names)
        if used := tuple(sorted(place[name] for name in names if name in place)):
            named[" + ".join(names) if key is None else str(key)] = used
    return named


def _is_a_list(value: Any) -> bool:
    is_single = isinstance(value, str) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_single


def _as_lists(groups: Any, columns: int) -> list[tuple[Any, Any]]:
    """Each group's name, if it has one, and its members."""
    if isinstance(groups, Mapping):
        return list(groups.items())
    if not _is_a_list(groups):
        raise InputError(f"groups takes {_EXAMPLE}, or a label for each column.")
    items = list(groups)
    if not items or any(map(_is_a_list, items)):
        return [(None, members) for members in items]
    if len(items) != columns:
        raise InputError(
            f"groups has {len(items)} labels for {columns} columns. To test some columns together, "
            f"give {_EXAMPLE}."
        )
    labels = [str(each) for each in items]
    return [(key, [j for j in range(columns) if labels[j] == key]) for key in dict.fromkeys(labels)]
