"""Notices, and users' text made safe to print."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_LOG = logging.getLogger("rkhs_jax")


def printable(text: str, width: int = 10_000) -> str:
    """One line of at most `width` characters, with control characters spelled out."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return text if len(text) <= width else text[: width - 1] + "…"


def quoted(value: object) -> str:
    return f"'{printable(str(value), 60)}'"


def listed(items: list[str], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


class Notices(list[str]):
    """What was decided for the user: logged at once, and kept for the result."""

    def add(self, message: str) -> None:
        if message not in self:
            _LOG.warning(message)
            self.append(message)


class Pending(Notices):
    """Notices that are kept but not logged."""

    def add(self, message: str) -> None:
        self.append(message)


class Remarks(dict[str, list[str]]):
    """Notices that list columns, gathered by topic so that each is given once."""

    def add(self, topic: str, item: str) -> None:
        self.setdefault(topic, []).append(item)

    @classmethod
    def joined(cls, parts: Iterable["Remarks"]) -> "Remarks":
        whole = cls()
        for topic, items in (each for part in parts for each in part.items()):
            whole.setdefault(topic, []).extend(items)
        return whole

    def tell(self, notices: Notices) -> None:
        for topic, items in self.items():
            notices.add(f"{topic}: {listed(items)}.")


@contextmanager
def silenced() -> Iterator[None]:
    """For work that would only repeat notices that were given already."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    _LOG.addFilter(drop)
    try:
        yield
    finally:
        _LOG.removeFilter(drop)


def as_csv_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
