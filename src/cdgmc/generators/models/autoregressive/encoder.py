"""The shared encoder, with tokens in place of scalars and one-hot groups."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from cdgmc.generators.encoding.codes import Code
from cdgmc.generators.encoding.encoder import Encoder, Rows
from cdgmc.generators.encoding.feasible import Clauses, clauses_between, clauses_by_column
from cdgmc.generators.encoding.round_numbers import safe_range
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.models.autoregressive.tokens import Tokens
from cdgmc.tables.fields import PRESENT, Field, Values


class TokenEncoder(Encoder):
    """A row's `hot` is its tokens. Its `scalars` are two scores a column, then the rules' spans.

    Where a rule ties a column with gaps to others, an extra column says whether it is missing. That
    is drawn first, so the rules that will apply are known and none is escaped by a blank.
    """

    def __init__(
        self, fields: Sequence[Field], codes: Sequence[Code], tokens: list[Tokens]
    ) -> None:
        super().__init__(fields, codes)
        self.tokens = tokens  # in the order in which columns are drawn
        self.scales = np.array([[field.column.format.scale or 1] for field in fields])

    @classmethod
    def around(
        cls, plain: Encoder, table: Values, rules: Enforcement | None, min_count: int, made_up: bool
    ) -> "TokenEncoder":
        """A `made_up` table has no links between its columns to learn from."""
        fields = plain.fields
        encoder = cls(fields, [Code([0.0], [], [1.0], code.states) for code in plain.codes], [])
        clauses: dict[int, Clauses] = {}
        presence: dict[int, int] = {}
        if rules:
            ranges = encoder._ranges(table, rules, min_count)
            plan = rules.plan_within(ranges, table, min_count)
            linked = {
                rules.positions[name]
                for step in plan.steps()
                for clause in step.clauses
                for name in (clause.reads if len(clause.reads) > 1 else ())
            }
            with_gaps = sorted(c for c in linked if plain.codes[c].states != [PRESENT])
            presence = {column: len(fields) + count for count, column in enumerate(with_gaps)}
            by_column = clauses_by_column(plan, rules.positions, plain.codes, presence)
            clauses = {
                rules.positions[name]: by_column[rules.positions[name]] for name in plan.order
            }
            for column, (low, high) in ranges.items():
                clauses[column] += clauses_between(column, float(low), float(high))
        steps, states = encoder._steps(table, presence)
        for column in _drawing_order(clauses, presence, len(fields)):
            field = fields[column] if column < len(fields) else None
            limits = clauses.get(column, [])
            tokens = Tokens.learn(column, field, steps, states[column], limits, min_count, made_up)
            tokens.presence = presence.get(column)
            encoder.tokens.append(tokens)
        return encoder

    @property
    def presence_columns(self) -> dict[int, int]:
        return {t.column: t.presence for t in self.tokens if t.presence is not None}

    def _ranges(
        self, table: Values, rules: Enforcement, min_count: int
    ) -> dict[int, tuple[Fraction, Fraction]]:
        """With `nights == left - came`, only the range of `nights` ties `left` to `came`."""
        ranges = {}
        for column in rules.positions.values():
            known, field = (
                table.values[column][table.states[column] == PRESENT],
                self.fields[column],
            )
            if len(known) and not field.is_category:
                ordered, on_grid = np.sort(field.in_steps(known)), bool(field.column.format.scale)
                low, high = safe_range(ordered, min_count, on_grid)
                ranges[column] = Fraction(low), Fraction(high)
        return ranges

    def _steps(self, table: Values, presence: Mapping[int, int]) -> Values:
        """With NaN for a missing cell, and with the extra columns after the table's own."""
        sources = sorted(presence, key=presence.__getitem__)
        states = np.vstack([table.states, table.states[sources]])
        steps = np.where(states == PRESENT, 0.0, np.nan)
        for column, field in enumerate(self.fields):
            if field.identifier is None:
                steps[column] += field.in_steps(table.values[column])
        return Values(steps, states)

    def encode(self, table: Values, seed: int | None) -> Rows:
        (steps, states), count = self._steps(table, self.presence_columns), len(self.tokens)
        chosen = np.empty((table.rows, count), np.int16)
        scalars = np.empty(
            (table.rows, 2 * count + sum(tokens.span_width for tokens in self.tokens)), np.float32
        )
        start = 2 * count
        for position, tokens in enumerate(self.tokens):
            allowed = tokens.feasible(steps)
            chosen[:, position], scores = tokens.encode(steps, states[tokens.column], allowed)
            scalars[:, 2 * position : 2 * position + 2] = scores.T
            if width := tokens.span_width:
                scalars[:, start : start + width] = tokens.spans(allowed, allowed, states)
                start += width
        return Rows(torch.from_numpy(scalars), torch.from_numpy(chosen))

    def table(self, steps: np.ndarray, states: np.ndarray) -> Values:
        steps, states = steps[: len(self.fields)], states[: len(self.fields)]
        values = np.nan_to_num(steps) / self.scales + 0.0
        for cells, field in zip(values, self.fields, strict=True):
            if limits := field.column.type.limits:
                cells.clip(*map(float, limits), out=cells)
            if field.column.format.narrow:
                cells[:] = cells.astype(np.float32)
        return Values(values, states)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"tokens": [tokens.to_json() for tokens in self.tokens]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "TokenEncoder":
        plain = Encoder.from_json(saved)
        return cls(plain.fields, plain.codes, list(map(Tokens.from_json, saved["tokens"])))


def _drawing_order(
    clauses: Mapping[int, Clauses], presence: Mapping[int, int], width: int
) -> list[int]:
    """The table's order, with each column after those that its rules read.

    So rules change what is learned no more than they must.
    """
    needs: dict[int, list[int]] = {}
    for column, limits in clauses.items():  # in the plan's order, so its needs are known
        direct = sorted({read for clause in limits for read in clause["reads"]})
        direct += [presence[column]] if column in presence else []
        every = (need for read in direct for need in (*needs.get(read, ()), read))
        needs[column] = list(dict.fromkeys(every))
    order = (need for column in range(width) for need in (*needs.get(column, ()), column))
    return list(dict.fromkeys(order))
