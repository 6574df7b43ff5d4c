"""A Wasserstein critic with packing and a gradient penalty, for WGAN and CTGAN."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

_PENALTY = 10.0
_LEAK = 0.2


class Critic(nn.Module):
    """Scores `pack` rows together, so that it can see a lack of variety."""

    def __init__(self, width: int, hidden: Sequence[int], pack: int, dropout: float) -> None:
        super().__init__()
        self._inputs, self._dropout = width * pack, dropout
        self.layers: Any = nn.ModuleList(
            nn.Linear(*two) for two in pairwise([self._inputs, *hidden])
        )
        self.score = nn.Linear(hidden[-1], 1)

    def frozen(self, rows: Tensor, random: torch.Generator) -> Tensor:
        """Scores through which only the rows get a gradient."""
        hidden = rows.reshape(-1, self._inputs)
        for layer in self.layers:
            hidden = nn.functional.linear(hidden, layer.weight.detach(), layer.bias.detach())
            hidden = hidden * self._gate(hidden, random)
        return nn.functional.linear(hidden, self.score.weight.detach(), self.score.bias.detach())

    def loss(self, real: Tensor, fake: Tensor, random: torch.Generator) -> Tensor:
        real, fake = real.reshape(-1, self._inputs), fake.reshape(-1, self._inputs)
        count = len(real)
        share = torch.rand(count, 1, generator=random, device=real.device)
        # The critic is piecewise linear, so its slope at the mixed rows is a product of its
        # weights and masks. Writing that out spares autograd a second derivative.
        first = self.layers[0](torch.cat([real, fake]))
        hidden = torch.cat([first, torch.lerp(first[:count], first[count:], share).detach()])
        gates = []
        for number, layer in enumerate(self.layers):
            hidden = layer(hidden) if number else hidden
            gate = self._gate(hidden, random)
            hidden = hidden * gate
            gates.append(gate[2 * count :])
        slope = self.score.weight
        for layer, gate in zip(reversed(self.layers), reversed(gates), strict=True):
            slope = nn.functional.linear(slope * gate, layer.weight.t())
        scores = self.score(hidden)
        penalty = (slope.norm(dim=1) - 1).square().mean()
        return scores[count : 2 * count].mean() - scores[:count].mean() + _PENALTY * penalty  # type: ignore[no-any-return]

    def _gate(self, hidden: Tensor, random: torch.Generator) -> Tensor:
        """A leaky ReLU and dropout, as one factor."""
        gate = hidden.detach().sign().clamp_(min=_LEAK)
        if self._dropout:
            uniform = torch.rand(hidden.shape, generator=random, device=hidden.device)
            gate *= uniform.add_(1 - self._dropout).floor_().div_(1 - self._dropout)
        return gate
