import errno
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from sdgad_core.bundle.bundle import Bundle, serialise
from sdgad_core.bundle.manifest import FORMAT_VERSION, MANIFEST_FILE, read_manifest
from sdgad_core.errors import ModelError
from sdgad_core.model.sdgad import SDGAD
from sdgad_core.scoring.scorer import Scorer
from tests.core.traffic import LAYOUT, batch_of, bundle_of, traffic, untrained


@pytest.fixture
def saved(tmp_path):
    bundle = bundle_of(untrained())
    bundle.save(tmp_path)
    return bundle


def test_a_bundle_round_trips(tmp_path):
    model, directory = untrained(), tmp_path / "new" / "model"
    model.calibration.fit(torch.linspace(-9, 1, 50, dtype=torch.float64), alpha=0.01)
    bundle = bundle_of(model)
    bundle.save(directory)
    loaded = Bundle.load(directory)
    assert loaded == bundle
    assert loaded.manifest.version == bundle.manifest.version
    assert list(loaded.manifest.mapping["numeric"]) == ["fee", "amount"]
    batch = batch_of(traffic(100)[0])
    assert torch.equal(loaded.build().score(batch), model.score(batch))


def test_the_version_follows_the_weights_and_the_threshold(saved):
    others = [replace(saved.manifest, threshold=0.5), bundle_of(untrained(seed=1)).manifest]
    assert len({manifest.version for manifest in (saved.manifest, *others)}) == 3


def test_reading_a_manifest_loads_no_torch(saved, tmp_path):
    code = (
        "import sys, pathlib, sdgad_train; from sdgad_core.bundle.manifest import read_manifest;"
        "print(read_manifest(pathlib.Path(sys.argv[1])).version, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output.split() == [saved.manifest.version, "False"]


@pytest.mark.parametrize("read", [read_manifest, Bundle.load])
@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: b"[1]",
        lambda data: data.replace(b"0.625", b"0.025").replace(b"F32", b"I32", 1),
    ],
    ids=["truncated", "empty", "replaced", "edited"],
)
def test_damage_is_refused_by_name(saved, tmp_path, read, pattern, damage):
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelError, match=f"{path.name} is damaged"):
        read(tmp_path)


def test_what_is_missing_is_named(saved, tmp_path):
    with pytest.raises(ModelError, match="no such directory"):
        read_manifest(tmp_path / "elsewhere")
    with pytest.raises(ModelError, match="not a directory"):
        read_manifest(tmp_path / MANIFEST_FILE)
    for name in (saved.manifest.weights_file, MANIFEST_FILE):
        (tmp_path / name).unlink()
        with pytest.raises(ModelError, match=f"{name} is missing"):
            read_manifest(tmp_path)


def test_a_newer_format_is_not_called_damage(tmp_path):
    (tmp_path / MANIFEST_FILE).write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(ModelError, match=f"format {FORMAT_VERSION + 1}.* reads {FORMAT_VERSION}"):
        read_manifest(tmp_path)


@pytest.mark.parametrize("use", [Bundle.build, lambda bundle: Scorer(bundle, LAYOUT)])
@pytest.mark.parametrize(
    ("layout", "architecture"),
    [
        ({"numeric": ()}, {}),
        ({"categorical": ()}, {}),
        ({}, {"couplings": 3}),
        ({}, {"couplings": 5}),
    ],
)
def test_weights_of_another_shape_are_refused(saved, use, layout, architecture):
    preparation = untrained(replace(LAYOUT, **layout)).preparation
    other = SDGAD(preparation, replace(saved.manifest.architecture, **architecture))
    with pytest.raises(ModelError, match="do not fit"):
        use(Bundle(saved.manifest, serialise(other)))


def test_saving_replaces_the_former_bundle_and_nothing_else(saved, tmp_path):
    theirs = {"notes.txt", "weights-backup.safetensors"}
    for name in theirs:
        (tmp_path / name).touch()
    newer = bundle_of(untrained(seed=1))
    for _ in range(2):
        newer.save(tmp_path)
        assert Bundle.load(tmp_path) == newer
        found = {path.name for path in tmp_path.iterdir()}
        assert found == theirs | {MANIFEST_FILE, newer.manifest.weights_file}


def test_saving_mends_a_damaged_bundle(saved, tmp_path):
    (tmp_path / MANIFEST_FILE).write_text('{"format_ver')
    saved.save(tmp_path)
    assert Bundle.load(tmp_path) == saved


def test_another_programs_manifest_is_not_overwritten(tmp_path):
    (tmp_path / MANIFEST_FILE).write_text('{"name": "my app"}')
    with pytest.raises(ModelError, match="is not a model's"):
        bundle_of(untrained()).save(tmp_path)
    assert (tmp_path / MANIFEST_FILE).read_text() == '{"name": "my app"}'


@pytest.mark.parametrize("suffix", [".safetensors", ".json"])
def test_a_failed_save_leaves_the_former_bundle(saved, tmp_path, monkeypatch, suffix):
    rename = Path.replace

    def fail_on_one_file(draft, target):
        if target.suffix == suffix:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", fail_on_one_file)
    with pytest.raises(ModelError, match="No space left"):
        bundle_of(untrained(seed=1)).save(tmp_path)
    assert Bundle.load(tmp_path) == saved
    assert not list(tmp_path.glob(".*"))
