"""What to keep of each account: the settings that are given, over a site's or a bundle's."""

from sdgad_core.bundle.manifest import Manifest
from sdgad_core.events.layout import DAY, REPEAT_WINDOW, Layout
from sdgad_io.policies.policy import Policy
from sdgad_io.values.columns import layout_of
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings

DEFAULT = Layout((), (), history=32, expiry=400 * DAY, repeat_window=REPEAT_WINDOW)


def resolve_layout(
    mapping: InputMapping, given: ScoringSettings, default: Layout = DEFAULT
) -> Layout:
    """A model's L can be short, so the usual history is kept at least: later models must fit."""
    return layout_of(
        mapping,
        given.history or max(default.history, DEFAULT.history),
        given.expiry(default.expiry),
        given.repeat_span(default.repeat_window),
    )


def resolve_for_file(
    given: MappingSettings,
    scoring: ScoringSettings,
    manifest: Manifest | None,
    policy: Policy | None = None,
) -> tuple[InputMapping, Layout]:
    """For a file that a bundle is to score or, without one, that is to be trained on."""
    if manifest is None:
        return (mapping := given.resolve()), resolve_layout(mapping, scoring)
    mapping = given.resolve(InputMapping.from_dict(manifest.mapping))
    mapping = mapping.for_files(policy.names if policy else ())
    return mapping, resolve_layout(mapping, scoring, manifest.layout)
