"""A worker's work beside its roles."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(
    name: str, work: Callable[[], None], pause: float, at_once: bool = False
) -> Iterator[None]:
    """Runs `work` after each pause, on a thread that is not waited for: a broker can keep it."""
    over = threading.Event()

    def repeat() -> None:
        if at_once:
            work()
        while not over.wait(pause):
            work()

    threading.Thread(target=repeat, name=name, daemon=True).start()
    try:
        yield
    finally:
        over.set()
