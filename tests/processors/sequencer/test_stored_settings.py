"""What a sequencer goes on with: its settings, then the site's, the bundle's and the defaults."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec import structs

from sdgad_core.errors import ModelError
from sdgad_core.events.layout import DAY, Layout
from sdgad_io.topics.names import Partitioning
from sdgad_processors.runtime.config import InputsChanged, Subscription, WorkerConfig
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.loading import SettingsLoader
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.worker import WorkerSettings

SHAPE = Partitioning(2, 2)
ALL = {"expire_after": "never", "repeat_window": "1d", "time": "at", "input_topics": "bank"}


def sequencer(started_at=0, **flags):
    groups = KafkaSettings, WorkerSettings, ScoringSettings, MappingSettings
    return WorkerConfig(
        *map(SettingsLoader(flags, {}).load, groups), model=None, started_at=started_at
    )


def bundle(history=8):
    layout = Layout(("amount",), (), history, expiry=30 * DAY, repeat_window=2 * DAY)
    mapping = InputMapping(time="when", numeric={"amount": "amt"})
    return SimpleNamespace(layout=layout, mapping=mapping.to_dict())


def kept(site):
    return site.expiry, site.repeat_window, site.mapping.time, site.input_topics


def test_a_new_site_has_the_defaults():
    site = sequencer().site(None, SHAPE)
    assert (site.history, *kept(site)) == (32, 400 * DAY, 7 * DAY, "time", ())


@pytest.mark.parametrize(("length", "history"), [(8, 32), (64, 64)])
def test_a_new_site_takes_the_bundles_and_leaves_room_for_later_models(length, history):
    site = replace(sequencer(), pushed=bundle(length)).site(None, SHAPE)
    assert (site.history, *kept(site)) == (history, 30 * DAY, 2 * DAY, "when", ())


def test_what_is_given_comes_before_the_bundle():
    site = replace(sequencer(history=8, **ALL), pushed=bundle()).site(None, SHAPE)
    assert (site.history, *kept(site)) == (8, None, DAY, "at", ("bank",))
    with pytest.raises(ModelError, match="needs a --history of 8"):
        replace(sequencer(history=4), pushed=bundle()).site(None, SHAPE)


def test_a_restart_without_settings_changes_nothing_whatever_its_bundle(monkeypatch):
    site = sequencer(history=8, numeric="amount", **ALL).site(None, SHAPE)
    monkeypatch.setattr(WorkerConfig, "manifest", bundle())
    assert sequencer(1).site(site, SHAPE) == site
    assert sequencer(1).input_mapping(site) == site.mapping
    with pytest.raises(UserError, match="--history 8, not 32"):
        sequencer(1, history=32).site(site, SHAPE)


def test_what_is_given_comes_before_the_site():
    site = sequencer(**ALL).site(None, SHAPE)
    changed = sequencer(1, expire_after="5d", repeat_window="0", time="t", input_topics="")
    assert kept(changed.site(site, SHAPE)) == (5 * DAY, 0, "t", ())


def test_an_older_standby_undoes_nothing_and_still_sets_what_it_alone_was_given():
    old = {"expire_after": "5d", "repeat_window": "3d", "time": "t", "input_topics": "retired"}
    site = sequencer(1, **old).site(None, SHAPE)
    standby = sequencer(2, src="payer", **old)
    site = standby.site(sequencer(3, **ALL).site(site, SHAPE), SHAPE)
    assert (site.mapping.src, *kept(site)) == ("payer", None, DAY, "at", ("bank",))


def test_a_standby_does_not_go_on_with_a_stale_list_of_topics():
    site = sequencer(1, input_topics="bank").site(None, SHAPE)
    standby = replace(sequencer(2), subscription=Subscription(("bank",), ()))
    assert standby.site(site, SHAPE) == site
    with pytest.raises(InputsChanged):
        standby.site(sequencer(3, input_topics="bank,cards").site(site, SHAPE), SHAPE)


def test_a_site_that_recorded_no_list_gets_one_only_when_it_is_given():
    site = structs.replace(sequencer().site(None, SHAPE), input_topics=None)
    assert sequencer(1).site(site, SHAPE).input_topics is None
    assert sequencer(1, input_topics="").site(site, SHAPE).input_topics == ()
