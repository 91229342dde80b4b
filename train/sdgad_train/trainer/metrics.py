"""What the trainer's `/metrics` shows."""

from prometheus_client import Counter, Gauge

from sdgad_io.archive.index import TOPIC_TABLES
from sdgad_io.archive.intake import IntakeBatch
from sdgad_io.archive.store import Archive

ARCHIVED = Counter("sdgad_trainer_archived", "Rows added to the archive.", ["table"])
REJECTED = Counter("sdgad_trainer_rejected", "Records that were not archived.", ["table", "reason"])
MISSED = Counter(
    "sdgad_trainer_offsets_missed", "Offsets that Kafka removed before they were read."
)
BAD_OWN_LABELS = Counter("sdgad_trainer_bad_own_labels", "Events whose own label is unreadable.")
ARCHIVE_ROWS = Gauge("sdgad_trainer_archive_rows", "Rows that the archive holds.", ["table"])
UNKNOWN_IDS = Gauge("sdgad_trainer_unknown_label_ids", "Labelled ids that no archived event has.")
REPORTS = Counter("sdgad_trainer_reports_published", "Reports that labels have led to.")
QUALITY = Gauge(
    "sdgad_trainer_live_quality", "Of the live model's flags, on matured events.", ["measure"]
)
DECISIONS = Counter("sdgad_trainer_decisions", "Candidates judged at the gate.", ["outcome"])
FAILURES = Counter("sdgad_trainer_failures", "Trainings that gave no candidate.")
LAST_ROUND = Gauge("sdgad_trainer_last_round_timestamp_seconds", "When it last trained.")
PROGRESS_DUE = Gauge("sdgad_trainer_progress_due_timestamp_seconds", "After it, it is stuck.")
CATCH_UP_DUE = Gauge("sdgad_trainer_catch_up_due_timestamp_seconds", "After it, it is behind.")


def count(batch: IntakeBatch) -> None:
    ARCHIVED.labels(batch.table).inc(batch.rows)
    MISSED.inc(batch.missed)
    BAD_OWN_LABELS.inc(batch.bad_outcomes)
    for reject in batch.rejects:
        reason = reject.fault.reason if reject.fault else reject.skipped_as
        REJECTED.labels(batch.table, reason).inc()


def measure(archive: Archive) -> None:
    for table in TOPIC_TABLES:
        ARCHIVE_ROWS.labels(table).set(archive.rows(table))
    LAST_ROUND.set(archive.index.last_round.at)
