import pytest

from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings


def test_only_named_fields_are_read_and_each_once():
    assert MappingSettings().resolve().fields == ["id", "src", "dst", "time"]
    mapping = MappingSettings(numeric=("a", "b=a"), passthrough=("src", "note")).resolve()
    assert mapping.fields == ["id", "src", "dst", "time", "a", "note"]


def test_settings_may_repoint_a_bundles_features_but_not_drop_or_reorder_them():
    trained = MappingSettings(src="payer", bipartite=True, numeric=("amount", "fee")).resolve()
    live = MappingSettings(time_unit="ms", numeric=("tip", "fee = payload.fee")).resolve(trained)
    assert (live.src, live.bipartite, live.time_unit) == ("payer", True, "ms")
    assert list(live.numeric.items()) == [
        ("amount", "amount"),
        ("fee", "payload.fee"),
        ("tip", "tip"),
    ]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"numeric": ("a",), "categorical": ("a",)}, "both numeric and categorical"),
        ({"numeric": ("hint=label",)}, "is the label"),
        ({"categorical": ("Label",)}, "is the label"),
        ({"src": "dst"}, "both name 'dst'"),
        ({"numeric": ("a", "a")}, "each once"),
        ({"numeric": ("a=",)}, "NAME=FIELD"),
        ({"categorical": tuple(map(str, range(65)))}, "at most"),
    ],
)
def test_a_mapping_that_makes_no_sense_is_refused(settings, problem):
    with pytest.raises(UserError, match=problem):
        MappingSettings(**settings).resolve()


def test_a_stored_mapping_comes_back_whole_or_not_at_all():
    mapping = MappingSettings(time_unit="d", categorical=("shop=a.b",)).resolve()
    assert InputMapping.from_dict(mapping.to_dict()) == mapping
    with pytest.raises(UserError, match="damaged"):
        InputMapping.from_dict(mapping.to_dict() | {"time_unit": "weeks"})
