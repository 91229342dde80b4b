"""What shapes a site's state, and how every other process learns it."""

import shlex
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
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings, by_name

# The parts of a mapping that a site stores, in the order of `Layout.widths`.
KINDS = ("numeric", "categorical", "entities")


class FieldMissing(ModelError):
    """A model needs a feature or an entity that the site has not gained yet."""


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
    first_widths: tuple[int, int, int] | None = None  # once it has gained a field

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

    @property
    def first_layout(self) -> Layout:
        """Whatever is of format 1 has it."""
        return self.layout.narrowed(*self.first_widths) if self.first_widths else self.layout

    def resolve(self, given: MappingSettings, model: Manifest | None = None) -> InputMapping:
        """The settings over the site's mapping. A model's further fields follow the site's."""
        further = _mapping_of(model) if model else InputMapping()
        for kind, other in ("numeric", "categorical"), ("categorical", "numeric"):
            asked = by_name(kind, getattr(given, kind) or ()) | getattr(further, kind)
            if changed := asked.keys() & getattr(self.mapping, other).keys():
                raise UserError(
                    f"This site's state was built with {min(changed)!r} as {other}, not {kind}. "
                    f"Add it under another name, as in --{kind} NAME={asked[min(changed)]}, or "
                    "rebuild the site under a new --prefix."
                )
        gained = _lacking(self.mapping, further)
        fields = {kind: getattr(self.mapping, kind) | gained[kind] for kind in KINDS}
        return given.resolve(replace(self.mapping, **fields))

    def with_mapping(self, mapping: InputMapping) -> "Site":
        """`mapping` is one that it resolved, so any further names are at the ends."""
        first = self.first_layout.widths if flags_to_add(self.mapping, mapping) else None
        return replace(self, mapping=mapping, first_widths=first or self.first_widths)

    def fill(self, given: KafkaSettings) -> KafkaSettings:
        """`given`, with every input that the site reads. Erasures are heeded whatever is given."""
        named = self.input_topics if given.input_topics is None else given.input_topics
        if named is None:
            return given
        return replace(given, input_topics=tuple(dict.fromkeys(named + self.erasure_topics)))

    def check(self, mapping: InputMapping, history: int, shape: Partitioning) -> None:
        """For a process that cannot add a field."""
        self.check_fixed(mapping.bipartite, history, shape)
        if flags := flags_to_add(self.mapping, mapping):
            raise UserError(f"This site does not store all of these fields. {_how_to_add(flags)}")

    def check_fixed(self, bipartite: bool, history: int, shape: Partitioning) -> None:
        """Refuses settings under which the stored state would be misread."""
        for what, stored, asked in (
            ("--bipartite", self.mapping.bipartite, bipartite),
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


class _Policy(Struct, frozen=True):
    version: str | None = None
    pinned: bool = False


class SitePosition(Struct):
    """The part of the sequencer's last position that other processes read."""

    version: int  # during an upgrade, the former release may still be at work
    site: Site
    inputs: list[_Input] = []
    stream_time: int | None = None
    policy: _Policy = _Policy()

    @property
    def pinned_policy(self) -> str | None:
        """The version of the sequencer's --policy."""
        return self.policy.version if self.policy.pinned else None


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
    trained, layout = _mapping_of(manifest), layout_of(mapping, history)
    # What no further field can mend comes first, since a field is added for good.
    layout.check_holds(manifest.layout.narrowed(0, 0))
    if trained.bipartite != mapping.bipartite:
        raise ModelError(
            f"The model was trained with --bipartite {trained.bipartite}, and this site's state "
            f"was built with {mapping.bipartite}."
        )
    try:
        layout.check_holds(manifest.layout)
    except ModelError as problem:
        numbers, words = trained.numeric.keys(), trained.categorical.keys()
        if numbers & mapping.categorical.keys() or words & mapping.numeric.keys():
            raise ModelError(f"{problem} A stored feature cannot change its kind.") from None
        raise FieldMissing(f"{problem} {_how_to_add(flags_to_add(mapping, trained))}") from None


def flags_to_add(stored: InputMapping, wanted: InputMapping) -> str:
    """Those that give a site the fields that it lacks; empty if it has them all."""
    words = []
    for kind, fields in _lacking(stored, wanted).items():
        items = [name if name == field else f"{name}={field}" for name, field in fields.items()]
        words += [f"--{kind}", ",".join(items)] if items else []
    return shlex.join(words)


def _mapping_of(model: Manifest) -> InputMapping:
    """With just the features and entities that it reads."""
    mapping = InputMapping.from_dict(model.mapping)
    read = {
        kind: {name: getattr(mapping, kind).get(name, name) for name in getattr(model.layout, kind)}
        for kind in KINDS
    }
    return replace(mapping, **read)


def _lacking(stored: InputMapping, wanted: InputMapping) -> dict[str, dict[str, str]]:
    return {
        kind: {
            name: field
            for name, field in getattr(wanted, kind).items()
            if name not in getattr(stored, kind)
        }
        for kind in KINDS
    }


def _how_to_add(flags: str) -> str:
    return f"Start the sequencer once with {flags}, which needs no rebuild."
