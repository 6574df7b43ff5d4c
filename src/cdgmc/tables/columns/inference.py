"""Settle each ruled column's type from its declaration and from the data."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import chain, permutations

from cdgmc.compiler.types import ColumnType, clock_type, declared_type
from cdgmc.errors import CdgmcWarning, DataError
from cdgmc.grammar.document import Document
from cdgmc.grammar.source import with_suggestion
from cdgmc.grammar.tree import Chain, ColumnName, Within
from cdgmc.plan.numbers import NumberFormat
from cdgmc.tables.columns.base import MOST_PLACES, Column, Profile, Reading
from cdgmc.tables.header import fold


def first_readings(
    document: Document,
    decimal: str | None,
    date_format: str | None,
    names: Iterable[str] | None = None,
) -> dict[str, Reading]:
    """How to read these columns, or the ruled ones, as far as the rules tell."""
    uses = Counter(name for rule in document.rules for name in rule.columns())
    for node in chain.from_iterable(rule.walk() for rule in document.rules):
        if isinstance(node, Chain) and set(node.relations) <= {"==", "!="}:
            is_bare = all(isinstance(side, ColumnName) for side in node.sides)
            uses.subtract(node.columns() if is_bare else ())
    readings, ruled = {}, set(document.ruled_columns)
    for name in document.ruled_columns if names is None else names:
        declared = declared_type(document, name) if name in ruled else None
        implied = "category" if name in document.labels_in_rules else None
        kind = declared.kind if declared else implied
        codes = tuple(document.missing_codes.get(name, ()))
        readings[name] = Reading(
            name, kind, decimal, date_format, missing_codes=codes, may_be_text=not uses[name]
        )
    return readings


def settle(
    document: Document, readings: Mapping[str, Reading], profiles: Mapping[str, Profile]
) -> tuple[Column, ...]:
    labels = document.labels_in_rules
    # A column whose dates could be read two ways follows one that can be read only one way.
    formats = [profile.date_formats or frozenset() for profile in profiles.values()]
    certain = {form for fitting in formats if len(fitting) == 1 for form in fitting}
    columns = []
    for name, reading in readings.items():
        profile = profiles[name]
        declared = declared_type(document, name) or reading.declared
        reading = reading._replace(kind=profile.kind or reading.kind)
        if reading.kind == "category":
            by_frequency = sorted(profile.labels, key=lambda text: (-profile.labels[text], text))
            known = tuple(dict.fromkeys([*by_frequency, *labels.get(name, ())]))
            column_type = (
                declared if declared and declared.labels else ColumnType("category", 1, known)
            )
        elif reading.kind == "time":
            column_type = _time_type(name, declared, profile)
            reading = reading._replace(
                date_format=_date_format(name, profile, certain),
                has_partial_dates=profile.has_partial_dates,
            )
        elif reading.kind == "duration":
            column_type = _duration_type(
                name, declared, profile, _is_a_span(name, document, profiles)
            )
        elif reading.kind is None:
            column_type = ColumnType("unknown")
        else:
            _refuse_unclear_amounts(reading, profile)
            column_type = _number_type(declared, profile)
        storage = NumberFormat(
            narrow=profile.narrow,
            scale=column_type.scale,
            as_written=True,
            long=profile.long and not column_type.scale,
        )
        columns.append(Column(reading, column_type, storage, inferred=declared is None))
    return tuple(columns)


def _number_type(declared: ColumnType | None, profile: Profile) -> ColumnType:
    if declared and profile.limits != (0, 1):
        return declared._replace(limits=profile.limits if declared.step == 1 else None)
    places = profile.places if profile.stored_places is None else profile.stored_places
    fits = profile.largest * 10**places < NumberFormat(profile.narrow, 10**places).most_steps
    if profile.stored_places is None and (places > MOST_PLACES or not fits):
        return ColumnType()
    return ColumnType(step=Fraction(1, 10**places), limits=profile.limits)


def _time_type(name: str, declared: ColumnType | None, profile: Profile) -> ColumnType:
    if None in profile.zones and len(profile.zones) > 1:
        raise DataError(f"column {name!r} has times with a zone offset and times without one")
    if declared and declared.step != 1 and profile.zone and str(profile.zone) != "UTC":
        raise DataError(
            f"column {name!r} is declared `date` but has a time zone, in which a day is not a "
            "fixed step; remove the zone, or declare it `datetime`"
        )
    step = profile.time_step or 1
    if declared:
        step = min(step, 1) if declared.step == 1 else declared.step or 1
    elif profile.zone:
        step = min(step, 1)
    return ColumnType("time", max(step, profile.finest_step), zone=profile.zone)


def _is_a_span(name: str, document: Document, profiles: Mapping[str, Profile]) -> bool:
    """Whether a rule sets the column against a longer duration, or a difference of dates."""
    comparisons = (
        node for rule in document.rules for node in rule.walk() if isinstance(node, Chain | Within)
    )
    for node in comparisons:
        for side, opposite in permutations(node.sides, 2):
            alone, others = side.columns(), [profiles[other] for other in opposite.columns()]
            is_longer = len(others) == 1 and others[0].exceeds_a_day
            if alone == [name] and (is_longer or any(other.kind == "time" for other in others)):
                return True
    return False


def _duration_type(
    name: str, declared: ColumnType | None, profile: Profile, is_a_span: bool
) -> ColumnType:
    is_clock = bool(declared.limits) if declared else not (profile.exceeds_a_day or is_a_span)
    is_clock |= profile.is_stored_as_clock
    if is_clock and profile.exceeds_a_day:
        raise DataError(f"column {name!r} is no time of day; give it the type duration")
    step = profile.time_step or 1
    return clock_type(min(step, 60)) if is_clock else ColumnType("duration", step)


def _refuse_unclear_amounts(reading: Reading, profile: Profile) -> None:
    if len(profile.units - {""}) > 1:
        units = " and ".join(sorted(profile.units - {""}))
        raise DataError(f"column {reading.name!r} mixes {units}; write all its cells in one unit")
    if profile.units == {"", "%"}:
        raise DataError(
            f"column {reading.name!r} has numbers with and without %, so 0.5 could be 0.5% or 50%; "
            "write them all alike"
        )
    if profile.has_doubtful_mark and not (
        reading.decimal in (".", ",") or profile.shows_decimal_point
    ):
        raise DataError(
            f"in column {reading.name!r}, the mark before three digits could set off decimals or "
            "thousands; pass the decimal mark as `--decimal .` or `--decimal ,`"
        )


def _date_format(name: str, profile: Profile, certain: set[str]) -> str | None:
    if profile.date_formats is None:
        return None
    formats = sorted(profile.date_formats & certain or profile.date_formats)
    if len(formats) == 1:
        return formats[0]
    if not formats:
        raise DataError(f"column {name!r} writes its dates in more than one format")
    raise DataError(
        f"the dates in column {name!r} are ambiguous: they fit both {formats[0]} and "
        f"{formats[1]}; pass the right one as --date-format"
    )


def warn_of_absent_labels(document: Document, profiles: Mapping[str, Profile]) -> None:
    for name, labels in document.labels_in_rules.items():
        seen = profiles[name].labels
        named = {fold(label): label for label in labels}
        for text in seen:
            label = named.get(fold(text), text)
            if label.strip() == text:
                continue
            if named[fold(text)] in seen and text not in labels and name not in document.types:
                message = f"column {name!r} also spells {label!r} in another way"
                warnings.warn(
                    f"{message}, which counts as another label", CdgmcWarning, stacklevel=2
                )
        for label in labels:
            if not seen or label.strip() in seen:
                continue
            common = (text for text, _ in seen.most_common(1000))
            message = with_suggestion(f"column {name!r} never holds {label!r}", label, common)
            warnings.warn(message, CdgmcWarning, stacklevel=2)
