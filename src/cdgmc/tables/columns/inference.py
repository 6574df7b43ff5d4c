"""Settle each ruled column's type from its declaration and from the data."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction

from cdgmc.compiler.types import ColumnType, declared_type
from cdgmc.errors import CdgmcWarning, DataError
from cdgmc.grammar.document import Document
from cdgmc.grammar.source import with_suggestion
from cdgmc.grammar.tree import Chain, ColumnName
from cdgmc.plan.numbers import NumberFormat
from cdgmc.tables.columns.base import MOST_PLACES, Column, Profile, Reading
from cdgmc.tables.header import fold


def first_readings(
    document: Document, decimal: str, date_format: str | None, names: Iterable[str] | None = None
) -> dict[str, Reading]:
    """How to read these columns, or the ruled ones, as far as the rules tell."""
    uses = Counter(name for rule in document.rules for name in rule.columns())
    for node in (node for rule in document.rules for node in rule.walk()):
        if isinstance(node, Chain) and set(node.relations) <= {"==", "!="}:
            is_bare = all(isinstance(side, ColumnName) for side in node.sides)
            uses.subtract(node.columns() if is_bare else ())
    readings, ruled = {}, set(document.ruled_columns)
    for name in document.ruled_columns if names is None else names:
        declared = declared_type(document, name) if name in ruled else None
        kind = (
            declared.kind if declared else "category" if name in document.labels_in_rules else None
        )
        codes = tuple(document.missing_codes.get(name, ()))
        readings[name] = Reading(name, kind, decimal, date_format, codes, not uses[name])
    return readings


def settle(
    document: Document, readings: Mapping[str, Reading], profiles: Mapping[str, Profile]
) -> tuple[Column, ...]:
    labels = document.labels_in_rules
    # A column whose dates could be read two ways follows one that can be read only one way.
    formats = [profile.date_formats or frozenset() for profile in profiles.values()]
    certain = {form for each in formats if len(each) == 1 for form in each}
    columns = []
    for name, reading in readings.items():
        profile = profiles[name]
        declared = declared_type(document, name) or reading.declared
        reading = reading._replace(kind=profile.kind or reading.kind)
        if reading.kind == "category":
            by_frequency = sorted(profile.labels, key=lambda text: (-profile.labels[text], text))
            known = tuple(dict.fromkeys([*by_frequency, *labels.get(name, ())]))
            own = declared if declared and declared.labels else ColumnType("category", 1, known)
        elif reading.kind == "time":
            own = _time_type(name, declared, profile)
            reading = reading._replace(date_format=_date_format(name, profile, certain))
        elif reading.kind is None:
            own = ColumnType("unknown")
        else:
            own = _number_type(declared, profile)
        storage = NumberFormat(profile.narrow, own.scale, True, profile.long and not own.scale)
        columns.append(Column(reading, own, storage, declared is None))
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
        for text in (text for text in seen if named.get(fold(text), text).strip() != text):
            if named[fold(text)] in seen and text not in labels and name not in document.types:
                message = f"column {name!r} also spells {named[fold(text)]!r} in another way"
                warnings.warn(
                    f"{message}, which counts as another label", CdgmcWarning, stacklevel=2
                )
        for label in (label for label in labels if seen and label.strip() not in seen):
            common = (text for text, _ in seen.most_common(1000))
            message = with_suggestion(f"column {name!r} never holds {label!r}", label, common)
            warnings.warn(message, CdgmcWarning, stacklevel=2)
