"""What a policy, and each of its rules, does to labelled events.

An event is stopped if its decision is anything but `approve`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Ints, Mask
from sdgad_core.decision import NO_RULE, Action, Decisions, Rule, decide
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Layout
from sdgad_io.files.event_file import TextStore
from sdgad_io.policies.decider import Decider
from sdgad_schemas.policy import ACTIONS, RuleSpec
from sdgad_train.evaluation.metrics import Labels


class Tally(NamedTuple):
    """Some events by their labels, and their money."""

    fraud: int
    honest: int
    unlabelled: int
    fraud_money: float
    honest_money: float
    unlabelled_money: float

    @property
    def events(self) -> int:
        return self.labelled + self.unlabelled

    @property
    def labelled(self) -> int:
        return self.fraud + self.honest

    @property
    def precision(self) -> float:
        return self.fraud / self.labelled if self.labelled else nan

    def recall(self, total: "Tally") -> float:
        return self.fraud / total.fraud if total.fraud else nan


class RuleResult(NamedTuple):
    """Its matches are decided by it, held out, or decided by an earlier rule.

    A shadow rule has what it would do, if it alone went live.
    """

    rule: RuleSpec
    matched: Tally
    decided: Tally
    held_out: Tally
    # Of the decided, those that the other rules and the model would approve. For a rule that
    # approves, those that they would stop.
    only: Tally


class PolicyResult(NamedTuple):
    version: str
    amount: str | None  # the feature that is the money
    without_amount: int  # events whose amount is missing or negative, and so counts as 0
    total: Tally
    decisions: dict[str, Tally]
    stopped: Tally
    model_alone: dict[str, Tally]  # by decision
    only_policy: Tally  # stopped, though not flagged
    only_model: Tally  # flagged, yet approved
    left_to_model: Tally  # reviewed because it is flagged, and no rule decided
    rules: list[RuleResult]


class PolicyBacktest:
    """Decides batch by batch, and keeps sums rather than each event's matches."""

    def __init__(
        self,
        decider: Decider,
        text: TextStore,
        threshold: float,
        layout: Layout,
        amount: str | None,
        labels: Labels,
    ) -> None:
        assert decider.policy
        self.windows = decider.needs
        self._policy, self._decider, self._text = decider.policy, decider, text
        self._threshold, self._amount, self._labels = threshold, amount, labels
        self._column = None if amount is None else layout.numeric.index(amount)
        self._without_amount = 0
        self._by_outcome = np.zeros((len(Action), 2, 2, len(Tally._fields)))  # flagged, by a rule
        self._by_rule = np.zeros((len(decider.rules), 4, len(Tally._fields)))  # as in RuleResult

    def add(self, places: NDArray[np.intp], rows: Ints, batch: Batch, scores: Floats) -> None:
        """Events by their places among the labels, and their rows in the file."""
        decider, labels = self._decider, self._labels[places]
        text = partial(self._text.rows, batch.events, rows)
        decisions = decider.decide(batch, self.windows, scores, self._threshold, text)

        money = np.zeros(len(batch))
        if self._column is not None:
            amounts = batch.events["numeric"][:, self._column]
            money = np.where(amounts > 0, amounts, 0)  # a refund must not cancel a loss
            self._without_amount += int(np.sum(money != amounts))
        classes = np.column_stack([labels == 1, labels == 0, np.isnan(labels)])
        tallies = np.hstack([classes, classes * money[:, None]])

        outcomes = np.stack([decisions.actions, decisions.flagged, decisions.rule != NO_RULE])
        np.add.at(self._by_outcome, tuple(outcomes), tallies)
        parts = _parts_of_rules(decider.rules, decisions, decider.draws(batch.events))
        for sums, of_rule in zip(self._by_rule, parts, strict=True):
            sums += [tallies[part].sum(axis=0) for part in of_rule]

    def result(self) -> PolicyResult:
        every, rules = self._by_outcome, zip(self._policy.spec.rules, self._by_rule, strict=True)
        approved, stopped = every[Action.APPROVE], every[Action.CHALLENGE :]
        return PolicyResult(
            version=self._policy.version,
            amount=self._amount,
            without_amount=self._without_amount,
            total=_tally(every),
            decisions=dict(zip(ACTIONS, map(_tally, every), strict=True)),
            stopped=_tally(stopped),
            model_alone={"approve": _tally(every[:, 0]), "review": _tally(every[:, 1])},
            only_policy=_tally(stopped[:, 0]),
            only_model=_tally(approved[1]),
            left_to_model=_tally(stopped[:, 1, 0]),
            rules=[RuleResult(rule, *map(_tally, sums)) for rule, sums in rules],
        )


def _parts_of_rules(
    rules: Sequence[Rule], decisions: Decisions, draws: Floats | None
) -> Iterator[list[NDArray[np.intp]]]:
    """For each rule, the events that each tally of its `RuleResult` counts."""
    deciding, stopped = decisions.rule, decisions.actions != Action.APPROVE
    stopped_without = _without_deciding_rules(rules, decisions, draws).actions != Action.APPROVE
    for place, rule in enumerate(rules):
        matched = np.flatnonzero(decisions.matched[:, place])
        reached = matched[(deciding[matched] == NO_RULE) | (deciding[matched] >= place)]
        held = np.zeros(len(reached), bool) if draws is None else draws[reached] < rule.holdout
        decided = reached[~held]
        otherwise = (stopped if rule.shadow else stopped_without)[decided]
        yield [matched, decided, reached[held], decided[otherwise == (rule.then == Action.APPROVE)]]


def _without_deciding_rules(
    rules: Sequence[Rule], decisions: Decisions, draws: Floats | None
) -> Decisions:
    """What each event would get, were the rule that decided it not there."""
    others: Mask = decisions.matched.copy(order="K")
    ruled = np.flatnonzero(decisions.rule != NO_RULE)
    others[ruled, decisions.rule[ruled]] = False
    return decide(decisions.flagged, rules, others, draws)


def _tally(sums: Floats) -> Tally:
    """Over all axes but the last."""
    fraud, honest, unlabelled, *money = sums.reshape(-1, len(Tally._fields)).sum(axis=0).tolist()
    return Tally(int(fraud), int(honest), int(unlabelled), *money)
