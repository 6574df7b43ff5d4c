"""Real, synthetic and holdout tables as matrices with the same columns and label codes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.errors import DataError
from cdgmc.grammar.document import Document, parse_document
from cdgmc.tables.columns.base import without_gaps
from cdgmc.tables.columns.inference import settle
from cdgmc.tables.columns.labels import label_key
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.fields import Field
from cdgmc.tables.formats.memory import ArrowTable, MemoryTable
from cdgmc.tables.header import locate, match_header, position_of
from cdgmc.tables.loading import read_table
from cdgmc.tables.opening import load_table
from cdgmc.tables.options import Options, ReadOptions

_LARGEST = 1e30  # XGBoost and PyTorch compute in float32


class Tables(NamedTuple):
    """Each matrix is (rows, fields), with NaN for a missing cell and times in seconds.

    A label is its position in the field's labels; one past the last stands for any other.
    """

    fields: list[Field]
    real: np.ndarray
    synthetic: np.ndarray
    holdout: np.ndarray | None
    identifiers: dict[str, float]  # left out of the matrices; the share of cells that are real ones
    cells: dict[str, ArrowTable]  # of each table as it is stored, under the real one's header

    @property
    def names(self) -> list[str]:
        return [str(field.name) for field in self.fields]

    @property
    def sizes(self) -> list[int]:
        """How many codes each column has; 0 for numbers and times."""
        return [
            len(field.column.type.labels) + 1 if field.is_category else 0 for field in self.fields
        ]

    def ruled(self, document: Document) -> dict[str, int]:
        """Where the ruled columns are in the matrices. A PiShield file counts identifiers too."""
        header = self.cells["real"].header
        in_header = locate(document, header)
        return {name: self.names.index(header[position]) for name, position in in_header.items()}

    def position(self, target: str) -> int:
        if target in self.identifiers:
            raise DataError(
                f"the target {target!r} is taken for an identifier; give its type with --type"
            )
        with blaming("real"):
            return position_of(target, self.names)


def read_tables(
    real: object,
    synthetic: object,
    holdout: object | None,
    document: Document,
    column_types: Mapping[str, str],
    options: ReadOptions,
) -> Tables:
    with blaming("real"):
        source = load_table(real, document, Options(**options))
        every, header = read_table(source, document, column_types)[0], source.header
        identifiers = [str(field.name) for field in every if field.identifier is not None]
        fields = [field for field in every if not (field.identifier or field.is_hidden)]
        if not fields:
            raise DataError("every column is taken for an identifier; give types with --type")
    cells, matrices = {}, {}
    for role, data in (("real", real), ("synthetic", synthetic), ("holdout", holdout)):
        if data is not None or role != "holdout":
            with blaming(role):
                table = source if role == "real" else load_table(data, document, Options(**options))
                cells[role] = _aligned(table, header, identifiers)
                matrices[role] = _matrix(cells[role], fields)
    reused = {name: _share_of_real(cells["synthetic"], cells["real"], name) for name in identifiers}
    return Tables(
        fields, matrices["real"], matrices["synthetic"], matrices.get("holdout"), reused, cells
    )


@contextmanager
def blaming(role: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"in the {role} table: {error}") from None


def at_most(count: int, rows: np.ndarray, seed: int) -> np.ndarray:
    """A random sample in random order."""
    return rows[np.random.default_rng(seed).choice(len(rows), min(count, len(rows)), replace=False)]


def _aligned(table: MemoryTable, header: Sequence[str], optional: Sequence[str]) -> ArrowTable:
    """With its columns named and placed as in the real table."""
    arrays, found = table.learnable_columns(), match_header(header, table.header, optional=optional)
    columns = {
        name: arrays[found[name]] if name in found else pa.nulls(table.rows) for name in header
    }
    return ArrowTable(pa.table(columns), table.decimal, table.date_format)


def _share_of_real(synthetic: ArrowTable, real: ArrowTable, name: str) -> float:
    new, known = (
        without_gaps(table.cells[name].combine_chunks(), [""]) for table in (synthetic, real)
    )
    is_real = pc.is_in(new, known.drop_null())
    return float(pc.mean(is_real).as_py())


def _matrix(source: ArrowTable, fields: Sequence[Field]) -> np.ndarray:
    by_name = {}
    for field in fields:
        name = str(field.name)
        array = source.column(source.header.index(name))
        kind = field.column.reading.kind
        reading = field.column.reading._replace(
            kind=None if kind == "boolean" else kind,  # True may be written as 1
            decimal=source.decimal,
            date_format=source.date_format,
            may_be_text=kind is None,
        )
        if field.is_category:
            array = _respelled(array, field.column.type.labels)
        by_name[name] = read_cells(array, reading, 0)
    readings = {name: cells.reading for name, cells in by_name.items()}
    profiles = {name: cells.profile() for name, cells in by_name.items()}
    settled = settle(parse_document(""), readings, profiles)
    columns = []
    for field, cells, column in zip(fields, by_name.values(), settled, strict=True):
        kinds = {field.column.type.kind, column.type.kind}
        if len(kinds) > 1 and "unknown" not in kinds:
            raise DataError(f"column {field.name!r} does not hold what the real one does")
        step = float(column.type.unit)
        columns.append(cells.floats(field.column if field.is_category else column) * step)
        if column.format.narrow and not field.is_category:
            columns[-1] = _as_written(columns[-1])
    return _checked(np.array(columns))


def _respelled(array: pa.Array, labels: Sequence[str]) -> pa.Array:
    """With the real spelling for `yes` as `Yes`, or `007` as `7.0`, which would hide a copy."""

    if pa.types.is_nested(array.type) or pa.types.is_binary(array.type):
        return array
    exact, alike = set(labels), {label_key(label): label for label in reversed(labels)}
    cells = pc.if_else(pc.is_null(array, nan_is_null=True), None, array).cast(pa.string())
    found = cells.dictionary_encode()
    spellings = (text.strip() for text in found.dictionary.to_pylist())
    real = [text if text in exact else alike.get(label_key(text), text) for text in spellings]
    return pa.array(real, pa.string()).take(found.indices)


def _as_written(values: np.ndarray) -> np.ndarray:
    """A float32 stands for its shortest spelling, so that a copy is found in either type."""
    text = pa.array(values.astype(np.float32)).cast(pa.string())
    return np.asarray(text.cast(pa.float64()).to_numpy())


def _checked(columns: np.ndarray) -> np.ndarray:
    if (np.abs(columns) > _LARGEST).any():
        raise DataError(f"a number is beyond ±{_LARGEST:.0e}, which the measures cannot take")
    return columns.T
