"""Position records: where each owner stands. They, not group offsets, are the truth."""

from typing import TypeVar

from msgspec import Struct

from sdgad_io.kafka.site import Site


class Proof(Struct, frozen=True):
    """That a probe was scored."""

    id: int
    score: float
    model: str


class Position(Struct, frozen=True, kw_only=True):
    """Of a neighborhoods or a scorer partition."""

    batch: int  # the next that it needs
    offset: int  # of the oldest frame that it needs
    changelog: int = 0  # how many records a state partition has written there
    totals: dict[str, int] = {}  # a scorer's, by name, since the site began
    proofs: list[Proof] = []  # a scorer's, since its last position


class InputPosition(Struct, frozen=True):
    """Every record before `passed` has left the sequencer, except the few that are `held`."""

    topic: str
    partition: int
    passed: int
    held: list[int] = []  # as distances below `passed`

    @property
    def oldest(self) -> int:
        return self.passed - max(self.held, default=0)


class SequencerPosition(Struct, frozen=True, kw_only=True):
    site: Site
    batch: int  # the next to be cut
    inputs: list[InputPosition] = []
    topic_ids: dict[str, str] = {}  # of the inputs, and of the topic that holds this
    # Since the site began, by reason.
    dead_letters: dict[str, int] = {}
    skipped: dict[str, int] = {}


AnyPosition = TypeVar("AnyPosition", Position, SequencerPosition)
