"""How the trainer and the ring service stop."""

import signal
import sys


def exit_on_signal() -> None:
    """For a service that reads again whatever was not yet durable."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
