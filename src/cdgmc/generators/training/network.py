"""What a model's network offers to the training loop and to sampling, and shared parts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cdgmc.generators.encoding.encoder import Encoder, Rows
from cdgmc.generators.encoding.feasible import Clauses
from cdgmc.generators.training.constrain import Constrain
from cdgmc.tables.fields import Values

if TYPE_CHECKING:
    from cdgmc.generators.private.descent import PrivateDescent

_ROWS_A_PASS = 1024  # through a network: its activations then stay in the cache


class Guide(NamedTuple):
    """A condition to draw rows inside."""

    clauses: Mapping[int, Clauses]  # by column
    present: Collection[int]  # the columns without which it cannot be true


NO_GUIDE = Guide({}, ())


class Session(NamedTuple):
    """What a training step works with."""

    encoder: Encoder
    data: Rows
    constrain: Constrain | None  # None unless the rules take part in training
    optimizers: Sequence[torch.optim.Optimizer]
    random: torch.Generator
    private: "PrivateDescent | None"  # if there is one, it has the real rows, and `data` is made up

    def real(self, index: Tensor) -> Tensor:
        return self.encoder.dense(self.data, index)

    def fake(self, outputs: Tensor) -> Tensor:
        """A generator's outputs as the discriminator sees them."""
        rows = self.encoder.activate(outputs, self.random)
        return self.encoder.blank(self.constrain(rows) if self.constrain else rows)


class Network(nn.Module, ABC):
    """Only `generator` is saved: the rest serves training, and knows more about real rows."""

    generator: nn.Module

    def prepare(self, encoder: Encoder, data: Rows) -> None:
        """Take what the network needs to know of the data before training."""

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]: ...

    def begin(self, session: Session) -> None:
        """Called once, before the first step."""

    @abstractmethod
    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        """Train on the rows that `batch` numbers, and return the losses."""

    def end_epoch(self, session: Session) -> dict[str, float]:
        """Further losses to report."""
        return {}

    def is_finished(self) -> bool:
        return False

    def end(self, session: Session) -> None:
        """Called once, after the last step."""

    @abstractmethod
    def draw(self, encoder: Encoder, count: int, random: torch.Generator) -> Values:
        """Up to `count` uncorrected rows. Raises FloatingPointError for weights that are NaN."""

    def without_training_parts(self) -> "Network":
        """Drop what only training needs, which includes any index of the real rows."""
        parts = [name for name, _ in (*self.named_children(), *self.named_buffers(recurse=False))]
        tensors = [name for name, value in vars(self).items() if isinstance(value, Tensor)]
        for name in {*parts, *tensors} - {"generator"}:
            delattr(self, name)
        return self

    def initialise(self, random: torch.Generator) -> None:
        """Networks are built on the meta device, so that the global generator is never used."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.reset_parameters()
            elif isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                bound = max(module.weight[0].numel(), 1) ** -0.5
                for parameter in module.parameters():
                    nn.init.uniform_(parameter, -bound, bound, generator=random)


class WholeRowNetwork(Network):
    """Gives all columns at once, from `latent` normal numbers a row."""

    def __init__(self, encoder: Encoder, latent: int, rate: float) -> None:
        super().__init__()
        self._latent, self._rate, self._scalars = latent, rate, encoder.scalars

    def _adam(
        self, parameters: Iterable[Tensor], betas: tuple[float, float], decay: float = 0.0
    ) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self._rate, betas, weight_decay=decay, fused=True)

    def _noise(self, count: int, random: torch.Generator) -> Tensor:
        return torch.randn(count, self._latent, generator=random, device=random.device)

    def _outputs(self, count: int, random: torch.Generator) -> Tensor:
        return self.generator(self._noise(count, random))  # type: ignore[no-any-return]

    def generate(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Scalars, and the logits of the one-hot groups."""
        outputs = self._outputs(count, random)
        return outputs[:, : self._scalars].tanh(), outputs[:, self._scalars :]

    def draw(self, encoder: Encoder, count: int, random: torch.Generator) -> Values:
        drawn = []
        for start in range(0, count, _ROWS_A_PASS):
            scalars, logits = self.generate(min(_ROWS_A_PASS, count - start), random)
            if not (scalars.sum() + logits.sum()).isfinite():
                raise FloatingPointError
            drawn.append(encoder.draw(scalars, logits, random))
        return encoder.values(Rows(*map(torch.cat, zip(*drawn, strict=True))))


class ColumnwiseNetwork(Network):
    """Gives one column after another, and so can be steered into a condition."""

    @abstractmethod
    def column_order(self) -> list[int]: ...

    @abstractmethod
    def draw_guided(
        self, encoder: Encoder, count: int, random: torch.Generator, guide: Guide
    ) -> tuple[Values, np.ndarray]:
        """Rows drawn inside the guide's clauses, and the log of each row's importance weight."""


def perceptron(widths: Sequence[int], activation: Callable[[], nn.Module]) -> nn.Sequential:
    """Linear layers with the activation between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    """One step. Gradients are computed only for this optimizer's parameters."""
    parameters = [weights for group in optimizer.param_groups for weights in group["params"]]
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.contiguous()
    optimizer.step()
    return loss.detach()
