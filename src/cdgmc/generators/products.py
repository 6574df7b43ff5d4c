"""Matrix products through oneDNN. On AMD processors PyTorch's default runs at half its speed."""

from typing import Any

import torch
from torch import Tensor, nn

_WORTHWHILE = 2_000_000  # multiplications; with fewer, the call costs more than it saves
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()  # type: ignore[no-untyped-call]


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, without second derivatives."""
    is_large = rows.numel() * len(weight) >= _WORTHWHILE
    if not (
        is_large
        and _HAS_ONEDNN
        and rows.is_cpu
        and rows.dim() == 2
        and rows.dtype == weight.dtype == torch.float32
    ):
        return nn.functional.linear(rows, weight, bias)
    return _Product.apply(rows, weight, bias)  # type: ignore[no-any-return, no-untyped-call]


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        outputs = linear(input.flatten(0, -2), self.weight, self.bias)
        return outputs.view(*input.shape[:-1], self.out_features)


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")  # type: ignore[no-any-return]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        for_rows, for_weight, for_bias = ctx.needs_input_grad
        gradient = gradient.contiguous()
        by_weight = None
        if for_weight and weight.is_contiguous():
            by_weight = _product(gradient.t().contiguous(), rows.contiguous().t())
        elif for_weight:  # in the weight's own layout, or adding it to others would be slow
            by_weight = _product(rows.t().contiguous(), gradient.t()).t()
        by_rows = _product(gradient, weight.t()) if for_rows else None
        return by_rows, by_weight, gradient.sum(0) if for_bias else None
