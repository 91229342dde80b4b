"""JSON under a JSON Schema."""

import pytest

from tests.io.serializers.producers import (
    DECIMAL,
    dumps,
    frame,
)
from tests.io.serializers.reader import PAYMENT, Reader


def test_a_json_schema_that_leaves_a_decimal_in_doubt_gives_no_wrong_number(registry):
    decimal = {"title": DECIMAL, "connect.parameters": {"scale": "2"}}

    def amount(*choices):
        id_ = registry.register("JSON", {"properties": {"amount": {"oneOf": choices}}})
        return Reader(registry).amounts(frame(id_, dumps(PAYMENT | {"amount": "1234"})))[0]

    assert amount(decimal) == pytest.approx(-26_588.24)
    assert amount({"type": "string"}, {"type": "number"}) == 1234
    assert "may be a base64 decimal" in amount(decimal, {"type": "string"})
