"""Waits out a Schema Registry's outage, for a service that has nothing else to do."""

import time
from collections.abc import Callable
from typing import TypeVar

from sdgad_io.serializers.errors import SchemaUnavailable, Throttled
from sdgad_schemas.errors import UserError

_RETRY = 1.0  # seconds

Decoded = TypeVar("Decoded")


def when_schemas_come(
    decode: Callable[[], Decoded], patience: float, wait_for: Callable[[str], None]
) -> Decoded:
    """`wait_for` is told each cause. The outage is an error after `patience` seconds."""
    since = time.monotonic()
    while True:
        try:
            return decode()
        except SchemaUnavailable as outage:
            if isinstance(outage, Throttled):
                since = time.monotonic()
            elif time.monotonic() - since >= patience:
                raise UserError(str(outage)) from None
            wait_for(f"a schema. {str(outage).rstrip('.')}")
        time.sleep(_RETRY)
