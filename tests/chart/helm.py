"""Runs Helm on the chart."""

import json
import subprocess

import yaml

from scripts.chart import CHART

EXAMPLES = {path.stem: path for path in sorted((CHART / "examples").iterdir())}
EVERYTHING = {
    "monitoring": {part: {"enabled": True} for part in ("podMonitor", "rules", "dashboard")},
    "networkPolicy": {"enabled": True},
}
SERVE = {"serve": {"enabled": True, "secrets": {"token": {"name": "serve-token", "key": "token"}}}}


def run(*command, stdin=None, check=True):
    done = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=300
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def helm(*arguments, example=None, values=None, check=True):
    files = ["--values", EXAMPLES[example]] if example else []
    files += ["--values", "-"] if values else []
    return run("helm", *arguments, *files, stdin=json.dumps(values), check=check)


def render(example=None, values=None, release="fraud"):
    """The objects, by kind and by what follows the release's name."""
    text = helm("template", release, CHART, "-n", "risk", example=example, values=values).stdout
    return {
        (found["kind"], found["metadata"]["name"].partition("-sdgad")[2].lstrip("-")): found
        for found in yaml.safe_load_all(text)
        if found
    }


def pods_of(objects):
    """Each component's pod, or the template of its pods."""
    kinds = {"Pod", "Job", "Deployment", "StatefulSet"}
    return {
        name: found["spec"].get("template", found)
        for (kind, name), found in objects.items()
        if kind in kinds
    }
