"""A --bipartite site as format 1 founds it, and accounts that it cannot tell apart."""

import json

from xxhash import xxh3_64_intdigest

from sdgad_core.events.operations import Operation
from sdgad_io.kafka.records import ProducerRecord
from sdgad_io.site import control_records

PAYER, PAYEE = "991", "996"


def first_position(topics, mapping, history, shape):
    site = {"id": "old", "mapping": mapping, "history": history, "shape": shape}
    position = {"version": 1, "site": site, "batch": 0}
    return ProducerRecord(topics.sequencer_positions, json.dumps(position).encode(), b"0", 0)


def forget_payee(topic, name, timestamp):
    digest = xxh3_64_intdigest(name.encode(), seed=1).to_bytes(8)
    return control_records.request(
        topic, Operation.FORGET, int.from_bytes(digest, signed=True), timestamp
    )
