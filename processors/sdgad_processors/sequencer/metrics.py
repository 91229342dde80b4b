"""What `/metrics` shows of the sequencer."""

from prometheus_client import Counter, Gauge, Histogram

from sdgad_io.values.columns import REASONS

SEQUENCED = Counter("sdgad_events_sequenced", "Events put into batches.")
DEAD_LETTERS = Counter("sdgad_dead_letters", "Input records that were refused.", ["reason"])
PAUSED = Gauge("sdgad_sequencer_paused", "1 while the sequencer waits for the Schema Registry.")
RESTAMPED = Counter("sdgad_events_restamped", "Events dated ahead, and given their arrival time.")
REORDER_WINDOW = Gauge("sdgad_reorder_window_seconds", "How long the sequencer waits for events.")
REPORTS_APPLIED = Counter("sdgad_reports_applied", "Reports put into batches.")
REPORTS_LATE = Counter("sdgad_reports_late", "Those of them that came after their time.")
REPORTS_WAITING = Gauge("sdgad_reports_waiting", "Reports whose time the events have not passed.")
BATCHES_AHEAD = Gauge("sdgad_batches_ahead", "The sequencer's lead over the slowest partition.")
BATCH_EVENTS = Histogram(
    "sdgad_batch_events", "Events in a batch.", buckets=(1, 4, 16, 64, 256, 1024, 4096, 16384)
)

# A series that began at 1 would show no increase.
for _reason in (*REASONS, "bad_label"):
    DEAD_LETTERS.labels(_reason)
