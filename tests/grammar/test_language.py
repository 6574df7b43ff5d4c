import pytest

import cdgmc


def bounds(text):
    return [
        (step.column, [clause.atoms for clause in step.clauses])
        for step in cdgmc.compile(text).plan.steps()
    ]


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("a ≥ 1\nb ≤ 2\nc = 3", "a >= 1\nb <= 2\nc == 3"),
        ("0 <= a <= 120", "0 <= a and a <= 120"),
        ("t == f + 2 * (b - r) / 5", "5*t == 5*f + 2*b - 2*r"),
        ("a >= 0.1 + 0.2", "10*a >= 3"),
        ("a >= 1_000.5e-1", "a >= 100.05"),
        ('"a label": `a` >= 1  # why', "a >= 1"),
        ("a >= (1 +  # (\n  2)\n\n", "a >= 3"),
        ("\ufeffa >= 1\r\nb >= 2\r", "a >= 1\nb >= 2"),
        ("a == 2 within 0.5", "1.5 <= a <= 2.5"),
        ("not a > 0 and b > 0 or c > 0", "((a <= 0) and b > 0) or c > 0"),
        ("if a > 0 then if b > 0 then c > 0", "if a > 0 and b > 0 then c > 0"),
        ("flag == true", "flag == 1"),
        ("date a, b\nb - a <= 1 week", "integer a, b\nb - a <= 7"),
        ("date a, b\n(b - a) / 2 days <= 3", "integer a, b\nb - a <= 6"),
        ("datetime t\nt > 1970-01-02T01:00+01:00", "integer t\nt > 86400"),
        ("datetime t\ndate d\nt >= d", "integer t, d\nt >= 86400 * d"),
    ],
)
def test_two_spellings_mean_the_same(text, plain):
    assert bounds(text) == bounds(plain)


@pytest.mark.parametrize(
    "name",
    [
        "E",
        "I",
        "N",
        "lambda",
        "größe",
        "आयु",
        "max",
        "date",
        "order",
        "days",
        "neg",
        "missing",
        "android",
    ],
)
def test_a_name_needs_no_quotes(name):
    assert cdgmc.compile(f"{name} - 7 >= x\n{name} in {{9}}\nreal {name}").columns == [name, "x"]


def test_backticks_quote_anything():
    assert cdgmc.compile("`if` >= `a#(b` + `x``y`").columns == ["if", "a#(b", "x`y"]
