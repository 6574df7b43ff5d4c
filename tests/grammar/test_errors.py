import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cdgmc


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a * b >= 1", "`a * b` is not linear"),
        ("1 / a >= 1", "not linear"),
        ("a / (1 - 1) >= 1", "division by zero"),
        ("2a >= 1", "write 2 * a"),
        ("a >= ", "ends too early"),
        ("a => 1", "the comparisons are"),
        ("a >= 1,5", "decimal point"),
        ("worst radius >= 0", "backticks"),
        ("in >= 0", "backticks"),
        ("a > 0 AND b > 0", "lower case"),
        ("if a > 0 b > 0", "needs a `then`"),
        ("a + b", "not a condition"),
        ("(a > 0) + 1 > 0", "cannot be used as a number"),
        ("sqrt(a) > 0", "unknown function"),
        ("max(a) > 0", "2 or more"),
        ("a >= b within 1", "== only"),
        ("a >= 2020-02-30", "not a date"),
        ("integer a\na >= 2020-01-01", "beside a number"),
        ("date a, b\nb - a <= 90", "90 days"),
        ("date a\na <= 90 days", "both dates"),
        ('category s: "open"\ns == "opne"', "did you mean 'open'"),
        ('category s: "open"\ns >= 1', "holds text"),
        ("columns age\nagee >= 0", "did you mean 'age'"),
        ("integer a\nreal a", "two types"),
        ("order a, a", "listed twice"),
        ("decimal(13) a", "0 to 12"),
        ("ordering y_0 z", "y_0 to"),
        ("a >= 1e999999999", "limit"),
        pytest.param("a >= " + "9" * 5000, "limit", id="digits"),
        pytest.param("(" * 5000 + "a" + ")" * 5000 + " > 0", "nested deeper", id="nesting"),
        pytest.param("not " * 5000 + "a > 0", "nested deeper", id="negations"),
        pytest.param("#" * 1_000_001, "limit", id="size"),
    ],
)
def test_message(text, message):
    with pytest.raises(cdgmc.RuleError) as raised:
        cdgmc.compile(text)
    assert message in str(raised.value)
    assert "hint: " in str(raised.value)


def test_an_error_underlines_its_span(tmp_path):
    (path := tmp_path / "r.cdg").write_text("# fine\n身長 + a * b >= 1\n", encoding="utf-8")
    with pytest.raises(cdgmc.RuleError) as raised:
        cdgmc.compile_file(path)
    assert str(raised.value).split("\n")[:3] == [
        f"{path}:2:6: error: `a * b` is not linear",
        "    2 | 身長 + a * b >= 1",
        "      |        ^^^^^",
    ]


def test_all_errors_come_at_once():
    with pytest.raises(cdgmc.RuleError) as raised:
        cdgmc.compile("a >= (1\nb > 0\nc * c > 0\nd $ 1\nb < 0")
    assert raised.value.lines == (1, 2, 3, 4, 5)
    assert str(raised.value).count("error:") == 4


WORDS = (
    'a b y_1 `c d` "x" 0 1.5 2020-01-01 days + - * / ( ) { } , : == != <= > in not and or if then '
    "within abs max integer date category missing decimal order fixed columns ordering neg \n # é"
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=9).map(" ".join) | st.text(max_size=9))
def test_any_text_compiles_or_gives_a_rule_error(text):
    try:
        assert cdgmc.compile(text).explain()
    except cdgmc.RuleError as error:
        assert error.lines
