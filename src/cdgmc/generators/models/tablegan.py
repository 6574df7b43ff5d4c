"""TableGAN: Park et al., "Data Synthesis based on Generative Adversarial Networks", 2018."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, pad, softplus

from cdgmc.errors import DataError
from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.generators.training.network import Network, Session, WholeRowNetwork, descend
from cdgmc.grammar.source import with_suggestion

_MEMORY = 0.99  # of the running feature statistics


@dataclass(kw_only=True, eq=False, repr=False)
class TableGAN(Generator):
    """A convolutional GAN on rows folded into squares, with information and classifier losses.

    Parameters
    ----------
    batch_size : int, default=128
        The rows of one step.
    learning_rate : float, default=1e-3
        Adam's step size.
    epochs : int, default=200
        The passes over the table.
    latent : int, default=100
        How many random numbers a row is made from.
    channels : int, default=32
        Of the convolution next to the row. The one behind it has twice as many.
    target : str or None, default=None
        The column that the classifier predicts; by default the last one that varies.

    See Also
    --------
    Generator : The settings that all models share, such as `rules`, and the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> model = TableGAN(rules="high >= low", epochs=2, random_state=0).fit(real)
    >>> fake = model.sample(50)
    >>> bool((fake["high"] >= fake["low"]).all())
    True
    """

    batch_size: int = 128
    learning_rate: float = 1e-3
    epochs: int = 200
    latent: int = 100
    channels: int = 32
    target: str | None = None

    def _build(self, encoder: Encoder) -> Network:
        return _Network(self, encoder)


class _Reader(nn.Module):
    """The shape of both the discriminator and the classifier."""

    def __init__(self, side: int, channels: int, outputs: int) -> None:
        super().__init__()
        self._side = side
        self.features = nn.Sequential(
            nn.Conv2d(1, channels, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(channels, 2 * channels, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Flatten(),
        )
        self.output = nn.Linear(2 * channels * (side // 4) ** 2, outputs)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        squares = pad(rows, (0, self._side**2 - rows.shape[1])).view(-1, 1, self._side, self._side)
        features = self.features(squares)
        return self.output(features), features


class _Network(WholeRowNetwork):
    statistics: Tensor

    def __init__(self, settings: TableGAN, encoder: Encoder) -> None:
        super().__init__(encoder, settings.latent, settings.learning_rate)
        self._width = encoder.width
        self._label = _label_positions(encoder, settings.target)
        quarter, channels = max(2, math.ceil(encoder.width**0.5 / 4)), settings.channels
        self.generator = nn.Sequential(
            nn.Linear(self._latent, 2 * channels * quarter**2),
            nn.Unflatten(1, (2 * channels, quarter, quarter)),
            nn.BatchNorm2d(2 * channels),
            nn.ReLU(),
            nn.ConvTranspose2d(2 * channels, channels, 4, stride=2, padding=1),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.ConvTranspose2d(channels, 1, 4, stride=2, padding=1),
            nn.Flatten(),
        )
        self.discriminator = _Reader(4 * quarter, channels, 1)
        self.classifier = _Reader(4 * quarter, channels, max(1, len(self._label)))
        self.register_buffer("statistics", torch.empty(2, 2, 2 * channels * quarter**2))

    def initialise(self, random: torch.Generator) -> None:
        super().initialise(random)
        self.statistics.zero_()

    def optimizers(self) -> list[torch.optim.Optimizer]:
        readers = [*self.discriminator.parameters(), *self.classifier.parameters()]
        return [self._adam(part, (0.5, 0.999)) for part in (self.generator.parameters(), readers)]

    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        real = session.real(batch)
        fake = session.fake(self._outputs(len(batch), session.random))
        scores, features = self.discriminator(torch.cat([real, fake.detach()]))
        real_scores, fake_scores = scores.chunk(2)
        telling = softplus(-real_scores).mean() + softplus(fake_scores).mean()
        descend(session.optimizers[1], telling + self._label_error(real))

        fake_scores, fake_features = self.discriminator(fake)
        information = self._information(features[: len(batch)].detach(), fake_features)
        loss = softplus(-fake_scores).mean() + information + self._label_error(fake)
        return {
            "generator": descend(session.optimizers[0], loss),
            "discriminator": telling.detach(),
        }

    def _outputs(self, count: int, random: torch.Generator) -> Tensor:
        return super()._outputs(count, random)[:, : self._width]

    def _information(self, real: Tensor, fake: Tensor) -> Tensor:
        """How far the running means and deviations of the features are apart."""
        now = torch.stack(
            [torch.stack([f.mean(0), (f.var(0) + 1e-8).sqrt()]) for f in (real, fake)]
        )
        self.statistics.lerp_(now.detach(), 1 - _MEMORY)
        running = self.statistics + (now - now.detach())
        return (running[0] - running[1]).norm(dim=1).sum()  # type: ignore[no-any-return]

    def _label_error(self, rows: Tensor) -> Tensor:
        """How far the label is from what the classifier makes of the rest of the row."""
        label = torch.tensor(self._label, device=rows.device)
        predicted = self.classifier(rows.index_fill(1, label, 0.0))[0]
        is_scalar = self._label[0] < self._scalars
        return l1_loss(predicted.tanh() if is_scalar else predicted.softmax(1), rows[:, label])


def _label_positions(encoder: Encoder, target: str | None) -> list[int]:
    names = [str(field.name) for field in encoder.fields if not field.is_hidden]
    if target is not None and target not in names:
        raise DataError(
            with_suggestion(f"the table has no target column {target!r}", target, names)
        )
    candidates = range(len(names)) if target is None else [names.index(target)]
    for column in reversed(candidates):
        scalar, group, states = encoder.places[column]
        if scalar is not None:
            return [scalar]
        if positions := encoder.group_positions(states if group is None else group):
            return positions
    raise DataError(f"the target column {target!r} does not vary")
