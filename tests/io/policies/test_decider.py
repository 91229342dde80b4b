"""Who a holdout lets through."""

from tests.io.policies.deciding import decided
from tests.policies import policy, rule

DAY = 86_400
MIDNIGHT = 19_000 * DAY


def held(time=MIDNIGHT, *others, values=(), **tables):
    lists = {"blocked": {"field": "src", "values": values}}
    holding = policy(rule("amount > 1", holdout=0.2), *others, lists=lists, **tables)
    payments = ({"src": f"a{n}", "dst": f"b{time + n}", "time": time} for n in range(4000))
    return decided(holding, *payments).held_from > 0


def test_a_holdout_takes_its_share_of_payers_for_a_day_at_a_time():
    today, tomorrow = held(), held(MIDNIGHT + DAY)
    assert 0.18 < today.mean() < 0.22
    assert (held(MIDNIGHT + DAY - 1) == today).all()
    assert 0.03 < (today & tomorrow).mean() < 0.05


def test_only_its_key_draws_anew():
    assert (held(MIDNIGHT, "blocked", values=["x"]) == held()).all()
    assert 0.03 < (held(holdout_key="a") & held(holdout_key="b")).mean() < 0.05
