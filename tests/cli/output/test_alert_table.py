from msgspec.structs import replace

from sdgad_cli.output.alert_table import AlertTable
from sdgad_schemas.messages.alerts import Alert

ALERT = Alert(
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


def test_the_alert_table_shows_control_characters_as_text(capsys):
    AlertTable().show(ALERT)
    _, row = capsys.readouterr().out.splitlines()
    assert row.split()[2:] == ["1\\n2", "\\x1b[2J", "Café", "0.5000", "amount=1.5", "(late)"]


def test_the_alert_table_shows_entities_and_keeps_its_columns_without_a_payee(capsys):
    AlertTable().show(replace(ALERT, dst=None, entities={"device": "4f2a", "ip": None}))
    _, row = capsys.readouterr().out.splitlines()
    assert row.split()[4:] == ["-", "0.5000", "device=4f2a", "amount=1.5", "(late)"]


def test_under_a_policy_the_alert_table_shows_the_decision_and_its_rule(capsys):
    table = AlertTable()
    table.show(replace(ALERT, policy="p", decision="decline", rule="burst\x1b", served=True))
    table.show(replace(ALERT, policy="p"))
    _, declined, flagged = capsys.readouterr().out.splitlines()
    assert 'DECLINE by "burst\\x1b" (served) amount=1.5' in declined
    assert flagged.split()[6:8] == ["REVIEW", "amount=1.5"]
