"""Lays out the page, and writes it."""

from pathlib import Path
from xml.etree.ElementTree import Element

from sdgad_io.files.writing import write_html
from sdgad_io.values.parsing import moment
from sdgad_train.evaluation.evaluate import NO_REPORTS, ReportData
from sdgad_train.evaluation.payer_precision import TOP_PAYERS
from sdgad_train.report import policy, tables
from sdgad_train.report.charts import charts
from sdgad_train.report.markup import decimal, document, percent, tag, users


def write_report(path: Path, data: ReportData) -> None:
    parts = [
        _heading(data),
        _headlines(data),
        *(policy.sections(data.policy) if data.policy else ()),
        *tables.comparisons(data),
        tag("div", *charts(data), css="charts"),
        tables.thresholds(data),
        tables.top_alerts(data),
    ]
    write_html(document(f"Evaluation of model {data.manifest.version}", parts), path)


def _heading(data: ReportData) -> Element:
    manifest, events = data.manifest, len(data.scores)
    first, last = (f"{moment(int(t)):%Y-%m-%d %H:%M}" for t in (data.times.min(), data.times.max()))
    span = f"at {first}" if first == last else f"from {first} to {last}"
    lines = [
        f"Model {manifest.version} ({manifest.architecture.encoder} encoder) on the test part: "
        f"{events:,} event{'s' * (events > 1)} {span} UTC, "
        f"with {data.counts.positives:,} labelled anomalous.",
        f"{tables.PAYER_PRECISION} is the precision among each day's {TOP_PAYERS} riskiest payers.",
    ]
    if unlabelled := events - data.counts.labelled:
        lines.append(
            f"{unlabelled:,} have no label: they count as honest in that figure, and otherwise "
            "only toward alerts and alert rates."
        )
    if data.reports is not None:
        lines.append("The figures are with reports, unless marked." if data.reports else NO_REPORTS)
    if data.declined:
        lines.append(
            "The figures are of the payments that were let through: no label tells which of the "
            f"file's {data.declined:,} declined ones were fraud."
        )
    title = ["Evaluation on ", users(data.name)] if data.name else ["Evaluation"]
    return tag("header", tag("h1", *title), tag("p", " ".join(lines)))


def _headlines(data: ReportData) -> Element:
    counts, (auroc, ap), best = data.counts, data.ranking, data.payer_days.best_precision()
    figures = (
        ("Alerts", f"{counts.alerts:,}", f"{percent(counts.alert_rate)} of events"),
        ("Precision", percent(counts.precision), f"{counts.caught:,} of {counts.judged:,} right"),
        ("Recall", percent(counts.recall), f"{counts.caught:,} of {counts.positives:,} caught"),
        ("F1", decimal(counts.f1), f"threshold {data.manifest.threshold:.4f}"),
        ("Average precision", decimal(ap), "over all thresholds"),
        ("AUROC", decimal(auroc), "0.5 is chance"),
        (tables.PAYER_PRECISION, percent(data.payer_precision), f"{percent(best)} at best"),
    )
    tiles = (
        tag("div", tag("dt", name), tag("dd", value), tag("dd", note, css="note"))
        for name, value, note in figures
    )
    return tag("dl", *tiles)
