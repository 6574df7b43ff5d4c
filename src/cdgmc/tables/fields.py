"""A column of the training table: its type, and all that is needed to write it the same way."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cdgmc.compiler.atoms import plain
from cdgmc.compiler.types import ColumnType
from cdgmc.plan.numbers import NumberFormat
from cdgmc.tables.columns.base import Column, Reading
from cdgmc.tables.identity.fresh import Shape, counting_from, numbered

# A cell's state. Beyond MISSING come the column's `missing` codes in turn.
PRESENT, MISSING = 0, 1

FEWEST_ROWS = 5  # that must share a value before a model, a rule or a picture may give it away


class Values(NamedTuple):
    """A table as numbers, column by column: times in steps and labels as codes."""

    values: np.ndarray  # float64 (columns, rows); arbitrary where the state is not PRESENT
    states: np.ndarray  # uint8

    def take(self, rows: Any) -> "Values":
        return Values(self.values[:, rows], self.states[:, rows])

    @staticmethod
    def joined(parts: Sequence["Values"]) -> "Values":
        return parts[0] if len(parts) == 1 else Values(*map(np.hstack, zip(*parts, strict=True)))

    @staticmethod
    def of_columns(columns: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Values":
        """From each column's values and states."""
        values, states = zip(*columns, strict=True)
        return Values(np.stack(values), np.stack(states))

    @property
    def rows(self) -> int:
        return int(self.values.shape[1])


@dataclass(frozen=True)
class Field:
    name: str | int
    column: Column
    template: pa.Array  # one made-up cell, of the stored type and in the column's style
    gap: str | None = None  # how the cells spell a missing one
    spellings: dict[str, str] | None = None  # of the labels that have spaces around them
    identifier: Shape | None = None  # of fresh values, which it gets in place of learned ones
    is_personal: bool = False  # it holds names or contact details, and yet a rule reads it

    library: str = "pandas"  # whose table the samples come as: pandas, arrow or polars
    dtype: str | None = None  # in the training frame; None if the table was a file
    objects: str = "string"  # what an `object` column holds, or the text in a file spells
    categories: tuple[list[Any], bool] | None = None  # of a Categorical, and if it is ordered

    # Times that are written in several styles have a hidden field after the table's own. Its
    # labels are made-up cells, such as 2000-01 or 2000-01-02T03:04+09:00, that show a row's style.
    styles: int | None = None  # the position of that field
    is_hidden: bool = False
    zone: str | None = None  # a named zone that explains the offsets in those styles
    instants: ColumnType | None = None  # the stored type, if the values are local clock times
    open_end: float | None = None  # a date such as 9999-12-31, which is learned as a state

    @property
    def is_category(self) -> bool:
        return self.column.type.kind == "category"

    def with_type(self, column_type: ColumnType) -> "Field":
        storage = self.column.format._replace(scale=column_type.scale)
        return replace(self, column=self.column._replace(type=column_type, format=storage))

    def in_steps(self, values: np.ndarray) -> np.ndarray:
        """Counted in steps if the column has a grid, and else as they are."""
        scale = self.column.format.scale
        return np.asarray(np.rint(values * scale)) if scale else values

    def with_missing_codes(self, values: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Each cell's number: its value, its `missing` code, or 0 if it is blank."""
        number_of_state = np.array([0.0, 0.0, *map(float, self.column.reading.missing_codes)])
        return np.where(states == PRESENT, values, number_of_state[states])

    def to_json(self) -> dict[str, Any]:
        reading, column_type, storage, _ = self.column
        stream = pa.BufferOutputStream()
        batch = pa.record_batch([self.template], ["cell"])
        with pa.ipc.new_stream(stream, batch.schema) as writer:
            writer.write_batch(batch)
        return {part.name: getattr(self, part.name) for part in fields(self)} | {
            "template": base64.b64encode(stream.getvalue()).decode(),
            "identifier": self.identifier and self.identifier.to_json(),
            "instants": self.instants and _type_to_json(self.instants),
            "column": {
                "read_as": reading.kind,
                "decimal": reading.decimal,
                "date_format": reading.date_format,
                "missing_codes": list(map(str, reading.missing_codes)),
                "float32": storage.narrow,
                **_type_to_json(column_type),
            },
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Field":
        parts = saved["column"]
        codes = tuple(map(Fraction, parts["missing_codes"]))
        name, column_type = str(saved["name"]), _type_from_json(parts)
        reading = Reading(name, parts["read_as"], parts["decimal"], parts["date_format"], codes)
        storage = NumberFormat(parts["float32"], column_type.scale, as_written=True)
        template = pa.ipc.open_stream(base64.b64decode(saved["template"])).read_next_batch()[0]
        template.validate(full=True)
        arguments: dict[str, Any] = saved | {
            "column": Column(reading, column_type, storage, inferred=False),
            "template": template,
            "identifier": _shape_from_json(saved["identifier"]),
            "instants": saved.get("instants") and _type_from_json(saved["instants"]),
        }
        return cls(**arguments)


def _type_to_json(column_type: ColumnType) -> dict[str, Any]:
    return {
        "kind": column_type.kind,
        "step": column_type.step and str(column_type.step),
        "labels": column_type.labels,
        "zone": pa.timestamp("s", column_type.zone).tz,
        "limits": column_type.limits,
    }


def _type_from_json(saved: dict[str, Any]) -> ColumnType:
    return ColumnType(
        saved["kind"],
        saved["step"] and plain(Fraction(saved["step"])),
        tuple(saved["labels"]),
        zone=pa.scalar(0, pa.timestamp("s", saved["zone"])).as_py().tzinfo,
        limits=saved["limits"] and tuple(saved["limits"]),
    )


def _shape_from_json(saved: Any) -> Shape | None:
    """Files of format versions 1 and 2 hold a prefix or a first number."""
    if isinstance(saved, str):
        return numbered(saved)
    if isinstance(saved, int):
        return counting_from(saved)
    return None if saved is None else Shape.from_json(saved)
