"""Judge rows by the rules, exactly and in SQL's three-valued logic."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from cdgmc.compiler.bound import BoundRules, bind
from cdgmc.compiler.clauses import Formula
from cdgmc.compiler.limits import Budget
from cdgmc.compiler.normalise import Normaliser
from cdgmc.compiler.piecewise import Linear, Piecewise
from cdgmc.grammar.tree import Chain, RuleStatement
from cdgmc.plan.steps import Atom, Exact
from cdgmc.runtime.block import Block
from cdgmc.runtime.exact.placing import holds
from cdgmc.runtime.kernel import masks
from cdgmc.runtime.kernel.entry import judge_columns
from cdgmc.runtime.kernel.program import Assembler
from cdgmc.runtime.lowering import Lowering
from cdgmc.runtime.partial_dates import certain_verdicts
from cdgmc.runtime.reports import Verdicts
from cdgmc.tables.columns.base import Column
from cdgmc.tables.columns.numbers import off_grid

_CLEARLY = 1e-3  # of the terms' sizes: above any rounding or equality tolerance, also in float32

Truth = tuple[np.ndarray, np.ndarray]  # masks of the rows where it is true, and where it is false


class Checker:
    def __init__(self, rules: BoundRules, columns: Sequence[Column]) -> None:
        self._bound, self.rules = rules, rules.system.rules
        self._columns = {column.reading.name: column for column in columns}
        self.judge = Judge(rules, self._columns, ())
        self._declared: dict[str, int] = {}  # the rule that declares each column's grid
        for name, column in self._columns.items():
            index = rules.system.type_rule(name) if column.type.step else None
            if index is not None:
                self._declared[name] = index

    @cached_property
    def _judge_off_grid(self) -> "Judge":
        """Rules count as written also in a row that breaks a declared type."""
        names = [name for name in self._declared if self._columns[name].type.kind != "category"]
        return Judge(self._bound, self._columns, names)

    def check(self, block: Block) -> Verdicts:
        everything = masks.pack(np.ones(block.rows, bool))
        mistyped: dict[int, np.ndarray] = {}
        off_a_grid = np.zeros_like(everything)
        for name, index in self._declared.items():
            wrong = masks.pack(self._mistyped(block, name))
            mistyped[index] = mistyped.get(index, 0) | wrong
            if self._columns[name].type.kind != "category":
                off_a_grid |= wrong
        found = self.judge.judge(block, everything & ~off_a_grid)
        if off_a_grid.any():
            more = self._judge_off_grid.judge(block, off_a_grid)
            found = {index: found[index] | more[index] for index in found}
        return Verdicts(
            block.rows,
            {index: violating for index, (violating, _, _) in found.items()} | mistyped,
            {index: masks.count(skipped) for index, (_, skipped, _) in found.items()},
            {index: masks.count(tied) for index, (_, _, tied) in found.items()},
        )

    def _mistyped(self, block: Block, name: str) -> np.ndarray:
        column = self._columns[name]
        if column.type.kind == "category":
            return np.asarray(block.floats[name] >= len(column.type.labels))
        scale, floats = column.format.scale, block.floats[name]
        wrong = off_grid(floats, scale, column.format.narrow)
        huge = np.flatnonzero(np.abs(floats) >= (column.format.most_steps >> 2) / scale)
        for row in np.union1d(block.inexact[name], huge if scale > 1 else huge[:0]).tolist():
            wrong[row] = block.exact(name, row).denominator != 1
        return wrong


class _Logic(NamedTuple):
    """Three-valued logic on one block.

    It is no recursive closure, as that would keep the block until a garbage collection.
    """

    rows: np.ndarray
    known: Mapping[str, np.ndarray]  # by column: the rows that have it
    atoms: Mapping[Atom, Truth]
    judge_piecewise: Callable[[Piecewise], Truth]

    def truth(self, part: Formula | Atom) -> Truth:
        if isinstance(part, Atom):
            return self.atoms[part]
        if part.piecewise:
            return self.judge_piecewise(part.piecewise)
        true, false = (self.rows, ~self.rows) if part.every else (~self.rows, self.rows)
        for inner_true, inner_false in map(self.truth, part.parts):
            true = true & inner_true if part.every else true | inner_true
            false = false | inner_false if part.every else false & inner_false
        is_known = reduce(np.bitwise_and, (self.known[name] for name in part.reads), self.rows)
        return true & is_known, false & is_known


class Judge:
    """Evaluates every rule. The columns in `as_real` are read without their grids."""

    def __init__(
        self, rules: BoundRules, columns: Mapping[str, Column], as_real: Sequence[str]
    ) -> None:
        types = dict(rules.types)
        self._formats = {name: column.format for name, column in columns.items()}
        self._steps = {name: types[name].step or 1 for name in as_real}
        for name in as_real:
            types[name] = types[name]._replace(step=None, limits=None)
            self._formats[name] = self._formats[name]._replace(scale=0, long=True)
        self._formulas = bind(rules.document, types).system.formulas
        lenient = Normaliser(types, Budget(), ties_pass=True)
        self._lenient = {
            index: lenient.rule(rule)
            for index, rule in enumerate(rules.document.statements)
            if isinstance(rule, RuleStatement)
            and any(
                {"<", ">"} & set(node.relations) for node in rule.walk() if isinstance(node, Chain)
            )
        }
        self._names = list(columns)
        positions = {name: position for position, name in enumerate(self._names)}
        lowering = Lowering(self._formats, positions)
        assembler = Assembler(list(self._formats.values()))
        self._bounds: dict[Atom, slice] = {}
        count = 0
        for formula in (*self._formulas.values(), *self._lenient.values()):
            for atom in formula.atoms():
                if atom not in self._bounds:
                    guard = lowering.guard(atom)
                    assembler.add_guard(guard)
                    self._bounds[atom] = slice(count, count + len(guard))
                    count += len(guard)
        self._program = assembler.program()

    def judge(self, block: Block, rows: np.ndarray) -> dict[int, np.ndarray]:
        """For each rule, masks of the `rows` that violate it, skip it, and fail only on a tie."""
        matrix = block.matrix(self._names)
        beyond_floats = {name: block.inexact[name] for name in self._names}
        for values, (name, storage) in zip(matrix, self._formats.items(), strict=True):
            if name in self._steps and block.columns[name].type.is_temporal:
                values *= float(self._steps[name])
            if storage.scale > 1:
                huge = np.flatnonzero(np.abs(values) >= 2.0**51 / storage.scale)
                beyond_floats[name] = np.union1d(beyond_floats[name], huge)
        present = np.packbits(matrix == matrix, axis=1, bitorder="little").view("<i8") & rows
        known = dict(zip(self._names, present, strict=True))
        scales = np.array([float(storage.scale) for storage in self._formats.values()])
        program = self._program
        holding, undecided = judge_columns(matrix, present, scales, program.bounds, program.terms)
        truths = {}
        for atom, bounds in self._bounds.items():
            true = np.bitwise_and.reduce(holding[bounds])
            doubtful = np.bitwise_or.reduce(undecided[bounds])
            unsettled = [masks.rows_in(doubtful)] if doubtful.any() else []
            unsettled += [beyond_floats[name] for name, _ in atom.terms if len(beyond_floats[name])]
            if unsettled:
                true = self._settle(atom, block, true, np.unique(np.concatenate(unsettled)))
            truths[atom] = true, ~true
            if block.leeway and any(name in block.leeway for name, _ in atom.terms):
                truths[atom] = self._with_leeway(atom, block, true)

        judge_piecewise = partial(self._judge_piecewise, block=block, matrix=matrix, rows=rows)
        truth = _Logic(rows, known, truths, judge_piecewise).truth
        verdicts = {}
        for index, formula in self._formulas.items():
            true, false = truth(formula)
            still_false = truth(self._lenient[index])[1] if index in self._lenient else false
            verdicts[index] = np.stack([false, rows & ~true & ~false, false & ~still_false])
        return verdicts

    def _settle(self, atom: Atom, block: Block, true: np.ndarray, rows: np.ndarray) -> np.ndarray:
        flags, names = masks.unpack(true), [name for name, _ in atom.terms]
        for row in rows.tolist():
            if values := self._exact_row(block, row, names):
                flags[row] = holds(atom, values, self._formats)
        return masks.pack(flags)

    def _judge_piecewise(
        self, comparison: Piecewise, block: Block, matrix: np.ndarray, rows: np.ndarray
    ) -> Truth:
        """In floats, and exactly where those come close to the boundary."""
        scales = (storage.scale or 1 for storage in self._formats.values())
        values = {
            name: cells * scale
            for name, cells, scale in zip(self._names, matrix, scales, strict=True)
        }
        values[""] = np.ones(matrix.shape[1])
        sizes = {name: np.abs(cells) for name, cells in values.items()}
        read: set[str] = set()

        def add_up(linear: Linear) -> np.ndarray:
            read.update(name for name, _ in linear if name in self._formats)
            weights = ((name, float(weight)) for name, weight in linear)
            parts = [(weight * values[name], abs(weight) * sizes[name]) for name, weight in weights]
            return np.asarray(np.sum(parts, 0))

        with np.errstate(all="ignore"):
            for name, options in comparison.calls:
                values[name], sizes[name] = np.max(list(map(add_up, options)), 0)
            total, size = add_up(comparison.value)
            flags, is_clear = total > 0, np.abs(total) > _CLEARLY * size
        grids = {name for name, storage in self._formats.items() if storage.scale}
        for row in np.flatnonzero(~is_clear & masks.unpack(rows)).tolist():
            if exact := self._exact_row(block, row, read):
                case = comparison.case_of(exact, grids)
                flags[row] = case if isinstance(case, bool) else holds(case, exact, self._formats)
        is_known = rows
        for name in read & block.leeway.keys():
            is_known = is_known & masks.pack(block.leeway[name] == 0)
        return masks.pack(flags) & is_known, masks.pack(~flags) & is_known

    def _with_leeway(self, atom: Atom, block: Block, holding: np.ndarray) -> Truth:
        in_steps = {}
        for name, _ in atom.terms:
            scale, unit = self._formats[name].scale, float(block.columns[name].type.unit)
            in_steps[name] = (
                np.rint(block.floats[name] * scale) if scale else block.floats[name] * unit
            )
        true, false = masks.unpack(holding), masks.unpack(~holding)
        stretch = {name: float(self._steps.get(name, 1)) for name in block.leeway}
        leeway = {name: steps * stretch[name] for name, steps in block.leeway.items()}
        rows, always, never = certain_verdicts(atom, in_steps, leeway)
        true[rows], false[rows] = always, never
        return masks.pack(true), masks.pack(false)

    def _exact_row(self, block: Block, row: int, names: Collection[str]) -> dict[str, Exact] | None:
        if any(np.isnan(block.floats[name][row]) for name in names):
            return None
        return {name: block.exact(name, row) * self._steps.get(name, 1) for name in names}
