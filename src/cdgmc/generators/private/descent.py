"""DP-SGD on Opacus: Poisson batches, each row's gradient clipped, and noise on their sum."""

import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from opacus.grad_sample import register_norm_sampler
from opacus.grad_sample.grad_sample_module_fast_gradient_clipping import (
    GradSampleHooksFastGradientClipping,
)
from opacus.grad_sample.linear import compute_linear_norm_sample
from opacus.optimizers import DPOptimizerFastGradientClipping
from torch import Tensor, nn

from cdgmc.generators.encoder import Rows
from cdgmc.generators.private.budget import Budget
from cdgmc.generators.products import Linear

register_norm_sampler(Linear)(compute_linear_norm_sample)


class PrivateDescent:
    """The only holder of the real rows. Its randomness owes nothing to the model's seed."""

    def __init__(self, real: Rows, budget: Budget, clip: float) -> None:
        self._real, self._budget, self._clip = real, budget, clip
        self._picking, self.secret = np.random.default_rng(), _secret_generator(real.hot.device)

    def attach(
        self, module: nn.Module, optimizer: torch.optim.Optimizer, batch_first: bool
    ) -> None:
        """A layer other than Linear gives each row's gradient norms by its own `row_norms`."""
        for kind in {type(each) for each in module.modules() if hasattr(each, "row_norms")}:
            register_norm_sampler(kind)(kind.row_norms)  # type: ignore[attr-defined]
        self._parameters = list(module.parameters())
        self._hooks: Any = GradSampleHooksFastGradientClipping(
            module, batch_first=batch_first, loss_reduction="sum", max_grad_norm=self._clip
        )
        self._hooks.disable_hooks()
        self._optimizer = DPOptimizerFastGradientClipping(
            optimizer,
            noise_multiplier=self._budget.noise,
            max_grad_norm=self._clip,
            expected_batch_size=max(1, round(self._budget.rate * self._budget.rows)),
            generator=self.secret,
            secure_mode=True,
        )

    def batch(self) -> Rows:
        """Each row by its own toss, so there may be none."""
        rows = len(self._real.hot)
        picked = self._picking.choice(rows, self._picking.binomial(rows, self._budget.rate), False)
        return self._real.take(picked)

    def clipped_sum(self, parts: Iterable[Callable[[], Tensor]]) -> list[Tensor]:
        """Each part gives a loss for each of some rows."""
        sums = list(map(torch.zeros_like, self._parameters))
        for losses_of in parts:
            self._hooks.enable_hooks()
            with warnings.catch_warnings(action="ignore"):  # that inputs need no gradient
                losses = losses_of()
                torch.autograd.grad(losses.sum(), self._parameters, retain_graph=True)
                self._hooks.disable_hooks()
                scaled = losses @ self._hooks.get_clipping_coef()
                for total, new in zip(
                    sums, torch.autograd.grad(scaled, self._parameters), strict=True
                ):
                    total += new
        return sums

    def descend(self, parts: Iterable[Callable[[], Tensor]]) -> None:
        self._optimizer.zero_grad(set_to_none=True)
        for parameter, total in zip(self._parameters, self.clipped_sum(parts), strict=True):
            parameter.grad = total
        self._budget.steps += 1
        self._optimizer.step()
        self._optimizer.zero_grad(set_to_none=True)  # which forgets the sums before their noise


def _secret_generator(device: torch.device) -> torch.Generator:
    generator = torch.Generator(device).manual_seed(int.from_bytes(os.urandom(8)))
    if device.type == "cpu":
        # Only 32 bits of a seed reach the Mersenne Twister, few enough to try them all.
        state = generator.get_state()
        state[24 : 24 + 624 * 8] = torch.tensor(list(os.urandom(624 * 8)))
        generator.set_state(state)
    return generator
