"""The sources of the chart's values, their schema and reference, and the dashboard."""

import json
from pathlib import Path

from scripts.chart import rendering
from scripts.chart.dashboard import DASHBOARD
from scripts.chart.values import RULES, VALUES

CHART = Path(__file__).parents[2] / "helm"


def generated() -> dict[str, str]:
    return {
        "values.yaml": rendering.values_file(VALUES),
        "values.schema.json": json.dumps(rendering.schema_file(VALUES), indent=1) + "\n",
        "README.md": rendering.reference(VALUES),
        "files/dashboard.json": json.dumps(DASHBOARD, indent=1) + "\n",
        "files/rule-defaults.json": json.dumps(rendering.defaults(RULES.members), indent=1) + "\n",
    }
