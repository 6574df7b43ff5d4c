"""A bound's edge for a block of rows. All values are oriented: upper bounds are negated."""

from numba import njit

from cdgmc.runtime.kernel import vectors as v
from cdgmc.runtime.kernel.program import CONSTANT_EDGE, SIZE, SUMMED_EDGE
from cdgmc.runtime.kernel.vectors import ALL, Table, Vector
from cdgmc.runtime.lowering import UNDERFLOW, UNIT_ROUNDOFF

# Without reference counting, which costs more than the arithmetic. None of these allocates.
inlined = njit(forceinline=True, error_model="numpy", _nrt=False)
called = njit(error_model="numpy", _nrt=False)

_SMALLEST_NORMAL = 2.0**-126  # below it a float's spacing no longer shrinks with its size
_FIFTEEN_DIGITS = 1e15


@inlined
def edge_of(
    bound: Table, terms: Table, registers: Table, cell: Vector, margin: float, live: int
) -> tuple[Vector, Vector, int]:
    """An edge certain to satisfy the bound, where to land, and where `cell` is undecided."""
    if bound.kind == SUMMED_EDGE or (margin and bound.margin):
        return _summed_edge(bound, terms, registers, cell, margin if bound.margin else 0.0, live)
    if bound.kind == CONSTANT_EDGE:
        return v.splat(bound.edge), v.splat(bound.landing), 0
    edge = v.load(registers, terms[bound.terms].register) * bound.sign
    for _ in range(bound.skip):
        edge = v.next_float32(edge) if bound.narrow else v.next_float64(edge)
    return edge, edge, 0


@inlined
def judge(bound: Table, terms: Table, registers: Table, live: int) -> tuple[int, int]:
    """Where a bound on already settled columns holds, and where that is undecided."""
    cell = v.load(registers, bound.register) * bound.sign
    edge, _, undecided = edge_of(bound, terms, registers, cell, 0.0, live)
    return cell >= edge, undecided


@called
def _summed_edge(
    bound: Table, terms: Table, registers: Table, cell: Vector, margin: float, live: int
) -> tuple[Vector, Vector, int]:
    total, size, lost = v.splat(bound.offset), v.splat(abs(bound.offset)), v.splat(0.0)
    for index in range(bound.terms, bound.terms_end):
        weight, value = terms[index].weight, v.load(registers, terms[index].register)
        product = value * weight
        if abs(weight) != 1:
            lost = lost + v.magnitude(v.fma(value, -weight, product))
        # A sum is exact if subtracting either part gives back the other.
        added = total + product
        lost = lost + v.magnitude(added - total - product) + v.magnitude(added - product - total)
        total, size = added, size + v.magnitude(product)
    aim = total
    if bound.divisor != 1:
        aim = total / bound.divisor
        lost = lost + v.magnitude(v.fma(aim, -bound.divisor, total))
    is_plain = bound.plain and not margin
    inexact = (lost != 0) & live if is_plain else ALL
    if not inexact and not bound.spelled:
        edge = _storable(bound, aim)
        return edge, edge, 0
    error = v.smaller(size, UNDERFLOW) + size * bound.size_error
    error = v.select(inexact, error + v.magnitude(aim) * bound.aim_error, v.splat(0.0))
    if bound.spelled:
        error = error + _spelling_error(bound, terms, registers, aim, error)
    edge = aim
    if not is_plain:
        size = size / bound.divisor
        shift = v.splat(bound.margin)
        if margin:
            for index in range(bound.terms_end, bound.room_end):
                term = terms[index]
                shift = shift + v.load(registers, term.register + SIZE) * term.weight
        edge = shift * margin - (size + v.magnitude(aim)) * bound.tolerance + aim
    certain, possible = _storable(bound, edge + error), _storable(bound, edge - error)
    if bound.on_grid:
        # A whole step is more than rounding, so here the edge itself must be known.
        cell = v.larger(cell, possible)
    undecided = live & (~((cell >= certain) | (cell < possible)) | (certain != certain))
    if undecided and is_plain and bound.short:
        excess, doubt = _excess(bound, terms, registers, cell)
        satisfied = excess > doubt if bound.strict else excess >= doubt
        violated = excess <= doubt * -1 if bound.strict else excess < doubt * -1
        if bound.on_grid:
            violated &= certain == cell + 1
        certain = v.select(undecided & satisfied, cell, certain)
        undecided &= ~(satisfied | violated)
    if bound.tolerance <= 0:
        return certain, certain, undecided
    nearest = v.rint(aim) if bound.on_grid else to_float(aim, bound.narrow)
    return certain, v.larger(certain, nearest), undecided


@inlined
def to_float(value: Vector, narrow: bool) -> Vector:
    """The nearest float of a column's width."""
    return v.to_float32(value) if narrow else value


@inlined
def _storable(bound: Table, edge: Vector) -> Vector:
    """The least value of the column's format that reaches `edge`, or passes it if strict."""
    if bound.on_grid:
        return v.floor(edge) + 1 if bound.strict else v.ceil(edge)
    if not bound.narrow:
        return v.next_float64(edge) if bound.strict else edge
    near = v.to_float32(edge)
    return v.select(near <= edge if bound.strict else near < edge, v.next_float32(near), near)


@inlined
def _off_its_decimal(value: Vector, fuzz: float) -> Vector:
    """How far a float may be from the decimal that it stands for. A whole number is itself."""
    size = v.magnitude(value)
    is_whole = (value == v.rint(value)) & (size * fuzz < 1)
    return v.select(is_whole, v.splat(0.0), v.larger(size, _SMALLEST_NORMAL) * fuzz)


@called
def _spelling_error(
    bound: Table, terms: Table, registers: Table, aim: Vector, error: Vector
) -> Vector:
    extra = v.splat(0.0)
    for index in range(bound.terms, bound.terms_end):
        term = terms[index]
        if term.fuzz:
            value = v.load(registers, term.register)
            extra = extra + _off_its_decimal(value, term.fuzz) * abs(term.weight)
    extra = extra / bound.divisor
    # Unless the edge is an exact whole number, it is rounded and then read as a decimal too.
    exact = (error + extra + _off_its_decimal(aim, bound.fuzz) == 0) & (ALL if bound.plain else 0)
    size = v.larger(v.magnitude(aim) + error + extra, _SMALLEST_NORMAL)
    rounding = size * (bound.fuzz * 1.001 + UNIT_ROUNDOFF)
    is_zero = (error + extra == 0) & (aim == 0)
    return v.select(exact | is_zero, v.splat(0.0), extra + rounding)


@called
def _excess(bound: Table, terms: Table, registers: Table, cell: Vector) -> tuple[Vector, Vector]:
    """divisor * cell - sum, from two slices of bits that add exactly, and its error bound."""
    largest = v.larger(v.magnitude(cell), abs(bound.offset))
    for index in range(bound.terms, bound.terms_end):
        largest = v.larger(largest, v.magnitude(v.load(registers, terms[index].register)))
    # Decimals of up to 15 digits become whole numbers, which floats hold exactly.
    tens = v.splat(1.0)
    for _ in range(22 if bound.spelled else 0):
        tens = v.select(largest * tens * 10 < _FIFTEEN_DIGITS, tens * 10, tens)
    unreadable = largest >= _FIFTEEN_DIGITS if bound.spelled else 0
    pivot = largest * tens * bound.spread
    lower_pivot = pivot * (bound.spread * 2 * UNIT_ROUNDOFF)
    high, low, doubt = v.splat(0.0), v.splat(0.0), v.splat(0.0)
    # The two rounds before the terms take the column itself and the offset.
    for index in range(bound.terms - 2, bound.terms_end):
        if index >= bound.terms:
            weight, value = -terms[index].weight, v.load(registers, terms[index].register)
        elif index == bound.terms - 1:
            weight, value = -1.0, v.splat(bound.offset)
        else:
            weight, value = bound.divisor, cell
        if bound.spelled:
            whole = v.rint(value * tens)
            unreadable |= whole / tens != value
            value = whole
        first = (value + pivot) - pivot
        second = (value - first + lower_pivot) - lower_pivot
        high, low = high + first * weight, low + second * weight
        doubt = doubt + v.magnitude(value - first - second) * (2 * abs(weight))
    return high + low, v.select(unreadable, v.splat(float("inf")), doubt)
