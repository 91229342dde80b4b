"""What holds for every format of the Schema Registry."""

from tests.io.serializers.producers import (
    avro_record,
    frame,
    payment_writer,
    writers,
)
from tests.io.serializers.reader import NOON, PAYMENT, Reader


def test_every_format_gives_the_events_of_plain_json_on_one_topic(registry):
    amounts = [0, 0.07, 12.34, -1.28, 1.28, 99_999_999.99]
    payments = [PAYMENT | {"time": NOON + n / 8, "amount": a} for n, a in enumerate(amounts)]
    formats = writers(registry).values()
    found = Reader(registry).decode(*(write(p) for p in payments for write in formats))
    expected = Reader().decode(*(p for p in payments for _ in formats))
    assert found.rejects == []
    assert found.rows.events.tobytes() == expected.rows.events.tobytes()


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
