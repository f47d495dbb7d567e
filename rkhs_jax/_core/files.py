"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .text import quoted

UNFINISHED = ".unfinished-"


def require_writable(path: Path) -> None:
    """Check before the work, so that its result is not lost."""
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {quoted(path)}: it is a folder.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {quoted(path)}: it is not a regular file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {quoted(path)}: its folder does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"Cannot write {quoted(path)}: its folder is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path`, and its mode, only if the block ends well."""
    require_writable(path)
    path = path.resolve()
    draft = path.with_name(UNFINISHED + secrets.token_hex(8))
    try:
        with draft.open("xb") as file:
            if path.exists():  # Before anything is written, since the old file may be private.
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
