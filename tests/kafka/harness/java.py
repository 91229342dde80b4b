"""What a broker needs of the machine."""

import os
import shutil

import pytest


def require_java():
    """A skip in CI would pass for a success."""
    if not (shutil.which("java") and shutil.which("mvn")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("The Kafka tests need Java 17 or later and Maven: apt install default-jre maven")
