"""A state partition's local copy of the changelog, and how changelog records reach it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, starmap
from operator import itemgetter
from typing import Protocol

from sdgad_io.kafka.records import ConsumerRecord, Partition
from sdgad_processors.neighborhoods import metrics, seen_blocks
from sdgad_schemas.errors import UserError

Change = tuple[bytes, bytes | None]  # a value of `None` deletes


class StateTable(Protocol):
    def applied(self) -> int | None:
        """The offset of the last changelog record that it is known to hold."""

    def get(self, keys: list[bytes]) -> Sequence[bytes | None]: ...

    def scan(self, start: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        """The first records from this key on."""

    def write(
        self, records: Iterable[Change], applied: int, cleared: Iterable[tuple[bytes, bytes]] = ()
    ) -> None:
        """Writes all or nothing. Each pair in `cleared` bounds keys that are then deleted."""

    def discard(self, reason: str) -> None:
        """Empties it."""


class ChangelogCut(UserError):
    pass


def apply_changes(table: StateTable, changes: Sequence[Change], applied: int) -> None:
    """Each is stored as it is, but for a spilled block of seen ids."""
    if not (spilled := [change for change in changes if change[0].startswith(seen_blocks.SPILLED)]):
        table.write(changes, applied)
        return
    others = [change for change in changes if not change[0].startswith(seen_blocks.SPILLED)]
    # RocksDB takes keys faster in order. The sort is stable, so a key's last value stands.
    ids = sorted(chain(*starmap(seen_blocks.expand, spilled)), key=itemgetter(0))
    dropped = {seen_blocks.time_of(key) for key, value in spilled if value is None}
    table.write(others + ids, applied, map(seen_blocks.id_range, dropped))


def restore(
    table: StateTable,
    changelog: Partition,
    start: int,
    fetches: Iterable[list[ConsumerRecord]],
    oldest: Callable[[Partition], int],
) -> Iterator[int]:
    """Applies what is fetched from offset `start`. Yields the next offset after each fetch.

    A consumer passes over deleted records in silence, even in mid-read, and compaction leaves
    gaps too. Only deletion moves the `oldest` offset.
    """
    for records in chain(fetches, [[]]):
        if (first := oldest(changelog)) > start:
            raise ChangelogCut(
                f"{changelog} has lost its start: offset {start} is needed, and it begins at "
                f"{first}, so histories would be incomplete. Records were deleted, or its "
                "cleanup.policy was once delete. Start a worker whose disk still has this "
                "partition, or rebuild the site under a new --prefix."
            )
        if records:
            apply_changes(table, [(r.key, r.value) for r in records if r.key], records[-1].offset)
            metrics.RECORDS_RESTORED.inc(len(records))
            yield (start := records[-1].offset + 1)
