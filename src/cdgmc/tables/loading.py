"""Read a whole table: what each column is, and its values as numbers."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import TYPES, ColumnType, type_named
from cdgmc.errors import CdgmcError, CdgmcWarning, DataError
from cdgmc.grammar.document import Document
from cdgmc.grammar.tree import RuleStatement
from cdgmc.tables.columns.base import Cells, Column, Reading, is_text
from cdgmc.tables.columns.inference import first_readings, settle, warn_of_absent_labels
from cdgmc.tables.columns.reading import read_cells, read_unknown
from cdgmc.tables.columns.times import DATE_LENGTH
from cdgmc.tables.describing import describe, with_dtype, with_spellings
from cdgmc.tables.fields import MISSING, PRESENT, Field, Values
from cdgmc.tables.formats.memory import MemoryTable
from cdgmc.tables.header import fold, names_in_rules, position_of
from cdgmc.tables.identity.marking import as_identifier, has_dotted_codes, role_of
from cdgmc.tables.styles import hidden_field, styles_in

Described = tuple[Field, np.ndarray, np.ndarray]  # with its values and its states


def read_table(
    table: MemoryTable, document: Document, column_types: Mapping[str, str]
) -> tuple[list[Field], Values]:
    """The table's own columns in their order, and then any hidden ones."""
    header, arrays = list(table.header), table.learnable_columns()
    names, ruled = names_in_rules(document, header), set(document.ruled_columns)
    wishes = wishes_by_name(column_types, header, document)
    readings = first_readings(document, table.decimal, table.date_format, names)
    cells = {
        name: _read(array, readings[name], wishes.get(name), name in ruled)
        for name, array in zip(names, arrays, strict=True)
    }
    profiles = {name: cells[name].profile() for name in names}
    columns = settle(document, {name: cells[name].reading for name in names}, profiles)
    warn_of_absent_labels(document, profiles)
    shown: list[Described] = []
    hidden: list[Described] = []
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        field, values, states = _in_its_role(
            header[position], cells[name], column, wishes.get(name), name in ruled, document
        )
        if styles := styles_in(cells[name], field.column):
            examples, chosen = styles
            field = replace(field, template=pa.array(examples[:1], field.template.type))
            if len(examples) > 1 or len(examples[0]) < DATE_LENGTH:
                title = f"how {field.name} is written"
                while fold(title) in map(fold, header):
                    title += "'"
                field = replace(field, styles=len(header) + len(hidden))
                hidden.append((hidden_field(title, examples), chosen, states.copy()))
        field = with_dtype(with_spellings(field, arrays[position]), table, position)
        shown.append((field, values, states))
    described = shown + hidden
    numbers = Values.of_columns([(values, states) for _, values, states in described])
    return [field for field, _, _ in described], numbers


def wishes_by_name(
    column_types: Mapping[str, str], header: Sequence[str], document: Document
) -> dict[str, str]:
    """The types that the user gave, under the names that the rules use."""
    wishes, names = {}, names_in_rules(document, header)
    for given, kind in column_types.items():
        name = names[position_of(given, header)]
        if kind != "identifier":
            type_named(kind, "identifier")  # refuses a name that is no type
        if name in document.ruled_columns:
            declared = document.types.get(name)
            if kind == "identifier" or (declared and declared.keyword != kind):
                line = (declared or document.first_mention[name]).span.line
                raise CdgmcError(f"column {given!r} cannot be {kind}: line {line} says otherwise")
        wishes[name] = kind
    return wishes


def without_identifiers(document: Document, column_types: Mapping[str, str] | None) -> Document:
    """The rules that remain when these columns get fresh values, with a warning of the others."""
    given = {fold(str(name)) for name, kind in (column_types or {}).items() if kind == "identifier"}
    remaining = document.without({name for name in document.first_mention if fold(name) in given})
    kept = {statement.span.line for statement in remaining.statements}
    limiting = (
        line for line in document.statements if isinstance(line, RuleStatement) or line.labels
    )
    if lost := [line.span.line for line in limiting if line.span.line not in kept]:
        lines = ", ".join(map(str, lost))
        message = f"identifiers get fresh values, so these lines of the rules are left out: {lines}"
        warnings.warn(message, CdgmcWarning, stacklevel=3)
    return remaining


def _read(array: pa.Array, reading: Reading, wish: str | None, is_ruled: bool) -> Cells:
    if is_text(array):
        array = pc.utf8_trim_whitespace(array)
    if wish in TYPES:
        reading = reading._replace(kind=TYPES[wish].kind, declared=TYPES[wish])
    elif wish:  # an identifier, whose digits are no date
        reading = reading._replace(kind="category" if is_text(array) else "number")
    elif not (is_ruled or reading.kind) and has_dotted_codes(array, reading.name):
        reading = reading._replace(kind="category")
    return read_cells(array, reading, 0) if is_ruled or wish else read_unknown(array, reading)


def _in_its_role(
    title: str, cells: Cells, column: Column, wish: str | None, is_ruled: bool, document: Document
) -> Described:
    """Numbers may turn out to be codes or keys, and labels to be people's names."""
    field, values, states = describe(title, cells, column)
    name, present = column.reading.name, values[states == PRESENT]
    has_given_type = wish not in (None, "identifier")
    is_declared = name in document.types and (is_ruled or wish is not None)
    role = None if has_given_type or is_declared else role_of(cells, field, present)
    if wish == "identifier":
        return as_identifier(field, present, role == "personal", is_declared=True), values, states
    if is_ruled:  # it must be learned as what the rules take it for
        if role == "personal" and field.is_category:
            return replace(field, is_personal=True), values, states
    elif role in ("identifier", "personal"):
        return as_identifier(field, present, role == "personal"), values, states
    elif role == "code":
        return _as_labels(field, values, states)
    if column.format.scale and np.abs(present).max(initial=0) >= 2**53:
        if column.type.is_temporal:
            raise DataError(
                f"column {title!r} has fractions of a second and a year beyond 1685 to 2255, "
                "which a model cannot learn together; round the times to seconds"
            )
        raise DataError(
            f"column {title!r} has whole numbers beyond 2^53, which a model cannot learn as "
            "numbers; give it the type identifier or category"
        )
    return field, values, states


def _as_labels(field: Field, values: np.ndarray, states: np.ndarray) -> Described:
    """Whole numbers as codes. A `missing` code is then a label like the others."""
    numbers, is_known = field.with_missing_codes(values, states), states != MISSING
    levels, values[is_known] = np.unique(numbers[is_known], return_inverse=True)
    reading = field.column.reading._replace(kind="category", missing_codes=())
    field = replace(field, column=field.column._replace(reading=reading), objects="integer")
    labels = tuple(f"{level:.0f}" for level in levels)
    return field.with_type(ColumnType("category", 1, labels)), values, (~is_known).astype(np.uint8)
