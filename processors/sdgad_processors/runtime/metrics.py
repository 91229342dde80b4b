"""What `/metrics` shows of every role.

Each has its own beside these. Counters move after a commit, so work that is redone counts once.
"""

from prometheus_client import Counter, Gauge, Histogram

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)  # buckets

CHECKPOINT_SECONDS = Histogram(
    "sdgad_checkpoint_seconds", "Time in a checkpoint.", ["role"], buckets=SECONDS
)
PARTITIONS = Gauge("sdgad_partitions_owned", "Partitions that this process owns.", ["role"])
RECOVERING = Gauge("sdgad_recovering", "1 until all its partitions are at work.", ["role"])
RESTARTS = Counter("sdgad_restarts", "Times that a role went back to its checkpoint.", ["role"])
SKIPPED = Counter("sdgad_records_skipped", "Input records that are rightly not scored.", ["reason"])
