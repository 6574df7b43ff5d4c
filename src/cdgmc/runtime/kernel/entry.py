"""The kernel's entry points. Numba keeps their machine code on disk.

Masks come back as int64 words: bit i of word b is row 64 * b + i.
"""

import math

import numpy as np
from numba import carray, njit

from cdgmc.machine_code import compiled
from cdgmc.runtime.kernel import vectors as v
from cdgmc.runtime.kernel.bounds import judge
from cdgmc.runtime.kernel.masks import WIDTH
from cdgmc.runtime.kernel.program import GIVEN, PICK, REGISTERS_A_HOLE, Program
from cdgmc.runtime.kernel.vectors import ALL, Table
from cdgmc.runtime.kernel.walk import as_stored, correct_group, in_steps

_CACHE_LINE = 64


@njit
def _registers(blocks: int) -> Table:
    spare = np.zeros(blocks * WIDTH + _CACHE_LINE // 8)
    start = -np.intp(spare.ctypes.data) % _CACHE_LINE // 8
    return spare[start : start + blocks * WIDTH].reshape(blocks, WIDTH)


@njit
def _walk_registers(steps: Table) -> Table:
    count = 0
    for step in steps:
        count = max(count, step.first_hole + REGISTERS_A_HOLE * (step.tests_end - step.holes))
    return _registers(count)


@njit(forceinline=True)
def _first_rows(count: int) -> int:
    return ALL if count >= WIDTH else (1 << count) - 1


@compiled
def correct_rows(
    first_block: int,
    end_block: int,
    like: Table,
    source: int,
    target: int,
    picks: int,
    rows: int,
    width: int,
    failed: Table,
    program: Program,
) -> bool:
    """Correct a row-major tensor, given by address. `picks` is 0 if they are not wanted.

    A group that `failed` in a row keeps its input. Returns whether there is any.
    """
    groups, steps = program.groups, program.steps
    x = carray(v.pointer(source), rows * width, like.dtype)
    y = carray(v.pointer(target), rows * width, like.dtype)
    chosen = carray(v.pointer(picks), (len(steps), rows), np.int32)
    registers, any_failed = _walk_registers(steps), False
    for block in range(first_block, end_block):
        first, count = block * WIDTH, min(WIDTH, rows - block * WIDTH)
        block_x, block_y = x[first * width :], y[first * width :]
        for index in range(count * width):
            block_y[index] = block_x[index]
        for number in range(len(groups)):
            group, bad = groups[number], 0
            for index in range(group.steps, group.steps_end):
                step = steps[index]
                given = v.gather(block_y, step.position, width, count)
                v.store(registers, step.register + GIVEN, given)
                bad |= ~(v.magnitude(given) < math.inf)
            stuck, undecided = correct_group(group, program, registers, has_gaps=False, rows=ALL)
            bad = (bad | stuck | undecided) & _first_rows(count)
            failed[number, block] = bad
            any_failed |= bad != 0
            for index in range(group.steps, group.steps_end):
                step = steps[index]
                if step.moves:
                    given = v.load(registers, step.register + GIVEN)
                    value = as_stored(step, registers)
                    changed = (value != given) & ~bad
                    if changed:
                        value = v.select(changed, value, given)
                        v.scatter(block_y, step.position, width, count, value)
                if picks:
                    found, wanted = registers[step.register + PICK], chosen[step.slot, first:]
                    for row in range(count):
                        wanted[row] = found[row]
    return any_failed


@compiled
def pass_gradient(
    first_block: int,
    end_block: int,
    like: Table,
    source: int,
    target: int,
    picks: int,
    rows: int,
    width: int,
    steps: Table,
    terms: Table,
) -> None:
    """The backward pass. Only the values that were moved cost anything."""
    given = carray(v.pointer(source), rows * width, like.dtype)
    result = carray(v.pointer(target), rows * width, like.dtype)
    chosen = carray(v.pointer(picks), (len(steps), rows), np.int32)
    moved = np.empty(WIDTH + 1, np.intp)
    for first in range(first_block * WIDTH, end_block * WIDTH, WIDTH):
        count = min(WIDTH, rows - first)
        block_given, block = given[first * width :], result[first * width :]
        for index in range(count * width):
            block[index] = block_given[index]
        for index in range(len(steps) - 1, -1, -1):
            step, found = steps[index], 0
            if not step.moves:
                continue
            step_picks = chosen[step.slot, first:]
            for row in range(count):
                # Always stored and only then counted: a branch would often be mispredicted.
                moved[found] = row
                found += (step_picks[row] | step.equation) != 0
            for row in moved[:found]:
                pick, start = step.equation or step_picks[row], row * width
                gradient, block[start + step.position] = block[start + step.position], 0
                for term in terms[step.slopes : step.slopes_end]:
                    share = term.weight * gradient if term.pick == pick else 0.0
                    block[start + term.register] += share


@compiled
def correct_columns(columns: Table, rows: int, *tables: Table) -> tuple[Table, Table, Table]:
    """Correct a table's columns in place; NaN is a missing cell.

    `columns` is (columns, blocks * 64). Returns masks: the changed cells by column, and the stuck
    and the undecided rows by group. Those rows keep their input.
    """
    program = Program(*tables)
    groups, steps = program.groups, program.steps
    blocks = columns.shape[1] // WIDTH
    changed = np.zeros((len(steps), blocks), np.int64)
    stuck, undecided = np.zeros((2, len(groups), blocks), np.int64)
    registers = _walk_registers(steps)
    for block in range(blocks):
        real = _first_rows(rows - block * WIDTH)
        for number in range(len(groups)):
            group, gaps = groups[number], 0
            for index in range(group.steps, group.steps_end):
                given = v.load(columns, steps[index].position * blocks + block)
                v.store(registers, steps[index].register + GIVEN, given)
                gaps |= given != given
            no_value, doubtful = correct_group(group, program, registers, gaps != 0, real)
            stuck[number, block], undecided[number, block] = no_value, doubtful
            for index in range(group.steps, group.steps_end):
                step = steps[index]
                given, value = v.load(registers, step.register + GIVEN), as_stored(step, registers)
                moved = (value != given) & (given == given) & real & ~(no_value | doubtful)
                changed[step.position, block] = moved
                if moved:
                    v.store(columns, step.position * blocks + block, v.select(moved, value, given))
    return changed, stuck, undecided


@compiled
def judge_columns(
    columns: Table, present: Table, scales: Table, bounds: Table, terms: Table
) -> tuple[Table, Table]:
    """For each bound, masks of the rows where it holds and where that is undecided."""
    blocks = columns.shape[1] // WIDTH
    holds, undecided = np.empty((2, len(bounds), blocks), np.int64)
    registers = _registers(len(columns))
    for block in range(blocks):
        for slot in range(len(columns)):
            given = v.load(columns, slot * blocks + block)
            v.store(registers, slot, in_steps(given, scales[slot]) if scales[slot] else given)
        for index in range(len(bounds)):
            bound = bounds[index]
            live = present[bound.register, block]
            for term in terms[bound.terms : bound.terms_end]:
                live &= present[term.register, block]
            holds[index, block], undecided[index, block] = judge(bound, terms, registers, live)
    return holds, undecided
