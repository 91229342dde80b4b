"""Lays out the page, and writes it."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from sdgad_io.files import write_page
from sdgad_io.values.parsing import iso_time
from sdgad_train.evaluation.metrics import ranking_quality
from sdgad_train.evaluation.report_data import ReportData
from sdgad_train.report import separation, tables
from sdgad_train.report.markup import decimal, document, percent, tag, users
from sdgad_train.report.operating_point import OperatingPoint
from sdgad_train.report.timeline import Timeline


def write_report(path: Path, trial: ReportData) -> None:
    write_page(document(f"Evaluation of model {trial.manifest.version}", _parts(trial)), path)


def _parts(trial: ReportData) -> list[Element]:
    outcome = OperatingPoint.at(trial.manifest.threshold, trial)
    timeline = Timeline(trial, outcome.threshold)
    charts = tag(
        "div",
        separation.precision_recall(trial, outcome),
        separation.distributions(trial, outcome),
        timeline.alerts(),
        timeline.quality(),
        css="charts",
    )
    sections = tables.thresholds(trial), tables.top_alerts(trial, outcome)
    return [_heading(trial), _headlines(trial, outcome), charts, *sections]


def _heading(trial: ReportData) -> Element:
    manifest, events = trial.manifest, len(trial.scores)
    first, last = (
        iso_time(int(time))[:16].replace("T", " ")
        for time in (trial.times.min(), trial.times.max())
    )
    span = f"at {first}" if first == last else f"from {first} to {last}"
    lines = [
        f"Model {manifest.version} ({manifest.architecture.encoder} encoder) on the test part: "
        f"{events:,} event{'s' * (events > 1)} {span} UTC, "
        f"with {trial.anomalies:,} labelled anomalous."
    ]
    if unlabelled := events - trial.anomalies - trial.normals:
        lines.append(f"{unlabelled:,} have no label, and count only toward alerts and alert rates.")
    if trial.declined:
        lines.append(
            "The figures are of the payments that were let through: no label tells which of the "
            f"file's {trial.declined:,} declined ones were fraud."
        )
    title = ["Evaluation on ", users(trial.name)] if trial.name else ["Evaluation"]
    return tag("header", tag("h1", *title), tag("p", " ".join(lines)))


def _headlines(trial: ReportData, outcome: OperatingPoint) -> Element:
    auroc = ap = None
    if trial.has_both_classes:
        known = ~np.isnan(trial.labels)
        auroc, ap = ranking_quality(trial.scores[known], trial.labels[known], np.ones(known.sum()))
    figures = (
        ("Alerts", f"{outcome.alerts:,}", f"{percent(outcome.alert_rate)} of events"),
        (
            "Precision",
            percent(outcome.precision),
            f"{outcome.caught:,} of {outcome.judged:,} right",
        ),
        ("Recall", percent(outcome.recall), f"{outcome.caught:,} of {trial.anomalies:,} caught"),
        ("F1", decimal(outcome.f1), f"at threshold {outcome.threshold:.4f}"),
        ("Average precision", decimal(ap), "over all thresholds"),
        ("AUROC", decimal(auroc), "0.5 is chance"),
    )
    tiles = (
        tag("div", tag("dt", name), tag("dd", value), tag("dd", note, css="note"))
        for name, value, note in figures
    )
    return tag("dl", *tiles)
