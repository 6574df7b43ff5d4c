"""The shared encoder, with tokens in place of scalars and one-hot groups."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from cdgmc.generators.autoregressive.tokens import Tokens
from cdgmc.generators.codes import Code
from cdgmc.generators.encoder import Encoder, Rows
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.feasible import clauses_by_column
from cdgmc.runtime.fields import FEWEST_ROWS, PRESENT, Field
from cdgmc.runtime.schema import Values


class TokenEncoder(Encoder):
    """A row's `hot` is its tokens. Its `scalars` are two scores a column, then the rules' spans."""

    def __init__(
        self, fields: Sequence[Field], codes: Sequence[Code], tokens: list[Tokens]
    ) -> None:
        super().__init__(fields, codes)
        self.tokens = tokens  # in the order in which columns are drawn
        self.scales = np.array([[field.column.format.scale or 1] for field in fields])

    @classmethod
    def around(
        cls, plain: Encoder, table: Values, rules: Enforcement | None, made_up: bool
    ) -> "TokenEncoder":
        """A `made_up` table has no links between its columns to learn from."""
        # The tokens hold what is learned of the values, so no extreme one need be stored.
        encoder = cls(plain.fields, [Code([0.0], [], [1.0], c.states) for c in plain.codes], [])
        clauses, ruled = {}, list[int]()
        steps = encoder.steps(table)
        if rules:
            # With `nights == left - came`, only the range of `nights` ties `left` to `came`.
            numbers = (at for at in rules.positions.values() if not plain.fields[at].is_category)
            known = {at: steps[at][table.states[at] == PRESENT] for at in numbers}
            plan = rules.plan_within({at: _range(each) for at, each in known.items() if len(each)})
            clauses = clauses_by_column(plan, rules.positions, plain.codes)
            ruled = [rules.positions[name] for name in plan.order]
        others = [at for at in range(len(plain.fields)) if at not in ruled]
        encoder.tokens = [
            Tokens.learn(
                at, plain.fields[at], steps, table.states[at], clauses.get(at, []), made_up
            )
            for at in [*ruled, *others]
        ]
        return encoder

    def steps(self, table: Values) -> np.ndarray:
        steps = np.where(table.states == PRESENT, table.values, np.nan)
        for values, field in zip(steps, self.fields, strict=True):
            if field.identifier is not None:
                values *= 0
            elif scale := field.column.format.scale:
                np.rint(values * scale, out=values)
        return steps

    def encode(self, table: Values, seed: int | None) -> Rows:
        steps, count = self.steps(table), len(self.tokens)
        chosen = np.empty((table.rows, count), np.int16)
        scalars = np.empty(
            (table.rows, 2 * count + sum(each.span_width for each in self.tokens)), np.float32
        )
        start = 2 * count
        for at, tokens in enumerate(self.tokens):
            allowed = tokens.feasible(steps)
            chosen[:, at], scores = tokens.encode(steps, table.states[tokens.column], allowed)
            scalars[:, 2 * at : 2 * at + 2] = scores.T
            if width := tokens.span_width:
                scalars[:, start : (start := start + width)] = tokens.spans(allowed, allowed)
        return Rows(torch.from_numpy(scalars), torch.from_numpy(chosen))

    def table(self, steps: np.ndarray, states: np.ndarray) -> Values:
        values = np.nan_to_num(steps) / self.scales + 0.0
        for own, field in zip(values, self.fields, strict=True):
            if limits := field.column.type.limits:
                own.clip(*map(float, limits), out=own)
            if field.column.format.narrow:
                own[:] = own.astype(np.float32)
        return Values(values, states)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"tokens": [tokens.to_json() for tokens in self.tokens]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "TokenEncoder":
        plain = Encoder.from_json(saved)
        return cls(plain.fields, plain.codes, list(map(Tokens.from_json, saved["tokens"])))


def _range(values: np.ndarray) -> tuple[Fraction, Fraction]:
    """Rounded outwards, unless several rows share the extreme value."""
    low, high = Fraction(values.min()), Fraction(values.max())
    unit = Fraction(10) ** int(np.floor(np.log10(np.ptp(values) or 1.0)) - 1)
    if (values == values.round()).all():
        unit = max(unit, Fraction(1))
    if (values == values.min()).sum() < FEWEST_ROWS:
        low = low // unit * unit
    if (values == values.max()).sum() < FEWEST_ROWS:
        high = -(-high // unit) * unit
    return low, high
