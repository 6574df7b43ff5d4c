"""The variational autoencoder that TVAE and GOGGLE share. They differ in the decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cdgmc.generators.encoding.encoder import Encoder, Rows
from cdgmc.generators.training.network import Session, WholeRowNetwork, descend, perceptron

_DEVIATIONS = 0.01, 1.0  # the range of a scalar's learned standard deviation


class _Likelihood(nn.Module):
    log_shares: Tensor  # of each one-hot position in the real rows; the decoder adds to it

    def __init__(self, decoder: nn.Module, scalars: int, positions: int) -> None:
        super().__init__()
        self.decoder, self.deviations = decoder, nn.Parameter(torch.empty(scalars))
        self.register_buffer("log_shares", torch.empty(positions))


class Variational(WholeRowNetwork):
    generator: _Likelihood

    def __init__(
        self,
        encoder: Encoder,
        decoder: nn.Module,
        hidden: Sequence[int],
        latent: int,
        rate: float,
        loss_factor: float = 1.0,
        sharpness: float = 1.0,
    ) -> None:
        super().__init__(encoder, latent, rate)
        self._loss_factor, self._sharpness = loss_factor, sharpness
        self.posterior = perceptron([encoder.width, *hidden, 2 * latent], nn.ReLU)
        self.generator = _Likelihood(decoder, encoder.scalars, encoder.groups.width)

    def initialise(self, random: torch.Generator) -> None:
        super().initialise(random)
        nn.init.constant_(self.generator.deviations, 0.1)

    def prepare(self, encoder: Encoder, data: Rows) -> None:
        counts = data.hot.flatten().bincount(minlength=encoder.groups.width + 1)[:-1]
        self.generator.log_shares.copy_((counts + 1.0).log())

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [self._adam(self.parameters(), (0.9, 0.999), decay=1e-5)]

    def penalty(self) -> Tensor | float:
        return 0.0

    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        real, count = session.real(batch), len(batch)
        mean, log_variance = self.posterior(real).chunk(2, 1)
        deviation = (log_variance / 2).exp()
        latent = torch.addcmul(mean, deviation, self._noise(count, session.random))
        divergence = (mean.square() + deviation.square() - log_variance - 1).sum() / (2 * count)
        error = self._surprise(session, real, self.generator.decoder(latent)) / count
        descend(session.optimizers[0], self._loss_factor * error + divergence + self.penalty())
        with torch.no_grad():
            self.generator.deviations.clamp_(*_DEVIATIONS)
        return {"reconstruction": error.detach(), "divergence": divergence.detach()}

    def _surprise(self, session: Session, real: Tensor, outputs: Tensor) -> Tensor:
        """The negative log-likelihood of the real rows."""
        wanted, hot = real.tensor_split([self._scalars], 1)
        scalars, logits = outputs.tensor_split([self._scalars], 1)
        scalars = scalars.tanh()
        if session.constrain:
            # A scalar means something only with its mode, so the real row's modes are used.
            scalars = session.constrain.scalars(scalars, real)
        # Within the scalars' own range this is the squared error. A correction can go beyond it.
        errors = nn.functional.huber_loss(scalars, wanted, reduction="none", delta=2.0)
        deviations = self.generator.deviations
        errors = errors / deviations.square() + deviations.log()
        if isinstance(present := session.encoder.present(real), Tensor):
            errors = errors * present[:, : self._scalars]
        chances = session.encoder.groups.log_softmax(logits + self.generator.log_shares)
        return errors.sum() - (chances * hot).sum()

    def generate(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        outputs = self.generator.decoder(self._noise(count, random))
        scalars, logits = outputs.tensor_split([self._scalars], 1)
        spread = torch.randn(scalars.shape, generator=random, device=random.device)
        spread = spread * self.generator.deviations
        # Drawing each group on its own weakens the links between columns. Sharpening restores
        # them, and since it is relative to the real shares, a rare label is not lost by it.
        return spread.add_(scalars.tanh()), self.generator.log_shares + self._sharpness * logits
