"""How long an answer is remembered."""

import pytest

from sdgad_core.events.layout import DAY, HOUR
from sdgad_processors.serving.answers import Answers, Given
from sdgad_schemas.messages.decisions import Answer
from tests.processors.memory_kafka import MemoryTable

MIDNIGHT = 20_000 * DAY
FIELDS = {"score": 0.5, "flagged": False, "rules": [], "reasons": [], "model": "m", "policy": None}
GIVEN = Given(5, Answer(id="a", decision="decline", **FIELDS))


@pytest.mark.parametrize("given_at", [MIDNIGHT, MIDNIGHT + 13 * HOUR, MIDNIGHT + DAY - 1])
def test_an_answer_lasts_for_the_repeat_window_and_is_off_the_disk_soon_after(given_at):
    answers = Answers(table := MemoryTable(), DAY)
    answers.add({b"key": GIVEN}, given_at)
    for hours in range(25):
        answers.add({}, now := given_at + hours * HOUR)
        assert answers.find([b"key", b"other"], [5, 5], now) == [GIVEN, None]
    answers.add({}, given_at + 2 * DAY, {3: 70})
    assert (len(table.values), answers.offset(3), answers.offset(2)) == (1, 70, None)


def test_an_id_that_comes_again_after_the_repeat_window_is_a_new_payment():
    answers = Answers(MemoryTable(), DAY)
    answers.add({b"key": GIVEN}, MIDNIGHT)
    assert answers.find([b"key"] * 2, [5 + DAY, 6 + DAY], MIDNIGHT) == [GIVEN, None]


def test_another_repeat_window_loses_no_answer():
    """A running replica keeps its generations. The next start reads the topic again."""
    answers, now = Answers(table := MemoryTable(), DAY), MIDNIGHT + 7 * HOUR
    answers.add({b"key": GIVEN}, now, {0: 70})
    answers.lifetime = 2 * HOUR
    assert answers.find([b"key"], [5], now) == [GIVEN]
    assert (Answers(table, 2 * HOUR).offset(0), Answers(table, DAY).offset(0)) == (None, 70)
