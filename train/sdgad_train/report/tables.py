"""The table of thresholds, and that of the top alerts."""

from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

from sdgad_core.bundle.manifest import Manifest
from sdgad_io.values.parsing import moment
from sdgad_train.evaluation.evaluate import TOP_ALERTS, ReportData, TopAlert
from sdgad_train.evaluation.precision_recall import AlertCounts
from sdgad_train.evaluation.thresholds import Curve
from sdgad_train.report.markup import decimal, percent, tag, users

_ALERT_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
_PRECISIONS = (0.5, 0.9)


def thresholds(data: ReportData) -> Element:
    """Each is chosen as training would choose it, so the test events only judge it."""
    manifest = data.manifest
    current = _rule(manifest.threshold_rule, manifest.threshold_target)
    rules = dict(_choices(manifest)) | {current: manifest.threshold}
    rows = []
    for rule, threshold in sorted(rules.items(), key=lambda item: -item[1]):
        found = AlertCounts.at(threshold, data.scores, data.labels)
        cells = [
            decimal(threshold, 4),
            f"{found.alerts:,}",
            percent(found.alert_rate),
            f"{found.caught:,}" if found.positives else "–",
            percent(found.precision),
            percent(found.recall),
            decimal(found.f1),
        ]
        chip = [tag("span", "in use", css="chip")] if rule == current else []
        row = tag("td", rule, *chip), *(tag("td", cell) for cell in cells)
        rows.append(tag("tr", *row, css="current" if chip else ""))
    heads = ["Rule", "Threshold", "Alerts", "Alert rate", "Caught", "Precision", "Recall", "F1"]
    note = f"Chosen on the {manifest.tuned_on} part, and measured on the test part."
    return _section("Thresholds", note, _table(heads, rows, "figures"))


def top_alerts(data: ReportData) -> Element:
    alerts = sorted(data.alerts, key=lambda alert: -alert.score)[:TOP_ALERTS]
    if not (total := data.counts.alerts):
        return _section("Top alerts", "No event reaches the threshold.")
    heads = ["Score", "Label", "Time (UTC)", "Event", "From", "To", "Reasons"]
    note = f"The highest {len(alerts)} of {total:,}, each with its strongest reason first."
    return _section("Top alerts", note, _table(heads, map(_alert, alerts), "alerts"))


def _choices(manifest: Manifest) -> Iterator[tuple[str, float]]:
    if not manifest.curve:
        return
    curve = Curve.from_dict(manifest.curve)
    cuts: dict[str, int | None] = {
        _rule("alert_rate", rate): curve.within(rate) for rate in _ALERT_RATES
    }
    if curve.has_both_classes:
        cuts[_rule("best_f1", None)] = curve.best_f1()
        cuts |= {_rule("precision", wanted): curve.reaching(wanted) for wanted in _PRECISIONS}
    yield from ((rule, float(curve.thresholds[cut])) for rule, cut in cuts.items() if cut)


def _rule(rule: str, target: float | None) -> str:
    share = f"{100 * (target or 0):g}%"
    return {
        "alert_rate": f"Alert rate {share}",
        "precision": f"Precision {share}",
        "best_f1": "Best F1",
        "near_best_f1": "Near the best F1",
    }.get(rule, "Set by value")


def _alert(alert: TopAlert) -> Element:
    label = {1.0: "anomalous", 0.0: "normal"}.get(float(alert.label), "unlabelled")
    reasons = [tag("li", users(reason.text)) for reason in alert.reasons]
    return tag(
        "tr",
        tag("td", decimal(alert.score, 4)),
        tag("td", tag("span", label.capitalize(), css=f"key {label}")),
        tag("td", f"{moment(alert.time):%Y-%m-%d %H:%M:%S}"),
        *(tag("td", users(text), css="name") for text in (alert.id, alert.src, alert.dst)),
        tag("td", tag("ol", *reasons) if reasons else "No single thing stands out.", css="why"),
    )


def _table(heads: Sequence[str], rows: Iterable[Element], css: str) -> Element:
    head = tag("thead", tag("tr", *(tag("th", text, scope="col") for text in heads)))
    return tag("div", tag("table", head, tag("tbody", *rows), css=css), css="scroll")


def _section(title: str, note: str, *content: Element) -> Element:
    return tag("section", tag("header", tag("h2", title), tag("p", note)), *content)
