"""A comparison with so many calls of `abs`, `min` and `max` that its cases cannot be listed.

It has no clauses and so no plan, but a row can still be judged: the row picks one case.
"""

from collections.abc import Container, Mapping
from fractions import Fraction
from typing import NamedTuple

from cdgmc.compiler.atoms import add_terms, make_atom
from cdgmc.plan.steps import Atom, Exact

# Weights by name. The name "" stands for the constant 1, and a call has a name of its own.
Linear = tuple[tuple[str, Fraction], ...]


class Piecewise(NamedTuple):
    """value <relation> 0"""

    value: Linear
    relation: str
    calls: tuple[tuple[str, tuple[Linear, ...]], ...]  # the options of each `max`, inner ones first

    def case_of(self, row: Mapping[str, Exact], grids: Container[str]) -> Atom | bool:
        """The linear comparison that it comes to in this row."""
        chosen: dict[str, dict[str, Exact]] = {}

        def without_calls(linear: Linear) -> dict[str, Exact]:
            parts = ((weight, chosen.get(name, {name: 1}).items()) for name, weight in linear)
            return add_terms(*parts)

        def value_of(terms: Mapping[str, Exact]) -> Exact:
            return sum(weight * row[name] if name else weight for name, weight in terms.items())

        for name, options in self.calls:
            chosen[name] = max(map(without_calls, options), key=value_of)
        terms = without_calls(self.value)
        constant = terms.pop("", 0)
        return make_atom(terms, constant, self.relation, grids)
