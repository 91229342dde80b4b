import csv
from types import SimpleNamespace

import pytest

from sdgad_io.files.messages import read_messages
from sdgad_schemas.settings.mapping import InputMapping
from tests.cli import terminals
from tests.kafka.harness.java import require_java
from tests.kafka.harness.site import Site, apache_kafka, backtest, sdgad


@pytest.fixture(scope="session")
def broker():
    require_java()
    # In a short life, Java's optimising compiler takes more CPU from the tests than it saves.
    with apache_kafka(JDK_JAVA_OPTIONS="-XX:TieredStopAtLevel=1") as address:
        yield address


@pytest.fixture
def site(broker, tmp_path):
    with Site(broker, tmp_path) as site:
        yield site


@pytest.fixture(scope="session")
def payments(broker, tmp_path_factory):
    """Simulated payments, a model trained on others, and what `sdgad score` makes of them."""
    folder = tmp_path_factory.mktemp("payments")
    history, file, model = folder / "history.csv", folder / "payments.csv", folder / "model"
    sdgad("simulate", "--out", history, "--events", 8000, "--seed", 1)
    sdgad("train", history, "--numeric", "amount", "--categorical", "category", "--out", model)
    sdgad("simulate", "--out", file, "--events", 20_000, "--seed", 2)
    expected = backtest(file, model, folder / "scores.csv")
    assert 20 < sum(flagged for _, flagged in expected.values()) < 5000
    records = [record for chunk in read_messages(file, InputMapping()) for _, record in chunk]
    known = {row["category"] for row in csv.DictReader(history.read_text().splitlines())}
    return SimpleNamespace(
        file=file, model=model, records=records, expected=expected, categories=known
    )


@pytest.fixture(scope="session")
def compromised(tmp_path_factory):
    """Payments whose fraud only reports can find, a model that reads those, and its scores."""
    folder = tmp_path_factory.mktemp("compromised")
    file, model = folder / "payments.csv", folder / "model"
    (events := terminals.simulated()).to_csv(file, index=False)
    sdgad("train", file, "--out", model, *terminals.FLAGS.split())
    expected = backtest(file, model, folder / "scores.csv")
    return SimpleNamespace(events=events, file=file, model=model, expected=expected)
