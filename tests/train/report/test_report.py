"""The report, read back as a browser would parse it."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from sdgad_core.bundle.manifest import Manifest
from sdgad_core.events.layout import DAY, SECOND, Layout
from sdgad_core.model.architecture import Architecture
from sdgad_schemas.errors import UserError
from sdgad_schemas.messages.alerts import Reason
from sdgad_train.evaluation.evaluate import ReportData, TopAlert
from sdgad_train.evaluation.metrics import measure
from sdgad_train.evaluation.thresholds import Curve
from sdgad_train.report import write_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

START = 19_723 * DAY  # 2024-01-01


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.texts = source, [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def after(self, text, count=1):
        place = self.texts.index(text) + 1
        return self.texts[place : place + count]

    def marks(self, css):
        return [attributes for _, attributes in self.tags if attributes.get("class") == css]


def scored(size, seed):
    random = np.random.default_rng(seed)
    labels = (random.random(size) < 0.05).astype(np.float32)
    return random.beta(1 + 5 * labels, 6 - 4 * labels), labels


def alert(text="t1"):
    facts = dict.fromkeys(("value", "usual", "count", "out_of"))
    reason = Reason(kind="number", field=text, score_drop=0.5, text=f"{text} is odd", **facts)
    return TopAlert(text, text, text, {text: text}, START, 0.99, 1.0, [reason])


def data_of(size=5000):
    manifest = Manifest(
        layout=Layout((), (), 8),
        architecture=Architecture(),
        mapping={},
        threshold=0.6,
        split=(0.7, 0.15, 0.15),
        seed=0,
        tuned_on="validation",
        metrics={},
        weights_checksum="0",
        curve=Curve.of(*scored(5000, seed=1), np.ones(5000)).compact().to_dict(),
    )
    scores, labels = scored(size, seed=0)
    times = START + np.arange(size) * (10 * DAY // size)
    return ReportData(
        manifest=manifest,
        times=times,
        payers=np.arange(size),
        scores=scores,
        labels=labels,
        alerts=[alert()],
    )


DATA = data_of()


@pytest.fixture
def render(tmp_path):
    def page(data=DATA, **changes):
        write_report(tmp_path / "report.html", replace(data, **changes))
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return page


def test_the_headlines_are_the_figures_of_evaluate(render):
    labels = np.where(np.arange(5000) % 3, DATA.labels, np.nan)
    page, found = render(labels=labels), measure(DATA.scores, labels, 0.6)
    assert page.after("Alerts") == [str(found.alerts)]
    assert page.after("Precision") == [f"{found.precision:.1%}"]
    assert page.after("Recall") == [f"{found.recall:.1%}"]
    assert page.after("F1") == [f"{found.f1:.3f}"]
    assert page.after("Average precision") == [f"{found.ap:.3f}"]
    assert page.after("AUROC") == [f"{found.auroc:.3f}"]
    assert "1,667 have no label" in page.source


def test_the_top_payers_headline_stands_beside_the_best(render):
    by_day = DATA.labels.reshape(10, 500)
    top = np.take_along_axis(by_day, np.argsort(-DATA.scores.reshape(10, 500))[:, :100], 1)
    shown = [f"{top.mean():.1%}", f"{by_day.sum() / 1000:.1%} at best"]
    assert render().after("Daily top 100", 2) == shown


def test_the_figures_without_reports_are_the_headlines_of_those_scores(render):
    weaker = (DATA.scores + scored(5000, seed=2)[0]) / 1.6
    page = render(reports=1234, scores_without_reports=weaker)
    heads = "Alerts", "Precision", "Recall", "F1", "Average precision", "AUROC"
    for row, alone in ("With reports", render()), ("Without reports", render(scores=weaker)):
        headlines = [alone.after(head)[0] for head in (*heads, "Daily top 100")]
        assert page.after(row, 7) == headlines
    assert "1,234" in page.source
    (curve,), (alone,) = page.marks("area unreported"), alone.marks("area precision")
    assert curve["points"] == alone["points"]
    assert not re.search("reports", " ".join(render().texts))


def test_an_alert_may_lack_its_payee_and_its_entities(render):
    full = alert()._replace(id="full", entities={"card": "4242", "device": "77"})
    page = render(alerts=[full, alert()._replace(id="cash", dst="", entities={})])
    assert "".join(page.after("full", 8)) == "t1t1card …4242device …77"
    assert page.after("cash", 4) == ["t1", "–", "–", "t1 is odd"]
    assert "Entities" not in render(alerts=[alert()._replace(entities={})]).texts


def test_thresholds_are_chosen_on_validation_events_and_measured_on_test_events(render):
    highest = np.sort(scored(5000, seed=1)[0])[::-1]
    threshold = highest[49:51].mean()
    found = measure(DATA.scores, DATA.labels, threshold)
    page = render()
    assert page.after("Alert rate 1%", 2) == [f"{threshold:.4f}", str(found.alerts)]
    assert page.after("Alert rate 1%", 7)[-2:] == [f"{found.recall:.1%}", f"{found.f1:.3f}"]
    assert page.after("Set by value", 2) == ["in use", "0.6000"]


def test_the_operating_point_lies_on_the_curve(render):
    page = render()
    (curve,), (point,) = page.marks("area precision"), page.marks("point")
    corners = np.array([pair.split(",") for pair in curve["points"].split()], float)
    distances = np.hypot(*(corners - [float(point["cx"]), float(point["cy"])]).T)
    assert distances.min() < 1


def test_the_bars_count_every_alert_on_its_day(render):
    bars = re.findall(r"<title>2024-01-(\d\d)[^<]*: (\d+) (anomalous|normal)<", render().source)
    found = np.zeros((10, 2), int)
    for day, count, label in bars:
        found[int(day) - 1, int(label == "anomalous")] += int(count)
    flagged = (DATA.scores >= 0.6)[:, None] & (DATA.labels[:, None] == [0, 1])
    np.testing.assert_array_equal(found, flagged.reshape(10, 500, 2).sum(1))


def test_users_text_stays_text_and_the_page_needs_nothing_else(render):
    text = """</td></title><script>alert("é")</script><img src='x' onerror=y>&amp;<!--"""
    page = render(name=text, alerts=[alert(text)])
    assert page.tags == render(name="plain").tags
    assert (page.texts.count(text), page.texts.count(f"{text} is odd")) == (6, 1)
    assert {tag for tag, _ in page.tags}.isdisjoint({"script", "link", "img"})
    assert not re.search(r"://|url\(|@import", page.source)


def test_control_characters_and_undecodable_file_names_are_spelled_out(render):
    page = render(name="caf\udce9.csv", alerts=[alert("a\0\u202eb")])
    assert {"caf\\udce9.csv", "a\\x00\\u202eb"} <= set(page.texts)


def test_its_size_does_not_grow_with_the_events(render):
    assert len(render(data_of(300_000)).source) < 60_000


ONE = {name: getattr(DATA, name)[:1] for name in ("times", "payers", "scores", "labels")}


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({"scores": DATA.scores / 2, "alerts": []}, "No event reaches the threshold"),
        ({"scores": np.ones(5000)}, "100.0% of events"),
        ({"scores": np.zeros(5000), "alerts": []}, "0.0% of events"),
        ({"times": np.full(5000, START)}, "5,000 events at 2024-01-01 00:00 UTC"),
        ({"times": np.linspace(-8.5e15, 8.8e15, 5000).astype(int)}, "Alerts per 50 years"),
        ({"times": START + np.arange(5000) // 1000 * DAY}, "Alerts per day"),
        ({"times": START + np.arange(5000) * SECOND // 1000}, "Alerts per second"),
        ({"labels": np.full(5000, np.nan)}, "No event is labelled anomalous"),
        ({"labels": np.zeros(5000)}, "The curve needs both"),
        ({"labels": np.where(DATA.labels, 1, np.nan)}, "The curve needs both"),
        ({"alerts": [alert()._replace(reasons=[], label=np.nan)]}, "No single thing stands out"),
        ({"manifest": replace(DATA.manifest, curve={})}, "Set by value"),
        ({"reports": 0}, "no fraud is reported before the last event"),
        (
            {"reports": 1, "scores_without_reports": np.zeros(5000), "labels": np.zeros(5000)},
            "Without reports",
        ),
        (ONE, "1 event at"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_odd_trials_render_soundly(render, changes, shown):
    page = render(**changes)
    assert shown in page.source
    assert not re.search(r"\b(nan|inf|None)\b", page.source)
    assert [tag for tag, _ in page.tags].count("svg") == 4


def test_anomalies_alone_give_no_precision(render):
    assert render(labels=np.where(DATA.labels, 1, np.nan)).after("Precision") == ["–"]


def test_a_path_that_cannot_be_written_is_one_message(tmp_path):
    with pytest.raises(UserError, match=r"Cannot write .*report\.html: No such file"):
        write_report(tmp_path / "missing" / "report.html", DATA)
