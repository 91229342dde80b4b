"""All of the GPU path that needs no GPU. tests/gpu runs the rest."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sdgad_core.errors import ModelError
from sdgad_core.events.batch import Batch, join
from sdgad_core.events.layout import Layout
from sdgad_core.model.encoders import ENCODERS
from sdgad_core.model.sdgad import to_device
from sdgad_core.scoring.gpu import Runner
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from tests.core.traffic import CPU, LAYOUT, bundle_of, traffic, untrained

WIDER = Layout(("tip", "fee", "amount"), ("town", "category"), history=12)
BARE = Layout((), (), history=3)


def batch_of(size, layout=LAYOUT):
    return MemoryGraph(layout).observe(traffic(size, layout)[0])


@pytest.mark.parametrize(("wanted", "stored"), [(LAYOUT, LAYOUT), (LAYOUT, WIDER), (BARE, BARE)])
@pytest.mark.parametrize("encoder", ["compact", "cawn"])
def test_padded_blocks_give_the_plain_scores(wanted, stored, encoder):
    model, batch = bundle_of(untrained(wanted, encoder)).build(stored), batch_of(300, stored)
    expected = model.score(batch).numpy()
    runner = Runner(model.preparation, model.score_inputs, CPU, sizes=(4, 16, 64))
    for rows in (slice(None), slice(1), slice(200, 265), slice(290, 295), slice(100, 228)):
        np.testing.assert_allclose(runner.score(batch[rows]), expected[rows], rtol=0, atol=1e-6)
    # Strided, and with far more entries than its events need.
    few = Batch(batch.events[::100], batch.contexts[::100], join([batch.entries] * 9))
    np.testing.assert_allclose(runner.score(few), expected[::100], rtol=0, atol=1e-6)


def test_running_out_of_memory_halves_the_block_and_loses_no_score():
    model, batch = untrained(), batch_of(300)
    room = [40]

    def score(inputs):
        if len(inputs.id) > room[0]:
            raise torch.OutOfMemoryError
        return model.score_inputs(inputs)

    runner = Runner(model.preparation, score, CPU, sizes=(4, 16, 64))
    assert runner.sizes == (4, 16, 32)
    room[0] = 8
    expected = model.score(batch).numpy()
    np.testing.assert_allclose(runner.score(batch), expected, rtol=0, atol=1e-6)
    assert runner.sizes == (4, 8)
    room[0] = 0
    with pytest.raises(ModelError, match="even one event"):
        runner.score(batch)


class NoListsOrArrays(TorchFunctionMode):
    """Torch would make a tensor of one on the host, and copy it over."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            assert not any(isinstance(index, list | np.ndarray) for index in indices)
        return function(*args, **kwargs or {})


class NoHostTensors(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta or tensor.ndim == 0 for tensor in tensors), operation
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_block_neither_reads_the_device_nor_copies_from_the_host(encoder):
    """Either would break a CUDA graph. A meta tensor has no values, so reading one raises."""
    meta, on_host = torch.device("meta"), torch.arange(2)
    model = untrained(encoder=encoder).to(meta)
    inputs = to_device(model.preparation(batch_of(16)), meta)
    with NoListsOrArrays(), NoHostTensors():
        assert model.score_inputs(inputs).shape == (16,)
        for index in ([0, 2], on_host):
            with pytest.raises(AssertionError):
                inputs.id[index]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_half_precision_moves_scores_only_a_little(encoder):
    bundle, batch = bundle_of(untrained(encoder=encoder)), batch_of(100)
    full, half = (Scorer(bundle, LAYOUT, half_precision=on).score(batch) for on in (False, True))
    assert 0 < np.abs(full - half).max() < 1e-2
