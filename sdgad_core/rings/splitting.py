"""Parts rings of customers that grew into one group, because they have merchants in common."""

import numpy as np

from sdgad_core.rings.growth import Integers, Ties, prune_all


def split(
    ties: Ties, group: Integers, surprise: float, least_members: int
) -> list[tuple[Integers, float]]:
    """The group's parts, if together they surprise more than it does. Otherwise the group.

    Customers are put in the order in which their merchants differ most, and every cut is tried.
    """
    nodes = np.sort(group[group >= 0])
    customers, merchants = nodes[ties.side[nodes] == 0], nodes[ties.side[nodes] == 1]
    if len(customers) < 2 * least_members or not len(merchants):
        return [(nodes, surprise)]
    paid = np.array(
        [np.isin(merchants, ties.heads[ties.starts[c] : ties.starts[c + 1]]) for c in customers]
    )
    axes, *_ = np.linalg.svd(paid - paid.mean(axis=0), full_matrices=False)
    customers = customers[np.argsort(axes[:, 0], kind="stable")]

    cuts = np.arange(least_members, len(customers) - least_members + 1)
    before = np.arange(len(customers)) < cuts[:, None]
    halves = np.where(np.vstack([before, ~before]), customers, -1)
    halves, surprises = prune_all(ties, np.hstack([halves, np.tile(merchants, (len(halves), 1))]))
    best = int(surprises.reshape(2, -1).sum(axis=0).argmax())
    parts = [
        part
        for half in (best, best + len(cuts))
        if surprises[half] > 0
        for part in split(ties, halves[half], float(surprises[half]), least_members)
    ]
    return parts if sum(found for _, found in parts) > surprise else [(nodes, surprise)]
