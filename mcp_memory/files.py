"""Replacing a file in one step, for the store, for exports and for other programs' settings."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import IO, TypeVar

T = TypeVar("T")

STAGED_PREFIX = ".tmp-"
_PAUSES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


@contextmanager
def replacing(target: Path, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """Gives a file that takes the target's place once it is whole and on the disk. An error leaves the target."""
    descriptor, name = mkstemp(dir=target.parent, prefix=STAGED_PREFIX)
    staged = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        staged.chmod(mode)
        when_free(lambda: staged.replace(target))
        flush_folder(target.parent)
    finally:
        staged.unlink(missing_ok=True)


def when_free(step: Callable[[], T]) -> T:
    """Windows refuses to replace or remove a file that another process is reading, or to read one being replaced."""
    for pause in _PAUSES:
        try:
            return step()
        except PermissionError:
            time.sleep(pause)
    return step()


def flush_folder(path: Path) -> None:
    """Makes a rename durable. Windows cannot open a folder, and journals renames itself."""
    if sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
