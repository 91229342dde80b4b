"""The report's tables: what the model is compared with, its thresholds, and the top alerts."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from sdgad_core.bundle.manifest import Manifest
from sdgad_io.values.parsing import moment
from sdgad_train.evaluation.baseline import BaselineComparison
from sdgad_train.evaluation.evaluate import TOP_ALERTS, ReportData, TopAlert
from sdgad_train.evaluation.payer_precision import TOP_PAYERS
from sdgad_train.evaluation.precision_recall import AlertCounts
from sdgad_train.evaluation.thresholds import Curve
from sdgad_train.report.markup import decimal, percent, section, table, tag, users

PAYER_PRECISION = f"Daily top {TOP_PAYERS}"

_RANKING = ["Average precision", "AUROC", PAYER_PRECISION]
_ALERT_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
_PRECISIONS = (0.5, 0.9)


def comparisons(data: ReportData) -> Iterator[Element]:
    if data.without_reports:
        yield _reports(data, data.without_reports)
    if data.comparison:
        yield _baseline(data.comparison)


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
    return section("Thresholds", note, table(heads, rows, "figures"))


def top_alerts(data: ReportData) -> Element:
    alerts = sorted(data.alerts, key=lambda alert: -alert.score)[:TOP_ALERTS]
    if not (total := data.counts.alerts):
        return section("Top alerts", "No event reaches the threshold.")
    heads = ["Score", "Label", "Time (UTC)", "Event", "From", "To"]
    with_entities = any(alert.entities for alert in alerts)
    heads += ["Entities", "Reasons"] if with_entities else ["Reasons"]
    rows = (_alert(alert, with_entities) for alert in alerts)
    note = f"The highest {len(alerts)} of {total:,}, each with its strongest reason first."
    return section("Top alerts", note, table(heads, rows, "alerts"))


def _reports(reported: ReportData, unreported: ReportData) -> Element:
    rows = []
    for name, data in ("With reports", reported), ("Without reports", unreported):
        counts = data.counts
        cells = f"{counts.alerts:,}", percent(counts.precision), percent(counts.recall)
        ranking = _ranking(*data.ranking, data.payer_precision)
        rows.append(_row(name, *cells, decimal(counts.f1), *ranking))
    heads = ["", "Alerts", "Precision", "Recall", "F1", *_RANKING]
    note = (
        f"Frauds reported before the last event: {reported.reports:,}. "
        "The model and its threshold are the same."
    )
    return section("With and without reports", note, table(heads, rows, "figures"))


def _baseline(found: BaselineComparison) -> Element:
    ours = _ranking(found.model_auroc, found.model_ap, found.model_payer_precision_at_100)
    theirs = _ranking(found.auroc, found.ap, found.payer_precision_at_100)
    rows = _row("Model", *ours), _row(users(found.field), *theirs)
    note = f"On the {found.events:,} events that both have scored."
    return section("Beside the baseline", note, table(["", *_RANKING], rows, "figures"))


def _ranking(auroc: float, ap: float, payer_precision: float) -> list[str]:
    return [decimal(ap), decimal(auroc), percent(payer_precision)]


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


def _alert(alert: TopAlert, with_entities: bool) -> Element:
    label = {1.0: "anomalous", 0.0: "normal"}.get(float(alert.label), "unlabelled")
    reasons = [tag("li", users(reason.text)) for reason in alert.reasons]
    names = [users(text) if text else "–" for text in (alert.id, alert.src, alert.dst)]
    entities = [tag("div", users(name), " …", users(end)) for name, end in alert.entities.items()]
    return tag(
        "tr",
        tag("td", decimal(alert.score, 4)),
        tag("td", tag("span", label.capitalize(), css=f"key {label}")),
        tag("td", f"{moment(alert.time):%Y-%m-%d %H:%M:%S}"),
        *(tag("td", name, css="name") for name in names),
        *([tag("td", *entities or "–")] if with_entities else []),
        tag("td", tag("ol", *reasons) if reasons else "No single thing stands out.", css="why"),
    )


def _row(*cells: Element | str) -> Element:
    return tag("tr", *(tag("td", cell) for cell in cells))
