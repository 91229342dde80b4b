"""Changes to the registry's models."""

from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec
from msgspec.structs import replace

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.bundle.manifest import check_sizes, checksum
from sdgad_core.errors import ModelError
from sdgad_io.registry.reading import (
    CHUNK_BYTES,
    MAX_CHUNKS,
    POINTERS_KEY,
    Registry,
    chunk_key,
    entry_key,
)
from sdgad_io.registry.transactions import Result, transact
from sdgad_io.site.stored_settings import StoredSettings
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.registry import Chunk, Entry, GateDecision
from sdgad_schemas.settings.retraining import TrainerSettings

_SHORTEST_HOLD = timedelta(days=30)  # for a trainer to come back, however short its retention

_encode = msgspec.json.Encoder().encode


class RegistryEdit:
    """The registry as it will be."""

    def __init__(self, registry: Registry) -> None:
        self._cluster = registry.cluster
        self.pointers = registry.pointers
        self.entries = registry.entries
        self._before = registry.entries
        self._payloads: dict[str, bytes] = {}

    def add(self, bundle: Bundle, source: Literal["push", "trainer"], keep: int) -> None:
        """Adding a version again mends its chunks. Of the rest, the newest `keep` stay."""
        version, manifest = bundle.manifest.version, bundle.manifest.to_json()
        try:
            check_sizes(manifest, bundle.weights)
        except ModelError as problem:
            raise UserError(str(problem)) from None
        self._payloads[version] = payload = manifest + bundle.weights
        former = self.entries.pop(version, None)
        self.entries[version] = Entry(
            version=version,
            pushed_at=datetime.now(UTC),
            source=former.source if former else source,
            chunks=-(-len(payload) // CHUNK_BYTES),
            manifest_bytes=len(manifest),
            sha256=checksum(payload),
            decisions=former.decisions if former else (),
            retired_at=former.retired_at if former else None,
            archived_by=former.archived_by if former else (),
        )
        self._prune(keep)

    def record(self, version: str, decision: GateDecision) -> None:
        entry = self._entry(version)
        if decision not in entry.decisions[-1:]:
            self.entries[version] = replace(entry, decisions=(*entry.decisions, decision))

    def promote(self, version: str) -> None:
        self._entry(version)
        live, shadow = self.pointers.live, self.pointers.shadow
        if live in self.entries and live != version:
            self.entries[live] = replace(self.entries[live], retired_at=datetime.now(UTC))
        previous = tuple(v for v in (live, *self.pointers.previous) if v and v != version)
        shadow = None if shadow == version else shadow
        self.pointers = replace(self.pointers, live=version, shadow=shadow, previous=previous)

    def hold(self, versions: Collection[str]) -> None:
        """These, and no others, are the versions that this site's archived alerts name."""
        site = self._cluster.settings.prefix
        for version, entry in self.entries.items():
            others = {*entry.archived_by} - {site}
            sites = others | {site} if version in versions else others
            self.entries[version] = replace(entry, archived_by=tuple(sorted(sites)))

    def shadow(self, version: str | None) -> None:
        if version and self._entry(version).version == self.pointers.live:
            raise UserError(f"Model {version} is live, so it cannot be the shadow too.")
        self.pointers = replace(self.pointers, shadow=version)

    def roll_back(self) -> str:
        """The version that is left is forgotten, so a second rollback cannot bring it back."""
        if not self.pointers.previous:
            raise UserError(
                "There is no earlier live model to roll back to. `sdgad model promote VERSION` "
                "makes any stored one live."
            )
        version, *rest = self.pointers.previous
        self.promote(version)
        self.pointers = replace(self.pointers, previous=tuple(rest))
        return version

    def records(self) -> Iterator[tuple[bytes, bytes | None]]:
        """In an order in which a reader never meets a pointer to what it lacks."""
        for version, payload in self._payloads.items():
            for number, start in enumerate(range(0, len(payload), CHUNK_BYTES)):
                data = payload[start : start + CHUNK_BYTES]
                chunk = Chunk(version=version, number=number, data=data)
                yield chunk_key(version, number), _encode(chunk)
        for version, entry in self.entries.items():
            if entry != self._before.get(version):
                yield entry_key(version), _encode(entry)
        yield POINTERS_KEY, _encode(self.pointers)
        for version in self._before.keys() - self.entries.keys():
            yield entry_key(version), None
            for number in range(min(self._before[version].chunks, MAX_CHUNKS)):
                yield chunk_key(version, number), None

    def _prune(self, keep: int) -> None:
        pointers = self.pointers
        kept = {pointers.live, pointers.shadow, *pointers.previous[:1], *list(self.entries)[-keep:]}
        # The newest that awaits a person's word outlasts the rejected ones that follow it.
        kept |= set([v for v, e in self.entries.items() if e.outcome == "passed"][-1:])
        # A scorer may try each of these in turn, so they do not reach back as far as alerts do.
        self.pointers = replace(pointers, previous=tuple(v for v in pointers.previous if v in kept))
        kept |= set(self._named_by_alerts())
        self.entries = {v: entry for v, entry in self.entries.items() if v in kept}

    def _named_by_alerts(self) -> Iterator[str]:
        """The trainer may be behind, so any that was live within its retention counts too."""
        retention = StoredSettings(self._cluster).fill(TrainerSettings()).periods().retention
        now, hold = datetime.now(UTC), max(timedelta(microseconds=retention), _SHORTEST_HOLD)
        for version, entry in self.entries.items():
            if entry.retired_at is msgspec.UNSET:
                self.entries[version] = entry = replace(entry, retired_at=now)
            if entry.archived_by or (entry.retired_at and now - entry.retired_at < hold):
                yield version

    def _entry(self, version: str) -> Entry:
        if version not in self.entries:
            raise UserError(f"The registry has no model {version}. `sdgad model list` shows all.")
        return self.entries[version]


def edit(registry: Registry, change: Callable[[RegistryEdit], Result]) -> Result:
    return transact(registry, lambda: RegistryEdit(registry), change)
