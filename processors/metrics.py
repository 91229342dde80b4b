"""What `/metrics` shows. Counters move after a commit, so work that is redone counts once."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

SEQUENCED = Counter("sdgad_events_sequenced", "Events put into batches.")
SKIPPED = Counter("sdgad_records_skipped", "Input records that are rightly not scored.", ["reason"])
DEAD_LETTERS = Counter("sdgad_dead_letters", "Input records that were refused.", ["reason"])
PAUSED = Gauge("sdgad_sequencer_paused", "1 while the sequencer waits for the Schema Registry.")
BATCHES_AHEAD = Gauge("sdgad_batches_ahead", "The sequencer's lead over the slowest partition.")
BATCH_EVENTS = Histogram(
    "sdgad_batch_events", "Events in a batch.", buckets=(1, 4, 16, 64, 256, 1024, 4096, 16384)
)
RECORDS_RESTORED = Counter("sdgad_records_restored", "Changelog records read back into RocksDB.")
EXPIRED = Counter("sdgad_accounts_expired", "Idle accounts whose records were removed.")
SCORED = Counter("sdgad_events_scored", "Events scored.")
LATE = Counter("sdgad_events_late", "Events older than an endpoint's newest interaction.")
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
RESTARTS = Counter("sdgad_restarts", "Times that a role went back to its checkpoint.", ["role"])
