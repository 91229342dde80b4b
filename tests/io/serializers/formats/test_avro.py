"""Avro, written by fastavro."""

import io
import uuid
from datetime import date
from decimal import Decimal

import fastavro
from hypothesis import given, settings
from hypothesis import strategies as st

from sdgad_io.serializers.formats import RegisteredSchema, avro
from tests.io.serializers.producers import (
    ENDS,
    EVENT,
    avro_record,
    avro_writer,
    dumps,
    frame,
)
from tests.io.serializers.reader import NOON, Reader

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
    schema = avro.make_reader(RegisteredSchema("AVRO", dumps(_EVERYTHING).decode(), {}))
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
