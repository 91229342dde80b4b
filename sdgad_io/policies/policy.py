"""A policy with its lists' values, whatever site or file it is for."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from sdgad_io.policies.lists import ListEdit, Pieces, cleaned, values_in
from sdgad_schemas.errors import UserError
from sdgad_schemas.policy import PolicySpec

MAX_SPEC_BYTES = 600_000  # so that a version is one record


class PolicyError(UserError):
    pass


@contextmanager
def naming(part: str) -> Iterator[None]:
    """Puts the part of a policy, or its file, before the cause."""
    try:
        yield
    except (UserError, ValueError) as problem:
        raise PolicyError(f"{part}: {str(problem).removesuffix('.')}.") from None


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:24]


@dataclass(frozen=True)
class Policy:
    spec: PolicySpec  # whose lists have neither `values` nor a `file`
    pieces: dict[str, Pieces]  # by list

    def __post_init__(self) -> None:
        digests = sum(map(len, self.pieces.values())) * len(f'"{digest(b"")}",')
        if len(msgspec.json.encode(self.spec)) + digests > MAX_SPEC_BYTES:
            raise PolicyError(
                "The policy is too large: its rules, its values with a time and an index of its "
                f"lists take over {MAX_SPEC_BYTES:,} bytes."
            )

    @cached_property
    def digests(self) -> dict[str, list[str]]:
        return {name: list(map(digest, pieces)) for name, pieces in self.pieces.items()}

    @cached_property
    def version(self) -> str:
        """It follows what the policy says, and not its comments, its files or who stored it."""
        return digest(msgspec.json.encode([self.spec, self.digests], order="sorted"))[:12]

    @property
    def names(self) -> list[str]:
        """Those in its rules, as they are spelt there."""
        from sdgad_io.expressions.compiler import names_in, parse  # which is slow to load

        return [name for rule in self.spec.rules for name in names_in(parse(rule.when))]

    def size(self, name: str) -> int:
        """How many values a list has, with those that have a time."""
        spec, pieces = self.spec.lists[name], self.pieces[name]
        return sum(piece.count(b"\n") + 1 for piece in pieces) + len({*spec.until, *spec.after})

    def values(self, name: str) -> set[str]:
        """Of a list, with those that have a time."""
        return {
            *values_in(self.pieces[name]),
            *self.spec.lists[name].until,
            *self.spec.lists[name].after,
        }

    def settled(self, name: str, now: datetime) -> "Policy":
        """Without the times of a list that have passed, so that they do not pile up."""
        spec = self.spec.lists[name]
        over = [value for value, end in spec.until.items() if end < now]
        back = [v for v, start in spec.after.items() if start < now and v not in spec.until]
        policy = self.with_listed(name, over, False) if over else self
        return policy.with_listed(name, back, True) if back else policy

    def with_listed(
        self, name: str, values: Collection[str], listed: bool, until: datetime | None = None
    ) -> "Policy":
        """These values are on the list, or off it: for good, or for events before `until`.

        After that time, each is as it was. So a time never shortens a stay on the list, and never
        puts on it a value that was not.
        """
        if (spec := self.spec.lists.get(name)) is None:
            known = ", ".join(self.spec.lists) or "none"
            raise PolicyError(f"Policy {self.version} has no list {name!r}. Its lists: {known}.")
        with naming(f"List {name}"):
            edit = ListEdit(self.pieces[name], values := cleaned(values))
            lasting, before, after = edit.opened, dict(spec.until), dict(spec.after)
            for value in values:
                if until is None:
                    (lasting.add if listed else lasting.discard)(value)
                    before.pop(value, None)
                    after.pop(value, None)
                elif listed and value not in lasting:
                    if after.pop(value, None) and value not in before:
                        lasting.add(value)
                    else:
                        before[value] = max(until, before.get(value, until))
                elif not listed and (value in lasting or value in before or value in after):
                    lasting.discard(value)
                    after[value] = max(until, after.get(value, until))
            spec = replace(spec, until=before, after=after)
            pieces = self.pieces | {name: edit.pieces}
        return Policy(replace(self.spec, lists=self.spec.lists | {name: spec}), pieces)
