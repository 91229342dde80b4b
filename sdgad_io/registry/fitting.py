"""The fields that a policy must fit, and where they are found."""

from datetime import datetime
from typing import NamedTuple

from sdgad_core.bundle.manifest import Manifest
from sdgad_core.events.layout import Layout
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.policies.decider import Decider
from sdgad_io.policies.fields import assuming_fields
from sdgad_io.policies.policy import Policy, naming
from sdgad_io.registry.policies import Outline
from sdgad_io.registry.reading import Registry
from sdgad_io.site import layouts
from sdgad_io.site.definition import sequencers_position
from sdgad_io.topics.names import Topics
from sdgad_io.values import parsing
from sdgad_io.values.columns import layout_of
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings


class Fit(NamedTuple):
    mapping: InputMapping
    layout: Layout
    now: datetime | None = None  # the stream's time

    @classmethod
    def of(cls, given: MappingSettings, model: Manifest | None) -> "Fit":
        mapping = given.resolve(InputMapping.from_dict(model.mapping) if model else None)
        default = model.layout if model else layouts.DEFAULT
        return cls(mapping, layouts.resolve_layout(mapping, ScoringSettings(), default))

    @classmethod
    def assumed(cls, policy: Policy) -> "Fit":
        """Whatever it names."""
        return cls(mapping := assuming_fields(policy), layout_of(mapping, history=1))

    def check(self, policy: Policy, name: object) -> None:
        with naming(str(name)):
            Decider(Outline(policy.version, policy.spec).emptied, self.mapping, self.layout)

    def read_time(self, text: str) -> int:
        return parsing.time(text, self.mapping.time_unit, self.mapping.date_order)


def find_fit(cluster: Cluster) -> Fit | None:
    """The site's or, before there is one, those of the live model, which will found it."""
    topics, present = Topics(cluster.settings), cluster.partition_counts()
    if topics.sequencer_positions in present and (position := sequencers_position(cluster)):
        now = None if position.stream_time is None else parsing.moment(position.stream_time)
        return Fit(position.site.mapping, position.site.layout, now)
    if topics.models in present and (live := next(Registry(cluster).live_bundles(), None)):
        return Fit.of(MappingSettings(), live.manifest)
    return None
