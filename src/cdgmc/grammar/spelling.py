"""Names, labels and numbers as they are written in a rule."""

from decimal import Context, Decimal, Inexact
from fractions import Fraction

KEYWORDS = frozenset({"if", "then", "and", "or", "not", "in", "within", "true", "false"})


def quote(name: str) -> str:
    """A column name as it is written in a rule."""
    if name.isidentifier() and name not in KEYWORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


def quote_label(label: str) -> str:
    return '"' + label.replace("\\", "\\\\").replace('"', '\\"') + '"'


def spell_number(value: int | Fraction) -> str:
    context = Context(prec=30, traps=[Inexact])
    try:
        exact = context.divide(Decimal(value.numerator), Decimal(value.denominator))
    except Inexact:
        return str(value)
    return f"{exact:f}" if abs(exact.adjusted()) < 20 else str(exact.normalize(context)).lower()
