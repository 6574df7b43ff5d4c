"""What equalities with grid columns leave behind: expressions that must be whole numbers."""

from collections.abc import Container, Sequence
from fractions import Fraction
from typing import NamedTuple

from cdgmc.compiler.atoms import add_terms, make_atom, plain
from cdgmc.compiler.limits import check_number
from cdgmc.plan.steps import Atom, Clause, Exact, Lattice


class Whole(NamedTuple):
    """sum(coefficient * column) + constant is a whole number."""

    terms: dict[str, Exact]
    constant: Exact = 0
    rules: frozenset[int] = frozenset()
    reads: frozenset[str] = frozenset()

    def plus(self, factor: Exact, other: "Whole") -> "Whole":
        terms = add_terms((1, self.terms.items()), (factor, other.terms.items()))
        check_number(*(value.denominator for value in terms.values()))
        constant = self.constant + factor * other.constant
        return Whole(terms, constant, self.rules | other.rules, self.reads | other.reads)

    def reduced(self, grids: Container[str]) -> "Whole":
        """Without whole multiples of grid columns, which are whole anyway."""
        terms = {name: value % 1 if name in grids else value for name, value in self.terms.items()}
        return self._replace(terms=add_terms((1, terms.items())), constant=self.constant % 1)


def substitute(wholes: Sequence[Whole], equality: Clause, column: str) -> list[Whole]:
    """The conditions on the other columns, given that `equality` fixes `column`."""
    atom = equality.atoms[0]
    zero = Whole(dict(atom.terms), atom.constant, frozenset(equality.rules), equality.reads)
    pivot = atom.coefficient(column)
    return [whole.plus(-Fraction(whole.terms[column], pivot), zero) for whole in wholes]


def merge(wholes: Sequence[Whole], column: str) -> tuple[Lattice, list[Whole]]:
    """Euclid's algorithm: the one lattice that `column` lies on, and conditions without it."""
    kept, *others = wholes
    without = []
    for other in others:
        while column in other.terms:
            kept, other = other, kept.plus(-(kept.terms[column] // other.terms[column]), other)
        without.append(other)
    pivot = kept.terms[column]
    terms = sorted(
        (name, plain(-Fraction(value, pivot)))
        for name, value in kept.terms.items()
        if name != column
    )
    constant, stride = plain(-Fraction(kept.constant, pivot)), plain(abs(Fraction(1, pivot)))
    return Lattice(tuple(terms), constant, stride, tuple(sorted(kept.rules)), kept.reads), without


def in_strides(atom: Atom, column: str, lattice: Lattice, grids: Container[str]) -> Atom:
    """The atom with `column` standing for k in offset + stride * k."""
    weight = atom.coefficient(column)
    if not weight:
        return atom
    terms = add_terms((1, atom.terms), (weight, lattice.terms))
    terms[column] = weight * lattice.stride
    result = make_atom(terms, atom.constant + weight * lattice.constant, atom.relation, grids)
    assert isinstance(result, Atom)  # an inequality that still reads `column`
    return result
