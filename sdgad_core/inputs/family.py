"""What a family of inputs declares: its columns' names, and how to compute them."""

from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from sdgad_core.events.layout import Layout
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.inputs.histories import EventBlock, Singles


class Family(NamedTuple):
    # Fills zeros of [the event's columns and then the context's, roles, N].
    summarise: Callable[[EventBlock, Fitted, Singles], None]
    event: tuple[str, ...] = ()  # what the current event adds
    context: tuple[str, ...] = ()  # what was known of the endpoint before it
    # For the encoders that read each past interaction. Each gives [L, roles, N].
    entries: Mapping[str, Callable[[EventBlock, Fitted], Any]] = {}
    # Each name then stands for a column for every such feature, along one more leading axis.
    per_feature: Literal["numeric", "categorical", "entities"] | None = None
    min_history: Mapping[str, int] = {}  # a model with a shorter L does without the column
    reads_reports: bool = False  # a model that is trained without them does without the family
    # For `sdgad features`, which writes the first kind once and the second not at all.
    alike: tuple[str, ...] = ()  # the same for payer and payee
    from_labels: tuple[str, ...] = ()  # fitted to the labels of training

    def columns(self, names: Iterable[str], layout: Layout) -> list[str]:
        if not self.per_feature:
            return list(names)
        features = getattr(layout, self.per_feature)
        return [f"{name}:{feature}" for name in names for feature in features]


def numbered(names: tuple[str, ...]) -> Any:
    """Each name's place, as an attribute that a compiled loop reads as a constant."""
    return namedtuple("Places", names)(*range(len(names)))
