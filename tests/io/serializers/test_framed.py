"""Avro, Protobuf and JSON Schema, written by their own libraries."""

import io
import math
import uuid
from datetime import date
from decimal import Decimal

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdgad_io.serializers import avro
from sdgad_io.serializers.schema_registry.schema import Source
from tests.io.serializers.producers import (
    DECIMAL,
    avro_record,
    avro_writer,
    dumps,
    frame,
    message,
    proto_file,
    protobuf_writer,
    writers,
)
from tests.io.serializers.reader import NOON, PAYMENT, Reader

ENDS = {"src": "string", "dst": "string"}
EVENT = {"src": "a", "dst": "b", "time": NOON}


def test_every_format_gives_the_events_of_plain_json_on_one_topic(registry):
    amounts = [0, 0.07, 12.34, -1.28, 1.28, 99_999_999.99]
    payments = [PAYMENT | {"time": NOON + n / 8, "amount": a} for n, a in enumerate(amounts)]
    formats = writers(registry).values()
    found = Reader(registry).decode(*(write(p) for p in payments for write in formats))
    expected = Reader().decode(*(p for p in payments for _ in formats))
    assert found.rejects == []
    assert found.rows.events.tobytes() == expected.rows.events.tobytes()


_EVERYTHING = avro_record(
    "a.All",
    long="long",
    float="float",
    double="double",
    choice=["null", "boolean", "string", "bytes"],
    colour={"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]},
    pair={"type": "fixed", "name": "Pair", "namespace": "b", "size": 2},
    pairs={"type": "map", "values": {"type": "array", "items": "b.Pair"}},
    next=["null", "All"],
)
_pairs = st.binary(min_size=2, max_size=2)
_everything = st.deferred(
    lambda: st.fixed_dictionaries(
        {
            "long": st.integers(-(2**63), 2**63 - 1),
            "float": st.floats(width=32, allow_nan=False),
            "double": st.floats(allow_nan=False),
            "choice": st.none() | st.booleans() | st.text() | st.binary(),
            "colour": st.sampled_from(["RED", "BLUE"]),
            "pair": _pairs,
            "pairs": st.dictionaries(st.text(), st.lists(_pairs, max_size=3), max_size=3),
            "next": st.none() | _everything,
        }
    )
)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(_everything)
def test_avro_is_read_as_fastavro_wrote_it(record):
    fastavro.schemaless_writer(body := io.BytesIO(), _EVERYTHING, record)
    schema = avro.prepare(Source("AVRO", dumps(_EVERYTHING).decode(), {}))
    assert schema.read(body.getvalue()) == record


def test_avros_sized_blocks_and_references(registry):
    counts = avro_record("x.Counts", all={"type": "array", "items": "int"})
    outer = avro_record("x.Outer", counts="Counts")
    inner = registry.register("AVRO", outer, {"x.Counts": registry.register("AVRO", counts)})
    schema = avro_record("P", **ENDS, time="int", outer="x.Outer")
    id_ = registry.register("AVRO", schema, {"x.Outer": inner})
    record = frame(id_, b"\2a\2b\2" + b"\3\4\2\4" + b"\2\6\0")  # 2 items in 2 bytes, then 1 item
    reader = Reader(registry, passthrough={"all": "outer.counts.all"})
    mismatch = "bad_encoding: the record does not match its Avro schema"
    assert reader.passed(record, record[:-1], record + b"\0") == [
        {"all": [1, 2, 3]},
        *[mismatch] * 2,
    ]


def test_avros_logical_types(registry):
    fixed = {"type": "fixed", "size": 16}
    variable = avro_record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    key = uuid.UUID(int=7)
    values = {
        "day": ({"type": "int", "logicalType": "date"}, date(2024, 3, 4), "2024-03-04"),
        "nanos": (
            {"type": "long", "logicalType": "local-timestamp-nanos"},
            NOON * 10**9 + 1000,
            "2024-03-04T12:00:00.000001Z",
        ),
        "fixed": (
            fixed | {"name": "D", "logicalType": "decimal", "precision": 9, "scale": 3},
            Decimal("-1.250"),
            "-1.250",
        ),
        "variable": (variable, {"scale": 1, "value": b"\x7d"}, "12.5"),
        "key": (fixed | {"name": "U", "logicalType": "uuid"}, key.bytes, str(key)),
        "amount": ("bytes", b"12", "MTI="),
    }
    kinds, written, expected = ({name: v[n] for name, v in values.items()} for n in range(3))
    record = avro_writer(registry, avro_record("P", **ENDS, time="long", **kinds))(EVENT | written)
    reader = Reader(registry, amount="fixed", passthrough={name: name for name in values})
    assert reader.passed(record) == [expected]
    assert "amount is bytes" in Reader(registry).amounts(record)[0]


def payment_writer(registry, *nested, **fields):
    payment = message("Payment", *nested, **ENDS, time="int64", **fields)
    kinds = {"name": "Kind", "value": [{"name": "CARD", "number": 0}, {"name": "ACH", "number": 1}]}
    write = protobuf_writer(registry, proto_file("p.proto", payment, enum_type=[kinds]))
    return lambda **values: write(EVENT | values)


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


def test_a_json_schema_that_leaves_a_decimal_in_doubt_gives_no_wrong_number(registry):
    decimal = {"title": DECIMAL, "connect.parameters": {"scale": "2"}}

    def amount(*choices):
        id_ = registry.register("JSON", {"properties": {"amount": {"oneOf": choices}}})
        return Reader(registry).amounts(frame(id_, dumps(PAYMENT | {"amount": "1234"})))[0]

    assert amount(decimal) == pytest.approx(-26_588.24)
    assert amount({"type": "string"}, {"type": "number"}) == 1234
    assert "may be a base64 decimal" in amount(decimal, {"type": "string"})


def test_a_schema_that_cannot_be_used_makes_dead_letters(registry):
    write = payment_writer(registry)
    registry.serializes = False
    ids = [
        registry.register("AVRO", avro_record("P", a="Undefined")),
        registry.register("AVRO", "{"),
        registry.register("AVRO", "{}", {"gone": 99}),
        registry.register("XML", "<a/>"),
    ]
    assert Reader(registry).amounts(*map(frame, ids), write()) == [
        *["bad_schema: its schema is malformed or incomplete"] * 2,
        "bad_schema: its schema refers to one that the registry does not have",
        "bad_schema: its schema is not Avro, Protobuf or JSON Schema",
        "bad_schema: its schema came as .proto text; the registry must support format=serialized",
    ]
