"""WGAN: Arjovsky et al., 2017, with the gradient penalty of Gulrajani et al., 2017."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.generators.models.critic import Critic
from cdgmc.generators.training.network import Network, Session, WholeRowNetwork, descend, perceptron


@dataclass(kw_only=True, eq=False, repr=False)
class WGAN(Generator):
    """A Wasserstein GAN on numbers scaled by their range.

    Parameters
    ----------
    batch_size : int, default=128
        The rows of one step.
    latent : int, default=128
        How many random numbers a row is made from.
    hidden : tuple of int, default=(256, 256)
        The widths of the layers, in both the generator and the critic.
    critic_steps : int, default=5
        The critic's steps for each one of the generator.

    See Also
    --------
    Generator : The settings that all models share, such as `rules`, and the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> model = WGAN(rules="high >= low", epochs=2, random_state=0).fit(real)
    >>> fake = model.sample(50)
    >>> bool((fake["high"] >= fake["low"]).all())
    True
    """

    batch_size: int = 128
    latent: int = 128
    hidden: tuple[int, ...] = (256, 256)
    critic_steps: int = 5

    def _build(self, encoder: Encoder) -> Network:
        return _Network(self, encoder)


class _Network(WholeRowNetwork):
    def __init__(self, settings: WGAN, encoder: Encoder) -> None:
        super().__init__(encoder, settings.latent, settings.learning_rate)
        self._critic_steps = settings.critic_steps
        self.generator = perceptron([settings.latent, *settings.hidden, encoder.width], nn.ReLU)
        self.critic = Critic(encoder.width, settings.hidden, pack=1, dropout=0.0)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [self._adam(part.parameters(), (0.5, 0.9)) for part in (self.generator, self.critic)]

    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        random, count = session.random, len(batch)
        with torch.no_grad():
            fakes = session.fake(self._outputs(count * self._critic_steps, random))
        for fake in fakes.chunk(self._critic_steps):
            critic = descend(
                session.optimizers[1], self.critic.loss(session.real(batch), fake, random)
            )
            batch = torch.randint(
                len(session.data.hot), (count,), generator=random, device=batch.device
            )
        fake = session.fake(self._outputs(count, random))
        generator = descend(session.optimizers[0], -self.critic.frozen(fake, random).mean())
        return {"generator": generator, "critic": critic}
