"""Writes the chart's generated files: `python -m scripts.chart`."""

from scripts.chart import CHART, generated

for name, text in generated().items():
    (CHART / name).write_text(text)
