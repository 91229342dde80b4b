"""The columns as a whole: their values on awkward events, and how a model picks them by name."""

from dataclasses import replace

import numpy as np
import pytest

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.errors import ModelError
from sdgad_core.events.layout import DAY, NO_NODE, Layout, widened
from sdgad_core.inputs import preparation as preparations
from sdgad_core.inputs.family import Family
from sdgad_core.inputs.preparation import Preparation
from sdgad_core.inputs.scaling import Scaling
from sdgad_core.migrations.input_columns import unlisted_columns
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from sdgad_io.datasets.reports import reports_on
from tests.core.inputs.reference import Endpoint
from tests.core.traffic import (
    AWKWARD,
    LAYOUT,
    awkward_events,
    batch_of,
    bundle_of,
    prepared_for,
    traffic,
    untrained,
)

LAYOUTS = [
    *(replace(AWKWARD, history=length) for length in (1, 2, 3, 13, 32, 40)),
    Layout((), (), 8),
    Layout(("fee",), ("town",), 8),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_the_columns_agree(layout):
    events = awkward_events(layout.history)
    assert_agree(batch_of(events, AWKWARD), prepared_for(layout, events, with_entries=True))


@pytest.mark.parametrize(("history", "entities"), [(40, ("card", "phone")), (5, ("ip", "phone"))])
def test_the_columns_agree_with_reports_entities_and_missing_payees(history, entities):
    stored, random = replace(AWKWARD, entities=("card", "phone", "ip")), np.random.default_rng(0)
    events = widened(awkward_events(0)[:1000], stored.event)
    events["entities"] = 1 + random.zipf(1.5, (len(events), 3)) % 30 * 3 + np.arange(3)
    events["entities"][random.random((len(events), 3)) < 0.2] = NO_NODE
    events["dst"][random.random(len(events)) < 0.1] = NO_NODE
    frauds = events[random.random(len(events)) < 0.3]
    delays = random.integers(3 * DAY, size=len(frauds))
    reports = reports_on(stored, frauds, np.ones(len(frauds), bool), frauds["time"] + delays)
    batch = MemoryGraph(stored).observe(events, reports=reports)
    assert batch.contexts["reports"]["marks"].any(axis=0).all()

    rows = np.arange(len(events))
    whole = Preparation.fit(stored, batch, rows[10:], rows[:10], label_delay=DAY)
    layout = replace(stored, history=history, entities=entities)
    columns = preparations._all_columns(layout, True, True)
    preparation = Preparation(layout, columns, whole.fitted, stored)
    summary = next(preparation.summaries(batch))
    preparation.scalings = {kind: Scaling.fit(summary[at]) for kind, at in preparation.rows.items()}
    assert_agree(batch, preparation)


def assert_agree(batch, preparation):
    layout = preparation.layout
    names, picked = preparation.columns, np.concatenate(list(preparation.rows.values()))
    summary = np.empty((len(picked), 2, len(batch)))
    entries = np.zeros((len(names.entries), layout.history, 2, len(batch)))
    for role, row in np.ndindex(2, len(batch)):
        own, past = Endpoint(batch, row, role, preparation).columns()
        summary[:, role, row] = [own[name] for name in names.event + names.context]
        start = layout.history - len(past["present"])
        entries[:, start:, role, row] = [past[name] for name in names.entries]

    for rows in (slice(None), slice(1), slice(7, 40)):
        found = np.concatenate(list(preparation.summaries(batch[rows])), -1)[picked]
        np.testing.assert_allclose(found, summary[..., rows], rtol=0, atol=3e-6)
        found = preparation(batch[rows]).entries
        np.testing.assert_allclose(found, entries[..., rows], rtol=0, atol=3e-6)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_each_column_has_a_name_of_its_own_and_none_that_old_bundles_read_is_gone(layout):
    now = prepared_for(layout, awkward_events(0), with_entries=True).columns
    then = unlisted_columns(layout, "tcl")
    assert len({*now.event, *now.context}) == len(now.event + now.context)
    for kind, names in vars(then).items():
        assert set(names) <= set(getattr(now, kind))


def test_old_bundles_read_each_column_for_every_feature_in_turn():
    """The order of the first release's weights, which no stored bundle has enough features for."""
    then = unlisted_columns(Layout(("a", "b"), ("x", "y"), 32), "tcl")
    assert then.entries[7:] == ("value:a", "value:b", "same:x", "same:y", "risk:x", "risk:y")
    assert then.context[34:38] == ("usual:a", "usual:b", "leeway:a", "leeway:b")
    assert then.event[19:25] == (
        *("missing:a", "missing:b", "rarity:x", "rarity:y", "risk:x", "risk:y"),
    )


def add_a_family(monkeypatch):
    """In front of the others, so that every one of their columns moves."""

    def summarise(block, fitted, out):
        out[:] = block.nodes % 3

    entries = {"odd_peer": lambda block, _: block.past(block.entries.peer) % 2}
    added = Family(summarise, ("new_event",), ("new_context",), entries)
    monkeypatch.setattr(preparations, "FAMILIES", (added, *preparations.FAMILIES))


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("encoder", ["compact", "tcl"])
def test_adding_a_column_leaves_an_old_bundles_scores_alone(monkeypatch, tmp_path, encoder, listed):
    if not listed:
        then = unlisted_columns(LAYOUT, encoder)
        monkeypatch.setattr(preparations, "_all_columns", lambda *_: then)
    bundle, batch = bundle_of(untrained(encoder=encoder)), batch_of(traffic(100)[0])
    if not listed:
        bundle = replace(bundle, manifest=replace(bundle.manifest, columns=None))
    bundle.save(tmp_path)
    before = Scorer(bundle, LAYOUT).score(batch)
    add_a_family(monkeypatch)
    assert Bundle.load(tmp_path).manifest.version == bundle.manifest.version
    np.testing.assert_array_equal(Scorer(Bundle.load(tmp_path), LAYOUT).score(batch), before)


@pytest.mark.parametrize("encoder", ["compact", "tcl"])
def test_a_new_model_reads_an_added_column_and_an_older_version_names_it(monkeypatch, encoder):
    with monkeypatch.context() as patch:
        add_a_family(patch)
        model, batch = untrained(encoder=encoder), batch_of(traffic(100)[0])
        bundle = bundle_of(model)
        assert "new_context" in bundle.manifest.columns.context
        found = Scorer(bundle, LAYOUT).score(batch)
        np.testing.assert_allclose(found, model.score(batch), rtol=0, atol=1e-6)
    with pytest.raises(ModelError, match=r"input column 'new_event'.* Upgrade sdgad"):
        Scorer(bundle, LAYOUT)
