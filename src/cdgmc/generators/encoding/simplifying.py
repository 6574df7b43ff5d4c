"""Put a table in the terms that it is best learned in, and take drawn rows back out of them.

People act by the local clock and pay in cents, whatever a column stores.
"""

import zoneinfo
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from cdgmc.compiler.types import SECONDS_A_DAY, TYPES, ColumnType
from cdgmc.errors import CdgmcError
from cdgmc.generators.enforcement import Enforcement
from cdgmc.grammar.document import Document
from cdgmc.tables.columns.times import DATE_LENGTH, period_around
from cdgmc.tables.fields import MISSING, PRESENT, Field, Values
from cdgmc.tables.header import locate, names_in_rules
from cdgmc.tables.strays import places_but_for_strays
from cdgmc.tables.styles import Styles, offsets_in

_YEAR_1901, _YEAR_9000 = -2_177_452_800, 221_845_392_000  # in seconds
_OPEN_END = MISSING + 1  # a date has no `missing` codes, whose states would start here
_MOST_BROKEN = 0.01  # of the rows, which simpler terms may cause to break a rule


def simplify(
    fields: Sequence[Field],
    table: Values,
    *,
    document: Document,
    keeps_rules: bool,
    typed: Collection[int],
    min_count: int,
    seed: int,
) -> tuple[list[Field], Values]:
    """The columns in `typed`, and those that the rules declare, keep their decimal places."""
    header = [str(field.name) for field in fields]
    names, ruled = names_in_rules(document, header), set(locate(document, header).values())
    fields = [_with_open_end(*column, min_count) for column in zip(fields, *table, strict=True)]
    fields = [
        _with_zone(field, fields, table, position, min_count)
        for position, field in enumerate(fields)
    ]
    changed = _pick_days(fields, table, np.random.default_rng(seed))
    simple, simple_table = list(fields), Values(table.values.copy(), table.states)
    for position, field in enumerate(fields):
        values, present = simple_table.values[position], table.states[position] == PRESENT
        if field.column.type.zone and present.sum() >= min_count:
            simple[position] = _in_local_time(field, fields, table, values, present)
        elif position not in typed and names[position] not in document.types:
            simple[position] = _on_a_coarser_grid(field, values, present, min_count)
    simplified = {position for position in ruled if simple[position] is not fields[position]}
    if not (keeps_rules and (simplified or changed & ruled)):
        return simple, simple_table
    if simplified and _breaks_rules(document, simple, simple_table):
        for position in simplified:  # such as a flight that lands, by the clock, before it starts
            simple[position] = fields[position]
            simple_table.values[position] = table.values[position]
    rules = Enforcement([document], as_points(simple), document.trusted_first())
    lost = rules.repair(simple_table).rejected
    return simple, simple_table.take(np.setdiff1d(np.arange(table.rows), lost))


def as_points(fields: Sequence[Field]) -> list[Field]:
    """As a network sees them: each value is one point, however it will be written."""
    return [
        replace(field, styles=None, instants=None, open_end=None)
        if field.column.type.kind == "time"
        else field
        for field in fields
    ]


def as_stored(fields: Sequence[Field]) -> list[Field]:
    """The fields of the rows that `restore` gives."""
    return [
        replace(field.with_type(field.instants), instants=None) if field.instants else field
        for field in fields
    ]


def restore(fields: Sequence[Field], table: Values) -> None:
    """Undo `simplify` in place. A date among timestamps becomes its midnight."""
    for field, values, states in zip(fields, *table, strict=True):
        styles = None if field.styles is None else Styles(field, fields, table)
        if styles:
            is_date = styles.lengths == DATE_LENGTH
            values[is_date] -= values[is_date] % float(SECONDS_A_DAY / field.column.type.unit)
        if field.instants:
            _to_instants(field, field.instants, values, styles)
        if field.open_end is not None:
            is_open = states == _OPEN_END
            values[is_open], states[is_open] = field.open_end, PRESENT


def _to_instants(
    field: Field, stored: ColumnType, values: np.ndarray, styles: Styles | None
) -> None:
    unit = field.column.type.unit
    if styles and not field.zone:
        offsets = styles.offsets
    else:
        zone, local = field.zone or stored.zone or UTC, values * float(unit)
        offsets = offsets_in(zone, local - offsets_in(zone, local))
    values[:] = np.rint(values * float(unit / stored.unit) - offsets / float(stored.unit))


def _pick_days(fields: Sequence[Field], table: Values, random: np.random.Generator) -> set[int]:
    """Put each partial date somewhere in its period, or the first of January would abound."""
    changed = set()
    for position, field in enumerate(fields):
        if field.styles is not None:
            values, lengths = table.values[position], Styles(field, fields, table).lengths
            first, last = period_around(values, lengths, field.column.type.unit)
            values[:] = first + np.floor(random.random(table.rows) * (last + 1 - first))
            changed |= {position} if (first < last).any() else set()
    return changed


def _with_zone(
    field: Field, fields: Sequence[Field], table: Values, position: int, min_count: int
) -> Field:
    """With a named zone, if one has the same offsets at the same times, as for summer time."""
    if field.styles is None or not field.column.type.zone:
        return field
    present = table.states[position] == PRESENT
    offsets = Styles(field, fields, table).offsets[present]
    levels, counts = np.unique(offsets, return_counts=True)
    if (counts >= min_count).sum() < 2:
        return field
    is_common = np.isin(offsets, levels[counts >= min_count])
    seconds = table.values[position][present][is_common] * float(field.column.type.unit)
    offsets = offsets[is_common]
    examples = np.unique(offsets, return_index=True)[1]
    for name in sorted(zoneinfo.available_timezones()):
        zone = zoneinfo.ZoneInfo(name)
        found = (datetime.fromtimestamp(seconds[row], zone).utcoffset() for row in examples)
        may_fit = [offset.total_seconds() for offset in found if offset is not None]
        if may_fit == offsets[examples].tolist() and (offsets_in(zone, seconds) == offsets).all():
            return replace(field, zone=name)
    return field


def _in_local_time(
    field: Field, fields: Sequence[Field], table: Values, values: np.ndarray, present: np.ndarray
) -> Field:
    """Change `values` in place. Local times carry the zone UTC, so that rules read them as is."""
    stored = field.column.type
    step = float(stored.unit)
    if field.styles is not None:
        offsets = Styles(field, fields, table).offsets
    else:
        offsets = offsets_in(stored.zone or UTC, values * step)
    local = np.where(present, np.rint(values + offsets / step), 0)
    steps_a_day = float(SECONDS_A_DAY / stored.unit)
    are_dates = steps_a_day > 1 and not (local % steps_a_day).any()
    if not (are_dates or offsets.any()):
        return field
    values[:] = local / steps_a_day if are_dates else local
    local_type = stored._replace(zone=UTC, step=SECONDS_A_DAY if are_dates else stored.step)
    return replace(field.with_type(local_type), instants=stored)


def _on_a_coarser_grid(
    field: Field, values: np.ndarray, present: np.ndarray, min_count: int
) -> Field:
    """Round `values` in place, if only strays lie off a coarser grid than the column's."""
    places = places_but_for_strays(field, values[present], min_count)
    if places is None:
        return field
    values[:] = np.round(values, places)
    if field.column.format.narrow:
        values[:] = values.astype(np.float32)
    return field.with_type(TYPES[f"decimal({places})"])


def _with_open_end(field: Field, values: np.ndarray, states: np.ndarray, min_count: int) -> Field:
    """A date such as 9999-12-31 means "not yet". It becomes a state, or it would be smeared."""
    if field.column.type.kind != "time":
        return field
    seconds = np.where(states == PRESENT, values * float(field.column.type.unit), np.nan)
    is_far = seconds > _YEAR_9000
    if not is_far.any() and len(np.unique(values[seconds < _YEAR_1901])) == 1:
        is_far = seconds < _YEAR_1901  # a lone 1900-01-01 or 0001-01-01 is no date either
    if not is_far.any():
        return field
    levels, counts = np.unique(values[is_far], return_counts=True)
    if counts.max() < min_count:
        return field
    values[is_far], states[is_far] = 0, _OPEN_END
    return replace(field, open_end=float(levels[counts.argmax()]))


def _breaks_rules(document: Document, fields: Sequence[Field], table: Values) -> bool:
    try:
        rules = Enforcement([document], fields)
        rules.plan()
    except CdgmcError:
        return True
    return rules.check(table).cvr > _MOST_BROKEN
