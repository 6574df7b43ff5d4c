"""TVAE: Xu et al., "Modeling Tabular Data using Conditional GAN", 2019."""

from dataclasses import dataclass

from torch import nn

from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.generators.models.variational import Variational
from cdgmc.generators.training.network import Network, perceptron


@dataclass(kw_only=True, eq=False, repr=False)
class TVAE(Generator):
    """A variational autoencoder with mode-specific normalisation."""

    learning_rate: float = 1e-3
    modes: int = 10
    latent: int = 128
    hidden: tuple[int, ...] = (128, 128)
    loss_factor: float = 2.0
    sharpness: float = 2.0

    def _build(self, encoder: Encoder) -> Network:
        decoder = perceptron([self.latent, *self.hidden, encoder.width], nn.ReLU)
        return Variational(
            encoder,
            decoder,
            hidden=self.hidden,
            latent=self.latent,
            rate=self.learning_rate,
            loss_factor=self.loss_factor,
            sharpness=self.sharpness,
        )
