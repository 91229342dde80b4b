"""Settings, in the groups that commands take them in. Each is a flag, a variable and a TOML key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from schemas.durations import microseconds
from schemas.inputs import InputSettings
from schemas.security import SecuritySettings

_TOPIC = r"^[A-Za-z0-9._-]{1,200}$"
_Topic = Annotated[str, Meta(pattern=_TOPIC)]

# For a setting that a site remembers, and that an empty value therefore has to take back.
CLEARABLE = {"clearable": True}


class FileSettings(Struct, frozen=True, kw_only=True):
    columns: Annotated[
        tuple[str, ...] | None, Meta(description="Column names, for a file without a header.")
    ] = None
    delimiter: Annotated[
        str | None, Meta(description="Column separator, where the file leaves it in doubt.")
    ] = None


class ScoringSettings(Struct, frozen=True, kw_only=True):
    """What files and workers share, so that a backtest sees what the stream will."""

    device: Annotated[
        str, Meta(pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N.")
    ] = "auto"
    threads: Annotated[int, Meta(ge=1, description="CPU threads for each call to the model.")] = 1
    half_precision: Annotated[
        bool, Meta(description="Score with the encoder in float16, which moves scores a little.")
    ] = False
    # `None` leaves each of these to the site, the bundle or the default.
    history: Annotated[
        int | None,
        Meta(
            ge=1, le=256, description="Interactions kept per account: the largest L (default 32)."
        ),
    ] = None
    expire_after: Annotated[
        str | None,
        Meta(description="Event time after which an idle account is new, or never (default 400d)."),
    ] = None
    repeat_window: Annotated[
        str | None, Meta(description="Event time for which a payment's id is kept (default 7d).")
    ] = None

    def __post_init__(self) -> None:
        self.expiry(default=None)
        self.repeat_span(default=0)

    def repeat_span(self, default: int) -> int:
        """In microseconds."""
        if self.repeat_window is None:
            return default
        return microseconds("--repeat-window", self.repeat_window, zero=True)

    def expiry(self, default: int | None) -> int | None:
        """In microseconds. `None` is never."""
        if self.expire_after is None:
            return default
        if self.expire_after.strip().lower() == "never":
            return None
        return microseconds("--expire-after", self.expire_after)


class KafkaSettings(SecuritySettings, frozen=True, kw_only=True):
    brokers: Annotated[
        tuple[str, ...], Meta(min_length=1, description="Bootstrap servers, as HOST:PORT.")
    ] = ("localhost:9092",)
    prefix: Annotated[
        str, Meta(pattern=_TOPIC, description="Prefix of topics and consumer groups.")
    ] = "sdgad"
    input_topics: Annotated[
        tuple[_Topic, ...] | None,
        Meta(description="Your own topics, read beside PREFIX.interactions.", extra=CLEARABLE),
    ] = None
    label_topics: Annotated[
        tuple[_Topic, ...] | None,
        Meta(description="Your own topics, read beside PREFIX.labels.", extra=CLEARABLE),
    ] = None
    alerts_topic: Annotated[_Topic | None, Meta(description="In place of PREFIX.alerts.")] = None
    scores_topic: Annotated[_Topic | None, Meta(description="In place of PREFIX.scores.")] = None
    shadow_scores_topic: Annotated[
        _Topic | None, Meta(description="In place of PREFIX.shadow-scores.")
    ] = None
    models_topic: Annotated[_Topic | None, Meta(description="In place of PREFIX.models.")] = None
    rings_topic: Annotated[_Topic | None, Meta(description="In place of PREFIX.rings.")] = None
    dead_letters_topic: Annotated[
        _Topic | None, Meta(description="In place of PREFIX.dead-letters.")
    ] = None
    max_frame_bytes: Annotated[
        int, Meta(ge=500_000, le=64_000_000, description="Largest record between the roles.")
    ] = 1_000_000
    connect_timeout_s: Annotated[
        float, Meta(gt=0, le=3600, description="How long a command tries to reach a broker.")
    ] = 10.0


class RegistrySettings(Struct, frozen=True, kw_only=True):
    keep_models: Annotated[
        int, Meta(ge=1, le=1000, description="Newest versions kept, beside any that alerts name.")
    ] = 10


class ServiceSettings(InputSettings, frozen=True, kw_only=True):
    """What a worker and the trainer share."""

    data_dir: Annotated[str, Meta(description="Local state; one per process.")] = "./sdgad-data"
    http_host: Annotated[str, Meta(description="Address of the HTTP server.")] = "127.0.0.1"
    http_port: Annotated[
        int, Meta(ge=0, le=65535, description="Port of /healthz, /readyz and /metrics; 0 is off.")
    ] = 8080


class WorkerSettings(ServiceSettings, frozen=True, kw_only=True):
    role: Annotated[
        Literal["sequencer", "neighborhoods", "scorer"] | None,
        Meta(description="Run one role, not all three."),
    ] = None
    emit_scores: Annotated[bool | None, Meta(description="Also publish every event's score.")] = (
        None
    )
    alert_after: Annotated[
        str | None,
        Meta(
            description="Events before this time, read like --time, raise no alert.",
            extra=CLEARABLE,
        ),
    ] = None
    alert_before: Annotated[
        str | None, Meta(description="Events from this time on raise no alert.")
    ] = None
    skip_lost_input: Annotated[
        bool, Meta(description="At start, pass over input that Kafka no longer holds.")
    ] = False
    reorder_window_ms: Annotated[
        int | None,
        Meta(ge=0, description="A fixed wait for earlier events, in place of one that adapts."),
    ] = None
    batch_size: Annotated[
        int, Meta(ge=1, description="Most events in a batch, and in a call to the model.")
    ] = 2048
    batch_wait_ms: Annotated[int, Meta(ge=0, description="How long a batch may wait to fill.")] = 5
    max_batches_ahead: Annotated[
        int, Meta(ge=4, description="How far the sequencer may lead the slowest role.")
    ] = 128
    checkpoint_interval_ms: Annotated[
        int, Meta(ge=1, description="Longest time that work stays uncommitted.")
    ] = 1000
    memory_mb: Annotated[
        int, Meta(ge=768, description="A worker's memory: its state gets all but 640.")
    ] = 1024
    standbys: Annotated[
        int, Meta(ge=0, le=8, description="Other workers that keep a copy of each state partition.")
    ] = 0
    instance_id: Annotated[
        str | None,
        Meta(pattern=_TOPIC, description="A lasting name, to keep its state through a restart."),
    ] = None
    session_timeout_s: Annotated[
        float, Meta(ge=1, le=300, description="Silence after which a worker loses its partitions.")
    ] = 10.0


class LogSettings(Struct, frozen=True, kw_only=True):
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Meta(description="Least severe log line.")
    ] = "info"
