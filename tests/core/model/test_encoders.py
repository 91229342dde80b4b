"""Every encoder gives an event one answer, and each part computes what its paper says."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_map

from sdgad_core.bundle.bundle import Bundle
from sdgad_core.errors import ModelError
from sdgad_core.events.layout import DAY, SECOND
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders import ENCODERS, PRESETS, sequences
from sdgad_core.model.encoders.cawn import WalkReader, WalkSampler, anonymise
from sdgad_core.model.encoders.dygformer import patches
from sdgad_core.model.encoders.sequences import SELF, TimeEncoding, occurrences
from sdgad_core.model.encoders.transformer import Attention
from sdgad_core.model.sdgad import SDGAD
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from tests.core.traffic import (
    LAYOUT,
    batch_of,
    bundle_of,
    model_inputs,
    prepared,
    traffic,
    untrained,
)

SEQUENCE_ENCODERS = ("tcl", "dygformer", "cawn")
ARCHITECTURES = {
    **{name: PRESETS[name, "small"].architecture for name in ENCODERS},
    **{
        f"{name}, odd sizes": Architecture(
            encoder=name, width=5, hidden=18, layers=2, heads=3, patch=3, walks=7
        )
        for name in SEQUENCE_ENCODERS
    },
}
EVENTS, LABELS = traffic(200, seed=1)


def built(architecture, layout=LAYOUT):
    torch.manual_seed(0)
    with_entries = ENCODERS[architecture.encoder].reads_entries
    return SDGAD(prepared(EVENTS, LABELS == 1, layout, with_entries), architecture).eval()


def inputs_of(model, events=EVENTS):
    return model_inputs(model, batch_of(events, model.preparation.layout))


def embed(model, inputs):
    """[view, members × endpoints, N, width]"""
    return torch.stack(model.encoder(inputs)).flatten(1, 2)


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-5)


@pytest.fixture(params=ARCHITECTURES)
def model(request):
    return built(ARCHITECTURES[request.param])


@pytest.fixture(params=SEQUENCE_ENCODERS)
def name(request):
    return request.param


def test_neither_batch_mates_nor_their_order_move_an_embedding(model):
    batch = batch_of(EVENTS)
    whole = embed(model, model_inputs(model, batch))
    for rows in (slice(1), slice(150, 151), slice(90, 107), torch.randperm(len(batch)).numpy()):
        assert_same(embed(model, model_inputs(model, batch[rows])), whole[:, :, rows])


def test_passes_join_in_order(name, monkeypatch):
    model = built(ARCHITECTURES[name])
    whole = embed(model, inputs_of(model))
    monkeypatch.setattr(sequences, "_CPU_CELLS", 5000)
    assert_same(embed(model, inputs_of(model)), whole)


def test_what_fills_a_short_history_is_ignored(name):
    model = built(ARCHITECTURES[name])
    inputs = inputs_of(model)
    absent = inputs.present == 0
    assert absent.all(0).any()
    for peers, age in ((inputs.nodes.flip(0), -(2**62)), (inputs.peers[-1], 2**62)):
        filled = inputs._replace(
            peers=peers.where(absent, inputs.peers), ages=inputs.ages.masked_fill(absent, age)
        )
        assert torch.equal(embed(model, filled), embed(model, inputs))


def test_more_padding_changes_nothing(name):
    model = built(ARCHITECTURES[name])
    inputs = inputs_of(model)

    def longer(tensor):
        return torch.cat([torch.zeros_like(tensor[..., :5, :, :]), tensor], -3)

    fields = ("entries", "peers", "ages", "present")
    padded = inputs._replace(**{field: longer(getattr(inputs, field)) for field in fields})
    assert_same(embed(model, padded), embed(model, inputs))


def test_gradients_of_the_residual_reach_every_parameter(model):
    with_event, without_event = model.encoder(inputs_of(model))
    (with_event - without_event).square().sum().backward()
    for name, parameter in model.encoder.named_parameters():
        assert parameter.grad.isfinite().all(), name
        assert parameter.grad.abs().max() > 1e-6, name


@pytest.mark.parametrize("training", [False, True])
def test_only_the_first_view_sees_the_event(model, training):
    def views(inputs):
        torch.manual_seed(0)
        return model.train(training).encoder(inputs)

    inputs = inputs_of(model)
    before, after = views(inputs), views(inputs._replace(event=inputs.event + 1))
    assert torch.equal(after.without_event, before.without_event)
    assert (after.with_event != before.with_event).any(-1).all()


def test_dropout_is_the_same_in_both_views(name):
    model = built(ARCHITECTURES[name]).train()
    sequence = sequences.Sequences.of(inputs_of(model))
    alike = sequence._replace(present=sequence.present[[0, 0]])
    first, second = model.encoder.embed(alike), model.encoder.embed(alike)
    assert_same(*first)
    assert not torch.allclose(first, second, atol=1e-3)


def test_accounts_are_anonymous(name):
    model = built(ARCHITECTURES[name])
    renamed = EVENTS.copy()
    renamed["src"], renamed["dst"] = -7 * EVENTS["src"] + 3, -7 * EVENTS["dst"] + 3
    assert_same(embed(model, inputs_of(model, renamed)), embed(model, inputs_of(model)))


@pytest.mark.parametrize("encoder", ENCODERS)
def test_only_cawn_draws_on_the_events_id(encoder):
    model = built(ARCHITECTURES[encoder])
    inputs = inputs_of(model)
    others = inputs._replace(id=inputs.id + 1)
    assert torch.equal(embed(model, others), embed(model, inputs)) == (encoder != "cawn")


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_saved_bundle_scores_alike_on_a_longer_stored_history(encoder, tmp_path):
    model, stored = untrained(encoder=encoder), replace(LAYOUT, history=32)
    bundle_of(model).save(tmp_path)
    scores = Scorer(Bundle.load(tmp_path), stored).score(MemoryGraph(stored).observe(EVENTS))
    assert len(np.unique(scores)) == len(EVENTS)
    own = Scorer(bundle_of(model), LAYOUT).score(MemoryGraph(LAYOUT).observe(EVENTS))
    np.testing.assert_allclose(scores, own, rtol=0, atol=1e-9)
    if encoder != "compact":  # which is scored by other code: see test_compiled_model.py
        np.testing.assert_allclose(scores, model.score(batch_of(EVENTS)), rtol=0, atol=1e-9)


def test_self_payments_and_late_events_centuries_apart_embed_soundly(model):
    events = EVENTS.copy()
    events["dst"][::5] = events["src"][::5]
    events["time"] = np.random.default_rng(0).integers(-70_000, 70_000, len(events)) * DAY
    assert embed(model, inputs_of(model, events)).isfinite().all()


@pytest.mark.parametrize("history", [1, 256])
def test_any_length_that_the_settings_allow_works(name, history):
    model = built(ARCHITECTURES[name], replace(LAYOUT, history=history))
    assert embed(model, inputs_of(model, EVENTS[:20])).isfinite().all()


def test_the_authors_sizes_work(name):
    architecture, history, _ = PRESETS[name, "paper"]
    model = built(architecture, replace(LAYOUT, history=history))
    embeddings = embed(model, inputs_of(model, EVENTS[:5]))
    assert embeddings.shape == (2, 2, 5, 172)
    assert embeddings.isfinite().all()


def test_no_tensor_is_left_on_the_cpu(name):
    """The meta device stands in for a GPU: it too refuses to mix with the CPU's tensors."""
    model = built(ARCHITECTURES[name])
    inputs = tree_map(lambda tensor: tensor.to("meta"), inputs_of(model))
    assert embed(model.to("meta").train(), inputs).is_meta


def test_heads_must_divide_hidden():
    with pytest.raises(ModelError, match=r"--hidden is 30.* not a multiple of --heads, 4"):
        Architecture(encoder="tcl", hidden=30, heads=4)


def test_a_keys_weight_counts_as_copies_under_torchs_own_attention():
    torch.manual_seed(0)
    ours, theirs = Attention(6, 2), nn.MultiheadAttention(6, 2)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    theirs.in_proj_bias.data[:6] = ours.query.bias
    theirs.out_proj.weight = ours.output.weight
    tokens, memory, copies = torch.randn(3, 6), torch.randn(4, 6), torch.tensor([1, 0, 3, 2])
    repeated = memory.repeat_interleave(copies, 0)
    assert_same(ours(tokens, memory, copies.float()), theirs(tokens, repeated, repeated)[0])


def test_the_time_encoding_resolves_a_second_after_ten_years():
    seconds = 3650 * 86_400 + 1
    expected = [math.cos(seconds * radians) for radians in (1, 1e-3, 1e-6, 1e-9)]
    assert_same(TimeEncoding(4)(torch.tensor(seconds * SECOND)), torch.tensor(expected))


def test_co_occurrence_counts_each_node_in_both_sequences():
    """The source met a, b, a and the destination b, b, c. Its last place is empty."""
    nodes = torch.tensor([[[1, 2, 1, 4]], [[2, 2, 3, 1]]])
    present = torch.tensor([[[1.0, 1, 1, 1]], [[1, 1, 1, 0]]])
    source, destination = occurrences(nodes, present)[:, 0, :3].tolist()
    assert source == [[2, 0], [1, 2], [2, 0]]
    assert destination == [[2, 1], [2, 1], [1, 0]]


def test_patches_end_at_the_newest_place():
    assert patches(torch.arange(1, 6)[:, None], 2).tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_walks_node_is_known_by_who_reaches_it_at_each_step():
    """u's walks go to a (¾) and v (¼), and all of v's go to a. The event joins u and v."""
    u, v, a = 1, 2, 3
    nodes = torch.tensor([[[a, v, u, v]], [[a, a, v, u]]])
    shares = torch.tensor([[[0.75, 0.25, 0, 0]], [[0.5, 0.5, 0, 0]]])
    of_a, of_v, of_u, _ = anonymise(nodes, shares)[0, 0].tolist()
    assert of_a == [[0, 0.75], [0, 1]]
    assert of_v == [[0, 0.25], [1, 0]]
    assert of_u == [[1, 0], [0, 0]]


def test_the_walk_reader_is_torchs_bidirectional_lstm():
    torch.manual_seed(0)
    ours, theirs = WalkReader(3, 4), nn.LSTM(3, 4, bidirectional=True)

    def reordered(gates):
        admit, candidate, emit, *forget = gates.detach().split(4)
        return torch.cat([admit, *(forget or [admit]), candidate, emit])

    theirs.weight_ih_l0.data = reordered(ours.onward.weight)
    theirs.bias_ih_l0.data = reordered(ours.onward.bias)
    theirs.weight_hh_l0.data = reordered(ours.recurrent.weight)
    theirs.weight_ih_l0_reverse.data = reordered(ours.back.weight)
    theirs.bias_ih_l0_reverse.data = reordered(ours.back.bias)
    nn.init.zeros_(theirs.bias_hh_l0)
    nn.init.zeros_(theirs.bias_hh_l0_reverse)
    places = torch.randn(4, 3)
    walks = [[SELF, 0], [SELF, 1], [SELF], [SELF, 3]]
    assert_same(ours(places), torch.stack([theirs(places[walk])[0][-1] for walk in walks]))


def walks_over(days, present, seeds, walks=16):
    """Both endpoints of every event have the same history."""
    shape = (2, len(seeds), -1)
    ages, present = (torch.tensor(days) * DAY).expand(shape), torch.tensor(present).expand(shape)
    return WalkSampler(walks)(seeds, ages, present)


@pytest.mark.parametrize("shift", [0, 40], ids=["low bits", "high bits"])
def test_walks_are_independent_draws_that_favour_recent_entries(shift):
    days = [0, 900, 130, 110, 101, 100]
    taken = walks_over(days, [0, 1, 1, 1, 1, 1], torch.arange(-5000, 5000) << shift).double()
    assert (taken.sum(-1) == 16).all()
    assert not taken[..., :2].any()
    odds = (-1e-6 * 86_400 * torch.tensor(days[2:], dtype=torch.float64)).softmax(0)
    taken = taken[..., 2:]
    torch.testing.assert_close(taken.mean((0, 1)) / 16, odds, rtol=0, atol=0.005)
    torch.testing.assert_close(taken.var((0, 1)), 16 * odds * (1 - odds), rtol=0.06, atol=0)
    assert taken[..., -1].corrcoef()[0, 1].abs() < 0.04


def test_an_endpoint_without_history_has_no_walks():
    assert not walks_over([3, 2, 1], [0, 0, 0], torch.arange(50)).any()


def test_an_id_draws_the_same_walks_in_every_version():
    """Saved bundles rely on it: other walks would give their events other scores."""
    taken = walks_over([9, 4, 1], [1, 1, 1], torch.tensor([-(2**63), 42, 2**63 - 1]))
    assert taken[0].tolist() == [[3, 6, 7], [6, 6, 4], [4, 4, 8]]
