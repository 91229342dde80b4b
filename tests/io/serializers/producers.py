"""One payment, as each kind of producer would write it. Its amount has two decimals."""

import io
import json
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import descriptor_pool, json_format, struct_pb2, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass
from google.type import date_pb2, money_pb2
from google.type import decimal_pb2 as google_decimal_pb2

DECIMAL = "org.apache.kafka.connect.data.Decimal"
MICROS = "io.debezium.time.MicroTimestamp"
NOON = 1_709_553_600  # 4 March 2024
ENDS = {"src": "string", "dst": "string"}
EVENT = {"src": "a", "dst": "b", "time": NOON}
TEXTS = ("id", "src", "dst", "category")
SOURCE = {"version": "3.0.0.Final", "connector": "postgresql", "ts_ms": 1_700_000_000_000}

_KNOWN = (decimal_pb2, struct_pb2, timestamp_pb2, wrappers_pb2, date_pb2, money_pb2)
_BUILT_IN = [module.DESCRIPTOR for module in (*_KNOWN, google_decimal_pb2)]


def dumps(record):
    return json.dumps(record).encode()


def frame(id_, body=b""):
    return b"\0" + id_.to_bytes(4) + body


def unscaled(amount):
    cents = round(amount * 100)
    return cents.to_bytes(cents.bit_length() // 8 + 1, signed=True)


def base64(data):
    return b64encode(data).decode()


def change(row, op="c"):
    return {"before": None, "after": row, "source": SOURCE, "op": op, "ts_ms": 1_700_000_000_500}


def struct(**fields):
    return {"type": "struct", "fields": [kind | {"field": name} for name, kind in fields.items()]}


def avro_record(name, **fields):
    named = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": named}


def avro_writer(registry, schema):
    id_, parsed = registry.register("AVRO", schema), fastavro.parse_schema(schema)

    def write(record):
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, record)
        return frame(id_, body.getvalue())

    return write


def message(name, *nested, **fields):
    """A field is a scalar's or a message's name, after `optional` or `repeated` if need be."""
    described, oneofs = [], []
    for number, (field, words) in enumerate(fields.items(), 1):
        *label, kind = words.split()
        entry = {"name": field, "number": number, "label": Field.LABEL_OPTIONAL}
        entry |= {"type_name": kind} if "." in kind else {"type": f"TYPE_{kind.upper()}"}
        if label == ["repeated"]:
            entry["label"] = Field.LABEL_REPEATED
        elif label:
            entry |= {"proto3_optional": True, "oneof_index": len(oneofs)}
            oneofs.append({"name": f"_{field}"})
        described.append(entry)
    return {"name": name, "field": described, "nested_type": nested, "oneof_decl": oneofs}


def proto_file(name, *messages, imports=(), **more):
    return FileDescriptorProto(
        name=name,
        package="bank",
        syntax="proto3",
        message_type=messages,
        dependency=[*(file.name for file in _BUILT_IN), *imports],
        **more,
    )


def protobuf_writer(registry, *files, name="Payment", indexes=b"\0"):
    """The last file has the message, and each refers to the one before. Records are proto JSON."""
    pool, references = descriptor_pool.DescriptorPool(), {}
    for known in _BUILT_IN:
        pool.AddSerializedFile(known.serialized_pb)
    for file in files:
        pool.Add(file)
        id_ = registry.register("PROTOBUF", base64(file.SerializeToString()), references)
        references = {file.name: id_}
    kind = GetMessageClass(pool.FindMessageTypeByName(f"bank.{name}"))
    return lambda record: frame(
        id_, indexes + json_format.ParseDict(record, kind()).SerializeToString()
    )


def payment_writer(registry, *nested, **fields):
    payment = message("Payment", *nested, **ENDS, time="int64", **fields)
    kinds = {"name": "Kind", "value": [{"name": "CARD", "number": 0}, {"name": "ACH", "number": 1}]}
    write = protobuf_writer(registry, proto_file("p.proto", payment, enum_type=[kinds]))
    return lambda **values: write(EVENT | values)


def writers(registry):
    """By name, functions from a payment in plain JSON, with its time in seconds, to bytes."""
    return {"json": dumps} | _connect() | _avro(registry) | _protobuf(registry) | _json(registry)


def _texts(payment):
    return {name: payment[name] for name in TEXTS}


def _at(payment):
    return datetime.fromtimestamp(payment["time"], UTC)


def _row(payment, spell=base64):
    time, amount = round(payment["time"] * 1e6), spell(unscaled(payment["amount"]))
    return _texts(payment) | {"time": time, "amount": amount}


def _connect():
    text = {"type": "string", "optional": True}
    row = struct(
        **dict.fromkeys(TEXTS, text),
        time={"type": "int64", "name": MICROS, "version": 1},
        amount={"type": "bytes", "name": DECIMAL, "version": 1, "parameters": {"scale": "2"}},
    )
    source = struct(version=text, connector=text, ts_ms={"type": "int64"})
    envelope = struct(before=row, after=row, source=source, op=text, ts_ms={"type": "int64"})
    return {
        "connect": lambda p: dumps({"schema": row, "payload": _row(p)}),
        "debezium": lambda p: dumps(change(p, "r")),
        "debezium in connect": lambda p: dumps({"schema": envelope, "payload": change(_row(p))}),
    }


def _avro(registry):
    texts = dict.fromkeys(TEXTS, "string")
    millis = {"type": "long", "logicalType": "timestamp-millis"}
    first = avro_writer(registry, avro_record("Payment", **texts, time=millis, amount="double"))
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
    evolved = avro_record(
        "Payment",
        tags={"type": "array", "items": "string"},
        amount=["null", decimal],
        time={"type": "long", "logicalType": "timestamp-micros"},
        **texts,
    )
    second = avro_writer(registry, evolved)
    row = avro_record(
        "Value",
        **texts,
        time={"type": "long", "connect.name": MICROS},
        amount=decimal | {"connect.name": DECIMAL, "connect.parameters": {"scale": "2"}},
    )
    source = avro_record("io.debezium.Source", version="string", connector="string", ts_ms="long")
    envelope = avro_record(
        "bank.payments.Envelope",
        before=["null", row],
        after=["null", "Value"],
        source=source,
        op="string",
        ts_ms=["null", "long"],
    )
    third = avro_writer(registry, envelope)
    return {
        "avro": lambda p: first(p | {"time": _at(p)}),
        "avro, evolved": lambda p: second(
            p | {"time": _at(p), "amount": Decimal(str(p["amount"])), "tags": ["a", "b"]}
        ),
        "debezium in avro": lambda p: third(change(_row(p, bytes))),
    }


def _protobuf(registry):
    fields = dict.fromkeys(TEXTS, "string") | {"time": ".google.protobuf.Timestamp"}
    first = protobuf_writer(
        registry, proto_file("a.proto", message("Payment", **fields, amount="double"))
    )
    # The message is the first inside the second, and its row comes by two references.
    row = message("Value", **fields, amount=".confluent.type.Decimal")
    source = message("Source", version="string", connector="string", ts_ms="int64")
    envelope = message(
        "Envelope",
        before=".bank.Value",
        after=".bank.Value",
        source=".bank.Source",
        op="string",
        ts_ms="int64",
    )
    second = protobuf_writer(
        registry,
        proto_file("row.proto", row),
        proto_file("source.proto", source, imports=["row.proto"]),
        proto_file(
            "b.proto",
            message("Key"),
            message("Outer", envelope),
            imports=["source.proto", "row.proto"],
        ),
        name="Outer.Envelope",
        indexes=b"\4\2\0",
    )

    def timed(payment):
        return _texts(payment) | {"time": _at(payment).isoformat(), "amount": payment["amount"]}

    def decimal(payment):
        return {"amount": {"value": base64(unscaled(payment["amount"])), "scale": 2}}

    return {
        "protobuf": lambda p: first(timed(p)),
        "debezium in protobuf": lambda p: second(change(timed(p) | decimal(p))),
    }


def _json(registry):
    def nullable(schema):
        return {"oneOf": [{"type": "null"}, schema]}

    plain = registry.register("JSON", {"type": "object", "title": "Payment"})
    decimal = {"title": DECIMAL, "connect.type": "bytes", "connect.parameters": {"scale": "2"}}
    row = {"properties": {"time": {"title": MICROS}, "amount": nullable({"$ref": "#/$defs/d"})}}
    envelope = registry.register(
        "JSON",
        {"type": "object", "properties": {"after": nullable({"$ref": "row.json"})}},
        {"row.json": registry.register("JSON", row | {"$defs": {"d": decimal}})},
    )
    return {
        "json schema": lambda p: frame(plain, dumps(p)),
        "debezium in json schema": lambda p: frame(envelope, dumps(change(_row(p)))),
    }
