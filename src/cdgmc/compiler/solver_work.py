"""Run z3 within a budget, by what its own counters say that it has done.

z3's `rlimit` counts a Boolean propagation like a product of two fractions with thousands of digits,
so one limit can mean a second or an hour. Here a cell of the simplex tableau costs as much as its
numbers can be long, and a long question runs in slices, each sized by the prices found so far.
"""

import bisect
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import z3

from cdgmc.compiler.atoms import Terms
from cdgmc.compiler.limits import Budget
from cdgmc.plan.steps import EQUALITIES, Atom, Exact

_UNITS, _CELLS, _ROWS = "rlimit-count", "arith-pivot-cells", "arith-pivot-row-updates"
_BRANCHES, _CONFLICTS, _PROPAGATIONS = "arith-branch", "conflicts", "propagations"
_COUNTERS = re.compile(
    rf":({_UNITS}|{_CELLS}|{_ROWS}|{_BRANCHES}|{_CONFLICTS}|{_PROPAGATIONS}) +(\d+)"
)
_UNITS_TO_READ_A_TERM = 12
_LEAST_PRICE_AHEAD = 2  # of a unit, before it is known what z3 spends it on


class MeteredSolver:
    """A z3 solver, and what the prices of its counters depend on."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.z3 = z3.SimpleSolver(ctx=budget.z3_context)
        self.z3.set(ctrl_c=False)  # or it would take an interrupt for a reason to answer "unknown"
        self._points: dict[Terms, set[Exact]] = {}  # for each expression, what it may equal
        self._columns: set[str] = set()
        self._row_bits: list[int] = []  # ascending
        self._terms = self._unread_terms = self._constant_bits = self._most_points = 0
        self._counts: Counter[str] = Counter()

    def note(self, atom: Atom) -> None:
        """Account for an atom that is about to be asserted."""
        terms = atom.terms
        bits = max(abs(value) for _, value in terms).bit_length()
        self._budget.spend(15 + len(terms) * (6 + bits // 16))
        self._unread_terms += len(terms)
        self._constant_bits = max(self._constant_bits, atom.constant.numerator.bit_length())
        if terms not in self._points:
            self._points[terms] = set()
            self._terms += len(terms)
            self._columns.update(name for name, _ in terms)
            if len(terms) > 1:
                bisect.insort(self._row_bits, bits - 1 + (len(terms) - 1).bit_length() // 2)
        if atom.relation in EQUALITIES and atom.constant not in self._points[terms]:
            # z3 compares each member of an `in` list with all the others, and counts none of it.
            self._budget.spend(len(self._points[terms]) // 25)
            self._points[terms].add(atom.constant)
            self._most_points = max(self._most_points, len(self._points[terms]))

    def check(self, assumptions: Sequence[z3.BoolRef], most_steps: float = math.inf) -> Any:
        """z3's answer, which is `Z3_L_UNDEF` if it gives up or needs more than `most_steps`."""
        # Solver.check would spend longer on checking its arguments than on the question.
        array = (z3.Ast * len(assumptions))(*(switch.as_ast() for switch in assumptions))
        steps = min(most_steps, self._budget.left)
        units = steps / max(self._cell_price(len(self._columns)), _LEAST_PRICE_AHEAD)
        units += _UNITS_TO_READ_A_TERM * self._unread_terms
        self._unread_terms = 0
        while steps > 0:
            limit = max(int(units), 1)  # 0 means no limit
            self.z3.set(rlimit=limit)
            answer = z3.Z3_solver_check_assumptions(
                self.z3.ctx.ref(), self.z3.solver, len(array), array
            )
            done = self._newly_done()
            price = self._cell_price(self._width(done))
            spent = self._steps_for(done, price) + 5 * len(array)
            self._budget.spend(spent)
            if answer != z3.Z3_L_UNDEF or done[_UNITS] < limit:
                return answer
            steps -= spent
            units = min(2 * units, steps / max(price, _LEAST_PRICE_AHEAD))
        return z3.Z3_L_UNDEF

    def _steps_for(self, done: Counter[str], cell_price: float) -> int:
        # A branch on an integer goes over every column a few times.
        cells = min(done[_CELLS] + 8 * done[_BRANCHES] * len(self._columns), done[_UNITS])
        search = (20 + self._most_points / 3) * done[_CONFLICTS] + 0.4 * done[_PROPAGATIONS]
        search = search * (1 + self._constant_bits / 400) + 0.1 * (done[_UNITS] - cells)
        return int(200 + cell_price * cells + search)

    def _newly_done(self) -> Counter[str]:
        counters = _COUNTERS.findall(repr(self.z3.statistics()))
        before, self._counts = self._counts, Counter({name: int(n) for name, n in counters})
        # The solvers of a context share this counter.
        before[_UNITS] = self._budget.z3_units
        self._budget.z3_units = self._counts[_UNITS]
        return self._counts - before

    def _width(self, done: Counter[str]) -> int:
        """The mean length of the tableau's rows that were changed, or failing that of the atoms."""
        if done[_ROWS]:
            return done[_CELLS] // done[_ROWS]
        return self._terms // max(len(self._points), 1)

    def _cell_price(self, width: int) -> float:
        """A row of this width combines at most as many atoms, and its cells are their minors."""
        bits = sum(self._row_bits[-max(width, 1) :])
        beyond_a_word = max(bits - 20, 0) / 15 + max(self._constant_bits - 32, 0) / 1000
        return 0.08 + beyond_a_word + (bits / 100) * (bits / 100)
