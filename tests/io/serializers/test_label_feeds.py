"""Feeds of labels, in each format: a null is not an absence, and a fault names its own field."""

from itertools import product

import pytest

from sdgad_io.kafka.records import ConsumerRecord, Partition
from sdgad_io.serializers.label_decoder import LabelDecoder
from sdgad_schemas.settings.inputs import InputSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping
from tests.io.serializers.producers import (
    avro_record,
    avro_writer,
    change,
    dumps,
    frame,
    message,
    proto_file,
    protobuf_writer,
)

MAPPING = InputMapping(id="txn", label="fraud")


def _protobuf(registry, record):
    fields = dict.fromkeys(record, "optional string")
    return protobuf_writer(registry, proto_file("l.proto", message("Payment", **fields)))(record)


def _avro(registry, record):
    fields = {name: ["null", "string"] for name in record}
    return avro_writer(registry, avro_record("Label", **fields))(record)


# A schema has just the fields of its record.
FORMATS = {
    "json": lambda _, record: dumps(record),
    "connect": lambda _, record: dumps({"schema": None, "payload": record}),
    "debezium": lambda _, record: dumps(change(record)),
    "json schema": lambda registry, record: frame(registry.register("JSON", {}), dumps(record)),
    "avro": _avro,
    "protobuf": _protobuf,
}


@pytest.fixture(params=FORMATS)
def read(request, registry):
    """For each record its label, its fault or why it is skipped."""

    def read(*records, standard=False, **settings):
        values = [FORMATS[request.param](registry, record) for record in records]
        inputs = InputSettings(schema_registry_url=(registry.url,))
        decoder = LabelDecoder(MAPPING, LabelSettings(**settings), standard, inputs)
        stored = [ConsumerRecord(offset, None, value, 0) for offset, value in enumerate(values)]
        found, rejects = decoder.decode(Partition("t", 0), stored)
        outcomes = [(reject.offset, str(reject.fault or reject.skipped_as)) for reject in rejects]
        outcomes += zip(found.offsets.tolist(), found.labels.tolist(), strict=True)
        return [outcome for _, outcome in sorted(outcomes)]

    return read


@pytest.mark.parametrize("standard", [False, True])
def test_only_an_absent_label_is_fraud_and_only_with_the_flag(read, standard):
    labels = {}, {"fraud": None}, {"label": None}, {"label": ""}, {"label": "0"}, {"LABEL": "0"}
    records = [{"txn": "a"} | label for label in labels]
    feed, *others = read(*records, standard=standard)
    assert feed.startswith("bad_label: fraud is missing;")
    assert feed.endswith("--labels-are-fraud")
    assert others[:4] == ["null_label", "null_label", "null_label", 0]
    assert others[4].startswith("bad_label: LABEL is not read as the label")
    assert read(*records, standard=standard, labels_are_fraud=True) == [1, *others]


@pytest.mark.parametrize("standard", [False, True])
def test_a_label_that_was_named_is_never_fraud_by_its_absence(read, standard):
    named = {"label_fields": ("label=verdict", "labeled_at=at"), "standard": standard}
    records = {"txn": "a", "at": "5"}, {"txn": "a", "verdict": None, "at": None}
    assert read(*records, **named) == ["bad_label: verdict is missing", "null_label"]
    absent, undecided = read(*records, **named, labels_are_fraud=True)
    assert absent.startswith("bad_label: verdict is missing; --labels-are-fraud does not apply")
    assert undecided == "null_label"


@pytest.mark.parametrize("flag", [None, True])
def test_a_fault_names_a_field_that_is_at_fault_as_the_record_spells_it(read, flag):
    long = "x" * 2000
    # Each choice, with the field that it puts at fault.
    ids = [({"txn": "a"}, ""), ({"id": "a"}, ""), ({}, "txn"), ({"id": long}, "id")]
    labels = [({"fraud": "1"}, ""), ({"label": None}, ""), ({}, "" if flag else "fraud")]
    labels += [({"fraud": "won"}, "fraud"), ({"fraud": None, "label": "won"}, "label")]
    times = [({}, ""), ({"labeled_at": "5"}, ""), ({"labelled_at": "soon"}, "labelled_at")]
    cases = list(product(ids, labels, times))
    records = [{"note": "n"} | id_[0] | label[0] | time[0] for id_, label, time in cases]
    for case, outcome in zip(cases, read(*records, labels_are_fraud=flag), strict=True):
        if culprit := next((field for _, field in case if field), None):
            assert outcome.split()[1] == culprit
        else:
            assert outcome == ("null_label" if "label" in case[1][0] else 1)


def test_a_label_within_a_null_is_null():
    decoder = LabelDecoder(
        InputMapping(label="case.lost"), LabelSettings(labels_are_fraud=True), False
    )
    values = dumps({"id": "a", "case": None}), dumps({"id": "b", "case": {}})
    stored = [ConsumerRecord(offset, None, value, 0) for offset, value in enumerate(values)]
    found, (reject,) = decoder.decode(Partition("t", 0), stored)
    assert (found.ids.tolist(), reject.skipped_as, reject.fault) == (["b"], "null_label", None)
