"""Rings as a table."""

from collections.abc import Iterator, Sequence

from sdgad_cli.output.text import aligned
from sdgad_schemas.messages.rings import Ring

_NAMED = 4  # members in a row
_HEADINGS = ("ID", "PRIORITY", "SCORE", "EDGES", "DENSITY", "EXPECTED", "NEW", "FIRST", "LAST")


def ring_table(rings: Sequence[Ring]) -> Iterator[str]:
    rows = [
        (
            ring.id,
            ring.priority,
            f"{ring.score:.2f}",
            str(ring.edges),
            f"{ring.density:.0%}",
            f"{ring.expected_density:.1%}",
            str(len(ring.new_accounts) + len(ring.new_merchants)),
            ring.first_time[:10],
            ring.last_time[:10],
            _members(ring),
        )
        for ring in rings
    ]
    return aligned([(*_HEADINGS, "MEMBERS"), *rows], "<<>>>>><<<")


def _members(ring: Ring) -> str:
    names = ", ".join(ring.members[:_NAMED]) + ", …" * (len(ring.members) > _NAMED)
    shops = f" at {len(ring.merchants)} merchants" if ring.merchants else ""
    return f"{len(ring.members)}{shops}: {names}"
