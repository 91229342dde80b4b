"""What shapes a site's state, and how every other process learns it."""

import uuid

from msgspec import Struct
from msgspec.structs import replace

from sdgad_core.bundle.manifest import Manifest
from sdgad_core.errors import ModelError
from sdgad_core.events.layout import REPEAT_WINDOW, Layout
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.kafka.scanning import last_value
from sdgad_io.site import position_records
from sdgad_io.topics.names import Partitioning, Topics
from sdgad_io.values.columns import layout_of
from sdgad_io.values.hashing import Hashing
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.mapping import InputMapping


class Site(Struct, frozen=True):
    """Every position of the sequencer repeats it."""

    id: str
    mapping: InputMapping
    history: int
    shape: Partitioning
    expiry: int | None = None
    repeat_window: int = REPEAT_WINDOW
    input_topics: tuple[str, ...] | None = None  # format 1 does not tell present from retired
    erasure_topics: tuple[str, ...] = ()  # those of the sites that this one is a rebuild of
    given_at: dict[str, int] = {}  # by setting: when the sequencer that gave it had started
    payees_apart: bool = False  # not on a site that format 1 founded, until it is rebuilt

    @classmethod
    def create(cls, mapping: InputMapping, history: int, shape: Partitioning) -> "Site":
        id_ = uuid.uuid4().hex[:12]
        return cls(id_, mapping, history, shape, input_topics=(), payees_apart=True)

    @property
    def hashing(self) -> Hashing:
        if self.mapping.bipartite and not self.payees_apart:
            return Hashing.OVERLAPPING
        return Hashing.of(self.mapping.bipartite)

    @property
    def layout(self) -> Layout:
        return layout_of(self.mapping, self.history, self.expiry, self.repeat_window)

    def fill(self, given: KafkaSettings) -> KafkaSettings:
        """`given`, with every input that the site reads. Erasures are heeded whatever is given."""
        named = self.input_topics if given.input_topics is None else given.input_topics
        if named is None:
            return given
        return replace(given, input_topics=tuple(dict.fromkeys(named + self.erasure_topics)))

    def check(self, mapping: InputMapping, history: int, shape: Partitioning) -> None:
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


class SitePosition(Struct):
    """The part of the sequencer's last position that other processes read."""

    version: int  # during an upgrade, the former release may still be at work
    site: Site
    inputs: list[_Input] = []


def find_site(cluster: Cluster) -> Site | None:
    """None until the first sequencer has started."""
    position = sequencers_position(cluster)
    return position.site if position else None


def visible_site(cluster: Cluster) -> Site | None:
    """For a process that has yet to check its topics, or that can do without the site."""
    visible = Topics(cluster.settings).sequencer_positions in cluster.partition_counts()
    return find_site(cluster) if visible else None


def sequenced_topics(cluster: Cluster) -> set[str]:
    """Every topic that has been an input."""
    position = sequencers_position(cluster)
    return {at.topic for at in position.inputs} if position else set()


def sequencers_position(cluster: Cluster) -> SitePosition | None:
    partition = Partition(Topics(cluster.settings).sequencer_positions, 0)
    if (value := last_value(cluster, partition)) is None:
        return None
    return position_records.decode(value, SitePosition, f"A position in {partition}")


def check_model(manifest: Manifest, mapping: InputMapping, history: int) -> None:
    """Refuses a model that needs what a site with these fields does not keep."""
    layout_of(mapping, history).check_holds(manifest.layout)
    bipartite = InputMapping.from_dict(manifest.mapping).bipartite
    if bipartite != mapping.bipartite:
        raise ModelError(
            f"The model was trained with --bipartite {bipartite}, and this site's state was "
            f"built with {mapping.bipartite}."
        )
