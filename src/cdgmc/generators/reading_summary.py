"""Tell how each column was read, so that a misreading is seen before the training."""

import re
from collections import defaultdict
from collections.abc import Sequence

from cdgmc.grammar.source import printable
from cdgmc.grammar.spelling import quote
from cdgmc.tables.columns.base import is_text
from cdgmc.tables.columns.times import DATE_LENGTH
from cdgmc.tables.fields import Field

_WIDTH = 98
_MOST_NAMES = 40  # of one type


def types_read(fields: Sequence[Field]) -> dict[str, str]:
    """Each column's type, by the names that `--type` takes."""
    return {str(field.name): _type_name(field) for field in fields if not field.is_hidden}


def summary(fields: Sequence[Field]) -> str:
    by_type = defaultdict(list)
    for field in fields:
        if field.is_hidden:
            continue
        detail = _detail(field, fields)
        by_type[_type_name(field)].append(
            quote(str(field.name)) + (f" ({detail})" if detail else "")
        )
    lines = ["read the columns as follows; --type COLUMN=TYPE corrects one"]
    for kind, names in sorted(by_type.items()):
        if len(names) > _MOST_NAMES:
            names = [*names[:_MOST_NAMES], f"and {len(names) - _MOST_NAMES:,} more"]
        lines.append(f"  {kind:<12}{printable(names[0])}")
        for name in map(printable, names[1:]):
            if len(lines[-1]) + len(name) < _WIDTH:
                lines[-1] += f", {name}"
            else:
                lines[-1] += ","
                lines.append(" " * 14 + name)
    return "\n".join(lines)


def _type_name(field: Field) -> str:
    if field.identifier:
        return "identifier"
    if field.column.type.kind == "unknown":
        return "blank"
    return "boolean" if field.column.type.limits == (0, 1) else field.column.type.name


def _detail(field: Field, fields: Sequence[Field]) -> str:
    """Made-up cells only."""
    column_type, reading = field.column.type, field.column.reading
    if field.identifier:
        return f"fresh, as {field.identifier.cells(0, 1, 0)[0]}"
    if field.is_category:
        return f"{len(column_type.labels):,}"
    if field.styles is not None:
        if field.column.type.zone:
            return "local times" if field.instants else "with offsets"
        styles = fields[field.styles].column.type.labels
        is_partial = any(len(style) < DATE_LENGTH for style in styles)
        return "partial dates" if is_partial else ""
    if field.instants:
        return f"local times in {field.instants.zone}"
    if column_type.kind == "time":
        return reading.date_format or ""
    if not is_text(field.template) or field.template.null_count:
        return ""
    example: str = field.template[0].as_py()
    if column_type.kind == "duration":
        return "hours and minutes" if example.count(":") < 2 and "day" not in example else ""
    unit = re.sub(r"[-\u2212()\d.,'\u2019\s]", "", example) if reading.kind == "number" else ""
    return f"in {unit}" if unit else ""
