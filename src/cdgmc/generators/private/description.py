"""Describe each column from declarations and noisy counts, and make up a table like that.

The made-up table then takes the real one's place wherever a model learns types, bins or shares.
"""

import warnings
from collections import Counter as Tally
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.bound import bind
from cdgmc.errors import CdgmcWarning, DataError
from cdgmc.generators.private import secret
from cdgmc.generators.private.budget import PrivacyBudget
from cdgmc.generators.private.cells import (
    COMMON_FAMILIES,
    FORMS,
    NUMBER_FORMS,
    RARER_FAMILIES,
    RawColumn,
    type_of,
)
from cdgmc.generators.private.counting import Counter
from cdgmc.generators.private.histograms import CERTAIN, LIKELY, ZOOMS, Histogram, find_range, zoom
from cdgmc.grammar.document import Document
from cdgmc.grammar.spelling import spell_number
from cdgmc.tables.columns.base import is_text
from cdgmc.tables.columns.inference import first_readings
from cdgmc.tables.describing import with_dtype
from cdgmc.tables.fields import MISSING, PRESENT, Field, Values
from cdgmc.tables.formats.base import Table
from cdgmc.tables.formats.csv.encodings import ENCODING_ADVICE
from cdgmc.tables.formats.memory import ArrowTable, MemoryTable
from cdgmc.tables.header import locate, names_in_rules
from cdgmc.tables.identity.contacts import mentions_contact
from cdgmc.tables.identity.headers import key_words, says_code, says_person
from cdgmc.tables.identity.marking import personal_in_rules
from cdgmc.tables.identity.personal import is_personal
from cdgmc.tables.loading import read_table, wishes_by_name

_MADE_UP_ROWS = 20_000
_TYPES_SHARE = 0.15  # of the columns' budget
_QUERIES_A_LABEL_COLUMN = 3  # it has one, which is worth this many of a number's
_OBJECTS = {"decimal": "floating", "real": "floating", "zoned": "datetime", "duration": "timedelta"}
_OBJECTS |= {form: form for form in ("boolean", "integer", "date", "datetime", "time")}


class Described(NamedTuple):
    fields: list[Field]
    made_up: Values
    real: Values  # in the fields' terms; still private


class _Learned(NamedTuple):
    values: np.ndarray  # of the real cells; NaN if missing or beyond the description
    states: np.ndarray
    histogram: Histogram  # of present values, in steps
    gaps: np.ndarray  # noisy counts of the states from MISSING on


def describe(
    table: Table,
    columns: Sequence[RawColumn],
    document: Document,
    column_types: Mapping[str, str],
    budget: PrivacyBudget,
) -> Described:
    ruled = {position: name for name, position in locate(document, table.header).items()}
    names = names_in_rules(document, table.header)
    wishes = wishes_by_name(column_types, table.header, document)
    forms = _forms(columns, names, wishes, document, budget)
    fields = _fields(table, columns, names, forms, labels={}, document=document)
    bounds = _declared_bounds(document, ruled, fields)

    labelled = [position for position, form in enumerate(forms) if form == "category"]
    numbers = [
        position for position, form in enumerate(forms) if form not in ("category", "identifier")
    ]
    queries = {
        "labels": _QUERIES_A_LABEL_COLUMN * len(labelled),
        "ranges": sum(not np.isfinite(bounds[position]).all() for position in numbers),
        "bins": ZOOMS * len(numbers),
        "gaps": len(numbers) / 2,
    }
    rho = (budget.for_columns - budget.parts.get("types", 0)) / max(sum(queries.values()), 1)
    budget.parts |= {part: rho * count for part, count in queries.items() if count}
    lost = CERTAIN * Counter(rho / 2).deviation / budget.rows
    if lost > 0.1:
        message = (
            f"the table is small for this budget: what under {min(lost, 1):.0%} of rows have "
            "may be lost; declare types and bounds, drop columns, or raise epsilon"
        )
        warnings.warn(message, CdgmcWarning, stacklevel=6)

    counter = Counter(rho * _QUERIES_A_LABEL_COLUMN)
    delta = budget.delta / 2 / max(len(labelled), 1)
    labels = {
        position: _count_labels(columns[position], names[position], document, counter, delta)
        for position in labelled
    }
    for position in labelled:
        if "\ufffd" in "".join(labels[position]):
            message = (
                f"common labels in column {names[position]!r} are not valid text; "
                f"if the table is CSV, {ENCODING_ADVICE}"
            )
            warnings.warn(message, CdgmcWarning, stacklevel=6)
    for position in labelled:
        if labels[position].keys() - {""}:
            continue
        if labels[position][""] > budget.rows / 2:
            _warn_of_a_blank_column(names[position])
            continue
        if position in ruled:
            raise _too_few_rows("labels", names[position], "declare them with `category`")
        forms[position] = "identifier"
    for position in labelled:  # from the released labels, which are no longer private
        name, is_typed = names[position], names[position] in (*document.types, *wishes)
        if not is_typed and is_personal(name, [label for label in labels[position] if label]):
            if position in ruled:
                raise personal_in_rules(name)
            forms[position] = "identifier"
    fields = _fields(table, columns, names, forms, labels, document)

    random, made_up, real = np.random.default_rng(), [], []
    for position, (field, column) in enumerate(zip(fields, columns, strict=True)):
        if forms[position] == "identifier":
            zeros = np.zeros(len(column.array))
            learned = _Learned(zeros, zeros, Histogram(*np.array([[0.0], [0], [1]])), zeros[:0])
        elif field.is_category:
            learned = _learn_labels(field, column, labels[position])
        else:
            learned = _learn_numbers(field, column, bounds[position], budget.rows, rho)
        made_up.append(_draw(field, learned, random))
        real.append(_within(field, learned, *made_up[-1]))
    return Described(fields, made_up=Values.of_columns(made_up), real=Values.of_columns(real))


def _forms(
    columns: Sequence[RawColumn],
    names: Sequence[str],
    wishes: Mapping[str, str],
    document: Document,
    budget: PrivacyBudget,
) -> list[str]:
    """Each column's type: as declared or stored, or else the finest form that many cells have."""
    forms = []
    for name, column in zip(names, columns, strict=True):
        form = document.types[name].keyword if name in document.types else wishes.get(name)
        form = form or ("category" if name in document.labels_in_rules else column.stored_form())
        forms.append("boolean" if column.array.type == pa.bool_() else form or "")
        may_be_labels = is_text(column.array) or pa.types.is_integer(column.array.type)
        if may_be_labels and name not in document.first_mention and name not in wishes:
            forms[-1] = _form_by_header(name) or forms[-1]
    readings = first_readings(document, ".", None)
    unknown = [position for position, form in enumerate(forms) if not form]
    for position in unknown:
        budget.parts["types"] = _TYPES_SHARE * budget.for_columns
        name, counter = names[position], Counter(budget.parts["types"] / len(unknown))
        is_measured = name in readings and not readings[name].may_be_text
        forms[position] = _counted_form(columns[position], counter, is_measured)
        if forms[position] == "spelled date":
            raise DataError(
                f"column {name!r} seems to hold dates, whose format a private fit does not "
                "guess; pass --date-format, or give the column a type with --type"
            )
    return ["integer" if form == "decimal(0)" else form for form in forms]


def _form_by_header(name: str) -> str | None:
    """The header is public, so this costs nothing."""
    if is_personal(name, ()) or says_person(key_words(name)):
        return "identifier"
    return "category" if says_code(key_words(name)) else None


def _counted_form(column: RawColumn, counter: Counter, is_measured: bool) -> str:
    counts = dict(zip(FORMS, counter.cells(column.forms(), len(FORMS)), strict=True))
    certain = {form for form in FORMS if counts[form] > CERTAIN * counter.deviation}
    families: list[tuple[str, ...]] = [
        ("date", "datetime") if pa.types.is_temporal(column.array.type) else NUMBER_FORMS
    ]
    if is_text(column.array):
        # The rarer forms are so many that noise alone would make one of them likely.
        families = [*COMMON_FAMILIES, *(rare for rare in RARER_FAMILIES if certain & set(rare))]
    likeliest = max((form for family in families for form in family), key=counts.__getitem__)
    if counts[likeliest] < LIKELY * counter.deviation:  # nearly always missing, or too few rows
        likeliest = "category" if is_text(column.array) and not is_measured else families[0][-1]
    finer = next(family[family.index(likeliest) :] for family in families if likeliest in family)
    return next((form for form in reversed(finer) if form in certain), likeliest)


def _fields(
    table: Table,
    columns: Sequence[RawColumn],
    names: Sequence[str],
    forms: Sequence[str],
    labels: Mapping[int, Mapping[str, float]],
    document: Document,
) -> list[Field]:
    """Read as any table is, from made-up cells that show each column's form and labels."""
    examples, types = [], {}
    for position, (column, name, form) in enumerate(zip(columns, names, forms, strict=True)):
        codes = document.missing_codes.get(name, ())
        number = next(n for n in range(len(codes) + 1) if n not in codes)
        known = [label for label in labels.get(position) or document.public_labels(name) if label]
        if form == "category" and known:
            examples.append(pa.array(known).cast(column.array.type))
        else:
            examples.append(column.example(form, number))
        if form != "boolean" and not (name in document.types and name in document.ruled_columns):
            types[table.header[position]] = type_of(form)
    rows = np.arange(max(2, *map(len, examples)))
    cells = pa.table(
        [example.take(rows % len(example)) for example in examples], list(table.header)
    )
    fields = read_table(ArrowTable(cells, table.decimal, table.date_format), document, types)[0]
    if not isinstance(table, MemoryTable):
        return fields
    return [
        replace(
            with_dtype(field, table, position, sees_cells=False),
            objects=_OBJECTS.get(form.partition("(")[0], "string") if " " not in form else "string",
        )
        for position, (field, form) in enumerate(zip(fields, forms, strict=True))
    ]


def _declared_bounds(
    document: Document, ruled: Mapping[int, str], fields: Sequence[Field]
) -> np.ndarray:
    """(columns, 2), in steps."""
    bounds = np.array([field.column.type.limits or (-np.inf, np.inf) for field in fields], float)
    positions = {name: position for position, name in ruled.items()}
    types = {name: fields[position].column.type for name, position in positions.items()}
    for clause in bind(document, types).system.clauses:
        if len(clause.atoms) == 1 and len(clause.atoms[0].terms) == 1:
            for atom in clause.atoms[0].halves():
                name, weight = atom.terms[0]
                ends, edge = bounds[positions[name]], float(-atom.constant / weight)
                if weight > 0:
                    ends[0] = max(ends[0], edge)
                else:
                    ends[1] = min(ends[1], edge)
    for ends, field in zip(bounds, fields, strict=True):
        # The range of a wide storage type says nothing of where the values are.
        limits = field.column.type.limits
        if limits and limits[1] > 255 and not field.column.type.is_temporal:
            ends[ends == limits] = np.array([-np.inf, np.inf])[ends == limits]
    return bounds


def _count_labels(
    column: RawColumn, name: str, document: Document, counter: Counter, delta: float
) -> dict[str, float]:
    """Noisy counts, with "" for missing. A row is counted by just one of the two mechanisms."""
    cells, public = column.labels(), ["", *document.public_labels(name)]
    gaps = pa.array(list(map(spell_number, document.missing_codes.get(name, ()))), pa.string())
    cells = pc.if_else(pc.is_in(cells, gaps), "", cells)
    places = pc.index_in(cells, pa.array([label.strip() for label in public]))
    counts = counter.cells(places.fill_null(-1).to_numpy(), len(public))
    found = dict(zip(public, counts.clip(min=counter.deviation / 10), strict=True))
    found[""] *= found[""] > CERTAIN * counter.deviation
    if name in document.types:
        return found
    frequent = counter.frequent(Tally(cells.filter(places.is_null()).to_pylist()), delta)
    return found | {
        label: count for label, count in frequent.items() if not mentions_contact(label)
    }


def _learn_labels(field: Field, column: RawColumn, counts: Mapping[str, float]) -> _Learned:
    labels, cells = field.column.type.labels, column.labels()
    codes = pc.index_in(cells, pa.array([label.strip() for label in labels]))
    places = np.arange(len(labels), dtype=float)
    gaps = ["", *map(spell_number, field.column.reading.missing_codes)]
    return _Learned(
        np.array(codes.to_numpy(zero_copy_only=False), float),
        pc.is_in(cells, pa.array(gaps)).to_numpy(zero_copy_only=False),
        Histogram(places, places, np.array([counts.get(label, 0) for label in labels])),
        np.array([counts[""]]),
    )


def _learn_numbers(
    field: Field, column: RawColumn, bounds: np.ndarray, rows: int, rho: float
) -> _Learned:
    column_type, scale = field.column.type, field.column.format.scale
    codes = field.column.reading.missing_codes
    low, high = bounds
    seconds = float(column_type.step or 1) if column_type.kind == "time" else 0.0
    if column_type.is_temporal:
        values = (column.seconds() if seconds else column.durations()) / float(column_type.unit)
    else:
        values = column.numbers(column_type.limits == (0, 1))
    states = column.gaps().astype(int)
    for state, code in enumerate(codes, MISSING + 1):
        states[values == float(code)] = state
    with np.errstate(over="ignore"):
        steps = np.rint(values * scale) if scale else values
    inside = high if scale else np.nextafter(high, low)
    steps = np.where(states == PRESENT, steps.clip(low, inside), np.nan)
    counter, for_gaps = Counter(rho), Counter(rho / 2)
    gaps = for_gaps.cells(states - MISSING, 1 + len(codes))
    gaps *= gaps > CERTAIN * for_gaps.deviation
    if np.isfinite([low, high]).all():
        end = high + 1 if scale else high  # a cell of a histogram excludes its end
        histogram = Histogram(*np.array([[low], [end], [max(rows - gaps.sum(), 1)]]))
    else:
        histogram = find_range(steps, low, high, grid=bool(scale), seconds=seconds, counter=counter)
    if not len(histogram.counts):
        if not gaps.any():
            raise _too_few_rows("range", field.name, "declare both bounds in the rules")
        _warn_of_a_blank_column(field.name)
    for _ in range(ZOOMS if len(histogram.counts) else 0):
        histogram = zoom(histogram, steps, bool(scale), counter)
    return _Learned(steps / (scale or 1), states, histogram, gaps)


def _draw(
    field: Field, learned: _Learned, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    shares, scale = np.r_[learned.histogram.counts.sum(), learned.gaps], field.column.format.scale
    states = random.choice(len(shares), _MADE_UP_ROWS, p=shares / shares.sum()).astype(np.uint8)
    values, present = np.zeros(_MADE_UP_ROWS), states == PRESENT
    if present.any():
        values[present] = learned.histogram.draw(present.sum(), bool(scale), random) / (scale or 1)
    return _as_stored(field, values), states


def _as_stored(field: Field, values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32).astype(float) if field.column.format.narrow else values


def _within(
    field: Field, learned: _Learned, values: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The real cells. One that the description has no place for becomes a made-up one."""
    is_present, known = learned.states == PRESENT, values[states == PRESENT]
    fits = np.isin(learned.states, states) & ~(is_present & np.isnan(learned.values))
    inside = learned.values.clip(known.min(), known.max()) if len(known) else 0.0
    real = _as_stored(field, np.where(is_present, inside, 0.0))
    others = secret.positions(len(fits), len(values))
    return (
        np.where(fits, real, values[others]),
        np.where(fits, learned.states, states[others]).astype(np.uint8),
    )


def _warn_of_a_blank_column(name: object) -> None:
    message = f"too few rows share a value in column {name!r}, so it is always missing"
    warnings.warn(message, CdgmcWarning, stacklevel=3)


def _too_few_rows(what: str, name: object, remedy: str) -> DataError:
    return DataError(
        f"the table has too few rows to learn the {what} of column {name!r} within this budget; "
        f"{remedy}, drop some columns, or raise epsilon"
    )
