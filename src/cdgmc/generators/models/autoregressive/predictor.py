"""The network: from the earlier columns to logits over the next column's tokens."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from cdgmc.generators.encoding.encoder import Rows
from cdgmc.generators.models.autoregressive.layers import ALL, Embedding, Head, Trend, View
from cdgmc.generators.models.autoregressive.tokens import Tokens

_WAVES_IN = 4
_RIDGE = 3.0


class Predictor(nn.Module):
    """Each column adds its embedding to a running sum, from which the next one is predicted."""

    def __init__(self, tokens: Sequence[Tokens], hidden: Sequence[int]) -> None:
        super().__init__()
        self.tokens, self.widths = tokens, hidden
        self._firsts = np.cumsum([0, *(column.count for column in tokens[:-1])]).tolist()
        self._is_number = [float(not column.is_label) for column in tokens]
        self.embedding = Embedding(tokens, 2 * (1 + _WAVES_IN), hidden[0])
        self.view, self.trend = View(len(tokens), hidden[0]), Trend(len(tokens))
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(hidden))
        by_size: dict[int, list[int]] = {}
        for position, column in enumerate(tokens):
            size_class = math.ceil(math.log(max(column.count, 2) / 2.5, 3))
            by_size.setdefault(size_class, []).append(position)
        self.every_head = [Head(tokens, members, hidden[-1]) for members in by_size.values()]
        self.heads = nn.ModuleList(self.every_head)

    def initialise(self, random: torch.Generator) -> None:
        for parameter in (*self.heads.parameters(), self.view.gains, self.trend.weights):
            nn.init.zeros_(parameter)
        for parameter in self.embedding.parameters():
            nn.init.normal_(parameter, std=0.3 * len(self.tokens) ** -0.5, generator=random)

    @torch.no_grad()
    def start_from_regression(self, rows: Rows) -> None:
        """Aim each column's peak by least squares, which descent takes long to find."""
        rows = Rows(rows.scalars.cpu(), rows.hot.cpu())  # some devices have no float64
        scores = rows.scalars[:, : 2 * len(self.tokens)].double()
        products = scores.t() @ scores
        products.diagonal().add_(_RIDGE)
        factor = torch.linalg.cholesky(products)  # its corners serve every shorter prefix
        for head in self.every_head:
            for row, position in enumerate(head.members):
                is_bin, places = head.places(row, rows.hot[:, position].long())
                if not (position and places.any()):
                    continue
                earlier, corner = scores[:, : 2 * position], factor[: 2 * position, : 2 * position]
                weights = torch.cholesky_solve((places @ earlier)[:, None], corner)[:, 0]
                self.trend.weights[position, : 2 * position] = weights.float()
                error = ((earlier @ weights - places) * is_bin).square().mean()
                gain = (places.square().mean() / (error + 1e-4)).log().clamp(min=0)
                head.smooth[row, -1, 1] = gain.item() / 4  # half the sharpness that would fit

    def embed(self, chosen: Tensor, scores: Tensor, columns: slice = ALL) -> Tensor:
        """(columns, rows, width), from tokens (columns, rows) and scores (columns, rows, 2)."""
        orders = torch.arange(1.0, _WAVES_IN + 1, device=scores.device)[:, None]
        scores = scores.mT.contiguous()  # rows last, so that each step works on long vectors
        waves = (torch.special.ndtr(scores)[:, :, None] * (math.pi * orders)).cos_().div_(orders)
        features = torch.cat([scores, waves.flatten(1, 2)], 1)
        features *= scores.new_tensor(self._is_number[columns])[:, None, None]
        numbers = chosen + chosen.new_tensor(self._firsts[columns])[:, None]
        return self.embedding(numbers, features.mT, columns=columns)  # type: ignore[no-any-return]

    def hidden(self, sums: Tensor, columns: slice = ALL) -> Tensor:
        in_place = not torch.is_grad_enabled()
        hidden = nn.functional.silu(self.view(sums, columns=columns), in_place)
        for layer in self.layers:
            update = nn.functional.silu(layer(hidden), in_place)
            hidden = update.add_(hidden) if update.shape == hidden.shape else update
        return hidden

    def surprise(self, rows: Rows, kept: Tensor | None = None) -> Tensor:
        """Each row's negative log-likelihood, with each column restricted by the rules.

        `kept` is a dropout mask, (rows, width).
        """
        count, chosen = len(self.tokens), rows.hot.t().long()
        scores = rows.scalars[:, : 2 * count]
        embedded = self.embed(chosen, scores.view(-1, count, 2).transpose(0, 1))
        hidden, trend = self.hidden(_SumOfEarlier.apply(embedded)), self.trend(scores[None])  # type: ignore[no-untyped-call]
        hidden = hidden if kept is None else hidden * kept
        starts = np.cumsum([2 * count, *(column.span_width for column in self.tokens)]).tolist()
        order = chosen.new_tensor([member for head in self.every_head for member in head.members])
        sizes = [len(head.members) for head in self.every_head]
        parts = (tensor.index_select(0, order).split(sizes) for tensor in (hidden, trend, chosen))
        total: Tensor = 0 * trend.sum(0)  # DP-SGD wants its gradient, also with only labels
        for head, head_hidden, head_trend, head_chosen in zip(self.every_head, *parts, strict=True):
            logits = head.logits(head_hidden, head_trend)
            for row, position in enumerate(head.members):
                tokens = self.tokens[position]
                if tokens.span_width:
                    spans = rows.scalars[:, starts[position] : starts[position + 1]]
                    allowed = token_weights(tokens, spans)
                    # The rules' ranges and labels leave out some real cells, which count as free.
                    allowed.masked_fill_(allowed.gather(0, head_chosen[row, None]) == 0, 1.0)
                    # A constant, so the gradient need not know of it.
                    logits.detach()[row, :, : tokens.count] += allowed.clamp_(min=1e-6).log_().t()
            total = total - logits.log_softmax(2).gather(2, head_chosen[:, :, None]).sum((0, 2))
        return total


class _SumOfEarlier(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, values: Tensor) -> Tensor:
        return running_sums(values)

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:
        return running_sums(gradient, -1)


def running_sums(values: Tensor, direction: int = 1) -> Tensor:
    """Of the earlier entries on the first axis, where `cumsum` is several times slower."""
    sums = torch.empty_like(values, memory_format=torch.contiguous_format)
    slices = sums.unbind()[::direction]
    slices[0].zero_()
    for value, before, after in zip(values.unbind()[::direction], slices, slices[1:], strict=False):
        torch.add(before, value, out=after)
    return sums


def token_weights(tokens: Tokens, spans: Tensor) -> Tensor:
    """(tokens, rows): the share of each token that the rules allow."""
    cuts, edges = spans.new_tensor(tokens.binned.cuts)[:, None], spans.t().contiguous()
    ranks = len(edges) - len(tokens.sides) - len(tokens.gaps)

    def overlap(first: int) -> Tensor:
        end = torch.minimum(edges[first + 1], cuts[1:])
        return end.sub_(torch.maximum(edges[first], cuts[:-1])).clamp_(min=0)

    bins = overlap(0)
    for hole in range(2, ranks, 2):
        bins.sub_(overlap(hole)).clamp_(min=0)
    return torch.cat([bins.div_(cuts.diff(dim=0)), edges[ranks:]])
