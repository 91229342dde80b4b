"""Keeps two processes out of one directory."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sdgad_schemas.errors import UserError


@contextmanager
def exclusive(directory: Path, user: str) -> Iterator[Path]:
    """The lock ends with the process, however that ends."""
    with ExitStack() as held:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            lock = held.enter_context((directory / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another {user} is using {directory}. Set --data-dir.") from None
        except OSError as error:
            raise UserError(f"Cannot use {directory} as --data-dir: {error.strerror}.") from error
        yield directory
