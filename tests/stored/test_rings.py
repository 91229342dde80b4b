"""A ring that the first release published."""

import json

import msgspec

from processors.rings.from_file import rings_in
from processors.rings.ledger import Ledger
from processors.rings.publishing import decode
from schemas.mapping import InputMapping
from schemas.rings import RingSettings
from tests.rings.graphs import background, clique, names, records

RING_MAPPING = InputMapping(numeric={"amount": "amount"})


def ring_payments(folder, members=9):
    rows = records(background() + clique([*names("a", range(members)), "zoë"]))
    (file := folder / "payments.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return file


def test_it_opens_whole_and_keeps_its_id_as_it_grows(stored, tmp_path):
    ring = decode(value := (stored / "ring.json").read_bytes(), "ring.json")
    assert msgspec.to_builtins(ring).items() >= json.loads(value).items()
    grown = rings_in(ring_payments(tmp_path, members=10), RING_MAPPING, RingSettings())
    (news,) = Ledger([ring]).enter(grown)
    assert news.ring.id == ring.id != grown[0].ring.id
