"""Which of a policy's rules each event matches."""

from collections.abc import Callable

import numpy as np

from sdgad_core.arrays import Floats, Mask
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Layout
from sdgad_core.events.windows import Window
from sdgad_io.expressions.compiler import Compiler, parse
from sdgad_io.expressions.terms import BadExpression, Kind, Term
from sdgad_io.policies.fields import ENTITY, Facts, Field, Fields
from sdgad_io.policies.policy import Policy, PolicyError, naming
from sdgad_io.values.hashing import Hashing
from sdgad_io.values.rows import Rows
from sdgad_schemas.settings.mapping import InputMapping


class Conditions:
    def __init__(
        self, policy: Policy, mapping: InputMapping, layout: Layout, hashing: Hashing
    ) -> None:
        fields, spec = Fields(mapping, layout, hashing), policy.spec
        for name, listed in spec.lists.items():
            with naming(f"list {name}"):
                fields.add_list(name, listed, policy.pieces[name])
        self.windows: dict[str, Window] = {}
        for place, (name, window) in enumerate(spec.windows.items()):
            with naming(f"window {name}"):
                self.windows[name] = fields.add_window(name, window, place)

        self._read: dict[str, Field] = {}
        self._terms: list[Term] = []
        self.reads_score = np.zeros(len(spec.rules), bool)

        def look_up(spelt: str) -> Term:
            name, field = fields.find(spelt)
            self._read[name] = field
            self.reads_score[len(self._terms)] |= name in ("score", "flagged")
            return Term(field.kind, lambda columns: columns[name], exact_to=field.exact_to)

        for rule in spec.rules:
            with naming(f"rule {rule.name!r}"):
                try:
                    term = Compiler(look_up, mapping).compile(parse(rule.when), Kind.TRUTH)
                except BadExpression as problem:
                    raise PolicyError(f"`when` {problem}") from None
            self._terms.append(term)
        self.reads_text = any(f.kind in (Kind.TEXT, Kind.UNTYPED) for f in self._read.values())
        self.reads_entities = any(field.what == ENTITY for field in self._read.values())

    def match(
        self, batch: Batch, windows: Floats, scores: Floats, flagged: Mask, text: Callable[[], Rows]
    ) -> Mask:
        """[N, rules]. A condition that is unknown, for a missing value, does not match."""
        facts = Facts(batch, windows, scores, flagged, text)
        columns = {name: field.read(facts) for name, field in self._read.items()}
        results = np.empty((len(self._terms), len(batch)), np.int8)
        with np.errstate(all="ignore"):
            for place, term in enumerate(self._terms):
                results[place] = term.run(columns)
        return (results > 0).T
