import os

from sdgad_cli.main import main
from tests.checkout import ROOT
from tests.kafka.harness.site import sdgad


def test_help_loads_nothing_heavy():
    shown = sdgad("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"torch", "numpy", "faust", "duckdb", "confluent_kafka"})


def test_every_module_of_the_commands_folder_is_a_command():
    modules = (ROOT / "sdgad_cli/commands").glob("[!_]*.py")
    assert set(main.commands) == {module.stem.replace("_", "-") for module in modules}
