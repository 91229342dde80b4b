"""A copy of what the registry's topic says. Bundles stay on the topic until they are asked for.

The topic holds a year of retired models, which a worker has no use for. So it is read from its end,
and only as far back as a question needs.
"""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
import structlog

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.bundle.manifest import MAX_BUNDLE_BYTES, Manifest, checksum
from sdgad_core.errors import ModelError
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import ConsumerRecord, Partition
from sdgad_io.topics.checks import require_topics
from sdgad_io.topics.names import Topics
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.registry import (
    FORMAT_VERSION,
    Chunk,
    Entry,
    Pointers,
    RegistryRecord,
    Versioned,
)

POINTERS_KEY = b"pointers"
CHUNK_BYTES = 512 << 10  # in base64, well within Kafka's usual limit for a record
MAX_CHUNKS = MAX_BUNDLE_BYTES // CHUNK_BYTES

_FIRST_SPAN, _GROWTH = 16, 4  # offsets, of which a change takes about five

_decode = msgspec.json.Decoder(RegistryRecord).decode
_decode_versioned = msgspec.json.Decoder(Versioned).decode

log = structlog.get_logger()


def entry_key(version: str) -> bytes:
    return f"entry/{version}".encode()


def chunk_key(version: str, number: int) -> bytes:
    return f"chunk/{version}/{number}".encode()


def _is_chunk(record: ConsumerRecord) -> bool:
    return (record.key or b"").startswith(b"chunk/")


class Registry:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.partition = Partition(Topics(cluster.settings).models, 0)
        require_topics(cluster, [self.partition.topic])
        self.pointers = Pointers()
        self._entries: dict[bytes, Entry] = {}
        self._chunks: dict[bytes, int] = {}  # their offsets, which compaction keeps
        self._unknown: dict[bytes, str] = {}  # the refusal of each key in another format
        self._seen: set[bytes] = set()  # the keys whose latest record has been read
        self._manifests: dict[bytes, Manifest] = {}  # by the entry's key
        self._start = self._end = cluster.stable_end(self.partition)  # the range that was read
        self._read_back_to(POINTERS_KEY)
        self._refuse_unknown()

    @property
    def entries(self) -> dict[str, Entry]:
        """By version, oldest first."""
        self._read_back(0)
        self._refuse_unknown()
        ordered = sorted(self._entries.values(), key=lambda entry: entry.pushed_at)
        return {entry.version: entry for entry in ordered}

    @property
    def live_and_previous(self) -> tuple[str, ...]:
        """The live version, and then those that stand in for it if it cannot be used."""
        return (self.pointers.live, *self.pointers.previous) if self.pointers.live else ()

    def refresh(self, end: int | None = None) -> bool:
        """Whether anything was new."""
        before = self._end
        end = self.cluster.stable_end(self.partition) if end is None else end
        for records in self.cluster.read(self.partition, self._end, end):
            for record in records:
                self._apply(record)
            self._end = records[-1].offset + 1
        self._end = max(self._end, end)
        self._refuse_unknown()
        return self._end > before

    def find(self, name: str) -> str:
        """The version that `name` is the start of."""
        matches = [version for version in self.entries if name and version.startswith(name)]
        if len(matches) != 1:
            raise UserError(
                f"{self.partition.topic} has {len(matches) or 'no'} versions that start with "
                f"{name!r}. `sdgad model list` shows them all."
            )
        return matches[0]

    def bundle(self, version: str) -> Bundle:
        try:
            return self._assemble(version)
        except ModelError as problem:
            raise ModelError(
                f"Cannot use model {version} in {self.partition.topic}: {problem}."
            ) from problem

    def manifest(self, version: str) -> Manifest | None:
        """None if the version is absent or damaged. Asking again reads nothing."""
        if (key := entry_key(version)) not in self._manifests:
            with suppress(ModelError):
                self._manifests[key] = self._assemble(version).manifest
        return self._manifests.get(key)

    def live_bundles(self) -> Iterator[Bundle]:
        """Those of `live_and_previous` that are intact."""
        for version in self.live_and_previous:
            with suppress(ModelError):
                yield self.bundle(version)

    def _assemble(self, version: str) -> Bundle:
        self._read_back_to(entry_key(version))
        if not (entry := self._entries.get(entry_key(version))):
            raise ModelError("it is not there")
        if entry.chunks > MAX_CHUNKS:
            raise ModelError(f"it claims more than the limit of {MAX_BUNDLE_BYTES:,} bytes")
        keys = [chunk_key(version, number) for number in range(entry.chunks)]
        self._read_back_to(*keys)
        pieces = {self._chunks[key]: b"" for key in keys if key in self._chunks}
        start, last = min(pieces, default=0), max(pieces, default=-1)
        for records in self.cluster.read(self.partition, start, last + 1):
            for record in records:
                if record.offset in pieces and isinstance(chunk := self._read(record), Chunk):
                    if len(chunk.data) > CHUNK_BYTES:
                        raise ModelError(f"it is damaged: a piece is over {CHUNK_BYTES:,} bytes")
                    pieces[record.offset] = chunk.data
        payload = b"".join(pieces.values())
        if checksum(payload) != entry.sha256:
            raise ModelError("it is damaged: it does not match its checksum")
        manifest = Manifest.from_json(payload[: entry.manifest_bytes])
        weights = payload[entry.manifest_bytes :]
        if (manifest.version, manifest.weights_checksum) != (version, checksum(weights)):
            raise ModelError("it is damaged: it holds another version's parts")
        return Bundle(manifest, weights)

    def _refuse_unknown(self) -> None:
        """A record in an unknown format is refused until it is replaced.

        Without it, this copy could name the wrong live model, and an edit would overwrite it.
        """
        if refusal := next(iter(self._unknown.values()), None):
            raise UserError(f"Cannot use the registry: {refusal}.")

    def _read_back_to(self, *keys: bytes) -> None:
        """Until each of these has been seen, or is known to be absent."""
        while self._start and not self._seen.issuperset(keys):
            span = max(_FIRST_SPAN, _GROWTH * (self._end - self._start))
            self._read_back(max(self._start - span, 0))

    def _read_back(self, start: int) -> None:
        """All or nothing, so that an outage cannot leave in force a record that was replaced."""
        if start < self._start:
            older = [
                record._replace(value=b"") if record.value and _is_chunk(record) else record
                for records in self.cluster.read(self.partition, start, self._start)
                for record in records
                if record.offset < self._start
            ]
            for record in reversed(older):
                if record.key not in self._seen:
                    self._apply(record)
            self._start = start

    def _apply(self, record: ConsumerRecord) -> None:
        key = record.key or b""
        self._unknown.pop(key, None)
        if record.value is None:
            self._entries.pop(key, None)
            self._chunks.pop(key, None)
            self._manifests.pop(key, None)
        elif _is_chunk(record):
            self._chunks[key] = record.offset
        else:
            try:
                found = self._read(record)
            except ModelError as refusal:
                self._unknown[key] = str(refusal)
                self._seen.add(key)
                return
            if found is None:
                return
            if isinstance(found, Pointers):
                self.pointers = found
            elif isinstance(found, Entry):
                self._entries[entry_key(found.version)] = found
        self._seen.add(key)

    def _read(self, record: ConsumerRecord) -> RegistryRecord | None:
        value, at = record.value or b"", f"{self.partition}@{record.offset}"
        try:
            if (version := _decode_versioned(value).format_version) != FORMAT_VERSION:
                raise ModelError(f"{at} has format {version}; this version reads {FORMAT_VERSION}")
            found: RegistryRecord = _decode(value)
        except (ValueError, RecursionError) as error:
            log.warning("a registry record is damaged", at=at, error=str(error))
            return None
        return found
