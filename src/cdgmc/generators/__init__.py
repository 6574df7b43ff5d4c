"""Generative models for tables, and the parts to put rules into a model of your own."""

from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.generators.models.autoregressive.model import Autoregressive
from cdgmc.generators.models.ctgan import CTGAN
from cdgmc.generators.models.dpctgan import DPCTGAN
from cdgmc.generators.models.goggle import GOGGLE
from cdgmc.generators.models.tablegan import TableGAN
from cdgmc.generators.models.tvae import TVAE
from cdgmc.generators.models.wgan import WGAN
from cdgmc.generators.training.constrain import Constrain
from cdgmc.generators.training.loop import Epoch

MODELS: dict[str, type[Generator]] = {
    model.__name__.lower(): model
    for model in (Autoregressive, CTGAN, TVAE, WGAN, TableGAN, GOGGLE, DPCTGAN)
}

__all__ = [
    "CTGAN",
    "DPCTGAN",
    "GOGGLE",
    "MODELS",
    "TVAE",
    "WGAN",
    "Autoregressive",
    "Constrain",
    "Encoder",
    "Epoch",
    "Generator",
    "TableGAN",
]
