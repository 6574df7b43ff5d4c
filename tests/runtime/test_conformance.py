"""One table of cases for both back ends."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch

import cdgmc
from tests.backends import fused_layer, load_module

F32, F64 = torch.float32, torch.float64
INF = math.inf


def above(value, steps=1, dtype=np.float32):
    for _ in range(abs(steps)):
        value = np.nextafter(dtype(value), dtype(math.copysign(INF, steps)))
    return float(value)


CASES = [
    ("order a, b; b - a >= 10; 2*b <= 8", (0, 0), (-6, 4)),
    ("order a, b; 2*b - a >= 10; b <= 8", (0, 6), (0, 6)),
    ("order x, y; x + y <= 10", (4, 6), (4, 6)),
    ("order x, y; x + y <= 10", (4, 7), (4, 6)),
    ("columns a, b, c, t; t == a + b + c", (1, 2, 3, 6), (1, 2, 3, 6)),
    ("columns a, b, c, t; t == a + b + c", (1, 2, 3, 0), (1, 2, 3, 6)),
    ("columns a, b, other; a <= b", (1, 2, INF), (1, 2, INF)),
    ("order a, b; a <= b", (0.0, -0.0), (0.0, -0.0)),
    ("order a, b; a + b <= 0", (0, 3), (0, 0)),
    ("integer a, b; order a, b; 2*a == 3*b", (4, 0), (3, 2)),
    ("integer a, b; order a, b; a == 2*b", (5.4, 0), (6, 3)),
    ("integer a, b; order a, b; a == 2*b", (5, 0), (4, 2)),
    ("integer k; k >= 0", (2.5,), (2,)),
    ("integer x, y; 27 <= 11*x + 13*y <= 45; -10 <= 7*x - 9*y <= 5", (9, -4), (2, 1)),
    ("order lo, hi; decimal(2) lo, hi; lo < hi", (1.231, 1.234), (1.23, 1.24)),
    ("columns a, b, t; decimal(1) a, b, t; t == a + b", (0.1, 0.2, 0.3), (0.1, 0.2, 0.3)),
    ("order x, k; integer k; k == x", (1.75, 9), (2, 2)),
    ("tax == 0.25 * base within 0.5", (0, 8), (1.5, 8)),
    ("fixed b; a <= b", (1, 2), (1, 1)),
    ("date a, b; order a, b; a >= 1970-01-11; b - a >= 1 week", (0, 0), (10, 17)),
    ("ordering y_2 y_0; 3y_0 - y_2 >= 0", (0, 7, 6), (2, 7, 6)),
    ("decimal(9) p; p >= 0", (0,), (0,)),
    (
        "columns net, tax, discount; order net, tax; decimal(2) net, tax, discount; "
        "tax == 0.077*net within 0.0001; net >= 0; discount <= net",
        (8954.31, 689.48, 25.5),
        (8951.3, 689.25, 25.5),
    ),
    (
        "integer adults, kids; decimal(2) total; total == 19.99*adults + 12.49*kids; "
        "adults >= 0; kids >= 0; order total",
        (1, 1, 33.48),
        (1, 1, 32.48),
    ),
    # Conditions
    (
        "decimal(2) a, c; order c, d, a; a in {235, 280}; d == c + a",
        (235, 10.51, 245.52),
        (235, 10.51, 245.51),
    ),
    ("integer n, k; order n, k; n == 1000*k; n <= 4500 or n >= 8000", (6200, 0), (8000, 8)),
    ("decimal(2) p; p in {0.13, 0.15}", (0.14,), (0.13,)),
    ("decimal(2) p; integer k; order p, k; p == 0.04*k", (0.14, 0), (0.12, 3)),
    (
        "decimal(2) a, b, c; order b, c, d, a; a in {235, 280}; d == c + a or b >= 315",
        (235, 1, 35.55, 285),
        (235, 1, 35.55, 270.55),
    ),
    (
        "integer a, b, c, d; decimal(2) t; order t, a, b, c, d; min(a, b, c, d) >= 0; "
        "t == 199.99*a + 349.95*b + 49.90*c + 12.49*d",
        (0, 0, 0, 0, 660),
        (0, 0, 13, 1, 661.19),
    ),
    ("columns a, t; t in {36, 60}; if a < 10 then t < 60", (5, 60), (5, 36)),
    ("order paid, k; k in {0, 1}; if k >= 1 then paid > 0", (0, 1), (0, 0)),
    ("order a, b; if a > 0 then b == 0.5; if a > 1 then b > 0.5", (2, 0), (1, 0.5)),
    (" or ".join(f"a == {n} and b == {9 * n}" for n in range(40)), (7, 64), (7, 63)),
    ("order a, b, c; c >= a or c >= b", (0, 10, 5), (0, 10, 5)),
    ("order a, b, c; c >= a or c >= b", (7, 10, 5), (7, 10, 7)),
    ("order a, b; b >= a; b <= 1 or b >= 3; b <= 2 or b >= 5; b <= 4", (1.5, 0), (1, 1)),
    ("ordering y_0 y_1; neg y_0 > 0 or y_1 >= 2", (1, 0), (1, 2)),
    ("term in {36, 60}", (48,), (36,)),
    ("term in {36, 60}", (49,), (60,)),
    ("integer n; n != 0", (0,), (-1,)),
    ("integer n; n != 0", (0.25,), (1,)),
    ("integer n; n not in {1, 2, 3, 4}", (3,), (5,)),
    ("order a, b; abs(a - b) <= 10", (0, 25), (0, 10)),
    ("order a, b; abs(a - b) >= 10", (0, 3), (0, 10)),
    ("peak >= max(a, b)", (0, 3, 4), (4, 3, 4)),
    ("low == min(a, b)", (0, 3, 4), (3, 3, 4)),
    ("if a >= 1 and not (b == 1) then c >= 1", (1, 0, 0), (1, 0, 1)),
    ("if a >= 1 and not (b == 1) then c >= 1", (1, 1, 0), (1, 1, 0)),
    ("if rate == 0.1 then fee == 0", (0.1, 5), (0.1, 0)),
    ('category s: "open", "closed"; if s == "closed" then b == 0; b >= 0', (1, 5), (1, 0)),
    ('category s: "a", "b", "c", "d"; s not in {"a", "d"}', (3,), (1,)),
    ('category s: "a", "b", "c"; fixed n; if s == "c" then n >= 1', (2, 0), (0, 0)),
    ('category s: "a", "b"; category t: "b", "c"; s == t', (0, 1), (1, 0)),
]
FLOAT32_CASES = [
    ("order x1, x2; x1 >= x2; x2 > 5", (7, 3), (7, above(5))),
    ("order x1, x2; x1 >= x2; x2 > 5", (3, 3), (above(5), above(5))),
    ("order a, b; b > a", (1e8, 1e8), (1e8, above(1e8))),
    ("x >= 16777217", (0,), (16777218,)),
    ("x <= 0.1", (0.1,), (above(0.1, -1),)),
    ("order a, b, c; a < b < c < 5", (9, 9, 9), (above(5, -3), above(5, -2), above(5, -1))),
    ("order a, b, t; t >= a + b", (1e-30, 1, 1), (1e-30, 1, above(1))),
]
ERRORS = [
    ("fixed a, b; a <= b", F64, [(1, 2), (2, 1)], r"row 1 .*'b' is fixed.*line 2 \(a <= b\)"),
    ("fixed k; integer k", F64, [(0.5,)], r"row 0 .*line 2 \(integer k\)"),
    (
        "integer a, b; fixed t; t == 7*a + 11*b; a >= 0; b >= 0; integer t",
        F64,
        [(1, 1, 18), (1, 1, 59)],
        r"row 1 .*'t' is fixed.*line 3",
    ),
    ("1 < x < 1.00000001", F32, [(0,)], r"row 0 .*line 1.*float64"),
    ("x >= 1e39", F32, [(0,)], "float64"),
    ("integer k; k >= 16777217", F32, [(0,)], "float64"),
    ("decimal(2) x; x >= 0", F32, [(1e6,)], "float64"),
    ("datetime t; t >= 2020-01-01", F32, [(0,)], "'t' needs float64"),
    ("a <= b", F32, [(1, 2), (1, math.nan)], "'b' holds NaN or infinity in row 1"),
    ("a <= b", F64, [(-INF, 2)], "'a' holds NaN or infinity in row 0"),
    ("a <= b", torch.float16, [(1, 2)], "float32 or float64"),
    ("a <= b", torch.int64, [(1, 2)], "float32 or float64"),
    ("a <= b", F32, [(1, 2, 3)], "must hold 2 columns"),
]


def lines(rules):
    return rules.replace("; ", "\n")


@pytest.mark.parametrize(
    ("rules", "given", "expected", "dtype"),
    [(*case, dtype) for case in CASES for dtype in (F32, F64)] + [(*c, F32) for c in FLOAT32_CASES],
)
def test_case(make_layer, rules, given, expected, dtype):
    x, wanted = (torch.tensor([row] * 70, dtype=dtype) for row in (given, expected))
    assert make_layer(lines(rules))(x).numpy().tobytes() == wanted.numpy().tobytes()


@pytest.mark.parametrize(("rules", "dtype", "rows", "message"), ERRORS)
def test_error(make_layer, rules, dtype, rows, message):
    with pytest.raises(ValueError, match=message) as raised:
        make_layer(lines(rules))(torch.tensor(rows, dtype=dtype))
    assert isinstance(raised.value, cdgmc.CdgmcError) == (make_layer is fused_layer)


@pytest.mark.parametrize(
    "rules",
    [
        "order a, b, c, d; a < b < c; c + 2*d <= 1; d >= -0.3",
        "d == 0.1*a + b - c/3; 0 <= d <= 1; a > 0",
        "order a, b, c, d; if a > 0 then c >= b or c <= -b - 1; abs(d - c) >= 0.5",
        "d == max(a, b); c in {-1, 0.5}",
    ],
)
def test_gradients_are_the_true_ones(make_layer, rules):
    layer = make_layer(lines(rules), list("abcde"))
    x = torch.randn(
        12, 5, dtype=F64, generator=torch.Generator().manual_seed(1), requires_grad=True
    )
    assert torch.autograd.gradcheck(layer, x)
    assert torch.autograd.gradgradcheck(layer, x)


@pytest.mark.parametrize(
    ("rules", "row", "dtype"),
    [
        ("integer c; 0.1 <= -3*c - 0.5*a - b <= 0.11; 3*a + 3*b <= -0.1; a - c >= 1", 0, F64),
        (
            "decimal(2) a; integer c; b > 5; -2.5 <= 1.07*(a+b+c) <= -2.49; "
            "0.1 <= a+0.1*b+1.9*c <= 1.1",
            -20,
            F64,
        ),
        ("b == 0.2*a within 0.005", 1234567, F32),
    ],
)
def test_a_search_finds_a_row_where_an_interval_holds_no_value(make_layer, rules, row, dtype):
    layer = make_layer(lines(f"columns a, b, c; order a, b, c; {rules}"))
    y = layer(torch.tensor([row, 0, 0], dtype=dtype))
    assert torch.equal(layer(y), y)
    assert abs(y[0] - row) < 10


def test_flushing_subnormals_is_refused_and_not_a_violation(make_layer):
    layer = make_layer("b > a")
    torch.set_flush_denormal(True)
    try:
        with pytest.raises(ValueError, match="subnormal"):
            layer(torch.zeros(2))
    finally:
        torch.set_flush_denormal(False)


def test_rounding_passes_the_gradient_straight_through(make_layer):
    layer = make_layer("decimal(2) a\ninteger b\norder a, b\nb >= 3*a")
    for row, expected in (((1.004, 7.3), [[1, 0], [0, 1]]), ((1.104, 0.0), [[1, 0], [3, 0]])):
        jacobian = torch.autograd.functional.jacobian(
            layer, torch.tensor(row, dtype=F64), vectorize=True
        )
        assert jacobian.tolist() == expected


def test_an_equality_gives_its_gradient_in_a_valid_row(make_layer):
    x = torch.tensor([3.0, 1.0, 2.0], dtype=F64, requires_grad=True)
    assert torch.autograd.gradcheck(make_layer("t == a + b"), x)


@pytest.mark.parametrize("shape", [(2,), (0, 2), (3, 0, 2), (4, 5, 2), (300_000, 2)])
def test_any_leading_dimensions(make_layer, shape):
    x = torch.randn(shape, requires_grad=True)
    y = make_layer("a >= b")(x)
    assert torch.equal(y, torch.stack([x.amax(-1), x[..., 1]], -1))
    y[..., 0].sum().backward()
    assert torch.equal(x.grad[..., 1], (x[..., 1] > x[..., 0]).float())


def test_threads_and_strides_do_not_change_the_result(make_layer):
    x = torch.randn(3, 700_001).t()
    before = x.clone()
    torch.set_num_threads(2)
    try:
        y = make_layer("a >= b", ["b", "other", "a"])(x)
    finally:
        torch.set_num_threads(1)
    assert torch.equal(y[:, 2], x[:, 2].maximum(x[:, 0]))
    assert torch.equal(y[:, :2], x[:, :2])
    assert torch.equal(x, before)


def test_nan_in_an_unruled_column_spreads_nowhere(make_layer):
    x = torch.tensor([[0.0, math.nan, 1.0, 2.0]], requires_grad=True)
    y = make_layer("t >= a + b", ["t", "note", "a", "b"])(x)
    y[:, 0].sum().backward()
    assert y.nan_to_num(-1).tolist() == [[3, -1, 1, 2]]
    assert x.grad.tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("columns", "message"), [(["a"], "lacks"), (list("aab"), "more than once")]
)
def test_a_layout_must_hold_each_ruled_column_once(make_layer, columns, message):
    with pytest.raises(ValueError, match=message):
        make_layer("a >= b", columns)


def test_autocast_gives_valid_float32(make_layer):
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), make_layer("t > a + 0.1 * b"))
    with torch.autocast("cpu"):
        y = model(torch.randn(50, 4))
    y.sum().backward()
    assert y.dtype == F32
    assert (10 * (y[:, 0].double() - y[:, 1].double()) > y[:, 2].double()).all()
    assert model[0].weight.grad.abs().sum() > 0


def test_torch_compile_takes_it_in_one_graph(make_layer):
    layer = make_layer("t == a + b\nt >= 0")
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    x = torch.randn(20, 3, requires_grad=True)
    assert torch.equal(compiled(x), layer(x))
    gradients = (torch.autograd.grad(each(x).square().sum(), x)[0] for each in (compiled, layer))
    assert torch.equal(*gradients)


def test_it_survives_copies_casts_and_inference_mode(make_layer):
    layer, x = make_layer("a >= 0.1 * b"), torch.randn(9, 2)
    with torch.inference_mode():
        expected = layer(x)
    layer(x.clone().requires_grad_()).sum().backward()
    assert torch.equal(copy.deepcopy(layer).half()(x), expected)
    assert layer(x.to("meta")).shape == x.shape


def test_the_fused_layer_pickles():
    layer, x = fused_layer("a >= b"), torch.randn(9, 2)
    assert torch.equal(layer(x), pickle.loads(pickle.dumps(layer))(x))


def test_a_pishield_layout_may_be_wider_than_its_rules():
    module = load_module("ordering y_1 y_0\ny_0 - y_1 >= 0")
    assert (module.COLUMNS, module.ORDER) == (["y_0", "y_1"], ["y_1", "y_0"])
    assert module.ConstraintLayer()(torch.tensor([0.0, 1.0, 9.0])).tolist() == [1, 1, 9]
