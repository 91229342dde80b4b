"""Sweeps one window, and describes each group as a ring with its evidence."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from msgspec import json
from msgspec.structs import replace

from sdgad_core.rings import PaymentEdges, RankedGroup, sweep
from sdgad_core.rings.graph import Nodes
from sdgad_core.scoring.devices import resolve_device
from sdgad_io.archive.tables import microseconds
from sdgad_io.values.parsing import iso_time
from sdgad_processors.rings.windows import Window
from sdgad_schemas.messages.rings import RING_SCHEMA_VERSION, Amounts, Ring
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.rings import RingSettings
from sdgad_schemas.settings.scoring import ScoringSettings


class Detection(NamedTuple):
    ring: Ring
    links: Nodes  # [3, E]: payer, payee and payments. Accounts count from members to merchants.


def for_rings(mapping: InputMapping) -> InputMapping:
    """Rings are of accounts alone, so no card or device is read or stored for them."""
    return replace(mapping.for_files(), entities={})


def detect_rings(
    events: pa.Table, window: Window, bipartite: bool, rings: RingSettings, scoring: ScoringSettings
) -> list[Detection]:
    """Best first, whatever the order of the events."""
    if not events:
        return []
    names, src, dst = _numbered(events, bipartite)
    payments = PaymentEdges(src, dst, microseconds(events["time"]), len(names))
    activity = np.bincount(np.append(src, dst), minlength=len(names))
    numbers = {
        name.removeprefix("numeric."): events[name].to_numpy()
        for name in sorted(events.column_names)
        if name.startswith("numeric.")
    }

    def describe(group: RankedGroup) -> Detection:
        found, rows = group.proposal, group.payments
        order = np.argsort(nodes := found.nodes)
        ends = order[np.searchsorted(nodes[order], [src[rows], dst[rows]])]
        links, counts = np.unique(ends, axis=1, return_counts=True)
        new = nodes[np.bincount(ends.ravel(), minlength=len(nodes)) == activity[nodes]]
        known = {name: np.sort(x[rows][~np.isnan(x[rows])]) for name, x in numbers.items()}
        members = names.take(found.members).to_pylist()
        ring = Ring(
            id=xxhash.xxh3_64_hexdigest(json.encode([window.end, members])),
            members=members,
            merchants=names.take(found.merchants).to_pylist(),
            priority="high" if group.high else "low",
            score=round(group.score, 4),
            density=round(found.density, 4),
            expected_density=_rounded(found.expected_density, 3),
            surprise=round(found.surprise, 1),
            gdsa=round(group.gdsa, 2),
            edges=np.unique(np.sort(links, axis=0), axis=1).shape[1],
            payments=len(rows),
            amounts={
                name: Amounts(_rounded(x.sum(), 14), _rounded(np.median(x), 14))
                for name, x in known.items()
                if len(x)
            },
            first_time=iso_time(int(payments.times[rows].min())),
            last_time=iso_time(int(payments.times[rows].max())),
            new_accounts=names.take(np.intersect1d(new, found.members)).to_pylist(),
            new_merchants=names.take(np.intersect1d(new, found.merchants)).to_pylist(),
            window_start=iso_time(window.start),
            window_end=iso_time(window.end),
            schema_version=RING_SCHEMA_VERSION,
        )
        return Detection(ring, np.vstack([links, counts]))

    groups = sweep(
        payments, rings.ring_min_members, resolve_device(scoring.device), scoring.threads
    )
    return list(map(describe, groups))


def _numbered(events: pa.Table, bipartite: bool) -> tuple[pa.Array, Nodes, Nodes]:
    """The accounts in the order of their names, and each event's two by number."""

    def number(*columns: pa.ChunkedArray) -> tuple[pa.Array, Nodes]:
        column = pa.chunked_array([c for one in columns for c in one.chunks], pa.string())
        names = pc.unique(column).sort()
        return names, pc.index_in(column, names).to_numpy().astype(np.int64)

    if bipartite:
        (payers, src), (payees, dst) = number(events["src"]), number(events["dst"])
        return pa.concat_arrays([payers, payees]), src, dst + len(payers)
    names, ends = number(events["src"], events["dst"])
    return names, ends[: len(events)], ends[len(events) :]


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
