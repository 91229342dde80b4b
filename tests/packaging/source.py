"""What the checkout says of itself."""

import configparser
from pathlib import Path

ROOT = Path(__file__).parents[2]

METADATA = configparser.ConfigParser()
METADATA.read(ROOT / "setup.cfg")

PACKAGES = sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))
MODULES = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]

_RULES = (ROOT / ".dockerignore").read_text().splitlines()
BUILD_CONTEXT = [rule.removeprefix("!") for rule in _RULES if rule.startswith("!")]
