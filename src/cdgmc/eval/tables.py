"""Real, synthetic and holdout tables as matrices with the same columns and label codes."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.errors import DataError
from cdgmc.grammar.document import Document
from cdgmc.grammar.source import with_suggestion
from cdgmc.rules import ReadOptions, open_data, parse
from cdgmc.tables.columns.inference import fold, locate, settle
from cdgmc.tables.columns.labels import label_key
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.fields import Field
from cdgmc.tables.formats.base import Changes, Chunk, Table
from cdgmc.tables.loading import read_table, whole_columns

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
    header: Sequence[str]  # the real table's, with its identifiers

    @property
    def names(self) -> list[str]:
        return [str(field.name) for field in self.fields]

    @property
    def sizes(self) -> list[int]:
        """How many codes each column has; 0 for numbers and times."""
        return [f.is_category * (len(f.column.type.labels) + 1) for f in self.fields]

    def ruled(self, document: Document) -> dict[str, int]:
        """Where the ruled columns are in the matrices. A PiShield file counts identifiers too."""
        in_matrices = {name: position for position, name in enumerate(self.names)}
        in_header = locate(document, self.header)
        return {name: in_matrices[self.header[position]] for name, position in in_header.items()}

    def position(self, target: str) -> int:
        if target in self.identifiers:
            raise DataError(
                f"the target {target!r} is taken for an identifier; give its type with --type"
            )
        if target not in self.names:
            raise DataError(
                with_suggestion(f"the real table has no column {target!r}", target, self.names)
            )
        return self.names.index(target)


class Aligned(Table):
    """A table for reading, with each column where the real table has the one of that name."""

    def __init__(self, source: Table, header: Sequence[str]) -> None:
        self.header, self.decimal, self.date_format = header, source.decimal, source.date_format
        self._source = source
        found = _positions(header, source.header)
        self._positions = {at: found[name] for at, name in enumerate(header) if name in found}

    def chunks(self) -> Generator[Chunk, None, None]:
        with closing(self._source.chunks()) as chunks:
            yield from (_AlignedChunk(chunk, self._positions) for chunk in chunks)


class _AlignedChunk(Chunk):
    def __init__(self, source: Chunk, positions: Mapping[int, int]) -> None:
        self.first_row, self.rows = source.first_row, source.rows
        self._source, self._positions = source, positions

    def column(self, position: int) -> pa.Array:
        return self._source.column(self._positions[position])

    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> NoReturn:
        raise TypeError("an aligned table is only read")


def read_tables(
    real: object,
    synthetic: object,
    holdout: object | None,
    document: Document,
    column_types: Mapping[str, str],
    options: ReadOptions,
) -> Tables:
    with blaming("real"), open_data(real, document, options) as source:
        every = read_table(source, document, column_types)[0]
        fields = [field for field in every if field.identifier is None]
        private = [field for field in every if field.identifier is not None]
        if not fields:
            raise DataError("every column is taken for an identifier; give types with --type")
        real_identifiers = _columns(source, private)
        matrix, header = _matrix(source, fields), list(source.header)
    with blaming("synthetic"), open_data(synthetic, document, options) as source:
        fake = _matrix(source, fields)
        reused = dict.fromkeys(real_identifiers, 0.0)
        for name, cells in _columns(source, private, required=False).items():
            known = real_identifiers[name].cast(pa.string()).drop_null()
            known = known.filter(pc.not_equal(known, ""))
            reused[name] = pc.is_in(cells.cast(pa.string()), known).true_count / len(cells)
    if holdout is None:
        return Tables(fields, matrix, fake, None, reused, header)
    with blaming("holdout"), open_data(holdout, document, options) as source:
        return Tables(fields, matrix, fake, _matrix(source, fields), reused, header)


@contextmanager
def blaming(role: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"in the {role} table: {error}") from None


def at_most(count: int, rows: np.ndarray, seed: int) -> np.ndarray:
    """A random sample in random order."""
    return rows[np.random.default_rng(seed).choice(len(rows), min(count, len(rows)), False)]


def _positions(names: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    """Of the names that the header has: exactly, or failing that as rules match names."""
    exact = {title: position for position, title in enumerate(header)}
    found = {name: exact.pop(name) for name in names if name in exact}
    alike = {fold(title): position for title, position in reversed(exact.items())}
    for name in names:
        if name not in found and fold(name) in alike:
            found[name] = alike.pop(fold(name))
    return found


def _columns(source: Table, fields: Sequence[Field], required: bool = True) -> dict[str, pa.Array]:
    if not fields:  # spares a second reading of the table
        return {}
    names = [str(field.name) for field in fields]
    arrays, found = whole_columns(source), _positions(names, source.header)
    if required and (absent := [name for name in names if name not in found]):
        message = f"there is no column {absent[0]!r}"
        raise DataError(with_suggestion(message, absent[0], source.header))
    return {name: arrays[found[name]] for name in names if name in found}


def _matrix(source: Table, fields: Sequence[Field]) -> np.ndarray:
    arrays, cells = _columns(source, fields), {}
    for field, (name, array) in zip(fields, arrays.items(), strict=True):
        kind = field.column.reading.kind
        reading = field.column.reading._replace(
            kind=kind if kind in ("category", "time") else None,  # True may be written as 1
            decimal=source.decimal,
            date_format=source.date_format,
            may_be_text=kind is None,
        )
        own = _respelled(array, field.column.type.labels) if field.is_category else array
        cells[name] = read_cells(own, reading, 0)
    readings = {name: each.reading for name, each in cells.items()}
    settled = settle(parse(""), readings, {n: c.profile() for n, c in cells.items()})
    columns = []
    for field, own, column in zip(fields, cells.values(), settled, strict=True):
        kinds = {field.column.type.kind, column.type.kind}
        if len(kinds) > 1 and "unknown" not in kinds:
            raise DataError(f"column {field.name!r} does not hold what the real one does")
        step = float(column.type.step or 1) if column.type.kind == "time" else 1.0
        columns.append(own.floats(field.column if field.is_category else column) * step)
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
