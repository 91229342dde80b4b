"""What the checkout says of itself."""

import configparser

from tests.checkout import ROOT

METADATA = configparser.ConfigParser()
METADATA.read(ROOT / "setup.cfg")

FOLDERS = {
    path.parent.name: path.parent
    for pattern in ("sdgad*/__init__.py", "*/sdgad_*/__init__.py")
    for path in sorted(ROOT.glob(pattern))
}
PACKAGES = list(FOLDERS)
# Each module of the checkout, and its place once installed.
MODULES = {
    path: path.relative_to(folder.parent)
    for folder in FOLDERS.values()
    for path in folder.rglob("*.py")
}

_RULES = (ROOT / ".dockerignore").read_text().splitlines()
BUILD_CONTEXT = [rule.removeprefix("!") for rule in _RULES if rule.startswith("!")]
