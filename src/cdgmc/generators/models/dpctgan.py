"""CTGAN with a differentially private discriminator, after Hermsen and Mandal, 2024."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.generators.models.ctgan import ConditionalNetwork
from cdgmc.generators.private import secret
from cdgmc.generators.training.network import Network, Session, descend, perceptron


@dataclass(kw_only=True, eq=False, repr=False)
class DPCTGAN(Generator):
    """CTGAN with a differentially private discriminator. It needs the `private` extra.

    It is always private; without `epsilon` or `noise_multiplier`, epsilon is 3. Packing, a gradient
    penalty and training-by-sampling would each break the bound on one row's influence, so it has
    none of them.

    Parameters
    ----------
    epochs : int, default=100
        The passes over the table. For one `epsilon`, more of them need more noise.
    learning_rate : float, default=1e-3
        Adam's step size.
    modes : int, default=10
        The most mixture modes that a column of numbers is normalised by.
    latent : int, default=128
        How many random numbers a row is made from.
    hidden : tuple of int, default=(128, 128)
        The widths of the layers, in both the generator and the discriminator.
    critic_steps : int, default=3
        The discriminator's steps for each one of the generator.

    See Also
    --------
    Generator : The settings that all models share, such as `rules`, and the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> real = pd.DataFrame({"ward": ["east", "west"] * 1000, "shift": ["day", "night"] * 1000})
    >>> model = DPCTGAN(epsilon=8, epochs=1).fit(real)
    >>> model.privacy_["epsilon"] <= 8
    True
    >>> model.sample(50).shape
    (50, 2)
    """

    epochs: int = 100
    learning_rate: float = 1e-3
    modes: int = 10
    latent: int = 128
    hidden: tuple[int, ...] = (128, 128)
    critic_steps: int = 3

    _can_be_private = True

    @property
    def is_private(self) -> bool:
        return True

    def _build(self, encoder: Encoder) -> Network:
        return _Network(self, encoder)


class _Network(ConditionalNetwork):
    def __init__(self, settings: DPCTGAN, encoder: Encoder) -> None:
        super().__init__(encoder, settings.latent, settings.hidden, settings.learning_rate)
        self._critic_steps, self._steps = settings.critic_steps, 0
        widths = [encoder.width + self._conditions, *settings.hidden, 1]
        self.critic = perceptron(widths, lambda: nn.LeakyReLU(0.2))

    def begin(self, session: Session) -> None:
        assert session.private
        session.private.attach(self.critic, session.optimizers[1], batch_first=True)

    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        assert session.private
        random, count, shares = session.random, max(2, len(batch)), self.generator.shares
        with torch.no_grad():
            outputs, _, vector = self._forward(count, shares, random)
            fake = torch.cat([session.fake(outputs), vector], 1)
        real = self._with_condition(session.encoder.dense(session.private.batch()))
        signs = torch.cat([-real.new_ones(len(real)), fake.new_ones(count)])
        session.private.descend(
            [lambda: softplus(signs * self.critic(torch.cat([real, fake]))[:, 0])]
        )

        self._steps += 1
        if self._steps % self._critic_steps:
            return {}
        outputs, asked, vector = self._forward(count, shares, random)
        loss = softplus(-self.critic(torch.cat([session.fake(outputs), vector], 1))).mean()
        loss = loss + self._disobedience(session.encoder, outputs, asked)
        return {"generator": self._critic_steps * descend(session.optimizers[0], loss)}

    def _with_condition(self, real: Tensor) -> Tensor:
        """Each row with one of the conditions that it meets, picked at random."""
        if not self._groups:
            return real
        met = real[:, self._scalars + self._positions]
        chances = torch.from_numpy(secret.uniform(*met.shape)).float()
        draws = met * (1 + chances.to(met.device))
        condition = torch.zeros_like(met).scatter_(1, draws.argmax(1, keepdim=True), 1.0)
        return torch.cat([real, condition], 1)
