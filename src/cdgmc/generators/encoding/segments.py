"""Softmax and its relatives over many one-hot groups at once, with no loop over the groups."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Segments(nn.Module):
    """Consecutive groups of a matrix's columns."""

    owner: Tensor
    members: Tensor
    positions: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.count, self.width = len(sizes), sum(sizes)
        owner = torch.arange(self.count).repeat_interleave(torch.tensor(sizes, dtype=torch.int64))
        members = (owner[:, None] == torch.arange(self.count)).float()
        self.register_buffer("owner", owner, persistent=False)
        self.register_buffer("members", members, persistent=False)
        self.register_buffer("positions", torch.arange(float(self.width)), persistent=False)

    def log_softmax(self, logits: Tensor) -> Tensor:
        shifted = logits - self._spread(self._largest(logits))
        return shifted - (shifted.exp() @ self.members).log() @ self.members.t()

    def softmax(self, logits: Tensor) -> Tensor:
        # The floor keeps the products clear of subnormal floats, which are very slow.
        powers = (logits - self._spread(self._largest(logits))).clamp(min=-30).exp()
        return powers / (powers @ self.members @ self.members.t())

    def argmax(self, scores: Tensor) -> Tensor:
        """For each group, the position of its largest score in the whole row."""
        is_best = torch.eq(
            scores, self._spread(self._largest(scores)), out=torch.empty_like(scores)
        )
        return self._largest(is_best.mul_(self.positions)).long()

    def _largest(self, scores: Tensor) -> Tensor:
        largest = scores.new_full((len(scores), self.count), -torch.inf)
        return largest.scatter_reduce_(1, self.owner.expand_as(scores), scores.detach(), "amax")

    def _spread(self, by_group: Tensor) -> Tensor:
        return by_group.index_select(1, self.owner)


def gumbel_like(logits: Tensor, random: torch.Generator) -> Tensor:
    uniform = torch.rand(logits.shape, generator=random, device=logits.device)
    return uniform.clamp_(min=1e-20).log_().neg_().log_().neg_()
