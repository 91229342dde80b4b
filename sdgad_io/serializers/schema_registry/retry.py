"""Waits out a Schema Registry's outage, for a service that has nothing else to do."""

from collections.abc import Callable
from time import monotonic, sleep
from typing import TypeVar

from sdgad_io.serializers.errors import SchemaUnavailable, Throttled
from sdgad_schemas.errors import UserError

Result = TypeVar("Result")


def when_schemas_come(
    decode: Callable[[], Result], timeout: float, wait_for: Callable[[str], None]
) -> Result:
    """Tries each second, telling `wait_for` the cause. After `timeout` seconds it is an error."""
    since = monotonic()
    while True:
        try:
            return decode()
        except SchemaUnavailable as outage:
            if isinstance(outage, Throttled):
                since = monotonic()
            elif monotonic() - since >= timeout:
                raise UserError(str(outage)) from None
            wait_for(f"a schema. {str(outage).rstrip('.')}")
        sleep(1)
