"""What is on a list, when, and how a change to it is stored."""

from datetime import UTC, datetime, timedelta

import pytest

from sdgad_io.policies.lists import in_pieces
from sdgad_io.policies.policy import PolicyError
from tests.io.policies.deciding import decided
from tests.policies import policy

NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)
ONE, TWO = NOON + timedelta(hours=1), NOON + timedelta(hours=2)


def listing(*values, field="src", **times):
    return policy("listed", lists={"listed": {"field": field, "values": values, **times}})


def matches(policy, *changes, **settings):
    return decided(policy, *changes, **settings).matched[:, 0].tolist()


def by_the_hour(policy):
    """Whether `ann` is on it at 11, 12, 1 and 2."""
    return matches(policy, *({"time": NOON.timestamp() + 3600 * n} for n in range(-1, 3)))


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("field", ["src", "dst", "card", "category"])
def test_a_list_reads_its_own_field_as_events_spell_it(field, bipartite):
    elsewhere = dict.fromkeys(["src", "dst", "card", "category"], "a7") | {field: "A7"}
    values = [{field: value} for value in ("a7", 12, "12", " a7 ", "007", 7)]
    found = matches(listing(" a7", 12, "007", field=field), *values, elsewhere, bipartite=bipartite)
    assert found == [True] * 5 + [False] * 2


@pytest.mark.parametrize("field", ["dst", "card", "category"])
def test_a_missing_value_is_on_no_list(field):
    assert matches(listing("", " ", "x", field=field), {field: None}, {field: ""}) == [False] * 2


def test_a_code_is_the_same_as_a_float():
    found = matches(listing("5411.0", 42, field="category"), {"category": 5411}, {"category": 42.0})
    assert found == [True, True]


def test_a_value_with_a_time_is_on_it_for_the_events_before_or_from_then():
    assert by_the_hour(listing(until={"ann": ONE})) == [True, True, False, False]
    assert by_the_hour(listing(after={"ann": "2024-01-01 12:00"})) == [False, True, True, True]
    assert by_the_hour(listing(after={"ann": NOON}, until={"ann": TWO})) == [0, 1, 1, 0]
    assert by_the_hour(listing(until={"bob": TWO})) == [False] * 4


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([(True, None)], [1, 1, 1, 1]),
        ([(True, ONE)], [1, 1, 0, 0]),
        ([(True, None), (True, ONE)], [1, 1, 1, 1]),
        ([(True, TWO), (True, ONE)], [1, 1, 1, 0]),
        ([(True, ONE), (False, None)], [0, 0, 0, 0]),
        ([(False, ONE)], [0, 0, 0, 0]),
        ([(True, None), (False, ONE)], [0, 0, 1, 1]),
        ([(True, TWO), (False, ONE)], [0, 0, 1, 0]),
        ([(True, None), (False, TWO), (True, NOON)], [1, 1, 1, 1]),
    ],
)
def test_a_change_with_a_time_leaves_the_value_as_it_was_afterwards(changes, expected):
    changed = listing()
    for listed, until in changes:
        changed = changed.with_listed("listed", ["ann"], listed, until)
    assert by_the_hour(changed) == expected


def test_times_that_have_passed_are_settled():
    timed = listing(until={"gone": NOON, "stays": TWO}, after={"back": NOON, "away": TWO})
    expected = listing("back", until={"stays": TWO}, after={"away": TWO})
    assert timed.settled("listed", ONE).version == expected.version


def test_a_change_stores_one_piece_anew_and_undoing_it_gives_the_same_version():
    long = listing(*(f"account-{n}" for n in range(40_000)))
    longer = long.with_listed("listed", ["ann"], True)
    assert len(long.digests["listed"]) > 4
    assert len({*longer.digests["listed"]} - {*long.digests["listed"]}) == 1
    assert (longer.size("listed"), matches(longer, {}, {"src": "bob"})) == (40_001, [True, False])
    assert longer.with_listed("listed", ["ann"], False).version == long.version != longer.version


@pytest.mark.parametrize(("value", "cause"), [("a\nb", "line break"), ("x" * 9999, "longer than")])
def test_a_value_that_no_field_can_have_is_refused(value, cause):
    with pytest.raises(PolicyError, match=f"List listed: .*{cause}"):
        listing().with_listed("listed", [value], True)


def test_an_edit_gives_the_pieces_of_the_whole_list_also_where_their_count_changes():
    values = [f"{number:014}ñ" for number in range(8194)]  # 8,192 of these fill two pieces
    edited, counts = policy(lists={"blocked": {"field": "src", "values": values[:8190]}}), set()
    for size in 8191, 8194, 8193, 8191, 1, 0, 2:
        edited = edited.with_listed("blocked", values[size:], False)
        edited = edited.with_listed("blocked", values[max(size - 3, 0) : size], True)
        assert edited.pieces["blocked"] == in_pieces(values[:size])
        counts.add(len(edited.pieces["blocked"]))
    assert counts == {0, 1, 2, 4}
