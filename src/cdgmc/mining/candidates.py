"""A table's columns as the searches see them, and what they propose."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdgmc.grammar.spelling import quote, quote_label, spell_number
from cdgmc.tables.fields import PRESENT, Field

NEARLY = 0.01  # a rule that more of its rows break is not worth showing


class Candidate(NamedTuple):
    text: str
    violations: int  # by floats; the rules that pass are checked exactly afterwards
    rows: int  # in which none of its cells is missing

    @classmethod
    def of(cls, text: str, holds: np.ndarray, applies: np.ndarray) -> "Candidate":
        return cls(text, int((applies & ~holds).sum()), int(applies.sum()))

    @property
    def is_worth_showing(self) -> bool:
        return self.violations <= NEARLY * self.rows


class Variable:
    """Times are in seconds and labels are codes. NaN is missing."""

    def __init__(self, position: int, field: Field, values: np.ndarray, states: np.ndarray) -> None:
        self.position = position
        self.field, self.name, self.type = field, quote(str(field.name)), field.column.type
        self.kind, self.step = self.type.kind, float(self.type.step or 0)
        self.present = states == PRESENT
        self.values = np.where(self.present, values * float(self.type.unit), np.nan)
        self.levels, self.counts = np.unique(self.values[self.present], return_counts=True)

    @cached_property
    def is_flag(self) -> bool:
        return self.kind == "number" and self.levels.tolist() == [0, 1]

    def clashes_with(self, other: "Variable") -> bool:
        """No rule can compare a time that has no zone with one in a zone other than UTC."""
        zones = {str(column.type.zone) for column in (self, other) if column.kind == "time"}
        return "None" in zones and bool(zones - {"None", "UTC"})

    def spell(self, value: float) -> str:
        if self.kind == "category":
            return quote_label(self.type.labels[int(value)])
        return spell(value)


def spell(number: float) -> str:
    return spell_number(Fraction(f"{number:.15g}"))


def sample_of(variables: Sequence[Variable], most: int) -> np.ndarray:
    """(variables, rows), of rows that are the same in every run."""
    rows = np.random.default_rng(0).permutation(len(variables[0].values))[:most]
    return np.array([variable.values[rows] for variable in variables])
