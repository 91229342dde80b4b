import pytest

from sdgad_schemas.durations import microseconds
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.loading import SettingsLoader
from sdgad_schemas.settings.retraining import TrainerSettings
from sdgad_schemas.settings.worker import WorkerSettings


def test_m_is_minutes_only_where_it_cannot_be_months():
    assert microseconds("--fold", "10m", brief=True) == microseconds("--fold", "10 Minutes") == 6e8
    with pytest.raises(UserError, match=r"--retention takes a number and a unit.*'6m'"):
        TrainerSettings(retention="6m")


def test_a_retention_of_nothing_is_refused():
    with pytest.raises(UserError, match="--retention must be more than zero"):
        TrainerSettings(retention="0d")


def test_a_time_in_toml_needs_no_quotes(tmp_path):
    (config := tmp_path / "site.toml").write_text("alert_after = 2026-03-04T12:00:00Z")
    assert (
        SettingsLoader({}, {}, config).load(WorkerSettings).alert_after
        == "2026-03-04T12:00:00+00:00"
    )
