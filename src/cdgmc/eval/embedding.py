"""A network with an embedding for each category column, shaped like fastai's tabular learner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

_HIDDEN = (200, 100)
_BATCH = 256


@dataclass
class EmbeddingMLP:
    """`sizes` are the columns' numbers of label codes, with 0 for a number."""

    sizes: Sequence[int]
    classifies: bool
    scaler: Any
    seed: int
    epochs: int = 20
    most_steps: int = 400

    def fit(self, rows: np.ndarray, targets: np.ndarray) -> Self:
        random = torch.Generator().manual_seed(self.seed)
        self._labels, self._numbers = np.flatnonzero(self.sizes), np.equal(self.sizes, 0)
        if self._numbers.any():
            self.scaler.fit(rows[:, self._numbers])
        codes, numbers = self._inputs(rows)
        self._tables = [
            torch.normal(0, 0.01, (size + 1, round(1.6 * size**0.56)), generator=random)
            for size in np.take(self.sizes, self._labels)
        ]
        outputs = int(targets.max()) + 1 if self.classifies else 1
        self._network = _network(self._joined(codes[:1], numbers[:1]).shape[1], outputs, random)
        parameters = [*(t.requires_grad_() for t in self._tables), *self._network.parameters()]
        steps = min(self.most_steps, self.epochs * math.ceil(len(rows) / _BATCH))
        optimizer = torch.optim.AdamW(parameters, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, steps)
        wanted = torch.tensor(targets).long() if self.classifies else torch.tensor(targets).float()
        loss = nn.CrossEntropyLoss() if self.classifies else nn.MSELoss()
        for batch in torch.randint(len(rows), (steps, _BATCH), generator=random):
            optimizer.zero_grad()
            guess = self._network(self._joined(codes[batch], numbers[batch])).squeeze(1)
            loss(guess, wanted[batch]).backward()
            optimizer.step()
            schedule.step()
        self._network.eval()
        return self

    @torch.no_grad()
    def embed(self, rows: np.ndarray) -> np.ndarray:
        """The first layer's input: each label's embedding, and the standardised numbers."""
        return self._joined(*self._inputs(rows)).numpy()

    @torch.no_grad()
    def predict(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._network(torch.from_numpy(self.embed(rows))).squeeze(1))

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return torch.from_numpy(self.predict(rows)).softmax(1).numpy()

    def _inputs(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        numbers = rows[:, self._numbers]
        numbers = self.scaler.transform(numbers) if self._numbers.any() else numbers
        codes = np.nan_to_num(rows[:, self._labels] + 1)
        return torch.tensor(codes).long(), torch.tensor(numbers).float()

    def _joined(self, codes: Tensor, numbers: Tensor) -> Tensor:
        looked_up = map(nn.functional.embedding, codes.t(), self._tables)
        return torch.cat([*looked_up, numbers], 1)


def _network(inputs: int, outputs: int, random: torch.Generator) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *_HIDDEN, outputs]):
        # On the meta device at first, which leaves the global generator alone.
        linear = nn.Linear(before, after, device="meta").to_empty(device="cpu")
        for parameter in linear.parameters():
            nn.init.uniform_(parameter, -(before**-0.5), before**-0.5, generator=random)
        layers += [linear, nn.ReLU(), nn.BatchNorm1d(after)]
    return nn.Sequential(*layers[:-2])
