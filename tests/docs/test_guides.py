"""The guides' commands, run as a reader would run them, against the output that the pages show."""

import re
import shlex
import shutil
from contextlib import closing

import click
import pytest

from sdgad_cli.main import main
from sdgad_schemas.settings.loading import GROUPS, describe
from tests.checkout import ROOT
from tests.docs.bank import Bank
from tests.docs.terminal import Terminal
from tests.docs.transcripts import Command, File, matches, steps
from tests.kafka.harness.java import require_java
from tests.kafka.harness.secured import PASSWORD, secured_kafka

GUIDES = ROOT / "docs/guides"
# Each guide goes on from the folder and the site that those before it have left.
ON_FILES = ["backtest", "inject-anomalies"]
ON_A_SITE = ["go-live", "watch-a-site", "retrain", "find-rings", "change-a-site"]
ON_THEIR_OWN = ["feed-back-fraud", "decide-payments"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]


def follow(guide, terminal, bank=None):
    for step in steps(GUIDES / f"{guide}.md"):
        if isinstance(step, File):
            (terminal.folder / step.name).write_text(step.text)
        elif not isinstance(step, Command):
            getattr(bank, step.replace("'", "").replace(" ", "_"))()
        elif step.runs:
            terminal.run(step)


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    require_java()
    with secured_kafka(tmp_path_factory.mktemp("certificates")) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def backtested(tmp_path_factory):
    """The folder of a reader who has followed the first guide."""
    folder = tmp_path_factory.mktemp("reader")
    follow("backtest", Terminal(folder, {}))
    return folder


@pytest.fixture(scope="module")
def read_up_to(kafka, backtested):
    broker, begun, done = kafka.addresses["PLAINTEXT"], [], []
    with closing(Terminal(backtested, {"kafka:9092": broker}, SDGAD_BROKERS=broker)) as terminal:
        bank = Bank(broker, terminal)

        def read_up_to(last):
            for guide in ON_A_SITE[len(done) : ON_A_SITE.index(last) + 1]:
                assert guide not in begun, f"{guide} has failed"
                begun.append(guide)
                follow(guide, terminal, bank)
                done.append(guide)

        yield read_up_to


def test_the_backtest_leaves_a_report_and_scores(backtested):
    assert {"report.html", "scores.csv"} <= {path.name for path in backtested.iterdir()}


def test_injected_anomalies_are_measured_as_shown(backtested):
    follow("inject-anomalies", Terminal(backtested, {}))


@pytest.mark.parametrize("guide", ON_A_SITE)
def test_a_guide_to_a_site_goes_as_shown(read_up_to, guide):
    read_up_to(guide)


@pytest.mark.parametrize("guide", ON_THEIR_OWN)
def test_a_guide_with_a_site_of_its_own_goes_as_shown(kafka, tmp_path, guide):
    broker = kafka.addresses["PLAINTEXT"]
    with closing(Terminal(tmp_path, {"kafka:9092": broker}, SDGAD_BROKERS=broker)) as terminal:
        follow(guide, terminal, Bank(broker, terminal))


def test_a_secured_kafka_is_reached_as_shown(kafka, tmp_path):
    for name in ("ca.crt", "client.crt", "client.key"):
        shutil.copy(kafka.certificates / name, tmp_path)
    (tmp_path / "password").write_text(PASSWORD)
    stand_ins = {
        "kafka:9093": kafka.addresses["SASL"],
        "kafka:9094": kafka.addresses["MUTUAL"],
        "/etc/kafka": tmp_path,
        "fraud-team": "root",
    }
    variables = {"SDGAD_BROKERS": kafka.addresses["SASL"], "SDGAD_PREFIX": "secured"}
    follow("connect-kafka", Terminal(tmp_path, stand_ins, **variables))


def test_no_guide_has_a_command_that_is_neither_run_nor_marked():
    commands = {page.stem: list(steps(page)) for page in GUIDES.glob("*.md")}
    to_run = {name for name in commands if any(getattr(c, "runs", 0) for c in commands[name])}
    assert to_run == {*ON_FILES, *ON_A_SITE, *ON_THEIR_OWN, "connect-kafka"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_flag_and_variable_exists(page):
    variables = {setting.variable for group in GROUPS for setting in describe(group)}
    assert set(re.findall(r"\bSDGAD_[A-Z_]+", page.read_text())) <= variables
    for line in (step.line for step in steps(page) if isinstance(step, Command)):
        # After these, `sdgad` is the command. After `helm install`, it names a release.
        before = r"^|-- |taskset -c \d+ |compose run .*?"
        for arguments in re.findall(rf"(?:{before})\bsdgad ([^|&>#]+)", line):
            command, words = main, shlex.split(arguments)
            while isinstance(command, click.Group) and words and not words[0].startswith("-"):
                command = command.commands[words.pop(0)]
            flags = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize(
    ("shown", "alike"),
    [
        ("Wrote model 3f9c1a7be204.\nAP 7.5%\nDone\n", True),
        ("Wrote ...\n...\nDone\n", True),
        ("Wrote model 3f9c1a7be204.\nDone\n", False),
        ("Saved model 3f9c1a7be204.\n...\n", False),
        ("...\nAP 7.5%\n", False),
    ],
)
def test_numbers_may_differ_and_words_may_not(shown, alike):
    assert matches(shown, "Wrote model ab01cd23ef45.\n  AP   81.25%\n\nDone\n") == alike
