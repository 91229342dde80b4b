import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path):
    """A copy of what the first release stored, since opening some of it writes to it."""
    return shutil.copytree(Path(__file__).with_name("v1"), tmp_path / "v1")


@pytest.fixture
def expected(stored):
    """The payments that it was made from, and what that release made of them."""
    return json.loads((stored / "expected.json").read_text())
