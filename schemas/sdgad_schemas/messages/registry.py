"""The records of PREFIX.models. A version is its chunks, and then its entry."""

from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

FORMAT_VERSION = 1

Outcome = Literal["promoted", "shadowed", "passed", "rejected"]


class Comparison(Struct, frozen=True, kw_only=True):
    """A candidate beside the live model, on events that neither was fitted on."""

    live: str
    live_ap: float
    live_alert_rate: float
    confidence: float  # the share of resamplings of the anomalies in which the candidate is ahead


class GateDecision(Struct, frozen=True, kw_only=True):
    """One visit to the gate."""

    outcome: Outcome
    reason: str
    window_start: datetime
    window_end: datetime
    events: int
    positives: int
    unlabelled_as_normal: bool
    doubtful: int = 0  # payments that may have been declined; with any, both APs are estimates
    ap: float | None  # None where the window lacks a class
    alert_rate: float
    comparison: Comparison | None  # None for a first model


class Versioned(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION


class _Record(Versioned, frozen=True, kw_only=True, tag=str.lower):
    pass


class Chunk(_Record, frozen=True, kw_only=True):
    """A piece of a bundle's manifest and weights, which follow one another."""

    version: str
    number: int
    data: bytes


class Entry(_Record, frozen=True, kw_only=True):
    """A stored version."""

    version: str
    pushed_at: datetime
    source: Literal["push", "trainer"]
    chunks: int
    manifest_bytes: int
    sha256: str
    decisions: tuple[GateDecision, ...] = ()  # oldest first
    # When it last stopped being live. The first release did not say, so any of its may have been.
    retired_at: datetime | UnsetType | None = UNSET
    archived_by: tuple[str, ...] = ()  # the prefixes of the sites whose archived alerts name it

    @property
    def outcome(self) -> Outcome | None:
        return self.decisions[-1].outcome if self.decisions else None


class Pointers(_Record, frozen=True, kw_only=True):
    """The versions that scorers use."""

    live: str | None = None
    shadow: str | None = None
    previous: tuple[str, ...] = ()  # where each further rollback leads


RegistryRecord = Chunk | Entry | Pointers
