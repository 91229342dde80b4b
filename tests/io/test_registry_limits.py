"""The registry does not trust the sizes that its records claim."""

from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest

from sdgad_core.errors import ModelError
from sdgad_io.kafka.records import ConsumerRecord
from sdgad_io.registry import RegistryEdit, reading
from sdgad_schemas.messages.registry import Chunk, Entry
from sdgad_schemas.settings.kafka import KafkaSettings


def registry_with(monkeypatch, chunks, piece):
    entry = Entry(
        version="v",
        pushed_at=datetime.now(UTC),
        source="push",
        chunks=chunks,
        manifest_bytes=1,
        sha256="",
    )
    records = {b"chunk/v/0": Chunk(version="v", number=0, data=piece), b"entry/v": entry}
    stored = [
        ConsumerRecord(n, k, msgspec.json.encode(records[k]), 0) for n, k in enumerate(records)
    ]
    cluster = SimpleNamespace(
        settings=KafkaSettings(),
        stable_end=lambda _: len(stored),
        read=lambda _, start, end: [stored[start:end]],
    )
    monkeypatch.setattr(reading, "require_topics", lambda *_: None)
    return reading.Registry(cluster)


@pytest.mark.parametrize(
    ("chunks", "size", "problem"),
    [(513, 1, "more than the limit of 268,435,456 bytes"), (1, 600_000, "a piece is over")],
)
def test_the_registry_assembles_nothing_past_the_limit(monkeypatch, chunks, size, problem):
    with pytest.raises(ModelError, match=f"Cannot use model v.*{problem}"):
        registry_with(monkeypatch, chunks, bytes(size)).bundle("v")


def test_removing_an_entry_does_not_trust_its_count_of_pieces(monkeypatch):
    draft = RegistryEdit(registry_with(monkeypatch, 10_000, b""))
    draft.entries = {}
    assert sum(key.startswith(b"chunk/") for key, _ in draft.records()) == 512
