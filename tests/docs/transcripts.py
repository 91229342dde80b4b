"""The commands on a page, and whether an output is the one that the page shows.

A `console` block has commands after `$ `, each followed by its output, in which `...` stands for
any text or any lines. An `sh` block has commands alone. Comments, which readers do not see, say:

    <!-- not run: WHY -->      the next block needs what a test lacks
    <!-- until Ctrl-C -->      the next block's command does not end by itself
    <!-- meanwhile: STEP -->   what happens here outside the reader's terminal
    <!-- file: NAME -->        the reader saves the next block under this name
"""

import re
import textwrap
from dataclasses import dataclass

_PARTS = re.compile(
    r"<!-- meanwhile: (?P<step>[^\n]+?) -->"
    r"|<!-- file: (?P<file>\S+) -->\n```\w+\n(?P<text>.*?)^```"
    r"|(?:<!-- (?P<mark>not run|until Ctrl-C)[^\n]*-->\s*?)?"
    r"^ *```(?P<language>sh|console)\n(?P<block>.*?)^ *```",
    re.M | re.S,
)
# Another CPU trains a slightly other model. So these may differ: versions, numbers, ids and times,
# the trainer's findings, and the category and the reasons of whichever payment raises an alert.
_FREE = {
    r"\b[0-9a-f]{12,16}\b|~?\d[\d,.]*(e-\d+)?": "0",
    r"(was rejected|is live): .*|: precision .*": "FINDING",
    r"(previous|stored|live)(?= +0-0-0 0:0)|(rejected|promoted)(?= +0)": "FINDING",
    r"category=\w+": "category=",
    r"(^ +- .*\n)+": "- REASONS\n",
    r" +": " ",
    r"^ | $": "",
}


@dataclass(frozen=True)
class Command:
    line: str
    shown: str | None = None
    runs: bool = True
    ends: bool = True


@dataclass(frozen=True)
class File:
    name: str
    text: str


def steps(page):
    """In the page's order: each command and file, and as text each step that happens meanwhile."""
    for part in _PARTS.finditer(page.read_text()):
        if part["step"]:
            yield part["step"]
            continue
        if part["file"]:
            yield File(part["file"], part["text"])
            continue
        block = re.sub(r"\\\n\s*", "", textwrap.dedent(part["block"]))
        marks = {"runs": part["mark"] != "not run", "ends": part["mark"] != "until Ctrl-C"}
        if part["language"] == "sh":
            yield from (Command(line, **marks) for line in block.splitlines() if line)
            continue
        for transcript in re.split(r"^\$ ", block, flags=re.M)[1:]:
            line, _, shown = transcript.partition("\n")
            yield Command(line, shown, **marks)


def matches(shown, output):
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in _plain(shown.replace("...", "\0")).replace("\0", "...").splitlines()
    )
    return re.fullmatch(pattern, _plain(output)) is not None


def _plain(text):
    for free, stand_in in _FREE.items():
        text = re.sub(free, stand_in, text, flags=re.M)
    return "".join(f"{line}\n" for line in text.splitlines() if line)
