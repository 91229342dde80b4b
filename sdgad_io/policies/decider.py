"""A policy, made ready for the events of one mapping. Files, the stream and `serve` all use it."""

from collections.abc import Callable, Sequence
from math import isnan
from typing import TYPE_CHECKING

import numpy as np

from sdgad_core.arrays import Floats, Mask
from sdgad_core.decision import NO_RULE, Action, Decisions, Rule, decide, is_flagged
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import DAY, DST, SRC, Layout, Records, Repeat
from sdgad_core.events.windows import Measure, Window
from sdgad_io.policies.policy import Policy
from sdgad_io.values.hashing import Hashing, hash_words, mix
from sdgad_io.values.parsing import iso_time
from sdgad_io.values.rows import Rows
from sdgad_schemas.messages.decisions import DECISION_SCHEMA_VERSION, Decision
from sdgad_schemas.policy import ACTIONS, PolicySpec
from sdgad_schemas.settings.mapping import InputMapping

if TYPE_CHECKING:
    from sdgad_io.policies.conditions import Conditions


class Decider:
    """Without a policy, the model alone decides. It also serves any later layout of its site.

    `PolicyError` names the rule, list or window that does not fit these fields.
    """

    def __init__(
        self,
        policy: Policy | None,
        mapping: InputMapping,
        layout: Layout,
        hashing: Hashing | None = None,
    ) -> None:
        self.policy, self.version = policy, policy.version if policy else None
        spec = policy.spec if policy else PolicySpec()
        self.rules = [Rule(r.name, Action[r.then.upper()], r.shadow, r.holdout) for r in spec.rules]
        self._fallback = Action[spec.fallback.upper()]
        self._conditions: Conditions | None = None
        self.windows: dict[str, Window] = {}
        self.reads_text = self.reads_entities = False
        self._reads_score = np.ones(1, bool)  # by rule, and last for none
        if policy:
            from sdgad_io.policies import conditions  # which loads the SQL parser

            hashing = hashing or Hashing.of(mapping.bipartite)
            self._conditions = found = conditions.Conditions(policy, mapping, layout, hashing)
            self.windows, self._reads_score = found.windows, np.append(found.reads_score, True)
            self.reads_text, self.reads_entities = found.reads_text, found.reads_entities
        # Without a key of its own, the rules are the secret. A change to a list draws nobody anew.
        held = [f"{rule.name}\n{rule.when}" for rule in spec.rules if rule.holdout]
        self._key = hash_words([spec.holdout_key or "\n".join(held)]) if held else None

    @property
    def needs(self) -> tuple[Window, ...]:
        """For `Layout.windows`."""
        return tuple(dict.fromkeys(self.windows.values()))

    @property
    def counts_reports(self) -> bool:
        return any(window.measure == Measure.REPORTS for window in self.needs)

    def window_values(self, batch: Batch, measured: Sequence[Window]) -> Floats:
        """[N, len(self.windows)], from a batch whose layout has the `measured` windows."""
        if tuple(self.windows.values()) == measured:
            return batch.windows
        values, own = np.full((len(batch), len(self.windows)), np.nan), batch.windows
        for place, window in enumerate(self.windows.values()):
            if window in measured:
                values[:, place] = own[:, measured.index(window)]
        return values

    def decide(
        self,
        batch: Batch,
        measured: Sequence[Window],
        scores: Floats | None,
        threshold: float,
        text: Callable[[], Rows],
    ) -> Decisions:
        """Without `scores`, a rule that needs one does not match, and the fallback applies."""
        otherwise = self._fallback if scores is None else Action.APPROVE
        scores = np.full(len(batch), np.nan) if scores is None else scores
        flagged, matched = is_flagged(scores, threshold), None
        if self._conditions:
            windows = self.window_values(batch, measured)
            matched = self._conditions.match(batch, windows, scores, flagged, text)
        return decide(flagged, self.rules, matched, self.draws(batch.events), otherwise)

    def needs_reasons(self, decisions: Decisions) -> Mask:
        """Reasons explain a score, so they are for the events that one stood against."""
        by_score = self._reads_score[decisions.rule] | decisions.flagged
        wanted: Mask = by_score & decisions.stopped
        return wanted

    def names(self, matched: Mask) -> list[tuple[str, ...]]:
        """Of each event's rules."""
        names: list[tuple[str, ...]] = [()] * len(matched)
        for row, place in zip(*(index.tolist() for index in matched.nonzero()), strict=True):
            names[row] += (self.rules[place].name,)
        return names

    def records(
        self, decisions: Decisions, rows: Rows, batch: Batch, measured: Sequence[Window]
    ) -> list[Decision]:
        """As for events that had no score, and were not served. The caller says what they had."""
        windows = self.window_values(batch, measured).tolist()
        repeats, times = (batch.repeats != Repeat.NONE).tolist(), rows.events["time"].tolist()
        columns = decisions.actions, decisions.flagged, decisions.rule, decisions.held_from
        outcomes = zip(*(column.tolist() for column in columns), strict=True)
        return [
            Decision(
                id=rows.ids[row],
                decision=ACTIONS[action],
                score=None,
                flagged=flagged,
                rules=list(names),
                reasons=[],
                model=None,
                policy=self.version,
                served=False,
                rule=None if rule == NO_RULE else self.rules[rule].name,
                held_from=ACTIONS[held_from] if held_from else None,
                holdout=float(decisions.holdout[row]) if held_from else None,
                windows={
                    name: None if isnan(value) else value
                    for name, value in zip(self.windows, windows[row], strict=True)
                },
                src=rows.endpoints[row, SRC],
                dst=rows.endpoints[row, DST] or None,
                time=iso_time(times[row]),
                threshold=None,
                repeat=repeats[row],
                schema_version=DECISION_SCHEMA_VERSION,
            )
            for row, ((action, flagged, rule, held_from), names) in enumerate(
                zip(outcomes, self.names(decisions.matched), strict=True)
            )
        ]

    def draws(self, events: Records) -> Floats | None:
        """By the payer and the day, so that trying again does not help."""
        if self._key is None:
            return None
        bits = mix(mix(mix(events["src"] ^ self._key) + events["time"] // DAY) ^ self._key)
        draws: Floats = (bits.view(np.uint64) >> 11) / 2**53
        return draws
