"""Imbert's test, which rules out most Fourier-Motzkin combinations before they are computed."""

from cdgmc.plan.steps import Clause

Lineage = tuple[int, int]  # bit sets: the original bounds combined, and the columns they read


class Ancestry:
    """A combination of more than k + 1 bounds that cancels only k columns is implied by others.

    That stays true while only bounds with slack are pruned. After any other change call `forget`,
    which makes the present bounds the originals.
    """

    def __init__(self) -> None:
        self._lineages: dict[tuple[object, ...], Lineage] = {}
        self._column_bits: dict[str, int] = {}
        self._originals = 0
        self._eliminated = 0

    def forget(self) -> None:
        self._lineages.clear()
        self._originals = 0

    def eliminate(self, column: str) -> None:
        self._eliminated |= self._bit(column)

    def of(self, bound: Clause) -> Lineage:
        key = bound.atoms[0].expression
        if key not in self._lineages:
            columns = sum(self._bit(name) for name, _ in bound.atoms[0].terms)
            self._lineages[key] = 1 << self._originals, columns
            self._originals += 1
        return self._lineages[key]

    def combined(self, first: Lineage, second: Lineage) -> Lineage | None:
        originals, columns = first[0] | second[0], first[1] | second[1]
        if originals.bit_count() > 1 + (columns & self._eliminated).bit_count():
            return None
        return originals, columns

    def record(self, bound: Clause, lineage: Lineage, rival: Clause | None) -> None:
        """Note where `bound` comes from. `rival` is the present bound on the same expression."""
        if rival:
            self.of(rival)
        # A bound that arises twice keeps what both ways share, so the test errs towards keeping.
        key = bound.atoms[0].expression
        originals, columns = self._lineages.get(key, lineage)
        self._lineages[key] = originals & lineage[0], columns | lineage[1]

    def _bit(self, column: str) -> int:
        return self._column_bits.setdefault(column, 1 << len(self._column_bits))
