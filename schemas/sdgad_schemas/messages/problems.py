"""What is wrong with a site that is running all the same."""

from msgspec import Struct


class Problem(Struct, frozen=True, order=True):
    """An item of `problems` in `sdgad status --json`."""

    cause: str  # one of a few fixed words, fit for a metric's label
    subject: str  # the field, topic or role
    message: str  # a sentence, whose wording may change
