"""The docs say what the code does of messages and settings."""

import json

from sdgad_schemas.messages.json_schema import json_schemas
from sdgad_schemas.settings.loading import GROUPS, describe
from tests.checkout import ROOT

DOCS = ROOT / "docs"


def test_the_published_schemas_are_those_of_the_messages():
    published = {path.stem: json.loads(path.read_text()) for path in DOCS.glob("schemas/*.json")}
    assert published == json.loads(json.dumps(json_schemas()))


def test_every_setting_is_documented():
    pages = "settings", "security", "topic-formats"
    page = "".join((DOCS / f"reference/{name}.md").read_text() for name in pages)
    settings = [setting for group in GROUPS for setting in describe(group)]
    assert [setting.flag for setting in settings if f"`{setting.flag}`" not in page] == []
