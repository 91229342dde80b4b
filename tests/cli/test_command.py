import json
import os

from sdgad_cli.output.alert_table import AlertTable
from sdgad_schemas.messages.events import Alert
from sdgad_schemas.messages.json_schema import json_schemas
from sdgad_schemas.settings.sources import GROUPS, describe
from tests.checkout import ROOT
from tests.kafka.harness.site import sdgad

DOCS = ROOT / "docs"


def test_help_loads_nothing_heavy():
    shown = sdgad("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"torch", "numpy", "faust", "duckdb", "confluent_kafka"})


def test_the_published_schemas_are_those_of_the_messages():
    published = {path.stem: json.loads(path.read_text()) for path in DOCS.glob("schemas/*.json")}
    assert published == json.loads(json.dumps(json_schemas()))


def test_every_setting_is_documented():
    pages = "settings", "security", "topic-formats"
    page = "".join((DOCS / f"reference/{name}.md").read_text() for name in pages)
    settings = [setting for group in GROUPS for setting in describe(group)]
    assert [setting.flag for setting in settings if f"`{setting.flag}`" not in page] == []


def test_the_alert_table_shows_control_characters_as_text(capsys):
    alert = Alert(
        id="1\n2",
        score=0.5,
        flagged=True,
        late=True,
        model="m",
        src="\x1b[2J",
        dst="Café",
        time="2024-01-02T03:04:05Z",
        threshold=0.5,
        features={"amount": 1.5, "fee": None},
        passthrough={},
        reasons=[],
        schema_version=1,
    )
    AlertTable().show(alert)
    _, row = capsys.readouterr().out.splitlines()
    assert row.split()[2:] == ["1\\n2", "\\x1b[2J", "Café", "0.5000", "amount=1.5", "(late)"]
