"""What is fixed when a site first starts, and how every other process learns it."""

import uuid

from msgspec import Struct

from schemas.errors import UserError
from schemas.mapping import InputMapping
from sdgad_core.errors import ModelError
from sdgad_core.layout import REPEAT_WINDOW, Layout
from sdgad_core.manifest import Manifest
from sdgad_io.columns import layout_of
from sdgad_io.kafka import position_records
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.kafka.scanning import last_value
from sdgad_io.kafka.topics import Shape, Topics


class Site(Struct, frozen=True):
    """Every position of the sequencer repeats it."""

    id: str
    mapping: InputMapping
    history: int
    shape: Shape
    expiry: int | None = None  # the sequencer's setting. It alone may change.
    repeat_window: int = REPEAT_WINDOW

    @classmethod
    def found(cls, mapping: InputMapping, history: int, shape: Shape) -> "Site":
        return cls(uuid.uuid4().hex[:12], mapping, history, shape)

    @property
    def layout(self) -> Layout:
        return layout_of(self.mapping, self.history, self.expiry, self.repeat_window)

    def check(self, mapping: InputMapping, history: int, shape: Shape) -> None:
        """Refuses settings under which the stored state would be misread."""
        for what, stored, asked in (
            ("numeric features", sorted(self.mapping.numeric), sorted(mapping.numeric)),
            ("categorical features", sorted(self.mapping.categorical), sorted(mapping.categorical)),
            ("--bipartite", self.mapping.bipartite, mapping.bipartite),
            ("--history", self.history, history),
            ("state and scorer partitions", tuple(self.shape), tuple(shape)),
        ):
            if stored != asked:
                raise UserError(
                    f"This site's state was built with {what} {stored}, not {asked}. "
                    "To change that, rebuild it under a new --prefix."
                )


class _Input(Struct):
    topic: str


class _Position(Struct):
    site: Site
    inputs: list[_Input] = []


def find_site(cluster: Cluster) -> Site | None:
    """None until the first sequencer has started."""
    position = _sequencers_position(cluster)
    return position.site if position else None


def sequenced_topics(cluster: Cluster) -> set[str]:
    """Every topic that has been an input."""
    position = _sequencers_position(cluster)
    return {at.topic for at in position.inputs} if position else set()


def _sequencers_position(cluster: Cluster) -> _Position | None:
    partition = Partition(Topics.of(cluster.settings).sequencer_positions, 0)
    if (value := last_value(cluster, partition)) is None:
        return None
    return position_records.decode(value, _Position, f"A position in {partition}")


def check_model(manifest: Manifest, mapping: InputMapping, history: int) -> None:
    """Refuses a model that needs what a site with these fields does not keep."""
    layout_of(mapping, history).check_holds(manifest.layout)
    bipartite = InputMapping.from_dict(manifest.mapping).bipartite
    if bipartite != mapping.bipartite:
        raise ModelError(
            f"The model was trained with --bipartite {bipartite}, and this site's state was "
            f"built with {mapping.bipartite}."
        )
