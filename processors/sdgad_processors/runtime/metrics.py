"""What `/metrics` shows. Counters move after a commit, so work that is redone counts once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import Counter, Gauge, Histogram

from sdgad_io.values.columns import REASONS
from sdgad_processors.runtime.bulk_histogram import BulkHistogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

SEQUENCED = Counter("sdgad_events_sequenced", "Events put into batches.")
SKIPPED = Counter("sdgad_records_skipped", "Input records that are rightly not scored.", ["reason"])
DEAD_LETTERS = Counter("sdgad_dead_letters", "Input records that were refused.", ["reason"])
PAUSED = Gauge("sdgad_sequencer_paused", "1 while the sequencer waits for the Schema Registry.")
RESTAMPED = Counter("sdgad_events_restamped", "Events dated ahead, and given their arrival time.")
REORDER_WINDOW = Gauge("sdgad_reorder_window_seconds", "How long the sequencer waits for events.")
BATCHES_AHEAD = Gauge("sdgad_batches_ahead", "The sequencer's lead over the slowest partition.")
BATCH_EVENTS = Histogram(
    "sdgad_batch_events", "Events in a batch.", buckets=(1, 4, 16, 64, 256, 1024, 4096, 16384)
)
RECORDS_RESTORED = Counter("sdgad_records_restored", "Changelog records read back into RocksDB.")
EXPIRED = Counter("sdgad_accounts_expired", "Idle accounts whose records were removed.")
SCORED = Counter("sdgad_events_scored", "Events scored.")
LATE = Counter("sdgad_events_late", "Events older than an endpoint's newest interaction.")
DEGRADED = Counter("sdgad_events_degraded", "Events scored on a missing or shifted field.")
ALERTS = Counter("sdgad_alerts", "Alerts published.")
WITHHELD = Counter(
    "sdgad_alerts_withheld", "Flagged events outside --alert-after and --alert-before."
)
MODEL_REFUSED = Gauge(
    "sdgad_model_refused", "1 while the registry's choice is unusable.", ["model"]
)
MODEL_SECONDS = Histogram("sdgad_model_seconds", "Time in a call to the model.", buckets=_SECONDS)
CHECKPOINT_SECONDS = Histogram(
    "sdgad_checkpoint_seconds", "Time in a checkpoint.", ["role"], buckets=_SECONDS
)
PARTITIONS = Gauge("sdgad_partitions_owned", "Partitions that this process owns.", ["role"])
RECOVERING = Gauge("sdgad_recovering", "1 until all its partitions are at work.", ["role"])
RESTARTS = Counter("sdgad_restarts", "Times that a role went back to its checkpoint.", ["role"])
LATENCY = BulkHistogram(
    "sdgad_latency_seconds",
    "From an input record's timestamp to the commit of its score.",
    (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800),
)
LAG = Gauge("sdgad_lag_offsets", "How far the last checkpoint is behind the input.", ["role"])
KAFKA_UP = Gauge("sdgad_kafka_up", "1 if the brokers answered the last question about lag.")
UNCOMMITTED = Gauge(
    "sdgad_uncommitted_offsets", "Input that waits behind producers' open transactions."
)
STATE_BYTES = Gauge("sdgad_state_bytes", "What the state takes on this worker's disk.")
_UNRESTORED = Gauge("sdgad_restore_remaining_offsets", "Of the changelog, before work resumes.")

# A series that began at 1 would show no increase.
for _reason in REASONS:
    DEAD_LETTERS.labels(_reason)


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
