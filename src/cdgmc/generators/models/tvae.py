"""TVAE: Xu et al., "Modeling Tabular Data using Conditional GAN", 2019."""

from dataclasses import dataclass

from torch import nn

from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.generators.models.variational import Variational
from cdgmc.generators.training.network import Network, perceptron


@dataclass(kw_only=True, eq=False, repr=False)
class TVAE(Generator):
    """A variational autoencoder with mode-specific normalisation.

    Parameters
    ----------
    learning_rate : float, default=1e-3
        Adam's step size.
    modes : int, default=10
        The most mixture modes that a column of numbers is normalised by.
    latent : int, default=128
        How many random numbers a row is made from.
    hidden : tuple of int, default=(128, 128)
        The widths of the layers, in both the encoder and the decoder.
    loss_factor : float, default=2.0
        The weight of the reconstruction error, against 1 for the divergence from the prior.
    sharpness : float, default=2.0
        Labels and modes are drawn with their odds against the real shares raised to this power.
        1 is the plain likelihood, and more strengthens the links between columns.

    See Also
    --------
    Generator : The settings that all models share, such as `rules`, and the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> model = TVAE(rules="high >= low", epochs=2, random_state=0).fit(real)
    >>> fake = model.sample(50)
    >>> bool((fake["high"] >= fake["low"]).all())
    True
    """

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
