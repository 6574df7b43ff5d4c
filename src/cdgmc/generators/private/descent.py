"""DP-SGD: Poisson batches, each row's gradient clipped by Opacus, and noise on their sum."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import torch
from opacus.grad_sample import register_norm_sampler
from opacus.grad_sample.grad_sample_module_fast_gradient_clipping import (
    GradSampleHooksFastGradientClipping,
)
from torch import Tensor, nn

from cdgmc.generators.encoding.encoder import Rows
from cdgmc.generators.private import secret
from cdgmc.generators.private.budget import PrivacyBudget


class PrivateDescent:
    """The only holder of the real rows. Its randomness owes nothing to the model's seed."""

    def __init__(self, real: Rows, budget: PrivacyBudget, clip: float) -> None:
        self._real, self._budget, self._clip = real, budget, clip

    def attach(
        self, module: nn.Module, optimizer: torch.optim.Optimizer, batch_first: bool
    ) -> None:
        """A layer other than Linear gives each row's gradient norms by its own `row_norms`."""
        for kind in {type(layer) for layer in module.modules() if hasattr(layer, "row_norms")}:
            register_norm_sampler(kind)(kind.row_norms)  # type: ignore[attr-defined]
        self._parameters, self._optimizer = list(module.parameters()), optimizer
        self._layers = [
            layer for layer in module.modules() if list(layer.parameters(recurse=False))
        ]
        self._row_axis = 0 if batch_first else 1
        self._hooks: Any = GradSampleHooksFastGradientClipping(
            module, batch_first=batch_first, loss_reduction="sum", max_grad_norm=self._clip
        )
        self._hooks.disable_hooks()

    def batch(self) -> Rows:
        """Each row by its own toss, so there may be none."""
        return self._real.take(secret.tossed(len(self._real.hot), self._budget.rate))

    def clipped_sum(self, parts: Iterable[Callable[[], Tensor]]) -> list[Tensor]:
        """Each part gives a loss for each of some rows. A gradient that is not finite adds 0."""
        sums = list(map(torch.zeros_like, self._parameters))
        for losses_of in parts:
            self._hooks.enable_hooks()
            with warnings.catch_warnings(action="ignore"):  # that inputs need no gradient
                losses = losses_of()
                torch.autograd.grad(losses.sum(), self._parameters, retain_graph=True)
                self._hooks.disable_hooks()
                shares = self._hooks.get_clipping_coef()
                is_finite = shares > 0
                if not is_finite.all():
                    losses = self._losses_without(losses_of, ~is_finite)
                gradients = torch.autograd.grad(losses, self._parameters, shares)
            for total, gradient in zip(sums, gradients, strict=True):
                total += gradient
        return sums

    def _losses_without(self, losses_of: Callable[[], Tensor], rows: Tensor) -> Tensor:
        """Losses through which no layer learns from these rows. A share of 0 would leave NaN."""

        def blank(values: Tensor) -> Tensor:
            shape = [-1 if axis == self._row_axis else 1 for axis in range(values.dim())]
            return values.masked_fill(rows.view(shape), 0)

        def blank_inputs(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return tuple(map(blank, inputs))

        def blank_slopes(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            output.register_hook(blank)  # type: ignore[no-untyped-call]

        with ExitStack() as hooks:
            for layer in self._layers:
                hooks.enter_context(layer.register_forward_pre_hook(blank_inputs))
                hooks.enter_context(layer.register_forward_hook(blank_slopes))
            return losses_of()

    def descend(self, parts: Iterable[Callable[[], Tensor]]) -> None:
        sums, budget = self.clipped_sum(parts), self._budget
        sizes = [total.numel() for total in sums]
        noises = secret.gaussian(sum(sizes)).to(sums[0].device).split(sizes)  # type: ignore[no-untyped-call]
        expected_rows = max(1, round(budget.rate * budget.rows))
        for parameter, total, noise in zip(self._parameters, sums, noises, strict=True):
            total.add_(noise.view(total.shape), alpha=budget.noise * self._clip)
            parameter.grad = total.div_(expected_rows)
        budget.steps += 1
        self._optimizer.step()
        self._optimizer.zero_grad(set_to_none=True)
