"""Protobuf records, read by descriptors from the registry."""

import re
from base64 import b64decode
from functools import cache
from importlib import import_module

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from sdgad_io.serializers.formats import RecordReader, RegisteredSchema, bad_schema
from sdgad_io.serializers.formats.binary import BinaryDecoder
from sdgad_io.serializers.formats.protobuf_values import MessageConverters
from sdgad_io.serializers.rejects import Undecodable
from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import MAX_DEPTH, Record

_SMALL = 2048  # bytes: too few to cost the parser much

# Registries assume that every client has these files.
_BUILT_IN = re.compile(r"(google/protobuf|google/type|confluent|confluent/types?)/\w+\.proto")
_MISMATCH = Fault("bad_encoding", "the record", "does not match its Protobuf schema")
_NO_FIELDS = Fault("bad_encoding", "the record", "is one Protobuf value, and has no fields")
_ONLY_TEXT = "came as .proto text; the registry must support format=serialized"


def make_reader(registered: RegisteredSchema) -> RecordReader:
    pool, file = DescriptorPool(), _parse(registered.text)
    _add(pool, file, "sdgad-root.proto", registered.references, set())
    converters = MessageConverters()

    @cache  # a path that leads nowhere raises, and so is not kept
    def message_at(path: tuple[int, ...]) -> type:
        names, choices = [file.package] if file.package else [], file.message_type
        for index in path:
            if index < 0:
                raise IndexError
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return GetMessageClass(pool.FindMessageTypeByName(".".join(names)))

    def read(body: bytes) -> Record:
        decoder = BinaryDecoder(body)
        try:
            if not 0 <= (count := decoder.zigzag()) <= MAX_DEPTH:
                raise IndexError
            message = message_at(tuple(decoder.zigzag() for _ in range(count)) or (0,))()
            content = body[decoder.at :]
            if len(content) > _SMALL:
                _check_limits(BinaryDecoder(content), message.DESCRIPTOR, len(content), 1)
            message.ParseFromString(content)
            record = converters.of(message.DESCRIPTOR)(message, decoder, 0)
        except (DecodeError, LookupError, TypeError, UnicodeError):
            raise Undecodable(_MISMATCH) from None
        if not isinstance(record, dict):
            raise Undecodable(_NO_FIELDS)
        return record

    return RecordReader(read, zero_is_unset=True)


def _parse(text: str) -> FileDescriptorProto:
    try:
        return FileDescriptorProto.FromString(b64decode(text, validate=True))
    except (ValueError, DecodeError):
        raise bad_schema(_ONLY_TEXT) from None


def _add(
    pool: DescriptorPool,
    file: FileDescriptorProto,
    name: str,
    references: dict[str, str],
    added: set[str],
) -> None:
    added.add(name)
    for needed in file.dependency:
        if needed not in added:
            found = _built_in(needed) or _parse(references[needed])
            _add(pool, found, needed, references, added)
    file.name = name
    pool.Add(file)


def _built_in(name: str) -> FileDescriptorProto | None:
    if not _BUILT_IN.fullmatch(name):
        return None
    package = "confluent_kafka.schema_registry." if name.startswith("confluent") else ""
    try:
        module = import_module(package + name.removesuffix(".proto").replace("/", ".") + "_pb2")
    except ImportError:
        return None
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)


def _check_limits(decoder: BinaryDecoder, message: Descriptor | None, end: int, depth: int) -> None:
    """Before parsing, because the parser makes a whole message out of two bytes."""
    fields = message.fields_by_number if message else {}
    unset = len(fields)
    while decoder.at < end:
        number, wire_type = divmod(decoder.varint(), 8)
        decoder.count_values(1, depth)
        unset -= 1
        if wire_type == 0:
            decoder.varint()
        elif wire_type in (1, 5):
            decoder.take(8 if wire_type == 1 else 4)
        elif wire_type in (2, 3):  # 3 starts a group, which runs until a 4
            inner = fields[number].message_type if number in fields else None
            size = decoder.varint() if wire_type == 2 else end - decoder.at
            if inner or wire_type == 3:
                _check_limits(decoder, inner, decoder.at + size, depth + 1)
            else:
                decoder.take(size)
        else:
            break
    decoder.count_values(max(unset, 0), depth)
