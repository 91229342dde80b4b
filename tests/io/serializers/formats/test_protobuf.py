"""Protobuf, written by its own library."""

import math

import pytest

from tests.io.serializers.producers import (
    message,
    payment_writer,
)
from tests.io.serializers.reader import Reader


@pytest.mark.parametrize(
    ("kind", "written", "amount"),
    [
        ("double", None, 0),
        ("optional double", None, math.nan),
        ("optional double", 0, 0),
        (".google.protobuf.DoubleValue", None, math.nan),
        (".google.protobuf.Int64Value", 0, 0),
        (".google.type.Money", {"units": -12, "nanos": -500_000_000}, -12.5),
        (".google.type.Decimal", {"value": "1.25e1"}, 12.5),
        (".confluent.type.Decimal", {"value": "+x4=", "scale": 2}, -12.5),
        (".bank.Payment.VariableScaleDecimal", {"value": "+x4=", "scale": 2}, -12.5),
    ],
)
def test_protobufs_numbers(registry, kind, written, amount):
    variable = message("VariableScaleDecimal", scale="int32", value="bytes")
    record = payment_writer(registry, variable, amount=kind)(amount=written)
    assert Reader(registry).amounts(record) == [pytest.approx(amount, nan_ok=True)]


def test_protobufs_other_types(registry):
    entry = message("FeesEntry", key="int32", value="double") | {"options": {"map_entry": True}}
    write = payment_writer(
        registry,
        entry,
        price=".google.type.Money",
        kind=".bank.Kind",
        kinds="repeated .bank.Kind",
        fees="repeated .bank.Payment.FeesEntry",
        extra=".google.protobuf.Struct",
        day=".google.type.Date",
    )
    same = {"kinds": ["ACH", 7], "fees": {"3": 0.5}, "extra": {"a": [1, None, {"b": "c"}]}}
    record = write(**same, price={"currency_code": "EUR"}, day={"year": 2024, "month": 3, "day": 4})
    expected = same | {"kind": "CARD", "price.currency_code": "EUR", "day": "2024-03-04"}
    reader = Reader(registry, passthrough={name: name for name in expected})
    assert reader.passed(record, write(time=0), record[:-1], record[:5] + b"\2\2") == [
        expected,
        "bad_time: time is missing",
        *["bad_encoding: the record does not match its Protobuf schema"] * 2,
    ]
