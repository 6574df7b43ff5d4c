"""The predictor's layers. Each takes and gives (columns, rows, ...), with weights by column.

`row_norms` is the size of each row's own gradient, which private training needs. Opacus passes it
the inputs and the output's gradient with rows first.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from cdgmc.generators.models.autoregressive.tokens import Tokens

ALL = slice(None)
FORBIDDEN = -1e4  # the logit of a token that does not exist
_WAVES_OUT = 8

Norms = dict[Tensor, Tensor]


def _freedom(tokens: Tokens) -> np.ndarray:
    """How fast each token's own weights learn. A light bin relies on those of its neighbours."""
    freedom = np.ones(tokens.count)
    if not tokens.is_label:
        masses = np.diff(tokens.binned.cuts)
        freedom[: tokens.bins] = (tokens.least_freedom + 3 * masses).clip(max=1)
    return freedom


def _constants(*arrays: np.ndarray) -> list[Tensor]:
    # Not buffers: they follow from the tokens, and must exist when built on the meta device.
    return [torch.tensor(array, dtype=torch.float32, device="cpu") for array in arrays]


def _squares(values: Tensor) -> Tensor:
    return torch.linalg.vecdot(values, values)  # type: ignore[no-any-return]


class Embedding(nn.Module):
    """A vector for the cell's token, plus a projection of its features."""

    def __init__(self, tokens: Sequence[Tokens], features: int, width: int) -> None:
        super().__init__()
        self._freedom = _constants(np.concatenate(list(map(_freedom, tokens))))
        self.vectors = nn.Parameter(torch.empty(len(self._freedom[0]), width))
        self.projections = nn.Parameter(torch.empty(len(tokens), features, width))

    def forward(self, numbers: Tensor, features: Tensor, *, columns: slice = ALL) -> Tensor:
        """`numbers` count through the tokens of all columns."""
        vectors = self.vectors * self._freedom[0].to(numbers.device)[:, None]
        looked_up = vectors.index_select(0, numbers.flatten()).view(*numbers.shape, -1)
        return looked_up.baddbmm_(features, self.projections[columns])

    def row_norms(self, inputs: list[Tensor], slopes: Tensor) -> Norms:
        sizes, freedom = _squares(slopes), self._freedom[0].to(slopes.device)[inputs[0]]
        return {
            self.vectors: (sizes * freedom.square()).sum(1).sqrt(),
            self.projections: (sizes * _squares(inputs[1])).sum(1).sqrt(),
        }


class View(nn.Module):
    """Each column's own scaling and shift of the running sum."""

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.empty(columns, 2, width))

    def forward(self, sums: Tensor, *, columns: slice = ALL) -> Tensor:
        gains = self.gains[columns]
        return torch.addcmul(gains[:, 1:], sums, 1 + 2 * gains[:, :1])

    def row_norms(self, inputs: list[Tensor], slopes: Tensor) -> Norms:
        return {self.gains: (_squares(slopes) + 4 * _squares(slopes * inputs[0])).sum(1).sqrt()}


class Trend(nn.Module):
    """A linear guess at each column's score, from the scores (1, rows, 2 * columns) before it."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self._is_earlier = _constants(np.tri(columns, k=-1).repeat(2, 1))
        self.weights = nn.Parameter(torch.empty(columns, 2 * columns))

    def forward(self, scores: Tensor, *, columns: slice = ALL) -> Tensor:
        is_earlier = self._is_earlier[0][columns].to(scores.device)
        return nn.functional.linear(scores[0], self.weights[columns] * is_earlier).t()

    def row_norms(self, inputs: list[Tensor], slopes: Tensor) -> Norms:
        seen = nn.functional.linear(inputs[0][:, 0].square(), self._is_earlier[0].to(slopes.device))
        return {self.weights: (seen * slopes.square()).sum(1).sqrt()}


class Head(nn.Module):
    """Logits for columns with about equally many tokens.

    Over ordered bins they are mostly smooth: a few cosines, and a peak that can be narrow.
    """

    def __init__(self, tokens: Sequence[Tokens], members: list[int], width: int) -> None:
        super().__init__()
        self.members, self.size = members, max(tokens[member].count for member in members)
        shape = len(members), self.size
        base, freedom = np.full(shape, FORBIDDEN), np.ones(shape)
        is_bin, scores = np.zeros(shape), np.zeros(shape)
        waves = np.zeros((len(members), _WAVES_OUT, self.size))
        for row, column in enumerate(tokens[member] for member in members):
            with np.errstate(divide="ignore"):
                base[row, : column.count] = np.log(column.shares).clip(min=FORBIDDEN)
            freedom[row, : column.count] = _freedom(column)
            if not column.is_label and column.bins > 2:
                middles = (column.binned.cuts[1:] + column.binned.cuts[:-1]) / 2
                is_bin[row, : column.bins], scores[row, : column.bins] = 1, ndtri(middles)
                orders = np.arange(1, _WAVES_OUT + 1)[:, None]
                waves[row, :, : column.bins] = np.cos(np.pi * orders * middles) / orders**0.5
        self._linear = _constants(freedom[:, None], waves)
        self._peak = _constants(base[:, None], is_bin[:, None], scores[:, None])
        self.single = nn.Parameter(torch.empty(len(members), width + 1, self.size))
        self.smooth = nn.Parameter(torch.empty(len(members), width + 1, _WAVES_OUT + 2))

    def forward(self, hidden: Tensor, *, columns: slice = ALL) -> Tensor:
        """The peak's centre and sharpness, and then a number for each token."""
        freedom, waves = (constant[columns].to(hidden.device) for constant in self._linear)
        smooth = self.smooth[columns]
        weights = torch.baddbmm(self.single[columns] * freedom, smooth[:, :, 2:], waves)
        weights = torch.cat([smooth[:, :, :2], weights], 2)
        if len(weights) > 1:
            return torch.baddbmm(weights[:, -1:], hidden, weights[:, :-1])
        # Faster, and laid out along the rows, as sampling likes it.
        along_rows = weights[0, :-1].t().contiguous() @ hidden[0].t()
        return along_rows.t()[None] + weights[:, -1:]

    def logits(self, hidden: Tensor, trend: Tensor, columns: slice = ALL) -> Tensor:
        """`trend` is each column's expected score."""
        base, is_bin, scores = (constant[columns].to(hidden.device) for constant in self._peak)
        centre, sharpness, free = self(hidden, columns=columns).split([1, 1, self.size], 2)
        logits = free + base
        if not self._peak[1][columns].any():
            return logits  # type: ignore[no-any-return]
        distance = torch.zeros_like(free).sub_(scores).add_(centre + trend[:, :, None])
        distance = distance * (sharpness.clamp(max=5) - 1).exp()
        return logits.addcmul_((distance * distance).log1p(), is_bin, value=-3)  # type: ignore[no-any-return]

    def shift(self, row: int, logits: Tensor) -> None:
        """Add to the logits of one column's tokens, in every row."""
        freedom = self._linear[0][row, 0, : len(logits)].to(logits.device)
        self.single.data[row, -1, : len(logits)] += logits / freedom

    def places(self, row: int, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """For one column's tokens: which are ordered bins, and their scores."""
        is_bin, scores = (constant[row, 0][chosen].double() for constant in self._peak[1:])
        return is_bin, scores

    def row_norms(self, inputs: list[Tensor], slopes: Tensor) -> Norms:
        freedom, waves = (constant.to(slopes.device) for constant in self._linear)
        sizes = 1 + _squares(inputs[0]).t()
        peak, free = slopes.transpose(0, 1).tensor_split([2], 2)
        smooth = _squares(peak) + _squares(free @ waves.mT)
        return {
            self.single: (sizes * _squares(free * freedom)).sum(0).sqrt(),
            self.smooth: (sizes * smooth).sum(0).sqrt(),
        }
