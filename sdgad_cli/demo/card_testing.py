"""A stolen card is tried with small amounts, and a rule stops it."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from shlex import quote

import msgspec

from sdgad_cli.demo.serving import ROUTE, Server
from sdgad_schemas.messages.decisions import Answer

POLICY = """\
[windows.tries]
by = "src"
over = "10min"

[[rules]]
name = "card testing"
when = "tries >= 5 AND amount < 5"
then = "decline"
"""

_ATTEMPTS, _APART = 60, 3  # seconds
_START = datetime(2024, 3, 1, 9, tzinfo=UTC)  # after the simulated payments


def attack(server: Server) -> Iterator[str]:
    """What became of the attempts, and the first that was declined in full."""
    payments = list(map(_payment, range(1, _ATTEMPTS + 1)))
    bodies = list(map(server.decide, payments))
    decisions = [msgspec.json.decode(body, type=Answer).decision for body in bodies]
    yield POLICY
    yield f"{_ATTEMPTS} attempts of $1, {_APART} s apart:"
    for decision, run in groupby(enumerate(decisions, 1), key=lambda attempt: attempt[1]):
        first, *rest = (number for number, _ in run)
        attempts = f"{first} to {rest[-1]}" if rest else first
        yield f"  {attempts:<9} {decision}"
    shown = decisions.index("decline")
    yield f"\n$ curl localhost:{server.port}{ROUTE} -d {quote(payments[shown])}\n{bodies[shown]}\n"


def _payment(number: int) -> str:
    time = _START + timedelta(seconds=number * _APART)
    payment = {"id": f"p{number}", "src": "card7", "dst": "shop2", "time": time, "amount": 1}
    return msgspec.json.encode(payment).decode()
