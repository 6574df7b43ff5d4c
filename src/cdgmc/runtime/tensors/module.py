"""The torch.nn.Module around an engine: layouts, dtypes, autograd and torch.compile."""

import uuid
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cdgmc.errors import DataError
from cdgmc.plan.steps import STRICT, Plan
from cdgmc.runtime.tensors.engine import Engine

_LAYERS: "weakref.WeakValueDictionary[str, PlanLayer]" = weakref.WeakValueDictionary()


class PlanLayer(torch.nn.Module):
    """Moves each row of `x` to the nearest one that satisfies the rules. It has no parameters."""

    def __init__(self, plan: Plan, columns: Sequence[str] | None = None) -> None:
        super().__init__()
        if isinstance(columns, str):
            raise DataError("`columns` is a list of names, not one string")
        self.plan = plan
        self.columns = plan.columns if columns is None else tuple(columns)
        self._may_be_wider = plan.positional and columns is None
        counts = Counter(self.columns)
        if absent := [name for name in plan.order if not counts[name]]:
            raise DataError(f"`columns` lacks the ruled columns {absent}")
        if twice := [name for name in plan.order if counts[name] > 1]:
            raise DataError(f"`columns` names {twice} more than once")
        atoms = (a for step in plan.steps() if not step.scale for _, a in step.bounds())
        self._is_strict = any(atom.relation in STRICT for atom in atoms)
        self._subnormal = 5e-324  # an attribute, or Python would add it up once, when compiling
        self._start()

    def forward(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor):
            raise DataError(f"the layer takes a torch.Tensor, not {type(x).__name__}")
        if x.dtype is not torch.float64:
            x = self._as_float32(x)
        shape, width = x.shape, len(self.columns)
        if not shape or (shape[-1] != width and not (self._may_be_wider and shape[-1] > width)):
            raise DataError(
                f"the input has shape {tuple(shape)}, but its last dimension must hold {width} "
                "columns; for another layout pass `columns=`"
            )
        if not self.plan.groups or not x.numel():
            return x.clone()
        rows = x if len(shape) == 2 else x.reshape(-1, shape[-1])
        if torch.compiler.is_compiling() or x.is_meta:
            y = _correct_op(rows, self._key, len(self.plan.order))[0]
        elif x.requires_grad and torch.is_grad_enabled():
            y = _Correct.apply(rows, self)  # type: ignore[no-untyped-call]
        else:
            y = self.correct(rows.detach() if x.requires_grad else rows, with_picks=False)[0]
        return y if len(shape) == 2 else y.view(shape)  # type: ignore[no-any-return]

    def correct(self, rows: Tensor, with_picks: bool) -> tuple[Tensor, Tensor | None]:
        if self._is_strict and self._subnormal + self._subnormal == 0:
            raise DataError("strict rules need subnormal floats: set_flush_denormal must be off")
        if rows.is_mps:  # it has no float64
            y, picks = self.correct(rows.cpu(), with_picks)
            return y.to(rows.device), None if picks is None else picks.to(rows.device)
        return self.engine(rows).correct(rows, with_picks)

    def engine(self, like: Tensor) -> Engine:
        key = like.dtype, like.device
        if key not in self._engines:
            with torch.inference_mode(False):
                self._engines[key] = self._make_engine(*key)
        return self._engines[key]

    def extra_repr(self) -> str:
        return f"{len(self.plan.order)} ruled columns of {len(self.columns)}"

    def _make_engine(self, dtype: torch.dtype, device: torch.device) -> Engine:
        return Engine(self.plan, self.columns, dtype, device)

    def _as_float32(self, x: Tensor) -> Tensor:
        if x.dtype is not torch.float32:
            if not (x.is_floating_point() and torch.is_autocast_enabled(x.device.type)):
                raise DataError(f"the layer takes float32 or float64, not {x.dtype}; use x.float()")
            x = x.float()  # as autocast does for the other operations that need the precision
        if self.plan.float64_only:
            name = self.plan.float64_only[0]
            raise DataError(f"the datetime column {name!r} needs float64; use x.double()")
        return x

    def _start(self) -> None:
        self._engines: dict[tuple[torch.dtype, torch.device], Engine] = {}
        self._key = uuid.uuid4().hex
        _LAYERS[self._key] = self

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_engines": {}}  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._start()


class _Correct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, layer: PlanLayer) -> Tensor:
        y, ctx.picks = layer.correct(rows.detach(), with_picks=True)
        ctx.layer = layer
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.engine(gradient).backward(gradient, ctx.picks), None


# The engine branches on values, so torch.compile gets it as one opaque operation. Each imported
# copy of this code registers under a name of its own.
_NAMESPACE = f"cdgmc_{uuid.uuid4().hex}"


@torch.library.custom_op(f"{_NAMESPACE}::correct", mutates_args=())
def _correct_op(rows: Tensor, key: str, slots: int) -> tuple[Tensor, Tensor]:
    y, picks = _LAYERS[key].correct(rows.detach(), with_picks=True)
    assert picks is not None
    return y, picks


@torch.library.custom_op(f"{_NAMESPACE}::backward", mutates_args=())
def _backward_op(gradient: Tensor, picks: Tensor, key: str) -> Tensor:
    return _LAYERS[key].engine(gradient).backward(gradient.detach(), picks)


@_correct_op.register_fake
def _correct_shapes(rows: Tensor, key: str, slots: int) -> tuple[Tensor, Tensor]:
    return rows.new_empty(rows.shape), rows.new_empty((slots, rows.shape[0]), dtype=torch.int32)


@_backward_op.register_fake
def _backward_shape(gradient: Tensor, picks: Tensor, key: str) -> Tensor:
    return gradient.new_empty(gradient.shape)


def _keep_picks(ctx: Any, inputs: tuple[Tensor, str, int], output: tuple[Tensor, Tensor]) -> None:
    ctx.key = inputs[1]
    ctx.save_for_backward(output[1])


def _differentiate(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
    return _backward_op(gradient, ctx.saved_tensors[0], ctx.key), None, None


_correct_op.register_autograd(_differentiate, setup_context=_keep_picks)
