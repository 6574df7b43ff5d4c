"""Correct a block of rows: the steps of placing.py, on 64 rows at once."""

import math
from typing import NamedTuple

from cdgmc.plan.steps import MARGINS, SHARES
from cdgmc.runtime.exact.placing import CONSTANT
from cdgmc.runtime.kernel import vectors as v
from cdgmc.runtime.kernel.bounds import called, edge_of, inlined, judge, to_float
from cdgmc.runtime.kernel.program import GIVEN, PICK, REGISTERS_A_HOLE, SIZE
from cdgmc.runtime.kernel.vectors import ALL, Table, Vector

# The registers of a hole's top. Those of its bottom follow.
_HOLE_EDGE, _HOLE_LANDING, _HOLE_PICK, _HOLE_BOTTOM = range(4)


class Attempt(NamedTuple):
    """What one try at placing a column works with."""

    program: Table
    registers: Table
    with_derived: bool
    margin: float
    has_gaps: bool


@inlined
def correct_group(
    group: Table, program: Table, registers: Table, has_gaps: bool, rows: int
) -> tuple[int, int]:
    """Correct `rows`. Returns those that are stuck, and those that are undecided."""
    stuck, undecided = rows, 0
    # Walk -1 leaves out the derived clauses, walk 0 takes all, and later walks add margins.
    last_walk = len(MARGINS) if group.has_margins else 0
    for walk in range(-1 if group.written_first else 0, last_walk + 1):
        margin = MARGINS[walk - 1] if walk > 0 else 0.0
        if margin:
            for index in range(group.steps, group.steps_end):
                register = program.steps[index].register
                v.store(registers, register + SIZE, v.magnitude(v.load(registers, register)))
        active, stuck = stuck, 0
        for index in range(group.steps, group.steps_end):
            step, waiting = program.steps[index], active
            for share in SHARES:
                attempt = Attempt(program, registers, walk >= 0, margin * share, has_gaps)
                no_value, doubtful = _place(step, attempt, waiting, rows)
                undecided |= doubtful & waiting
                waiting &= no_value
                if not (waiting and margin):
                    break
            stuck |= waiting
        stuck &= ~undecided
        if not stuck:
            break
    return stuck, undecided


@inlined
def in_steps(given: Vector, scale: float) -> Vector:
    """The nearest grid point. A tie goes to the lower one."""
    below = v.floor(given * scale)
    above = given - below > 0.5 if scale == 1 else given > (below + 0.5) / scale
    return v.select(above, below + 1, below)


@inlined
def as_stored(step: Table, registers: Table) -> Vector:
    value = v.load(registers, step.register)
    if step.scale > 1:
        value = to_float(value / step.scale, step.narrow)
    return value + 0.0


@inlined
def _place(step: Table, attempt: Attempt, active: int, rows: int) -> tuple[int, int]:
    _, registers, with_derived, _, has_gaps = attempt
    given = v.load(registers, step.register + GIVEN)
    start = in_steps(given, step.scale) if step.scale else given
    present = given == given if has_gaps else ALL
    value, pick, stuck, undecided = start, v.splat(0.0), 0, 0
    if step.simple and with_derived and not has_gaps:
        if step.lowers < step.tests_end:
            value, pick, stuck, undecided = _clamp(step, attempt, start)
    else:
        stuck = active
        # A value may stay by the equality tolerance, but moves by it only as a last resort.
        for leans in range(2 if step.loose and with_derived else 1):
            found, new_pick, no_value, doubtful = _nearest(step, attempt, start, stuck, leans > 0)
            value, pick = v.select(stuck, found, value), v.select(stuck, new_pick, pick)
            stuck, undecided = stuck & no_value & present, undecided | (stuck & doubtful)
            if not stuck:
                break
    if step.scale:
        undecided |= ~(v.magnitude(value) <= step.safe_steps)
    if active != rows:
        value = v.select(active, value, v.load(registers, step.register))
        pick = v.select(active, pick, v.load(registers, step.register + PICK))
    v.store(registers, step.register, value)
    v.store(registers, step.register + PICK, pick)
    if step.fixed:
        undecided |= as_stored(step, registers) != given
    return stuck & present, undecided & present


@inlined
def _clamp(step: Table, attempt: Attempt, start: Vector) -> tuple[Vector, Vector, int, int]:
    """`_nearest` for plain bounds, with few enough live values to stay in the CPU's registers."""
    program, registers, _, margin, _ = attempt
    value, pick, low, undecided = start, v.splat(0.0), v.splat(-math.inf), 0
    for index in range(step.lowers, step.tests_end):
        bound = program.bounds[program.tests[index].bounds]
        edge, _, doubtful = edge_of(
            bound, program.terms, registers, start * bound.sign, margin, ALL
        )
        undecided |= doubtful
        if bound.sign > 0:
            pick = v.select(value < edge, v.splat(bound.pick), pick)
            value, low = v.larger(value, edge), v.larger(low, edge)
        else:
            pick = v.select(value > edge * -1, v.splat(bound.pick), pick)
            value = v.smaller(value, edge * -1)
    return value, pick, ~(value - low >= 0), undecided  # an infinite edge gives NaN here


@called
def _nearest(
    step: Table, attempt: Attempt, start: Vector, active: int, leans: bool
) -> tuple[Vector, Vector, int, int]:
    """The nearest allowed value, what set it, and where that is stuck or undecided."""
    program, registers, with_derived, _, _ = attempt
    value, pick, stuck, undecided = start, v.splat(0.0), 0, 0
    low, high, holes = v.splat(-math.inf), v.splat(math.inf), 0
    stays = ALL if step.loose and not (step.stride and with_derived) else 0
    for index in range(step.lowers, step.tests_end):
        test = program.tests[index]
        if test.derived and not with_derived:
            continue
        live, doubtful = _binding(test, attempt, active)
        undecided |= doubtful
        if not live:
            continue
        met, is_hole = ~live, index >= step.holes
        for end in range(2 if is_hole else 1):  # a hole's top, and then its bottom
            is_upper = end == 1 if is_hole else index >= step.uppers
            sign = -1.0 if is_upper else 1.0
            edge, landing, new_pick, doubtful = _weakest(test, attempt, sign, start, live)
            undecided |= doubtful
            if stays:
                met |= start * sign >= edge
            edge = v.select(live, edge if leans else landing, v.splat(-math.inf))
            if is_hole:
                first = step.first_hole + REGISTERS_A_HOLE * holes + _HOLE_BOTTOM * end
                v.store(registers, first + _HOLE_EDGE, edge)
                v.store(registers, first + _HOLE_LANDING, landing)
                v.store(registers, first + _HOLE_PICK, new_pick)
                continue
            outside = value * sign < edge
            value = v.select(outside, landing * sign, value)
            pick = v.select(outside, new_pick, pick)
            if sign > 0:
                low = v.larger(low, edge)
            else:
                high = v.smaller(high, edge * -1)
        stays &= met
        if is_hole:
            holes += 1
    value = v.smaller(v.larger(value, low), high)
    if holes or step.category or step.stride:
        value, pick, stuck = _leave_holes(step, attempt, holes, start, value, pick, low, high)
    stuck |= ~((value - low >= 0) & (high - value >= 0))
    value, pick = v.select(stays, start, value), v.select(stays, v.splat(0.0), pick)
    return value, pick, stuck & ~stays, undecided


@inlined
def _binding(test: Table, attempt: Attempt, live: int) -> tuple[int, int]:
    """Where a clause is neither void by a missing cell nor already met by earlier columns."""
    program, registers, _, _, has_gaps = attempt
    if has_gaps:
        for index in range(test.reads, test.reads_end):
            given = v.load(registers, program.terms[index].register + GIVEN)
            live &= given == given
    met, undecided = ALL, 0
    for index in range(test.guards, test.bounds):
        holds, doubtful = judge(program.bounds[index], program.terms, registers, live)
        met &= holds
        undecided |= doubtful
        if program.bounds[index].ends_guard:
            live, met = live & ~met, ALL
    return live, undecided & live


@inlined
def _weakest(
    test: Table, attempt: Attempt, sign: float, start: Vector, live: int
) -> tuple[Vector, Vector, Vector, int]:
    """Of a clause's bounds on one side, the one that asks least."""
    program, registers, _, margin, _ = attempt
    least, least_landing, pick = v.splat(math.inf), v.splat(math.inf), v.splat(CONSTANT)
    undecided, is_first = 0, True
    for index in range(test.bounds, test.bounds_end):
        bound = program.bounds[index]
        if bound.sign != sign:
            continue
        edge, landing, doubtful = edge_of(
            bound, program.terms, registers, start * sign, margin, live
        )
        undecided |= doubtful
        if is_first:
            least, least_landing, pick, is_first = edge, landing, v.splat(bound.pick), False
        else:
            weaker = edge < least
            least_landing = v.select(weaker, landing, least_landing)
            least, pick = v.select(weaker, edge, least), v.select(weaker, v.splat(bound.pick), pick)
    return least, least_landing, pick, undecided


@called
def _leave_holes(
    step: Table,
    attempt: Attempt,
    holes: int,
    start: Vector,
    value: Vector,
    pick: Vector,
    low: Vector,
    high: Vector,
) -> tuple[Vector, Vector, int]:
    """Move a clamped value out of holes, onto its lattice, or to a category's first label."""
    program, registers, with_derived, _, _ = attempt
    first_hole, scale = step.first_hole, step.scale or 1.0
    given = v.load(registers, step.register + GIVEN)
    up, up_pick = _push(registers, first_hole, holes, value, pick, sign=1.0)
    down, down_pick = _push(registers, first_hole, holes, value, pick, sign=-1.0)
    middle = to_float((up * 0.5 + down * 0.5) / scale, step.narrow)
    take_up = ((given > middle) | (down < low)) & (up <= high)
    value, pick = v.select(take_up, up, down), v.select(take_up, up_pick, down_pick)
    if step.category:
        first, _ = _push(registers, first_hole, holes, low, pick, sign=1.0)
        changed = (value != start) & (start == start)
        value, pick = v.select(changed, first, value), v.select(changed, v.splat(CONSTANT), pick)
    if not (step.stride and with_derived):
        return value, pick, 0
    offset = v.splat(step.lattice_constant)
    for index in range(step.lattice, step.lattice_end):
        term = program.terms[index]
        # A weight of 0 only passes on the NaN of a missing cell.
        register = term.register if term.weight else term.register + GIVEN
        offset = offset + v.load(registers, register) * term.weight
    wanted = value
    if step.scale:
        offset = v.rint(offset)
        stored = to_float(value / scale, step.narrow)
        was_rounded = (v.magnitude(given * scale - value) <= 0.5) & (stored != given)
        wanted = v.select(was_rounded, given * scale, value)
    strides = v.ceil((wanted - offset) / step.stride - 0.5)
    # A limit may be a point's own float, rounded past it. If it is not, the row gets stuck.
    rounding = 0.0 if step.scale else 2.0**-22 if step.narrow else 2.0**-51
    below = v.smaller(v.magnitude(low) + v.magnitude(offset), v.splat(1e300)) * rounding
    above = v.smaller(v.magnitude(high) + v.magnitude(offset), v.splat(1e300)) * rounding
    strides = v.larger(strides, v.ceil((low - offset - below) / step.stride))
    strides = v.smaller(strides, v.floor((high - offset + above) / step.stride))
    point = offset + strides * step.stride
    point = v.rint(point) if step.scale else to_float(point, step.narrow)
    point = v.select(offset == offset, point, value)
    # From inside a hole, the nearer edge need not have the nearer lattice point.
    was_in_a_hole = (up != down) & (offset == offset)
    is_in_a_hole = _push(registers, first_hole, holes, point, pick, sign=1.0)[0] != point
    return point, pick, was_in_a_hole | is_in_a_hole


@called
def _push(
    registers: Table, first: int, holes: int, value: Vector, pick: Vector, sign: float
) -> tuple[Vector, Vector]:
    """The nearest values in one direction that lie in no hole."""
    moved = holes > 0
    while moved:
        moved = False
        for hole in range(holes):
            top = first + REGISTERS_A_HOLE * hole
            bottom = top + _HOLE_BOTTOM
            inside = value < v.load(registers, top + _HOLE_EDGE)
            inside &= value * -1 < v.load(registers, bottom + _HOLE_EDGE)
            if inside:
                end = top if sign > 0 else bottom
                value = v.select(inside, v.load(registers, end + _HOLE_LANDING) * sign, value)
                pick, moved = v.select(inside, v.load(registers, end + _HOLE_PICK), pick), True
    return value, pick
