"""The rings so far. It gives one ring one id, however many windows hold it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from processors.rings.sightings import Sighting
from schemas.rings import Ring


class Ledger:
    def __init__(self, rings: Iterable[Ring] = ()) -> None:
        self._rings: dict[str, Ring] = {}
        self._homes = defaultdict[str, set[str]](set)  # an account's rings
        for ring in rings:
            self._keep(ring)

    def enter(self, sightings: Sequence[Sighting]) -> list[Sighting]:
        """Takes one window's, best first. Returns those that are new or have changed.

        A ring changes when it rises to a high priority or, at the same priority, gains a member.
        That it fades as the window moves on is no news.
        """
        news, seen = [], set()
        for sighting in sightings:
            ring = sighting.ring
            if known := self._match(ring):
                ring = replace(ring, id=known.id)
            if ring.id not in seen and (not known or _is_news(ring, known)):
                self._keep(ring)
                news.append(sighting._replace(ring=ring))
            seen.add(ring.id)
        return news

    def _match(self, ring: Ring) -> Ring | None:
        """The one that shares most members, if those are half of either's."""
        shared = Counter(id_ for member in ring.members for id_ in self._homes.get(member, ()))
        for id_ in sorted(shared, key=lambda id_: (-shared[id_], id_)):
            if 2 * shared[id_] >= min(len(ring.members), len(self._rings[id_].members)):
                return self._rings[id_]
        return None

    def _keep(self, ring: Ring) -> None:
        for member in former.members if (former := self._rings.get(ring.id)) else ():
            self._homes[member].discard(ring.id)
        self._rings[ring.id] = ring
        for member in ring.members:
            self._homes[member].add(ring.id)


def _is_news(ring: Ring, known: Ring) -> bool:
    if ring.priority != known.priority:
        return ring.priority == "high"
    grown = len(ring.members) >= len(known.members) or ring.surprise > known.surprise
    return grown and not set(ring.members) <= set(known.members)
