import pytest

from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.money import MoneySettings


@pytest.mark.parametrize(
    ("given", "numeric", "expected"),
    [
        (None, ("age", "Amount", "amount"), "amount"),
        (None, ("age", "Amount"), "Amount"),
        (None, ("value", "age"), "value"),
        (None, (), None),
        ("fee", ("amount", "fee"), "fee"),
    ],
)
def test_the_money_is_the_named_feature_or_amount_or_the_first(given, numeric, expected):
    assert MoneySettings(amount=given).feature(numeric) == expected


def test_a_name_that_is_no_numeric_feature_is_refused():
    with pytest.raises(UserError, match="'fee', but the numeric features are: amount, age"):
        MoneySettings(amount="fee").feature(("amount", "age"))
