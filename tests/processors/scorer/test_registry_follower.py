"""A model that fails to load is tried again, on a clock that the test moves."""

from types import SimpleNamespace

from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from sdgad_io.site.definition import FieldMissing
from sdgad_processors.scorer.live_models import LoadedModel
from sdgad_processors.scorer.registry_follower import RegistryFollower


def follow(seconds, failures, error=MemoryError):
    """Returns the version that serves in the end, and when `new` was tried."""
    now, tries, news = 0, [], [True]
    registry = SimpleNamespace(
        refresh=lambda: news and news.pop(),
        live_and_previous=("new", "old"),
        pointers=SimpleNamespace(live="new", shadow=None),
        bundle=str,
    )

    def load(version):
        if version == "new":
            tries.append(now)
            if len(tries) <= failures:
                raise error(f"only {now} bytes are free")
        return LoadedModel(version, 0.5, None, None, None)

    follower = RegistryFollower(registry, load, lambda: now)
    while now < seconds:
        models, now = follower.refresh(), now + 1
    return models.live.version, tries


def test_a_passing_error_costs_seconds():
    assert follow(100, failures=2) == ("new", [0, 1, 3])
    assert REGISTRY.get_sample_value("sdgad_model_refused", {"model": "live"}) == 0


def test_a_model_that_lacks_a_field_is_taken_up_within_a_second_of_the_site_gaining_it():
    assert follow(1000, failures=900, error=FieldMissing) == ("new", list(range(901)))


def test_a_bad_bundle_is_logged_once_and_tried_every_ten_minutes():
    with capture_logs() as logs:
        version, tries = follow(3600, failures=1000)
    assert (version, len(tries), tries[-1] - tries[-2]) == ("old", 15, 600)
    assert [line["event"] for line in logs] == ["refused a model", "serving"]
    assert REGISTRY.get_sample_value("sdgad_model_refused", {"model": "live"}) == 1
