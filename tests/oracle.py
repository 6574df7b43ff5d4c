"""An independent judge. It shares no code with cdgmc: rules are data here, and only become text.

A formula is ("cmp", {column: coefficient}, constant, operator), ("not", f), ("and", f, g),
("or", f, g), ("if", f, g), or ("written", text, f) for other text that means f. `steps` maps each
grid column to its step.
"""

import operator
from fractions import Fraction

import numpy as np
import z3

OPERATORS = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "==": operator.eq,
    "!=": operator.ne,
}


def spell(formula):
    kind, *parts = formula
    if kind == "cmp":
        terms, constant, relation = parts
        left = " + ".join(f"({value}) * {name}" for name, value in terms.items())
        return f"{left} {relation} {constant}"
    if kind == "written":
        return parts[0]
    if kind == "not":
        return f"not ({spell(parts[0])})"
    first, second = (f"({spell(part)})" for part in parts)
    return f"if {first} then {second}" if kind == "if" else f"{first} {kind} {second}"


def rule_file(columns, formulas, steps, order=True):
    lines = [spell(formula) for formula in formulas]
    lines += [f"decimal({len(str(1 / step)) - 1}) {name}" for name, step in steps.items()]
    lines.append("columns " + ", ".join(columns))
    return "\n".join([*lines, "order " + ", ".join(columns)] if order else lines)


def judge(formula, row, steps, epsilon):
    """True, False, or None where a missing cell leaves it unknown."""
    kind, *parts = formula
    if kind == "cmp":
        terms, constant, relation = parts
        if any(row[name] is None for name in terms):
            return None
        products = [value * row[name] for name, value in terms.items()]
        if relation in ("==", "!=") and not terms.keys() <= steps.keys():
            allowed = len(terms) * Fraction(epsilon) * (sum(map(abs, products)) + abs(constant))
            return (abs(sum(products) - constant) <= allowed) == (relation == "==")
        return OPERATORS[relation](sum(products), constant)
    if kind == "written":
        return judge(parts[1], row, steps, epsilon)
    verdicts = [judge(part, row, steps, epsilon) for part in parts]
    if kind in ("not", "if"):
        verdicts[0] = None if verdicts[0] is None else not verdicts[0]
    decisive = kind != "and"
    return decisive if decisive in verdicts else None if None in verdicts else not decisive


def exact_row(columns, floats, steps, dtype):
    """A tensor's row as fractions. A float that is nearest to a grid point stands for it."""
    row = dict(zip(columns, map(Fraction, floats), strict=True))
    for name, step in steps.items():
        point = round(row[name] / step) * step
        if float(dtype(float(point))) == row[name]:
            row[name] = point
    return row


def is_valid(formulas, row, steps, dtype=np.float64):
    on_grid = all(row[name] is None or row[name] % step == 0 for name, step in steps.items())
    epsilon = float(np.finfo(dtype).eps)
    return on_grid and all(judge(f, row, steps, epsilon) is not False for f in formulas)


class Space:
    """The rules over exact numbers, in z3."""

    def __init__(self, columns, formulas, steps):
        self.value = {
            name: z3.ToReal(z3.Int(name)) * z3.RealVal(steps[name])
            if name in steps
            else z3.Real(name)
            for name in columns
        }
        self.solver = z3.SimpleSolver()
        self.solver.set(timeout=2000)
        self.solver.add(*map(self.encode, formulas))

    def encode(self, formula):
        kind, *parts = formula
        if kind == "cmp":
            terms, constant, relation = parts
            total = z3.Sum([z3.RealVal(v) * self.value[name] for name, v in terms.items()])
            return OPERATORS[relation](total, z3.RealVal(constant))
        if kind == "written":
            return self.encode(parts[1])
        build = {"not": z3.Not, "and": z3.And, "or": z3.Or, "if": z3.Implies}[kind]
        return build(*map(self.encode, parts))

    def allows(self, *conditions):
        return self.solver.check(*conditions) == z3.sat

    def implies(self, formula):
        return self.solver.check(z3.Not(self.encode(formula))) == z3.unsat

    def has_nearer(self, earlier, name, given, distance):
        """Whether, after `earlier`, the column could have stayed within `distance` of `given`."""
        pinned = [self.value[other] == z3.RealVal(value) for other, value in earlier.items()]
        offset = self.value[name] - z3.RealVal(given)
        return self.allows(*pinned, offset < z3.RealVal(distance), -offset < z3.RealVal(distance))
