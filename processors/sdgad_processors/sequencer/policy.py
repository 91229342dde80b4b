"""Chooses the policy that each batch bears, and so the windows that the state keeps."""

from collections.abc import Iterable
from dataclasses import replace

import structlog

from sdgad_core.events.layout import DAY, HOUR
from sdgad_core.events.windows import Measure, Window
from sdgad_io.policies.decider import Decider
from sdgad_io.policies.policy import PolicyError
from sdgad_io.registry.policies import Outline
from sdgad_io.site.definition import Site
from sdgad_processors.runtime.policies import Policies
from sdgad_processors.runtime.positions import KeptWindow, PolicyPosition
from sdgad_processors.wire.frames import MAX_WINDOWS

log = structlog.get_logger()


class PolicyChoice:
    """A live version that does not fit the site leaves its place to the one before it."""

    def __init__(self, policies: Policies, site: Site, stored: PolicyPosition) -> None:
        self._policies, self._site = policies, site
        self._outlines: tuple[Outline, ...] | None = None
        self._kept = {kept.window: kept for kept in stored.windows}
        self._served = {kept.window: kept.served_at for kept in stored.windows if kept.served_at}
        self._named: dict[Window, str] = {}
        self._refusal: str | None = None
        self.version = stored.version
        self.reads_entities = False
        self.layout = site.layout

    @property
    def position(self) -> PolicyPosition:
        windows = tuple(self._kept.values())
        return PolicyPosition(self.version, self._refusal, windows, self._policies.is_pinned)

    def keep_for_serve(self, windows: Iterable[Window], wall_clock: int) -> None:
        """`serve` may have another policy, and would find a busy node's windows cut short."""
        fitting = filter(self._site.layout.can_measure, windows)
        self._served |= dict.fromkeys(fitting, wall_clock // HOUR * HOUR)

    def follow(self, newest: int | None, wall_clock: int) -> None:
        """Between two batches. `newest` is the time of the latest event so far, if there is any."""
        if (outlines := self._policies.live_and_previous) != self._outlines:
            self._outlines = outlines
            self._choose(outlines)
        if not (self._named or self._served or self._kept):
            return
        self._served = {w: at for w, at in self._served.items() if wall_clock < at + w.over + DAY}
        served = sorted(self._served, key=self._served.__getitem__, reverse=True)
        wanted = list(self._named | dict.fromkeys(served))[:MAX_WINDOWS]
        former, self._kept = self._kept, {}
        for window in wanted:
            until = None if newest is None else newest + window.over
            if window in former or window.measure == Measure.REPORTS:  # which no history limits
                until = former[window].incomplete_until if window in former else None
            name, served_at = self._named.get(window), self._served.get(window)
            self._kept[window] = KeptWindow(window, name, until, served_at)
        if tuple(wanted) != self.layout.windows:
            self.layout = replace(self.layout, windows=tuple(wanted))

    def _choose(self, outlines: tuple[Outline, ...]) -> None:
        site, self._refusal = self._site, None
        version, decider = None, Decider(None, site.mapping, site.layout)
        for outline in outlines:
            try:
                decider = Decider(outline.emptied, site.mapping, site.layout, site.hashing)
            except PolicyError as problem:
                self._refusal = self._refusal or f"Policy {outline.version}, {problem}"
            else:
                version = outline.version
                break
        if self._refusal:
            log.error("refused a policy", error=self._refusal)
        if version != self.version:
            log.info("a policy takes effect", version=version)
        self.version, self.reads_entities = version, decider.reads_entities
        self._named = {window: name for name, window in decider.windows.items()}
