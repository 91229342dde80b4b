"""What must hold of SDGAD with any encoder."""

import pytest
import torch

from sdgad_core.errors import ModelError
from sdgad_core.model.encoders import ENCODERS, encoder_named
from sdgad_core.model.losses import Objective
from tests.core.traffic import batch_of, model_inputs, traffic, untrained


@pytest.fixture(params=ENCODERS)
def model(request):
    return untrained(encoder=request.param)


@pytest.fixture
def inputs(model):
    return model_inputs(model, batch_of(traffic(200, seed=1)[0]))


def test_gradients_reach_every_parameter(model, inputs):
    outputs = model(inputs)
    Objective()(outputs.rows(slice(180)), outputs.rows(slice(180, None))).backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all(), name
        assert parameter.grad.any(), name


def test_only_the_first_embedding_sees_the_event(model, inputs):
    before = model.encoder(inputs)
    after = model.encoder(inputs._replace(event=inputs.event + 1))
    assert torch.equal(after.without_event, before.without_event)
    assert (after.with_event != before.with_event).any(-1).all()


def test_the_residual_joins_both_endpoints_differences(model, inputs):
    with_event, without_event = model.encoder(inputs)
    source, destination = (with_event - without_event).unbind(1)
    assert torch.equal(model(inputs).residual, torch.cat([source, destination], -1).mT)


def test_an_event_takes_nothing_from_its_batch_mates(model, inputs):
    blocks = [block.requires_grad_() for block in inputs[:3] if block.numel()]
    for gradient in torch.autograd.grad(model(inputs).log_likelihood[:, 150].sum(), blocks):
        reached = gradient.movedim(-1, 0).flatten(1).any(1)
        assert reached.nonzero().flatten().tolist() == [150]


def test_an_unknown_encoder_is_refused_with_the_choices():
    with pytest.raises(ModelError, match=r"'gru'.*compact"):
        encoder_named("gru")
