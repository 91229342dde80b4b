"""What `/metrics` shows of the neighborhoods."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import Counter, Gauge

RECORDS_RESTORED = Counter("sdgad_records_restored", "Changelog records read back into RocksDB.")
EXPIRED = Counter("sdgad_accounts_expired", "Idle accounts whose records were removed.")
STATE_BYTES = Gauge("sdgad_state_bytes", "What the state takes on this worker's disk.")
_UNRESTORED = Gauge("sdgad_restore_remaining_offsets", "Of the changelog, before work resumes.")


@contextmanager
def restoring(offsets: int) -> Iterator[Callable[[int], None]]:
    """Yields what one partition calls with the offsets that it has left."""
    shown = 0

    def remaining(offsets: int) -> None:
        nonlocal shown
        _UNRESTORED.inc(max(offsets, 0) - shown)
        shown = max(offsets, 0)

    remaining(offsets)
    try:
        yield remaining
    finally:
        remaining(0)
