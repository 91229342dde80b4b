"""Policies, spelt briefly."""

from sdgad_io.policies.files import policy_of


def rule(when, then="decline", name=None, **options):
    return {"name": name or when[:200], "when": when, "then": then, **options}


def window(by, over, measure="count"):
    return {"by": by, "over": over, "measure": measure}


def policy(*rules, **tables):
    """A rule may be just its condition, which then declines."""
    return policy_of({"rules": [rule(r) if isinstance(r, str) else r for r in rules], **tables})
