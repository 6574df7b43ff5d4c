"""Judge rows by the rules, exactly and in SQL's three-valued logic."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce

import numpy as np

from cdgmc.compiler.clauses import Formula
from cdgmc.compiler.consistency import check_consistency
from cdgmc.compiler.limits import Budget
from cdgmc.compiler.normalise import Normaliser
from cdgmc.compiler.system import System
from cdgmc.compiler.types import ColumnType
from cdgmc.grammar.document import Document
from cdgmc.plan.numbers import NumberFormat
from cdgmc.plan.steps import Atom, Exact
from cdgmc.runtime.block import Block
from cdgmc.runtime.exact.placing import holds
from cdgmc.runtime.kernel import masks
from cdgmc.runtime.kernel.entry import judge_columns
from cdgmc.runtime.kernel.program import Assembler
from cdgmc.runtime.lowering import Lowering
from cdgmc.runtime.reports import Verdicts
from cdgmc.tables.columns.base import Column
from cdgmc.tables.columns.numbers import off_grid

Truth = tuple[np.ndarray, np.ndarray]  # masks of the rows where it is true, and where it is false


class Checker:
    def __init__(self, document: Document, columns: Sequence[Column]) -> None:
        self._document = document
        self._columns = {column.reading.name: column for column in columns}
        self.judge = Judge(document, self._columns, ())
        self.rules = self.judge.system.rules
        self._declared = {
            name: index
            for name, column in self._columns.items()
            if column.type.step and (index := self.judge.system.type_rule(name)) is not None
        }

    @cached_property
    def _judge_off_grid(self) -> "Judge":
        """Rules count as written also in a row that breaks a declared type."""
        names = [name for name in self._declared if self._columns[name].type.kind != "category"]
        return Judge(self._document, self._columns, names)

    def check(self, block: Block) -> Verdicts:
        everything = masks.pack(np.ones(block.rows, bool))
        mistyped: dict[int, np.ndarray] = {}
        off_a_grid = np.zeros_like(everything)
        for name, index in self._declared.items():
            wrong = masks.pack(self._mistyped(block, name))
            mistyped[index] = mistyped.get(index, 0) | wrong
            off_a_grid |= wrong * (self._columns[name].type.kind != "category")
        found = self.judge.judge(block, everything & ~off_a_grid)
        if off_a_grid.any():
            more = self._judge_off_grid.judge(block, off_a_grid)
            found = {index: found[index] | more[index] for index in found}
        return Verdicts(
            block.rows,
            {index: each[0] for index, each in found.items()} | mistyped,
            {index: masks.count(each[1]) for index, each in found.items()},
            {index: masks.count(each[2]) for index, each in found.items()},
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


class Judge:
    """Evaluates every rule. The columns in `as_real` are read without their grids."""

    def __init__(
        self, document: Document, columns: Mapping[str, Column], as_real: Sequence[str]
    ) -> None:
        types: dict[str, ColumnType] = {name: column.type for name, column in columns.items()}
        self._formats: dict[str, NumberFormat] = {
            name: each.format for name, each in columns.items()
        }
        self._steps = {name: types[name].step or 1 for name in as_real}
        for name in as_real:
            types[name] = types[name]._replace(step=None, limits=None)
            self._formats[name] = self._formats[name]._replace(scale=0, long=True)
        with document.source.collecting() as problems:
            self.system = System(document, types, Budget(), problems)
            # Only for the implied equalities: rules that no row of this table can meet still count.
            check_consistency(self.system, [])
        lenient = Normaliser(document.source, types, Budget(), ties_pass=True)
        self._lenient = {
            index: lenient.rule(document.statements[index])
            for index in self.system.formulas
            if any(node.text in ("<", ">") for node in document.statements[index].walk())
        }
        self._names = list(columns)
        lowering = Lowering(self._formats, {name: at for at, name in enumerate(self._names)})
        assembler = Assembler(list(self._formats.values()))
        self._bounds: dict[Atom, slice] = {}
        count = 0
        for formula in (*self.system.formulas.values(), *self._lenient.values()):
            for atom in formula.atoms():
                if atom not in self._bounds:
                    assembler.add_guard(guard := lowering.guard(atom))
                    self._bounds[atom] = slice(count, count := count + len(guard))
        self._program = assembler.program()

    def judge(self, block: Block, rows: np.ndarray) -> dict[int, np.ndarray]:
        """For each rule, masks of the `rows` that violate it, skip it, and fail only on a tie."""
        matrix = block.matrix(self._names)
        beyond_floats = {name: block.inexact[name] for name in self._names}
        for values, (name, own) in zip(matrix, self._formats.items(), strict=True):
            if name in self._steps and block.columns[name].type.kind == "time":
                values *= float(self._steps[name])
            if own.scale > 1:
                huge = np.flatnonzero(np.abs(values) >= 2.0**51 / own.scale)
                beyond_floats[name] = np.union1d(beyond_floats[name], huge)
        present = np.packbits(matrix == matrix, axis=1, bitorder="little").view("<i8") & rows
        known = dict(zip(self._names, present, strict=True))
        scales = np.array([float(own.scale) for own in self._formats.values()])
        program = self._program
        holding, undecided = judge_columns(matrix, present, scales, program.bounds, program.terms)
        truths = {}
        for atom, bounds in self._bounds.items():
            true = np.bitwise_and.reduce(holding[bounds])
            doubtful = np.bitwise_or.reduce(undecided[bounds])
            unsettled = [masks.rows_in(doubtful)] if doubtful.any() else []
            unsettled += [beyond_floats[n] for n, _ in atom.terms if len(beyond_floats[n])]
            if unsettled:
                true = self._settle(atom, block, true, np.unique(np.concatenate(unsettled)))
            truths[atom] = true

        def truth(part: Formula | Atom) -> Truth:
            if isinstance(part, Atom):
                return truths[part], ~truths[part]
            true, false = (rows, ~rows) if part.every else (~rows, rows)
            for inner_true, inner_false in map(truth, part.parts):
                true = true & inner_true if part.every else true | inner_true
                false = false | inner_false if part.every else false & inner_false
            is_known = reduce(np.bitwise_and, (known[name] for name in part.reads), rows)
            return true & is_known, false & is_known

        verdicts = {}
        for index, formula in self.system.formulas.items():
            true, false = truth(formula)
            still_false = truth(self._lenient[index])[1] if index in self._lenient else false
            verdicts[index] = np.stack([false, rows & ~true & ~false, false & ~still_false])
        return verdicts

    def _settle(self, atom: Atom, block: Block, true: np.ndarray, rows: np.ndarray) -> np.ndarray:
        flags = masks.unpack(true)
        for row in rows.tolist():
            if not any(np.isnan(block.floats[name][row]) for name, _ in atom.terms):
                values: dict[str, Exact] = {
                    name: block.exact(name, row) * self._steps.get(name, 1)
                    for name, _ in atom.terms
                }
                flags[row] = holds(atom, values, self._formats)
        return masks.pack(flags)
