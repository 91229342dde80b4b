import pytest
import torch

from sdgad_core.errors import ModelError
from sdgad_core.scoring import devices
from sdgad_core.scoring.devices import resolve_device


@pytest.fixture
def gpus(monkeypatch):
    def install(count):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(devices, "_has_driver", lambda: True)

    return install


@pytest.mark.parametrize(
    ("count", "name", "device"),
    [(0, "auto", "cpu"), (2, "auto", "cuda:0"), (2, "cpu", "cpu"), (2, "cuda:1", "cuda:1")],
)
def test_a_name_resolves_to_a_device(gpus, count, name, device):
    gpus(count)
    assert resolve_device(name) == device


@pytest.mark.parametrize(
    ("count", "name", "message"),
    [(0, "cuda", "finds no CUDA GPU"), (2, "cuda:2", "finds 2 CUDA GPUs"), (1, "tpu", "'tpu'")],
)
def test_an_absent_device_is_refused(gpus, count, name, message):
    gpus(count)
    with pytest.raises(ModelError, match=message):
        resolve_device(name)
