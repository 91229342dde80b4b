"""What to keep of each account: the settings that are given, over a site's or a bundle's."""

from schemas.mapping import InputMapping
from schemas.settings import ScoringSettings
from sdgad_core.layout import DAY, REPEAT_WINDOW, Layout
from sdgad_io.columns import layout_of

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
