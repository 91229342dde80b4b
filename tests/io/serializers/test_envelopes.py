"""Kafka Connect's and Debezium's envelopes, in JSON."""

import math
import subprocess
import sys

import pytest

from tests.io.archive.driver import ArchiveDriver, event
from tests.io.serializers.producers import DECIMAL, SOURCE, base64, change, struct
from tests.io.serializers.reader import NOON, PAYMENT, Reader

CENTS = {"type": "bytes", "name": DECIMAL, "parameters": {"scale": "2"}}


def typed(field, kind, value):
    return {"schema": struct(**{field: kind}), "payload": PAYMENT | {field: value}}


def wrapped(payload):
    return {"schema": struct(), "payload": payload}


@pytest.mark.parametrize("wrap", [dict, wrapped, lambda p: {"schema": None, "payload": p}])
def test_inserts_and_snapshot_reads_are_events_and_all_else_is_skipped(wrap):
    changes = [change(PAYMENT, op) for op in "cru"] + [change(None, "d") | {"before": PAYMENT}]
    changes += [{"source": SOURCE, "op": op} for op in "tm"] + [change(None)]
    assert Reader().amounts(*map(wrap, changes), None, wrapped(None), PAYMENT) == [
        *(12.5, 12.5, "update", "delete", "truncate", "message"),
        "bad_envelope: after is not an object",
        *("tombstone", "tombstone", 12.5),
    ]


@pytest.mark.parametrize(
    ("amount", "own"),
    [
        ("payload.amt", {"payload": {"amt": 3}}),
        ("payload.amt", {"payload": {"amt": 3}, "schema": struct()}),
        ("after", {"op": "d", "before": 5, "after": 3, "source": "atm"}),
        ("after.amt", {"op": "u", "after": {"amt": 3}, "source": {"connector": "visa"}}),
        ("amt", {"op": ["c"], "amt": 3}),
    ],
)
def test_a_record_of_the_users_own_is_not_taken_for_an_envelope(amount, own):
    assert Reader(amount=amount).amounts(PAYMENT | own) == [3]


def test_a_mapping_may_name_the_envelopes_fields_and_spell_out_its_path():
    record = {"schema": struct(after=struct(amount=CENTS)), "payload": change(PAYMENT)}
    record["payload"]["after"] = PAYMENT | {"amount": "BOI=", "payload": {"fee": 2}}
    update = record | {"payload": change(PAYMENT, "u")}
    for path in ("payload.after.amount", "after.amount", "amount"):
        assert Reader(amount=path).amounts(record, update) == [12.5, "update"]
    assert Reader(amount="payload.fee").amounts(record) == [2]
    assert Reader(time="source.ts_ms", time_unit="ms").times(record) == [SOURCE["ts_ms"] * 1000]
    own = {"schema": "v2", "payload": PAYMENT}
    assert Reader().amounts(own) == ["missing_endpoint: src is missing"]


def test_a_rows_empty_column_is_not_filled_from_the_envelope():
    assert math.isnan(Reader(amount="ts_ms").amounts(change(PAYMENT | {"ts_ms": None}))[0])


@pytest.mark.parametrize(
    ("name", "value", "microseconds"),
    [
        ("org.apache.kafka.connect.data.Timestamp", NOON * 1000 + 1, 1000),
        ("org.apache.kafka.connect.data.Date", 19786, -43_200_000_000),
        ("io.debezium.time.Date", 19786, -43_200_000_000),
        ("io.debezium.time.Timestamp", NOON * 1000 + 1, 1000),
        ("io.debezium.time.MicroTimestamp", NOON * 10**6 + 1, 1),
        ("io.debezium.time.NanoTimestamp", NOON * 10**9 + 1999, 1),
        ("io.debezium.time.ZonedTimestamp", "2024-03-04T13:00:00.000001999+01:00", 1),
    ],
)
def test_a_logical_time_ignores_the_time_unit(name, value, microseconds):
    record = typed("time", {"name": name}, value)
    for unit in ("s", "us"):
        assert Reader(time_unit=unit).times(record) == [NOON * 10**6 + microseconds]


def test_decimals():
    variable = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}
    assert Reader().amounts(
        typed("amount", CENTS, "BOI="),
        typed("amount", CENTS, "+x4="),
        typed("amount", CENTS, 12.5),  # decimal.format=NUMERIC
        typed("amount", variable, {"scale": 3, "value": "MNQ="}),
        typed("amount", variable, {"scale": -2, "value": "Aw=="}),
        change(PAYMENT | {"amount": {"scale": 3, "value": "MNQ="}}),
        typed("amount", CENTS | {"parameters": {}}, "1234"),
        typed("amount", CENTS | {"parameters": {"scale": "-999999999"}}, "1234"),
        typed("amount", CENTS, "12.50"),
        typed("amount", {"type": "bytes"}, base64(b"12")),
    ) == [
        *(12.5, -12.5, 12.5, 12.5, 300, 12.5),
        "bad_number: amount is a decimal whose schema gives no scale",
        "bad_number: amount is a decimal with too many digits",
        "bad_number: amount is a decimal that is not base64",
        "bad_number: amount is bytes, which its schema does not call a decimal",
    ]


def test_a_decimal_without_its_schema_is_never_a_wrong_number():
    """Each of the first four is base64, and three of those look like something else."""
    amounts = ["BOI=", "1234", "1e10", "null", "12.50", "125"]
    *refused, with_point, whole = Reader().amounts(
        *(change(PAYMENT | {"amount": amount}) for amount in amounts)
    )
    (fault,) = set(refused)
    assert fault.startswith("bad_number: amount may be a base64 decimal")
    assert (with_point, whole) == (12.5, 125)
    assert Reader().amounts(wrapped(change(PAYMENT | {"amount": "1234"}))) == [1234]


def test_a_value_that_cannot_be_read_costs_a_record_only_where_it_is_needed():
    infinity = {"name": "io.debezium.time.MicroTimestamp"}, 9223372036825200000
    reader = Reader(passthrough={"until": "until"})
    assert reader.passed(typed("until", *infinity), typed("time", *infinity)) == [
        {"until": infinity[1]},
        "bad_time: time is outside the years 1700 to 2250",
    ]


def test_a_label_topic_takes_updates_and_an_event_keeps_its_own_label(tmp_path):
    driver = ArchiveDriver(tmp_path)
    driver.events(change(event("a", 1)), change(event("b", 2, label=1)), change(event("c", 3), "u"))
    at = {"name": "io.debezium.time.Timestamp"}

    def label(op, value, day):
        row = {"id": "a", "label": value, "labeled_at": day * 86_400_000}
        return {"schema": struct(after=struct(labeled_at=at)), "payload": change(row, op)}

    assert driver.labels(label("u", 0, 5), label("c", 1, 4), label("d", 1, 6)) == ["None"]
    assert driver.standing() == "01"


def test_plain_json_loads_none_of_the_registrys_libraries():
    program = """
import sys
from sdgad_schemas.settings.inputs import InputSettings
from sdgad_io.serializers.event_decoder import Deserializer
print(Deserializer(InputSettings(), ["id"]).read([b"{}", bytes(9)]).faults[1])
print([name for name in sys.modules if "schema_registry" in name or "protobuf" in name])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "no_registry: the record is framed for a Schema Registry; set --schema-registry-url",
        "[]",
    ]
