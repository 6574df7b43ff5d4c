"""Random rule sets for the property tests, in the oracle's form."""

from fractions import Fraction

from hypothesis import strategies as st

INEQUALITIES = (">=", ">", "<=", "<")
UNITS = (1, -1)
COEFFICIENTS = (1, -1, 1, -1, 2, -2, 3, -7, Fraction(1, 10), Fraction(-1, 3), Fraction(5, 4))
CONSTANTS = st.one_of(st.integers(-6, 6), st.integers(-60, 60).map(lambda n: Fraction(n, 10)))


@st.composite
def comparisons(draw, columns, relations, coefficients, constants, most_terms=3):
    names = draw(st.lists(st.sampled_from(columns), min_size=1, max_size=most_terms, unique=True))
    terms = {name: draw(st.sampled_from(coefficients)) for name in names}
    return "cmp", terms, draw(constants), draw(st.sampled_from(relations))


def conditions(leaves):
    def extend(inner):
        pairs = st.tuples(st.sampled_from(("or", "or", "if", "if", "and")), inner, inner)
        return st.one_of(pairs, pairs, pairs, st.tuples(st.just("not"), inner))

    return st.one_of(extend(leaves), st.recursive(leaves, extend, max_leaves=4))


@st.composite
def systems(draw, kind, magnitude=1):
    """Columns, formulas and grid steps."""
    columns = list("abcde")[: draw(st.integers(2, 4 if "conditional" in kind else 5))]
    constants = CONSTANTS.map(lambda value: value * magnitude)
    relations, coefficients, steps = INEQUALITIES, COEFFICIENTS, {}
    if kind in ("integer", "conditional integer"):
        steps, coefficients = dict.fromkeys(columns, Fraction(1)), (*UNITS, *UNITS, 2, -3)
    elif kind in ("decimal", "mixed"):
        choices = (1, Fraction(1, 10), Fraction(1, 100), *((None,) * 3 * (kind == "mixed")))
        steps = {n: Fraction(s) for n in columns if (s := draw(st.sampled_from(choices)))}
    if kind not in ("strict", "thin"):
        relations += ("==", "==", "!=") if "conditional" in kind else ("==",)
    rule = comparisons(columns, relations, coefficients, constants)
    if "conditional" in kind:
        rule = conditions(comparisons(columns, relations, coefficients, constants, 2))
    formulas = draw(st.lists(rule, min_size=1, max_size=6))
    if kind == "thin":
        _, terms, constant, _ = formulas.pop()
        width = magnitude * Fraction(1, draw(st.sampled_from((10, 100, 1000))))
        formulas += [("cmp", terms, constant, ">="), ("cmp", terms, constant + width, "<")]
    return columns, formulas, steps
