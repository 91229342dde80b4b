"""The cache of compiled loops, across processes, upgrades and damage."""

import os
import shutil
import subprocess
import sys

import numba
import pytest

from sdgad_core import compiling, sources
from sdgad_core.compiling import compiled

MODULES = {
    "constant": "SCALE = 2",
    "callee": "from sdgad_core.compiling import compiled\n@compiled\ndef shift(x): return x + 1",
    "loop": (
        "from sdgad_core.callee import compiled, shift\n"
        "from sdgad_core.constant import SCALE\n"
        "@compiled\ndef loop(x): return SCALE * shift(x)"
    ),
}


def test_a_change_in_another_file_is_compiled_and_replaces_the_old_code(tmp_path):
    package, volume = tmp_path / "sdgad_core", tmp_path / "volume"
    package.mkdir()
    for name in "__init__", "compiling", "durable", "sources":
        shutil.copy(sources.FOLDER / f"{name}.py", package)
    for name, text in MODULES.items():
        (package / f"{name}.py").write_text(text)

    def result_and_hits():
        script = "from sdgad_core.loop import loop; print(loop(10), len(loop.stats.cache_hits))"
        variables = os.environ | {"NUMBA_CACHE_DIR": str(volume)}
        said = subprocess.check_output(
            [sys.executable, "-Bc", script], cwd=tmp_path, env=variables, text=True
        )
        return tuple(map(int, said.split()))

    assert result_and_hits() == (22, 0)
    assert result_and_hits() == (22, 1)
    (folder,) = volume.iterdir()
    for name in "gone-7.py311.nbi", "gone-7.py311.1.nbc":  # as numba itself keeps them
        (folder / name).write_text("garbage")
    (package / "constant.py").write_text("SCALE = 3")
    assert result_and_hits() == (33, 0)
    (package / "callee.py").write_text(MODULES["callee"].replace("+ 1", "+ 2"))
    assert result_and_hits() == (36, 0)
    assert len(list(folder.iterdir())) == 2


def double(x):
    return 2 * x


@pytest.fixture
def was_cached(tmp_path, monkeypatch):
    """Runs a loop as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiling, "__package__", "tests")

    def run(x=21):
        loop = compiled(double)
        assert loop(x) == 2 * x
        return bool(loop.stats.cache_hits)

    return run


def flip_a_bit(data):
    at = data.index(b"ELF") + 100 if b"ELF" in data else len(data) // 2
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-9], lambda _: b"gar\nbage", flip_a_bit]
)
def test_a_damaged_file_is_replaced(was_cached, tmp_path, damage):
    was_cached()
    (file,) = tmp_path.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [was_cached(), was_cached()] == [False, True]


def test_each_signature_keeps_its_own_code(was_cached):
    assert list(map(was_cached, [1, 1.25, 1, 1.25])) == [False, False, True, True]


def test_a_full_disk_costs_only_the_cache(was_cached, monkeypatch):
    def refuse(path, data):
        raise OSError("No space left on device")

    monkeypatch.setattr(compiling, "write_durably", refuse)
    assert [was_cached(), was_cached()] == [False, False]


def test_a_process_whose_source_was_upgraded_under_it_saves_nothing(was_cached, monkeypatch):
    monkeypatch.setattr(sources, "digest", lambda: "another")
    assert [was_cached(), was_cached()] == [False, False]


def test_a_loop_outside_the_watched_package_is_refused():
    with pytest.raises(ValueError, match="must be in sdgad_core"):
        compiled(double)
