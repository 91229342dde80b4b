"""Keeps in the registry each model that an archived alert names."""

from sdgad_io.archive.index import Segment
from sdgad_io.archive.store import Archive
from sdgad_io.registry import Registry, edit


class ModelRetention:
    def __init__(self) -> None:
        self._named: dict[Segment, set[str]] = {}  # a segment never changes

    def renew(self, archive: Archive, registry: Registry) -> None:
        """It writes only when a version is first named, or named no longer."""
        self._named = {
            segment: self._named[segment] if segment in self._named else _named(archive, segment)
            for segment in archive.segments("alerts")
        }
        named, site = set[str]().union(*self._named.values()), registry.cluster.settings.prefix
        registry.refresh()
        if any((v in named) != (site in e.archived_by) for v, e in registry.entries.items()):
            edit(registry, lambda draft: draft.hold(named))


def _named(archive: Archive, segment: Segment) -> set[str]:
    return set(archive.read(segment, ["model"])["model"].drop_null().unique().to_pylist())
