"""`Rules.layer`: the fused kernel on CPU tensors, and the generated module's code elsewhere."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from cdgmc.plan.steps import Plan
from cdgmc.runtime.kernel import masks
from cdgmc.runtime.kernel.entry import correct_rows, pass_gradient
from cdgmc.runtime.kernel.program import Assembler
from cdgmc.runtime.tensors.engine import Engine
from cdgmc.runtime.tensors.module import PlanLayer

_CELLS_A_THREAD = 1_000_000  # with fewer, starting the thread costs more than it saves


class FusedLayer(PlanLayer):
    """Moves each row of `x` to the nearest one that satisfies the rules. It has no parameters."""

    def _make_engine(self, dtype: torch.dtype, device: torch.device) -> Engine:
        kind = FusedEngine if device.type == "cpu" else Engine
        return kind(self.plan, self.columns, dtype, device)


class FusedEngine(Engine):
    def __init__(
        self, plan: Plan, columns: Sequence[str], dtype: torch.dtype, device: torch.device
    ) -> None:
        super().__init__(plan, columns, dtype, device)
        assembler = Assembler([slot.format for slot in self.slots])
        assembler.add_plan(plan, self.slots, self.positions)
        self._program = assembler.program()
        self._like = np.empty(0, np.float32 if dtype == torch.float32 else np.float64)
        # The compiled function: a look-up by argument types adds a tenth to a small call.
        example = (0, 0, self._like, 0, 0, 0, 0, 0, np.empty((1, 1), np.int64), self._program)
        self._correct = correct_rows.compile(tuple(map(numba.typeof, example)))

    def correct(self, x: Tensor, with_picks: bool) -> tuple[Tensor, Tensor | None]:
        x = _in_memory(x)
        y = torch.empty_like(x)
        rows, width = x.shape
        picks = x.new_empty((len(self.slots), rows), dtype=torch.int32) if with_picks else None
        failed = np.empty((len(self.plan.groups), masks.blocks_for(rows)), np.int64)
        addresses = x.data_ptr(), y.data_ptr(), 0 if picks is None else picks.data_ptr()
        arguments = (self._like, *addresses, rows, width, failed, self._program)
        if _over_blocks(self._correct, rows, width, arguments):
            cases = [
                (row, group) for group, words in enumerate(failed) for row in masks.rows_in(words)
            ]
            self.solve_exactly(y, picks, sorted(cases))
        return y, picks

    def backward(self, gradient: Tensor, picks: Tensor) -> Tensor:
        # A second derivative needs autograd, and a vectorised Jacobian's gradient has no memory.
        if (gradient.requires_grad and torch.is_grad_enabled()) or not _has_memory(gradient):
            return super().backward(gradient, picks)
        gradient, picks = _in_memory(gradient), picks.contiguous()
        result = torch.empty_like(gradient)
        rows, width = gradient.shape
        addresses = gradient.data_ptr(), result.data_ptr(), picks.data_ptr()
        arguments = (self._like, *addresses, rows, width, self._program.steps, self._program.terms)
        _over_blocks(pass_gradient, rows, width, arguments)
        return result


def _has_memory(x: Tensor) -> bool:
    try:
        return x.data_ptr() != 0
    except RuntimeError:
        return False


def _in_memory(x: Tensor) -> Tensor:
    """A tensor whose memory holds just its values, row by row."""
    return x if x.is_contiguous() and not x.is_neg() else x.resolve_neg().contiguous()


def _over_blocks(kernel: Callable[..., Any], rows: int, width: int, rest: Sequence[Any]) -> bool:
    """Call kernel(first block, end block, *rest), on several threads if that pays."""
    blocks, threads = masks.blocks_for(rows), rows * width // _CELLS_A_THREAD
    if threads > 1:
        threads = min(threads, torch.get_num_threads())
    if threads < 2:
        return bool(kernel(0, blocks, *rest))
    ends = [blocks * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        return any(list(pool.map(lambda first, end: kernel(first, end, *rest), ends, ends[1:])))
