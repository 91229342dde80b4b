"""Progress bars on standard error. Anywhere but on a terminal, nothing is drawn."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sdgad_io.progress import Advance, Progress, silent


@contextmanager
def progress_bars() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return

    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        transient=True,
    )

    def start(description: str, total: int | None) -> Advance:
        # Work is sequential, so a task of unknown length ends when the next one starts.
        for task in bars.tasks:
            if task.total is None:
                bars.update(task.id, total=int(task.completed))
        return functools.partial(bars.advance, bars.add_task(description, total=total))

    with bars:
        yield start
