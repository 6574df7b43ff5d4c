"""Settle each ruled column's type from its declaration and from the data."""

import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache

from cdgmc.compiler.normalise import relation_of, ungrouped
from cdgmc.compiler.types import ColumnType, declared_type, labels_in_rules
from cdgmc.errors import CdgmcWarning, DataError
from cdgmc.grammar.document import Document
from cdgmc.grammar.source import with_suggestion
from cdgmc.plan.numbers import NumberFormat
from cdgmc.tables.columns.base import MOST_PLACES, Column, Profile, Reading


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A header as it is matched: stray spaces and letter case do not count."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def locate(document: Document, header: Sequence[str]) -> dict[str, int]:
    """Where the ruled columns are."""
    positions = locate_named(document, header)
    return {name: positions[name] for name in document.ruled_columns()}


def locate_named(document: Document, header: Sequence[str]) -> dict[str, int]:
    """Where the columns are that a rule or a declaration names. All must exist."""
    ruled = document.ruled_columns()
    if document.positional and not set(ruled) <= set(header):
        header = [f"y_{position}" for position in range(len(header))]
    declared = [*document.fixed, *document.types, *document.missing_codes]
    named = dict.fromkeys([*ruled, *declared, *([] if document.positional else document.order)])
    alike = defaultdict(list)
    for position, title in enumerate(header):
        alike[fold(title)].append(position)
    found: dict[int, str] = {}
    problems: list[str] = []
    for name in named:
        places = [at for at in alike[fold(name)] if header[at] == name] or alike[fold(name)]
        line = document.source.line_of(document.first_mention[name].span)
        if not places:
            absent = f"the table has no column {name!r} (line {line})"
            problems.append(with_suggestion(absent, name, header if len(problems) < 20 else ()))
        elif len(places) > 1:
            problems.append(f"the table has {len(places)} columns called {name!r}; rename them")
        elif found.setdefault(places[0], name) != name:
            problems.append(f"the rules call one column both {found[places[0]]!r} and {name!r}")
    if problems:
        raise DataError("\n".join(problems[:20]))
    return {name: position for position, name in found.items()}


def first_readings(document: Document, decimal: str, date_format: str | None) -> dict[str, Reading]:
    """How to read the ruled columns, as far as the rules tell."""
    labelled = labels_in_rules(document)
    uses = Counter(name for rule in document.rules for name in rule.columns())
    for node in (node for rule in document.rules for node in rule.walk() if node.kind == "chain"):
        bare = all(ungrouped(side).kind == "column" for side in node.children[::2])
        if bare and all(relation_of(each) in ("==", "!=") for each in node.children[1::2]):
            uses.subtract(node.columns())
    readings = {}
    for name in document.ruled_columns():
        kind = "category" if name in labelled else None
        if name in document.types:
            kind = declared_type(document.types[name]).kind
        codes = tuple(document.missing_codes.get(name, ()))
        readings[name] = Reading(name, kind, decimal, date_format, codes, not uses[name])
    return readings


def settle(
    document: Document, readings: Mapping[str, Reading], profiles: Mapping[str, Profile]
) -> tuple[Column, ...]:
    labels = labels_in_rules(document)
    # A column whose dates could be read two ways follows one that can be read only one way.
    formats = [profile.date_formats or frozenset() for profile in profiles.values()]
    certain = {form for each in formats if len(each) == 1 for form in each}
    columns = []
    for name, reading in readings.items():
        profile = profiles[name]
        declared = declared_type(document.types[name]) if name in document.types else None
        declared = declared or reading.declared
        reading = reading._replace(kind=profile.kind or reading.kind)
        if reading.kind == "category":
            by_frequency = sorted(profile.labels, key=lambda text: (-profile.labels[text], text))
            known = tuple(dict.fromkeys([*by_frequency, *labels.get(name, ())]))
            own = declared or ColumnType("category", 1, known)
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
    for name, labels in labels_in_rules(document).items():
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
