"""Which version of this package's source a process runs."""

import hashlib
from pathlib import Path

FOLDER = Path(__file__).parent


def digest() -> str:
    """Of every module, as it is on the disk now."""
    total = hashlib.sha256()
    for path in sorted(FOLDER.rglob("[!.]*.py")):
        total.update(f"\0{path.relative_to(FOLDER)}\0".encode() + path.read_bytes())
    return total.hexdigest()


AT_IMPORT = digest()
