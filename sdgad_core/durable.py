"""Writing that a crash cannot leave half done."""

import os
import secrets
from pathlib import Path


def write_durably(path: Path, data: bytes | memoryview) -> None:
    """The file is its former self or `data`, whole, and is on the disk when this returns."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
