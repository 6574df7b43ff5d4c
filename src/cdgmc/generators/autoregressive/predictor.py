"""The network: from the earlier columns to logits over the next column's tokens."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from cdgmc.generators.autoregressive.tokens import Tokens
from cdgmc.generators.products import Linear, linear

FORBIDDEN = -1e4  # the logit of a token that does not exist
_WAVES_IN, _WAVES_OUT = 6, 10
_FEATURES = 2 * (1 + _WAVES_IN)
_SINGLE_BIN = 0.05


def _freedom(tokens: Tokens) -> np.ndarray:
    """How fast each token's own weights learn. A light bin relies on those of its neighbours."""
    freedom = np.ones(tokens.count)
    if not tokens.is_label:
        freedom[: tokens.bins] = (_SINGLE_BIN + 3 * np.diff(tokens.binned.cuts)).clip(max=1)
    return freedom


class Head(nn.Module):
    """Logits for columns with about equally many tokens.

    Over ordered bins they are mostly smooth: a few cosines, and a peak that can be narrow.
    """

    def __init__(self, tokens: Sequence[Tokens], members: list[int], width: int) -> None:
        super().__init__()
        self.members, self.size = members, max(tokens[at].count for at in members)
        shape = len(members), self.size
        base, own, is_bin, scores = (
            np.full(shape, FORBIDDEN),
            np.ones(shape),
            *np.zeros((2, *shape)),
        )
        waves = np.zeros((len(members), _WAVES_OUT, self.size))
        for row, each in enumerate(tokens[at] for at in members):
            with np.errstate(divide="ignore"):
                base[row, : each.count] = np.log(each.shares).clip(min=FORBIDDEN)
            own[row, : each.count] = _freedom(each)
            if not each.is_label and each.bins > 2:
                middles = (each.binned.cuts[1:] + each.binned.cuts[:-1]) / 2
                is_bin[row, : each.bins], scores[row, : each.bins] = 1, ndtri(middles)
                orders = np.arange(1, _WAVES_OUT + 1)[:, None]
                waves[row, :, : each.bins] = np.cos(np.pi * orders * middles) / orders**0.5
        # Not buffers: they follow from the tokens, and must exist when built on the meta device.
        self._constants = [
            torch.tensor(each, dtype=torch.float32, device="cpu")
            for each in (base[:, None], own[:, None], is_bin[:, None], scores[:, None], waves)
        ]
        self.single = nn.Parameter(torch.empty(len(members), width + 1, self.size))
        self.smooth = nn.Parameter(torch.empty(len(members), width + 1, _WAVES_OUT + 2))

    def forward(self, hidden: Tensor, trend: Tensor, rows: slice = slice(None)) -> Tensor:
        """`hidden` is (columns, rows, width), and `trend` each column's expected score."""
        base, own, is_bin, scores, waves = (c[rows].to(hidden.device) for c in self._constants)
        smooth = self.smooth[rows]
        weights = torch.baddbmm(self.single[rows] * own, smooth[:, :, 2:], waves)
        weights = torch.cat([smooth[:, :, :2], weights], 2)
        outputs = torch.baddbmm(weights[:, -1:], hidden, weights[:, :-1])
        centre, sharpness = trend[:, :, None] + outputs[:, :, :1], outputs[:, :, 1:2]
        distance = (scores - centre) * (sharpness.clamp(max=5) - 1).exp()
        return torch.addcmul(outputs[:, :, 2:] + base, distance.square().log1p(), is_bin, value=-3)


class Predictor(nn.Module):
    """Each column adds its embedding to a running sum, from which the next one is predicted."""

    def __init__(self, tokens: Sequence[Tokens], hidden: Sequence[int]) -> None:
        super().__init__()
        count, width = len(tokens), hidden[0]
        self._firsts = np.cumsum([0, *(each.count for each in tokens)]).tolist()
        self._is_number = [float(not each.is_label) for each in tokens]
        freedom = np.concatenate([_freedom(each) for each in tokens])[:, None]
        self._freedom = [torch.tensor(freedom, dtype=torch.float32, device="cpu")]
        self.embeddings = nn.Parameter(torch.empty(self._firsts.pop(), width))
        self.projections = nn.Parameter(torch.empty(count, _FEATURES, width))
        self.gains = nn.Parameter(torch.empty(count, 2, width))  # each column's view of the sum
        self.trends = nn.Parameter(torch.empty(count, 2 * count))
        self.layers = nn.ModuleList(Linear(a, b) for a, b in pairwise(hidden))
        by_size: dict[int, list[int]] = {}
        for at, each in enumerate(tokens):
            by_size.setdefault(math.ceil(math.log(max(each.count, 2) / 2.5, 3)), []).append(at)
        self._heads = [Head(tokens, members, hidden[-1]) for members in by_size.values()]
        self.heads = nn.ModuleList(self._heads)

    def initialise(self, random: torch.Generator) -> None:
        for parameter in (*self.heads.parameters(), self.gains, self.trends):
            nn.init.zeros_(parameter)
        spread = len(self._firsts) ** -0.5
        nn.init.normal_(self.embeddings, std=0.3 * spread, generator=random)
        nn.init.normal_(self.projections, std=0.3 * spread, generator=random)

    def embed(self, chosen: Tensor, scores: Tensor, columns: slice = slice(None)) -> Tensor:
        """(columns, rows, width), from tokens (columns, rows) and scores (columns, rows, 2)."""
        orders = torch.arange(1, _WAVES_IN + 1, device=scores.device)
        waves = (torch.special.ndtr(scores)[..., None] * (math.pi * orders)).cos_() / orders
        features = torch.cat([scores, waves.flatten(2)], 2)
        features *= scores.new_tensor(self._is_number[columns])[:, None, None]
        rows = chosen + chosen.new_tensor(self._firsts[columns])[:, None]
        own = (
            (self.embeddings * self._freedom[0].to(rows.device))
            .index_select(0, rows.flatten())
            .view(*rows.shape, -1)
        )
        return torch.baddbmm(own, features, self.projections[columns])

    def hidden(
        self, sums: Tensor, columns: slice = slice(None), kept: Tensor | None = None
    ) -> Tensor:
        gains = self.gains[columns]
        hidden = torch.addcmul(gains[:, 1:], sums, 1 + 2 * gains[:, :1])
        hidden = nn.functional.silu(hidden).flatten(0, 1)
        for layer in self.layers:
            update = nn.functional.silu(layer(hidden))
            hidden = hidden + update if update.shape == hidden.shape else update
        hidden = hidden.view(*sums.shape[:2], -1)
        return hidden if kept is None else hidden * kept

    def trend(self, scores: Tensor, columns: slice = slice(None)) -> Tensor:
        """(columns, rows): a linear guess at each score from the earlier scores (rows, 2 * all)."""
        order = torch.arange(len(self._firsts), device=scores.device)
        is_earlier = order.repeat_interleave(2) < order[columns, None]
        return linear(scores, self.trends[columns] * is_earlier).t()

    def every_head(self) -> list[Head]:
        return self._heads


def token_weights(tokens: Tokens, spans: Tensor) -> Tensor:
    """(rows, tokens): the share of each token that the rules allow."""
    cuts = spans.new_tensor(tokens.binned.cuts)
    ranks = spans[:, : spans.shape[1] - len(tokens.sides), None].clamp(cuts[:-1], cuts[1:])
    overlaps = ranks[:, 1::2] - ranks[:, ::2]
    bins = (2 * overlaps[:, 0] - overlaps.sum(1)).clamp_(min=0) / cuts.diff()
    sides = spans[:, spans.shape[1] - len(tokens.sides) :]
    return torch.cat([bins, sides, spans.new_ones((len(spans), len(tokens.gaps)))], 1)
